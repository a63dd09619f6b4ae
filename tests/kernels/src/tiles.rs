//! Products in flight, turns, tickets and totals, in the forms that attention and the experts do not use.

use gpu_executor::{
    Atomics, Float, Group, Matrix, Pipe, Product, Receiver, RegisterTile, Roles, RowValues, Sender, Side,
    Tile, Totals, Turns, Warp, Warpgroup, f16, kernel, task,
};

type Square = Tile<f16, 64, 64>;

#[task]
async fn load(x: Matrix<f16>, mut pipe: Sender<Square, Warp>) -> Option<()> {
    pipe.reserve().await?.fill(x.tile(0, 0));
    Some(())
}

/// Adds `x * x^T` to the even rows of `y`, and `x * x` to the odd ones.
#[task]
async fn square(group: Warpgroup, y: Totals<f32>, mut pipe: Receiver<Square, Warpgroup>) -> Option<()> {
    let x = pipe.recv().await?;
    let a = RegisterTile::<64>::load(group, x.view()).round();
    let first = Product::of(group, &x, |x| (x.view(), x.view())).start().await;
    let (first, second) = first.then(Product::of_registers(a, &x, |x| x.view().t())).await.finish_first();
    let rows = RowValues::indices(group);
    let second = second.finish();
    y.add(rows.map(|row| 2 * row), 0, first);
    y.add(rows.map(|row| 2 * row + 1), 0, second);
    Some(())
}

/// One warpgroup does that in place, and one as a state machine. Each has its own budget of registers.
#[kernel(warp_registers = 56)]
pub fn squares(
    x: Matrix<f16>,
    y: Totals<f32>,
    #[shared] pipe: Pipe<Square, 1, Warp, Warpgroup, 2>,
) -> impl Roles {
    let [first, second] = pipe.receivers;
    (
        Warp::role(move |warp| load(x, warp.take(pipe.sender))),
        Warpgroup::role(move |group| square(group, y, group.take(first))).registers::<160>(),
        Warpgroup::role(move |group| (square(group, y, group.take(second)),)),
    )
}

/// Writes `x` upside down to both halves of `y`, by steps that read or change what other warps of the task have written.
#[kernel]
pub async fn flips(group: Warpgroup, x: Matrix<f32>, y: Totals<f32>) {
    let rows = RowValues::indices(group);
    let values = RegisterTile::<64>::load(group, x.tile::<64, 64>(0, 0));
    y.set(rows.map(|row| 63 - row), 0, values);
    let flipped = RegisterTile::<64>::load(group, y.written(group).tile::<64, 64>(0, 0));
    y.set(rows.map(|row| 64 + row), 0, values);
    y.clear(group, 64..128);
    y.add(rows.map(|row| 64 + row), 0, flipped);
}

/// Swaps the two values of each pair in the first row of `y`, and adds those of the second.
#[kernel(T = [f16, f32])]
pub async fn swaps<T: Float>(warp: Warp, y: Totals<T>) {
    let [upper, lower] = [0, 1].map(|row| y.gather(warp.lanes().map(move |lane| (row, 2 * lane + row))));
    let pairs = upper.zip(lower).map(|([a, b], [c, d])| [b + c, a + d]);
    y.scatter(warp.lanes().zip(pairs).map(|(lane, pair)| Some((0, 2 * lane, pair))));
}

/// The first note counts the others.
#[task]
async fn note_turns(warp: Warp, notes: Atomics<u32>, (name, turns): (u32, u32), mut side: Side<Warp>) {
    for _ in 0..turns {
        let _turn = side.turn().await;
        notes.store(warp, 1 + notes.fetch_add(warp, 0, 1), name);
    }
}

#[kernel]
pub fn takes_turns(notes: Atomics<u32>, counts: [u32; 2], #[shared] turns: Turns<Warp>) -> impl Roles {
    let [first, second] = turns.sides;
    (
        Warp::role(move |warp| note_turns(warp, notes, (1, counts[0]), warp.take(first))),
        Warp::role(move |warp| (note_turns(warp, notes, (2, counts[1]), warp.take(second)),)),
    )
}

/// The first side keeps its turn for ever.
#[kernel]
pub fn keeps_its_turn(notes: Atomics<u32>, #[shared] turns: Turns<Warp>) -> impl Roles {
    #[task]
    async fn keep(mut side: Side<Warp>) {
        core::mem::forget(side.turn().await);
        core::mem::forget(side);
    }
    let [first, second] = turns.sides;
    (
        Warp::role(move |warp| keep(warp.take(first))),
        Warp::role(move |warp| note_turns(warp, notes, (2, 1), warp.take(second))),
    )
}
