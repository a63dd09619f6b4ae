//! A decoder of the Llama family as one resident kernel, with `bf16` weights and `f32` sums.
//!
//! A request is a whole **generation**, which all blocks serve together. It goes in **passes** over the weights: for up
//! to eight tokens of the prompt at a time, and then for each token that it has sampled. A pass is a list of **steps**,
//! each the product of one matrix with the tokens' vectors, of which every block computes its share.
//!
//! ```text
//! host <--tokens-- serve --passes--> compute --patches--> relay --vectors--> every block's compute
//!                          load --strips--/
//! ```
//!
//! Weights depend on nothing, so the loader runs ahead across steps, layers and passes. A step's vectors come through a
//! relay, as in the streaming MLP. Attention waits on a counter for the keys and values, and blocks meet at another
//! after each pass.

mod attend;
mod cache;
mod compute;
mod problem;
mod residual;
mod rows;
mod sample;
mod serve;
mod step;

use problem::Passes;
pub use problem::{Generation, MAX_HEAD_SIZE, MAX_STOPS, PASS_TOKENS, Sampler, Sizes, Weights, Workspace};
pub use sample::ballot_of;

use gpu_executor::strip::Dots;
use gpu_executor::{Group, Pipe, Requests, Roles, Share, Value, Warp, Warpgroup, bf16, kernel};

use crate::strips::Strips;

type Memory = (
    Pipe<Passes, 1, Warp, Warpgroup>,
    Pipe<Value<bool>, 2, Warp, Warp>,
    Pipe<Value<()>, 1, Warpgroup, Warp>,
    Share<Dots>,
    Share<attend::Partials>,
);

/// Streams each generation's tokens. A request must go to all blocks.
#[kernel(STAGES = [6, 2])]
pub fn llama<const STAGES: u32>(
    #[requests] requests: Share<Requests<Generation, u32>>,
    sizes: Sizes,
    weights: Weights,
    workspace: Workspace,
    #[shared] strips: Strips<bf16, STAGES>,
    #[shared] (passes, heads, ends, dots, partials): Memory,
) -> impl Roles {
    let ([strip], [pass], [head], [end]) =
        (strips.receivers, passes.receivers, heads.receivers, ends.receivers);
    (
        Warp::role(move |warp| {
            let pipes = warp.take((passes.sender, heads.sender, end));
            serve::serve(warp, warp.take(requests), (weights.turns, workspace.counters.at(0)), pipes)
        }),
        Warp::role(move |warp| step::load(warp, sizes, weights.matrices, warp.take((head, strips.sender)))),
        Warpgroup::role(move |group| {
            let pipes = group.take((pass, strip, ends.sender));
            compute::compute(group, (sizes, weights, workspace), pipes, group.take((dots, partials)))
        }),
    )
}
