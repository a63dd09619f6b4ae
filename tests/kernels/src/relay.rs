//! Relays in state machines.

use gpu_executor::future::{Either, select};
use gpu_executor::strip::{ByPatches, Dots, PATCH_SIDE, Patch, Relay, Strip, StripMatrix};
use gpu_executor::{
    Atomics, Group, Matrix, Output, Pipe, Receiver, Requests, Roles, Row, Sender, Share, Slice, Value, Warp,
    Warpgroup, f16, kernel, task,
};

type Inputs = (Row<64>, Strip<f16>);

#[task]
async fn load(
    warp: Warp,
    (x, a): (Slice<f32>, StripMatrix<f16>),
    mut pipe: Sender<Inputs, Warp>,
) -> Option<()> {
    // One past an aligned place.
    pipe.reserve().await?.fill((x.run(1 + warp.block() * PATCH_SIDE), a.strip(0, 0)));
    Some(())
}

#[task]
async fn pass(
    group: Warpgroup,
    relay: Relay<f16>,
    y: Output<f32, ByPatches>,
    (mut pipe, mut dots): (Receiver<Inputs, Warpgroup>, Dots),
) -> Option<()> {
    let stage = pipe.recv().await?;
    relay.send(group.block(), Patch::from_row(group, &stage.0, 0));
    let vectors = relay.recv(group, 0).await;
    dots.add(0, &vectors, &stage.1);
    dots.finish().zip(y.pieces(group)).for_each(|(sums, piece)| sums.store(&piece, false));
    Some(())
}

/// Each block sends one patch of `x` past its first value. `y` is all of that times the 8 rows of `a`.
#[kernel]
pub fn gathers(
    x: Slice<f32>,
    a: StripMatrix<f16>,
    relay: Relay<f16>,
    y: Output<f32, ByPatches>,
    #[shared] pipe: Pipe<Inputs, 1, Warp, Warpgroup>,
    #[shared] dots: Share<Dots>,
) -> impl Roles {
    let [receiver] = pipe.receivers;
    (
        Warp::role(move |warp| (load(warp, (x, a), warp.take(pipe.sender)),)),
        Warpgroup::role(move |group| (pass(group, relay, y, group.take((receiver, dots))),)),
    )
}

#[task]
async fn stack(
    group: Warpgroup,
    (x, height): (Matrix<f32>, u32),
    relay: Relay<f16>,
    (last, squares): (Atomics<f32>, Atomics<f32>),
    mut dots: Dots<1>,
) {
    let x = group.afresh(x);
    // Some of the units lie outside.
    for left in (0..x.columns() + 64).step_by(64) {
        relay.scatter(group.lanes().map(|lane| {
            let (row, column) = (lane / 16 * 2, left + lane % 16 * 4);
            Some((
                row,
                column,
                [0, 1].map(|down| [0, 1, 2, 3].map(|right| x.get(row + down, column + right))),
            ))
        }));
    }
    let units =
        relay.gather(group, group.lanes().map(|lane| [Some((lane * 2, x.columns() - 1)), None])).await;
    last.scatter_fours(group.lanes().zip(units).map(|(lane, [[upper, _], _])| Some((lane, upper))));
    dots.add_squares(&relay.recv_stacked(group, 0, height).await);
    let sums = dots.finish().squares().lanes();
    squares.scatter(
        Patch::places(group).zip(sums).map(|((row, column), [sum, _])| (column == 0).then_some((row, sum))),
    );
}

/// Sends `x` by units. `last` gets the last of those in each even row, and `squares` those of each vector of a stack of this `height`.
#[kernel]
pub fn stacks(
    x: Matrix<f32>,
    height: u32,
    relay: Relay<f16>,
    last: Atomics<f32>,
    squares: Atomics<f32>,
    #[shared] dots: Share<Dots<1>>,
) -> impl Roles {
    Warpgroup::role(move |group| (stack(group, (x, height), relay, (last, squares), group.take(dots)),))
}

/// Answers whether the relay counted as sent when this stay began. It leaves it sent.
#[kernel]
pub fn finds_sent(
    #[requests] requests: Share<Requests<(), bool>>,
    relay: Relay<f16>,
    #[shared] found: Pipe<Value<bool>, 1, Warpgroup, Warp>,
) -> impl Roles {
    let [receiver] = found.receivers;
    let answer = move |warp: Warp| async move {
        let (mut requests, mut found) = warp.take((requests, receiver));
        let was_sent = found.recv().await?.get();
        while let Some(request) = requests.recv().await {
            request.reply.send(warp, was_sent);
        }
        Some(())
    };
    let look = move |group: Warpgroup| async move {
        let unit = relay.gather(group, group.splat([Some((0, 0))]));
        let was_sent = matches!(select(unit, core::future::ready(())).await, Either::First(_));
        relay.send(0, Patch::from_lanes(group, group.splat([1.0; 2])));
        group.take(found.sender).send(was_sent).await
    };
    (Warp::role(move |warp| (answer(warp),)), Warpgroup::role(move |group| (look(group),)))
}
