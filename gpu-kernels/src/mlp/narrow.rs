//! The MLP for layers that fit one tile. A request never leaves its block, so it takes microseconds.
//!
//! Its rows and its answer are payloads of the ring, and its activations stay on the SM.
//!
//! ```text
//! intake --inputs--> compute --answer--> host
//! load ---layers---/   ^ |
//!                      '-' hidden
//! ```

use gpu_executor::{
    Accumulator, Float, Group, Matrix, Payload, Pipe, Receiver, RegisterTile, Reply, Request, Requests,
    Roles, Sender, Share, Tile, Value, Warp, Warpgroup, bf16, f16, kernel, task,
};

use super::{Layer, Layers};

/// The most inputs, and the most outputs, of a layer.
pub const WIDTH: u32 = 64;
/// The most rows of a request.
pub const ROWS: u32 = 64;

/// A request's inputs come in slices `D` wide, so that the first is multiplied while the rest cross the bus.
type Slice<T, const D: u32> = Tile<T, ROWS, D>;
type Hidden<T> = Tile<T, ROWS, WIDTH>;
/// A layer's weights, and whether it is the last.
type Step<T> = (Tile<T, WIDTH, WIDTH>, Value<(Layer<Matrix<T>>, bool)>);
/// A request's rows, and the way to answer it.
type Job = Value<(u32, Reply<Payload<f32>>)>;

#[task]
async fn intake<T: Float, const D: u32>(
    mut requests: Requests<Matrix<T>, Payload<f32>>,
    (mut jobs, mut inputs): (Sender<Job, Warp>, Sender<Slice<T, D>, Warp>),
) -> Option<()> {
    loop {
        let (job, first) = (jobs.reserve().await?, inputs.reserve().await?);
        let Request { body: input, reply, .. } = requests.recv().await?;
        first.fill(input.tile(0, 0));
        for k in 1..WIDTH / D {
            inputs.reserve().await?.fill(input.tile(0, k));
        }
        job.fill((input.rows(), reply));
    }
}

/// Goes round the layers without waiting for a request, which so finds its weights there.
#[task]
async fn load<T: Float>(warp: Warp, layers: Layers<T>, mut steps: Sender<Step<T>, Warp>) -> Option<()> {
    let mut index = 0;
    loop {
        let (layer, last) = (layers.get(warp, index)?, index + 1 == layers.len());
        steps.reserve().await?.fill((layer.weights.tile(0, 0), (layer, last)));
        index = if last { 0 } else { index + 1 };
    }
}

#[task]
async fn compute<T: Float, const D: u32>(
    group: Warpgroup,
    (mut jobs, mut inputs): (Receiver<Job, Warpgroup>, Receiver<Slice<T, D>, Warpgroup>),
    mut steps: Receiver<Step<T>, Warpgroup>,
    (mut keep, mut kept): (Sender<Hidden<T>, Warpgroup>, Receiver<Hidden<T>, Warpgroup>),
) -> Option<()> {
    loop {
        let step = steps.recv().await?;
        let (mut layer, mut is_last) = step.1.get();
        let (rows, reply) = jobs.recv_value().await?;
        let mut sum = Accumulator::new(group);
        for k in 0..WIDTH / D {
            sum.mma((inputs.recv().await?, &step), |(x, step)| (x.view(), step.0.columns(k))).await;
        }
        let mut values = layer.activate(sum.finish(), 0);
        drop(step);

        while !is_last {
            let (x, step) = (layer.clear_padding(values, 0), steps.recv().await?);
            (layer, is_last) = step.1.get();
            values = if layer.weights.rows() == 1 {
                let dots = x.zip(step.0.rows::<1>(0), |x, weight| x * weight).row_sums();
                layer.activate(RegisterTile::load(group, dots), 0)
            } else {
                keep.reserve().await?.fill(x);
                let mut sum = Accumulator::new(group);
                sum.mma((kept.recv().await?, step), |(x, step)| (x.view(), step.0.view())).await;
                layer.activate(sum.finish(), 0)
            };
        }
        reply.send_tile(group, values, rows, layer.weights.rows());
    }
}

/// With weights and activations in `T`. A request's rows come in slices of `D` columns.
#[kernel(T = [bf16, f16], D = 64, STEPS = 6)]
#[kernel(T = f32, D = 32, STEPS = [6, 2])]
pub fn narrow<T: Float, const D: u32, const STEPS: u32>(
    #[requests] requests: Share<Requests<Matrix<T>, Payload<f32>>>,
    layers: Layers<T>,
    #[shared] jobs: Pipe<Job, 2, Warp, Warpgroup>,
    #[shared] inputs: Pipe<Slice<T, D>, 4, Warp, Warpgroup>,
    #[shared] steps: Pipe<Step<T>, STEPS, Warp, Warpgroup>,
    #[shared] hidden: Pipe<Hidden<T>, 2, Warpgroup, Warpgroup>,
) -> impl Roles {
    let ([job], [input]) = (jobs.receivers, inputs.receivers);
    let ([step], [kept]) = (steps.receivers, hidden.receivers);
    (
        Warp::role(move |warp| intake(warp.take(requests), warp.take((jobs.sender, inputs.sender)))),
        Warp::role(move |warp| load(warp, layers, warp.take(steps.sender))),
        Warpgroup::role(move |group| {
            compute(group, group.take((job, input)), group.take(step), group.take((hidden.sender, kept)))
        }),
    )
}
