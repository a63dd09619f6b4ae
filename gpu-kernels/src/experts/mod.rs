//! A mixture-of-experts (MoE) layer as one kernel: each token goes through the few MLPs that a router picks for it.
//!
//! All the work is **jobs**, each the product of up to 128 rows with `N` rows of some weights. They come in three phases.
//!
//! | Phase | Rows | Weights | Result |
//! |---|---|---|---|
//! | Route | Tokens | The router's | Each token joins the lists of its experts. |
//! | Up | Tokens, gathered by a list | An expert's first layer, beside its gate | Activated, and published |
//! | Down | Those results | Its second layer | Weighted, and added to the tokens' outputs |
//!
//! Blocks meet once, after routing. The lengths of the lists then tell each how many jobs there are, and it claims them
//! as it has time.
//!
//! ```text
//! plan --jobs--> load::weights ----weights----> compute x 2
//!            \-> load::rows x 2 ---rows-------/
//! ```

mod compute;
mod load;
mod plan;
mod problem;
mod route;

use plan::Job;
pub use problem::{Layer, Routing, Workspace, counters};
use problem::{Problem, Rows, Weights};

use gpu_executor::{
    Columns, Float, Group, Matrix, Pipe, Roles, Share, Staging, Totals, Value, Warp, Warpgroup, Width, bf16,
    f16, kernel,
};

type Memory<T, const N: u32, const STAGES: u32> = (
    (Pipe<Value<Job>, 1, Warp, Warp, 3>, Pipe<Value<Job>, 1, Warp, Warpgroup, 2>),
    [Pipe<Rows<T>, STAGES, Warp, Warpgroup>; 2],
    Pipe<Weights<T, N>, STAGES, Warp, Warpgroup, 2>,
    [Share<Staging>; 2],
);

/// `x` has a row for each token, and `y` as many as [`Routing::rows`] says.
#[kernel(T = [bf16, f16], N = 256, HALF = 128, STAGES = 4, warp_registers = 72)]
#[kernel(T = [bf16, f16], N = 128, HALF = 64, STAGES = 2, warp_registers = 72)]
pub fn experts<T: Float, const N: u32, const HALF: u32, const STAGES: u32>(
    x: Matrix<T>,
    y: Totals<T>,
    layer: Layer<T>,
    workspace: Workspace<T>,
    #[shared] (jobs, rows, weights, staging): Memory<T, N, STAGES>,
) -> impl Roles
where
    Columns<N>: Width,
    Columns<HALF>: Width,
{
    let (problem, (to_load, to_compute), [upper, lower]) = (Problem { x, y, layer, workspace }, jobs, rows);
    let ([for_weights, for_rows @ ..], [first], [second]) =
        (to_load.receivers, upper.receivers, lower.receivers);
    (
        Warp::role(move |warp| {
            plan::plan::<T, N>(warp, problem, warp.take((to_load.sender, to_compute.sender)))
        }),
        Warp::role(move |warp| {
            load::weights::<T, N, HALF>(problem.layer, warp.take((for_weights, weights.sender)))
        }),
        Warp::roles(([0, 1], (for_rows, [upper.sender, lower.sender])), move |warp, (part, pipes)| {
            load::rows(warp, problem, part, pipes)
        }),
        Warpgroup::roles(
            (to_compute.receivers, ([first, second], weights.receivers), staging),
            move |group, (jobs, pipes, staging)| {
                compute::compute::<T, N, HALF>(group, problem, jobs, pipes, staging)
            },
        ),
    )
}
