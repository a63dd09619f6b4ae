//! Forward attention: `softmax(scale * Q * K^T) * V`, with no matrix of scores in memory.
//!
//! Tensors are batch x heads x length x head size. A block claims 128 queries of one head, and its two warpgroups each take
//! 64 of them through all the keys that they see, 64 or 128 at a **step**.
//!
//! ```text
//! load --tiles, queries, keys, values--> attend <--turns--> attend
//! ```

mod problem;
mod roles;
mod softmax;

use problem::Claimed;
pub use problem::{QUERIES, Weighting};

use gpu_executor::{
    Columns, Float, Group, Pipe, Roles, Share, Staging, Tensor, TensorOutput, Tile, Turns, Warp, Warpgroup,
    Width, bf16, f16, kernel,
};

type Blocks<T, const ROWS: u32, const D: u32, const STAGES: u32> =
    Pipe<Tile<T, ROWS, D>, STAGES, Warp, Warpgroup, 2>;
/// For heads of `D`, and steps of `N` keys.
type Memory<T, const D: u32, const N: u32, const STAGES: u32> = (
    [Pipe<Claimed<T, D>, 1, Warp, Warpgroup>; 2],
    (Blocks<T, QUERIES, D, STAGES>, [Blocks<T, N, D, STAGES>; 2]),
    Turns,
    [Share<Staging>; 2],
);

/// For heads of up to `D`. Each head of `k` and `v` serves an equal run of those of `q`.
#[kernel(T = [bf16, f16], D = [64, 128], N = 128, STAGES = 2, warp_registers = 40)]
#[kernel(T = [bf16, f16], D = 64, N = 128, STAGES = 1, warp_registers = 40)]
#[kernel(T = [bf16, f16], D = 128, N = 64, STAGES = 1, warp_registers = 40)]
pub fn attention<T: Float, const D: u32, const N: u32, const STAGES: u32>(
    q: Tensor<T>,
    k: Tensor<T>,
    v: Tensor<T>,
    output: TensorOutput<T>,
    weighting: Weighting,
    #[shared] (tiles, (queries, [keys, values]), turns, staging): Memory<T, D, N, STAGES>,
) -> impl Roles
where
    Columns<D>: Width,
    Columns<N>: Width,
{
    let [upper, lower] = tiles;
    let ([first], [second]) = (upper.receivers, lower.receivers);
    // Each role makes its own. One that is made here is spilled while the registers change hands.
    let sight = move || softmax::Sight::new(q.rows(), k.rows(), weighting);
    (
        Warp::role(move |warp| {
            let pipes =
                warp.take(((upper.sender, lower.sender), (queries.sender, keys.sender, values.sender)));
            roles::load([q, k, v], sight(), output.claim(warp), pipes)
        }),
        Warpgroup::roles(
            (([first, second], queries.receivers, keys.receivers, values.receivers), turns.sides, staging),
            move |group, (pipes, side, staging)| {
                roles::attend(group, (sight(), weighting.scale), pipes, side, staging)
            },
        ),
    )
}
