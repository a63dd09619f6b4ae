//! The MLP for up to 16 rows, whose time goes into reading weights.
//!
//! Every block computes its share of each layer's outputs, and a relay takes those to all. Weights depend on nothing,
//! so the loader runs ahead into the next layer while the warpgroup waits for its inputs.
//!
//! ```text
//! load --steps, strips--> compute --patches--> relay --vectors--> every block's compute
//! ```

use gpu_executor::strip::{ByPatches, Dots, PATCH_SIDE, Patch, Relay, STRIP_COLUMNS, Strip, StripMatrix};
use gpu_executor::{
    Float, Group, List, Message, Output, Pipe, Receiver, Roles, Row, Sender, Share, Value, Warp, Warpgroup,
    bf16, f16, kernel, task,
};

use super::Layer;
use crate::Activation;
use crate::strips::{self, Sent, Strips};

/// Layers whose weights are read in strips.
pub type Layers<T> = List<Layer<StripMatrix<T>>>;

/// One batch of a layer's patches.
#[derive(Clone, Copy, Message)]
struct Step<T: Float> {
    /// The first layer's come through the pipe.
    inputs: Option<Relay<T>>,
    /// The last layer's go to the output.
    outputs: Option<Relay<T>>,
    patches: (u32, u32),
    strips_across: u32,
    activation: Activation,
}

/// With its bias.
type Steps<T> = (Value<Step<T>>, Row<{ Dots::PATCHES * PATCH_SIDE }>);

#[task]
async fn load<T: Float>(
    warp: Warp,
    (layers, x, mut hidden): (Layers<T>, StripMatrix<T>, Relay<T>),
    (mut steps, mut pipe): (Sender<Steps<T>, Warp>, Sender<Strip<T>, Warp>),
) -> Option<()> {
    let mut inputs = None;
    for index in 0..layers.len() {
        let Layer { weights, bias, activation } = layers.get(warp, index)?;
        let outputs = (index + 1 < layers.len()).then(|| {
            let outputs;
            (outputs, hidden) = hidden.split(weights.rows());
            outputs
        });
        let strips_across = weights.columns().div_ceil(STRIP_COLUMNS);
        // The relay's loads queue behind strips. One at a time keeps up where the pipe holds the whole layer.
        let strips = weights.rows().div_ceil(PATCH_SIDE * warp.blocks()) * 2 * strips_across;
        let under_way = if strips <= 3 { 1 } else { 2 };
        for batch in strips::batches(warp, weights.rows()) {
            let step = Step { inputs, outputs, patches: (batch.start, batch.end), strips_across, activation };
            steps.reserve().await?.fill((step, bias.run(batch.start * PATCH_SIDE)));
            for k in 0..strips_across {
                if inputs.is_none() {
                    strips::send_vectors(&mut pipe, x, k).await?;
                }
                strips::send_matrix(&mut pipe, weights, (batch.clone(), k), Some(under_way)).await?;
            }
        }
        inputs = outputs;
    }
    Some(())
}

#[task]
async fn compute<T: Float>(
    group: Warpgroup,
    rows: u32,
    (mut steps, mut pipe): (Receiver<Steps<T>, Warpgroup>, Receiver<Strip<T>, Warpgroup>),
    (mut dots, y): (Dots, Output<f32, ByPatches>),
) -> Option<()> {
    let mut results = y.pieces(group);
    while let Some(step) = steps.recv().await {
        let Step { inputs, outputs, patches: (first, end), strips_across, activation } = step.0.get();
        for k in 0..strips_across {
            // Vectors that could come from either place would be copied, and take twice their registers.
            if let Some(relay) = inputs {
                strips::multiply(&mut pipe, &mut dots, &relay.recv(group, k).await, end - first).await?;
            } else {
                let x = Sent::recv(&mut pipe, rows).await?.load(group);
                strips::multiply(&mut pipe, &mut dots, &x, end - first).await?;
            }
        }
        for (index, sums) in (first..end).zip(dots.finish()) {
            let bias = Patch::from_row(group, &step.1, index - first);
            let values = activation.apply_to_patch(sums.zip(bias, |x, bias| x + bias));
            match outputs {
                Some(relay) => relay.send(index, values),
                None => values.store(&results.next()?, false),
            }
        }
    }
    Some(())
}

/// `hidden` has the outputs of all layers but the last.
#[kernel(T = [bf16, f16], STAGES = [6, 2])]
pub fn stream<T: Float, const STAGES: u32>(
    layers: Layers<T>,
    x: StripMatrix<T>,
    hidden: Relay<T>,
    y: Output<f32, ByPatches>,
    #[shared] steps: Pipe<Steps<T>, 6, Warp, Warpgroup>,
    #[shared] strips: Strips<T, STAGES>,
    #[shared] dots: Share<Dots>,
) -> impl Roles {
    let ([step], [strip]) = (steps.receivers, strips.receivers);
    (
        Warp::role(move |warp| load(warp, (layers, x, hidden), warp.take((steps.sender, strips.sender)))),
        Warpgroup::role(move |group| {
            compute(group, x.rows(), group.take((step, strip)), (group.take(dots), y))
        }),
    )
}
