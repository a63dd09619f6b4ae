//! The MLP as a resident kernel, for layers of any width.
//!
//! A request is a batch of rows, served by a team of blocks: one for a small batch, all for a wide one.
//! The team deals out each layer's tiles, and passes activations on through global memory.
//!
//! In each block, `load::activations` and `reply` share one warp's queue. `intake` and `load::weights` have
//! a warp each, and two warpgroups multiply.
//!
//! ```text
//! intake --jobs--> load::weights ------weights------> compute --published tiles--> reply
//!              \-> load::activations --activations--/     \--published tiles--> any block's loader
//! ```
//!
//! Weights depend on nothing, so their loader runs ahead into the next layer, and the next request,
//! while the other still waits for its inputs.

mod compute;
mod job;
mod load;
mod serve;
mod tiles;

pub use job::Batch;
use job::Job;
use tiles::{Activations, Weights};
pub use tiles::{DEPTH, TILE_ROWS};

use gpu_executor::{
    Columns, Float, Group, Pipe, Requests, Roles, Share, Staging, Value, Warp, Warpgroup, Width, bf16, f16,
    kernel,
};

use super::Layers;

/// Requests that a block has in hand at once.
const AHEAD: u32 = 3;

type Memory<T, const N: u32, const STAGES: u32> = (
    Pipe<Value<Job<T>>, AHEAD, Warp, Warp, 3>,
    Pipe<Value<Job<T>>, AHEAD, Warp, Warpgroup, 2>,
    Pipe<serve::Answer, AHEAD, Warp, Warp>,
    Pipe<Activations<T>, STAGES, Warp, Warpgroup, 2>,
    Pipe<Weights<T, N>, STAGES, Warp, Warpgroup, 2>,
    [Share<Staging>; 2],
);

/// With weights and activations in `T`, and `N` outputs of a layer in a block's tile.
#[kernel(T = [bf16, f16], N = 128, STAGES = [6, 2])]
#[kernel(T = f32, N = 64, STAGES = [4, 1])]
pub fn teams<T: Float, const N: u32, const STAGES: u32>(
    #[requests] requests: Share<Requests<Batch<T>, ()>>,
    layers: Layers<T>,
    #[shared] (to_load, to_compute, to_answer, activations, weights, staging): Memory<T, N, STAGES>,
) -> impl Roles
where
    Columns<N>: Width,
{
    let ([for_weights, for_activations, for_reply], [replies]) = (to_load.receivers, to_answer.receivers);
    (
        Warp::role(move |warp| {
            serve::intake(
                warp.take(requests),
                warp.take((to_load.sender, to_compute.sender, to_answer.sender)),
            )
        }),
        Warp::role(move |warp| {
            (
                load::activations::<T, N>(
                    warp,
                    layers,
                    warp.take(for_activations),
                    warp.take(activations.sender),
                ),
                serve::reply(warp, warp.take(for_reply), warp.take(replies)),
            )
        }),
        Warp::role(move |warp| {
            load::weights(warp, layers, warp.take(for_weights), warp.take(weights.sender))
        }),
        Warpgroup::roles(
            (to_compute.receivers, activations.receivers, weights.receivers, staging),
            move |group, (jobs, activations, weights, staging)| {
                compute::compute(group, layers, jobs, (activations, weights), staging)
            },
        ),
    )
}
