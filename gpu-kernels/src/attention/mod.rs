//! Forward attention: `softmax(scale * Q * K^T) * V`, with no matrix of scores in memory.
//!
//! Tensors are batch x heads x length x head size. A block claims 192 queries of one head, and its three warpgroups each take
//! 64 of them through all the keys that they see, 64 or 128 at a **step**.
//!
//! ```text
//! load --tiles, queries, keys and values--> attend x 3
//! ```

pub mod paged;
mod problem;
mod roles;

pub use problem::{QUERIES, Weighting};
use roles::Claimed;

use gpu_executor::{
    Columns, Contents, Float, Group, Pipe, Receiver, Roles, Sender, Share, Slice, Staging, Tensor,
    TensorOutput, Tile, Warp, Warpgroup, Width, bf16, f16, kernel,
};

/// For heads of up to `D`. Each head of `k` and `v` serves an equal run of those of `q`.
///
/// Unless they are empty, `starts` cut the rows of the queries, and of the keys, into sequences.
#[kernel(T = [bf16, f16], D = 128, N = 128, STAGES = 4, BOXES = 1, warp_registers = 32)]
#[kernel(T = [bf16, f16], D = 64, N = 128, STAGES = [10, 3], BOXES = 1, warp_registers = 32)]
#[kernel(T = [bf16, f16], D = 128, N = 32, STAGES = 3, BOXES = 1, warp_registers = 32)]
pub fn attention<T: Float, const D: u32, const N: u32, const STAGES: u32, const BOXES: u32>(
    q: Tensor<T>,
    k: Tensor<T, N>,
    v: Tensor<T, N>,
    output: TensorOutput<T>,
    weighting: Weighting,
    starts: (Slice<u32>, Slice<u32>),
    #[shared] tiles: [Pipe<Claimed<T, D>, 1, Warp, Warpgroup>; 3],
    #[shared] queries: [Pipe<Tile<T, 64, D>, 1, Warp, Warpgroup>; 3],
    #[shared] cache: Pipe<Tile<T, N, D>, STAGES, Warp, Warpgroup, 3>,
    #[shared] staging: [Share<Staging<BOXES>>; 3],
) -> impl Roles
where
    Columns<D>: Width,
    Columns<N>: Width,
{
    let ((to_tiles, tiles), (to_queries, queries)) = (ends(tiles), ends(queries));
    (
        Warp::role(move |warp| {
            let pipes = warp.take((to_tiles, to_queries, cache.sender));
            roles::load((q, [k, v]), (weighting, starts.1), output.claim_in_runs(warp, starts.0), pipes)
        }),
        Warpgroup::roles(((tiles, queries, cache.receivers), staging), move |group, (pipes, staging)| {
            roles::attend(group, weighting.scale, pipes, staging)
        }),
    )
}

type To<S> = Share<Sender<S, Warp>>;
type Ends<S> = ((To<S>, To<S>, To<S>), [Share<Receiver<S, Warpgroup>>; 3]);

/// The senders of a pipe to each warpgroup, and their receivers.
fn ends<S: Contents>([a, b, c]: [Pipe<S, 1, Warp, Warpgroup>; 3]) -> Ends<S> {
    let ([first], [second], [third]) = (a.receivers, b.receivers, c.receivers);
    ((a.sender, b.sender, c.sender), [first, second, third])
}
