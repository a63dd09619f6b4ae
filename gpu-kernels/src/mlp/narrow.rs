//! The MLP for layers that fit one tile. A request never leaves its block, so it takes microseconds.
//!
//! Its rows and its answer are payloads of the ring, and its activations stay in shared memory.
//!
//! ```text
//! intake --inputs--> compute --answer--> host
//! load ---layers---/   ^ |
//!                      '-' hidden
//! ```

use gpu_executor::{
    Accumulator, Float, Group, List, Matrix, Payload, Pipe, Receiver, RegisterTile, Reply, Request, Requests,
    Roles, Sender, Share, Stage, Tile, Value, Warp, Warpgroup, bf16, f16, kernel, task,
};

use super::Layer;
use crate::matvec::Dots;

/// The most inputs, and the most outputs, of a layer.
pub const WIDTH: u32 = 64;
/// The most rows of a request.
pub const ROWS: u32 = 64;

type Rows<T> = Tile<T, ROWS, WIDTH>;
/// A layer's weights, and whether it is the last.
type Step<T> = (Tile<T, WIDTH, WIDTH>, Value<(Layer<T>, bool)>);
/// A request's rows, and the way to answer it.
type Job = Value<(u32, Reply<Payload<f32>>)>;

#[task]
async fn intake<T: Float>(
    mut requests: Requests<Matrix<T>, Payload<f32>>,
    (mut jobs, mut inputs): (Sender<Job, Warp>, Sender<Rows<T>, Warp>),
) -> Option<()> {
    loop {
        let slots = (jobs.reserve().await?, inputs.reserve().await?);
        let Request { body: input, reply, .. } = requests.recv().await?;
        slots.0.fill((input.rows(), reply));
        slots.1.fill(input.tile(0, 0));
    }
}

/// Goes round the layers without waiting for a request, which so finds its weights there.
#[task]
async fn load<T: Float>(warp: Warp, layers: List<Layer<T>>, mut steps: Sender<Step<T>, Warp>) -> Option<()> {
    let mut index = 0;
    loop {
        let (layer, last) = (layers.get(warp, index)?, index + 1 == layers.len());
        steps.reserve().await?.fill((layer.weights.tile(0, 0), (layer, last)));
        index = if last { 0 } else { index + 1 };
    }
}

#[task]
async fn compute<T: Float>(
    group: Warpgroup,
    (mut jobs, mut inputs): (Receiver<Job, Warpgroup>, Receiver<Rows<T>, Warpgroup>),
    mut steps: Receiver<Step<T>, Warpgroup>,
    (mut keep, mut kept): (Sender<Rows<T>, Warpgroup>, Receiver<Rows<T>, Warpgroup>),
) -> Option<()> {
    loop {
        let (rows, reply) = jobs.recv_value().await?;
        let mut x = inputs.recv().await?;
        loop {
            let step = steps.recv().await?;
            let (layer, last) = step.1.get();
            let values = layer.activate(multiply(group, layer.weights.rows(), x, step).await, 0);
            if last {
                break reply.send_tile(group, values, rows, layer.weights.rows());
            }
            keep.reserve().await?.fill(layer.clear_padding(values, 0));
            x = kept.recv().await?;
        }
    }
}

#[task]
async fn multiply<T: Float>(
    group: Warpgroup,
    outputs: u32,
    x: Stage<Rows<T>>,
    step: Stage<Step<T>>,
) -> RegisterTile<WIDTH> {
    if outputs == 1 {
        let mut dots = Dots::new(group);
        dots.add(group, x.view(), step.0.rows(0));
        return RegisterTile::load(group, dots.finish());
    }
    let mut sum = Accumulator::new(group);
    sum.mma((x, step), |(x, step)| (x.view(), step.0.view())).await;
    sum.finish()
}

macro_rules! kernels {
    ($($name:ident $type:ty;)*) => {$(
        #[doc = concat!("The narrow MLP, with weights and activations in `", stringify!($type), "`.")]
        #[kernel]
        pub fn $name(
            #[requests] requests: Share<Requests<Matrix<$type>, Payload<f32>>>,
            layers: List<Layer<$type>>,
            #[shared] jobs: Pipe<Job, 2, Warp, Warpgroup>,
            #[shared] inputs: Pipe<Rows<$type>, 2, Warp, Warpgroup>,
            #[shared] steps: Pipe<Step<$type>, 6, Warp, Warpgroup>,
            #[shared] hidden: Pipe<Rows<$type>, 2, Warpgroup, Warpgroup>,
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
    )*};
}

kernels! { narrow_bf16 bf16; narrow_f16 f16; narrow_f32 f32; }
