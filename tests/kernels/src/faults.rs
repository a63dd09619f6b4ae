//! Kernels that panic or hang, and one that could.

use gpu_executor::{
    Accumulator, Group, Matrix, Output, OutputTiles, Pipe, Receiver, Requests, Roles, Sender, Share, Staging,
    Tile, Value, Warp, Warpgroup, bf16, fmt, kernel, task,
};

use crate::queue::sleep_on_stored_waker;

pub const FILE: &str = file!();
pub const ASSERT_LINE: u32 = line!() + 5;
pub const INDEX_LINE: u32 = ASSERT_LINE + 1;

#[task]
async fn fail(warp: Warp, block: u32, index: u32) {
    assert!(warp.block() != block, "this block was told to fail");
    let _ = warp.sum(warp.lanes().map(|lane| [1.0, 2.0][(lane / 31 * index) as usize]));
}

/// Warp 1 of `block` panics. So does its last lane in every block, if `index` is above 1.
#[kernel]
pub fn panics(block: u32, index: u32) -> impl Roles {
    (Warp::role(|_| (async {},)), Warp::role(move |warp| fail(warp, block, index)))
}

/// Answers nothing, and panics at the request that is zero.
#[kernel]
pub fn panics_on_zero(#[requests] requests: Share<Requests<u32, ()>>) -> impl Roles {
    #[task]
    async fn serve(mut requests: Requests<u32, ()>) {
        while let Some(request) = requests.recv().await {
            assert!(request.body != 0, "request {} is bad", request.body);
            core::mem::forget(request.reply);
        }
    }
    Warp::role(move |warp| serve(warp.take(requests)))
}

/// Each role waits for a value from another, and nobody sends one.
#[kernel]
pub fn hangs(
    #[shared] first: Pipe<Value<u32>, 1, Warp, Warpgroup, 2>,
    #[shared] second: Pipe<Value<u32>, 1, Warpgroup, Warp>,
) -> impl Roles {
    #[task]
    async fn wait<G: Group, K>(mut pipe: Receiver<Value<u32>, G>, _kept: K) {
        pipe.recv_value().await;
    }
    let ([in_place, suspending], [back]) = (first.receivers, second.receivers);
    (
        Warp::role(move |warp| (wait(warp.take(back), warp.take(first.sender)),)),
        Warpgroup::role(move |group| wait(group.take(in_place), group.take(second.sender))),
        Warpgroup::role(move |group| (wait(group.take(suspending), ()),)),
    )
}

type Slices = (Tile<bf16, 128, 64>, Tile<bf16, 256, 64>);

#[task]
async fn load(a: Matrix<bf16>, b: Matrix<bf16>, mut pipe: Sender<Slices, Warp>) -> Option<()> {
    for k in 0..a.columns().div_ceil(64) {
        pipe.reserve().await?.fill((a.tile(0, k), b.tile(0, k)));
    }
    Some(())
}

#[task]
async fn multiply(
    group: Warpgroup,
    limit: u32,
    (tiles, mut pipe, mut staging): (OutputTiles<bf16, 256>, Receiver<Slices, Warpgroup>, Staging),
) {
    let part = tiles.part();
    for tile in tiles {
        let (mut sum, mut steps) = (Accumulator::new(group), 0);
        while let Some(stage) = pipe.recv().await {
            steps += 1;
            assert!(steps <= limit, "{steps} steps are more than {limit:?}");
            fmt::assert!(steps <= limit + 1, "{steps} steps are more than {limit:?}");
            if steps == limit {
                fmt::println!(group, "part {part} has reached step {steps}");
            }
            sum.mma(stage, |stage| (stage.0.rows(part), stage.1.view())).await;
        }
        tile.store(&mut staging, sum.finish()).await;
    }
}

/// One tile of `A * B^T`, with what makes ptxas slow a kernel down unless the build removes it: a
/// formatted assertion and a `println!` in the loop, and a stored waker on another warp.
#[kernel(warp_registers = 40)]
pub fn gemm_with_extras(
    a: Matrix<bf16>,
    b: Matrix<bf16>,
    c: Output<bf16>,
    limit: u32,
    #[shared] pipe: Pipe<Slices, 4, Warp, Warpgroup, 2>,
    #[shared] staging: [Share<Staging>; 2],
) -> impl Roles {
    (
        Warp::role(move |warp| load(a, b, warp.take(pipe.sender))),
        Warp::role(move |_| (async move { assert!(sleep_on_stored_waker(limit).await == limit + 1) },)),
        Warpgroup::roles((c.deal().1, pipe.receivers, staging), move |group, shares| {
            multiply(group, limit, shares)
        }),
    )
}

/// The same tile, by state machines.
#[kernel]
pub fn gemm_suspending(
    a: Matrix<bf16>,
    b: Matrix<bf16>,
    c: Output<bf16>,
    limit: u32,
    #[shared] pipe: Pipe<Slices, 4, Warp, Warpgroup, 2>,
    #[shared] staging: [Share<Staging>; 2],
) -> impl Roles {
    (
        Warp::role(move |warp| (load(a, b, warp.take(pipe.sender)),)),
        Warpgroup::roles((c.deal().1, pipe.receivers, staging), move |group, shares| {
            (multiply(group, limit, shares),)
        }),
    )
}
