//! Shared arrays: a role's own, in a pipe, and among the threads of a plain kernel.

use gpu_executor::{
    Atomics, BlockAtomics, ByTiles, DenseTile, DisjointSlice, Group, Matrix, Output, Pipe, Plain, Receiver,
    Roles, Sender, Share, SharedArray, Warp, Warpgroup, kernel, task, thread,
};

#[derive(Clone, Copy, Default, Plain)]
pub enum Mark {
    #[default]
    Nobody,
    /// The second is 1000 more than the first.
    Of(u32, u64),
}

/// All lanes write the first three marks at once. A note is 0 for no mark, and otherwise 1000 times its lane's remainder of 3, plus 1000.
#[kernel]
pub async fn marks(
    group: Warpgroup,
    notes: Atomics<u32>,
    last: u32,
    #[shared] marks: Share<SharedArray<Mark, 130, Warpgroup>>,
) {
    let mut marks = group.take(marks);
    marks.scatter(group.lanes().map(|lane| Some((lane % 3, Mark::Of(lane, u64::from(lane) + 1000)))));
    marks.set(last, Mark::Of(7, 1007));
    let note = |mark| match mark {
        Mark::Nobody => 0,
        Mark::Of(lane, more) => (lane % 3 + 1) * (more as u32 - lane),
    };
    notes.scatter(group.lanes().zip(marks.gather(group.lanes()).map(note)).map(Some));
    notes.store(group, 128, note(marks.at(last)));
}

/// Transposes each 32 x 32 tile where it is.
#[kernel]
pub async fn turn_tiles(
    group: Warpgroup,
    #[shape(m % 32 == 0, n % 32 == 0)] x: Matrix<i16>,
    #[shape(m, n)] y: Output<i16, ByTiles<32, 32>>,
    #[shared] held: Share<SharedArray<i16, 1024, Warpgroup>>,
) {
    let mut held = group.take(held);
    for tile in y.pieces(group) {
        held.fill(x.load(tile.region()).map(|value| value as i16));
        tile.store(DenseTile::from_fn(group, |row, column| held.at(column * 32 + row).into()));
    }
}

type Bytes = SharedArray<u8, 70, Warp>;

/// One role fills five arrays, and another adds each up.
#[kernel]
pub fn hand_over(notes: Atomics<u32>, #[shared] pipe: Pipe<Bytes, 2, Warp, Warpgroup>) -> impl Roles {
    #[task]
    async fn give(mut pipe: Sender<Bytes, Warp>) -> Option<()> {
        for round in 0..5 {
            pipe.reserve().await?.fill(move |index| (index + round) as u8);
        }
        Some(())
    }
    #[task]
    async fn add_up(
        group: Warpgroup,
        notes: Atomics<u32>,
        mut pipe: Receiver<Bytes, Warpgroup>,
    ) -> Option<()> {
        for round in 0..5 {
            let bytes = &*pipe.recv().await?;
            let own = group.lanes().map(|lane| if lane < 70 { bytes.at(lane).into() } else { 0 });
            notes.store(group, round, group.sum(own));
        }
        Some(())
    }
    let [receiver] = pipe.receivers;
    (
        Warp::role(move |warp| give(warp.take(pipe.sender))),
        Warpgroup::role(move |group| add_up(group, notes, group.take(receiver))),
    )
}

/// Gives each thread the value of the one opposite it in a block of 256.
#[kernel]
#[allow(unsafe_code)]
pub fn reverse(x: &[f32], mut y: DisjointSlice<f32>, #[shared] values: SharedArray<f32, 256>) {
    let (index, own) = (thread::index_1d(), thread::thread_idx_x());
    // SAFETY: each thread writes its own element, and all meet before any reads.
    let opposite = unsafe {
        values.write(own, x[index.get()]);
        thread::sync_threads();
        values.read(255 - own)
    };
    if let Some(y) = y.get_mut(index) {
        *y = opposite;
    }
}

#[derive(Clone, Copy, PartialEq, Plain)]
pub enum Mistake {
    None,
    LacksABarrier,
    OverwritesEarly,
    ReadsTheUnwritten,
    Returns,
    Branches,
    Panics,
}

/// Adds to `total` the sum of a block's 64 indices, by a tree, and 10,000 for each odd one.
#[kernel]
#[allow(unsafe_code)]
pub fn tree_sum(
    total: Atomics<u32>,
    mistake: Mistake,
    #[shared] sums: SharedArray<u16, 65>,
    #[shared] odd: BlockAtomics<u32, 1>,
) {
    let (index, own) = (thread::index_1d(), thread::thread_idx_x());
    odd.fetch_add(index, 0, own % 2);
    if own == 40 && mistake == Mistake::Returns {
        return;
    }
    assert!(own != 40 || mistake != Mistake::Panics, "thread 40 gives up");
    // SAFETY: but for the mistakes, which are for the simulator, a barrier lies between the levels of the tree.
    unsafe {
        sums.write(own, own as u16);
        if own == 40 && mistake == Mistake::Branches {
            thread::sync_threads();
        }
        for step in [32, 16, 8, 4, 2, 1] {
            if step != 4 || mistake != Mistake::LacksABarrier {
                thread::sync_threads();
            }
            if own < step {
                sums.write(own, sums.read(own) + sums.read(own + step));
            } else if own == 40 && mistake == Mistake::OverwritesEarly {
                sums.write(own, 0);
            }
        }
        if own == 0 {
            let last = if mistake == Mistake::ReadsTheUnwritten { 64 } else { 0 };
            total.fetch_add(index, 0, u32::from(sums.read(last)) + 10_000 * odd.load(index, 0));
        }
    }
}
