//! Kernels that use both.

#![deny(unsafe_code)]

use gpu_executor::{
    Atomics, BlockAtomics, Group, Pipe, Receiver, Roles, Sender, Slice, Warp, Warpgroup, kernel, task,
    yield_now,
};

use crate::latch::Latch;
use crate::line::{Line, LineOf, Untold};

#[task]
async fn load(words: Slice<u32>, is_told: bool, mut pipe: Sender<Line, Warp>) -> Option<()> {
    for index in 0..words.len().div_ceil(128) {
        let (slot, line) = (pipe.reserve().await?, LineOf(words, index));
        if is_told { slot.fill(line) } else { slot.fill(Untold(line)) }
    }
    Some(())
}

#[task]
async fn add<const COUNT: u32>(
    warp: Warp,
    mut pipe: Receiver<Line, Warp>,
    sum: BlockAtomics<u32, 1>,
    done: Latch<COUNT>,
) {
    while let Some(line) = pipe.recv().await {
        sum.fetch_add(warp, 0, warp.sum(line.read(warp).map(|[a, b, c, d]| a + b + c + d)));
    }
    done.count_down(warp);
}

#[task]
async fn report<const COUNT: u32>(
    group: impl Group,
    done: Latch<COUNT>,
    sum: BlockAtomics<u32, 1>,
    out: (Atomics<u32>, u32),
) {
    done.wait(group).await;
    out.0.store(group, out.1, sum.load(group, 0));
}

/// Two warps each add up all `words`. Then a warpgroup, and a task that shares its warp, write the total.
#[kernel(COUNT = [2, 3])]
pub fn adds_twice<const COUNT: u32>(
    words: Slice<u32>,
    is_told: bool,
    out: Atomics<u32>,
    #[shared] lines: Pipe<Line, 2, Warp, Warp, 2>,
    #[shared] sum: BlockAtomics<u32, 1>,
    #[shared] done: Latch<COUNT>,
) -> impl Roles {
    (
        Warp::role(move |warp| {
            (load(words, is_told, warp.take(lines.sender)), report(warp, done, sum, (out, 0)), yield_now())
        }),
        Warp::roles(lines.receivers, move |warp, pipe| add(warp, pipe, sum, done)),
        Warpgroup::role(move |group| report(group, done, sum, (out, 1))),
    )
}
