//! One pass through the model.

use gpu_executor::strip::{Dots, Patch, STRIP_COLUMNS, Strip, Vectors};
use gpu_executor::{Receiver, Sender, Value, Warpgroup, bf16, task};

use super::cache::Cache;
use super::problem::Passes;
use super::residual::Residual;
use super::sample::Vote;
use super::step::Step;
use super::{Sizes, Weights, Workspace, attend, rows};
use crate::activation::silu;
use crate::strips;

type Pipes = (Receiver<Passes, Warpgroup>, Receiver<Strip<bf16>, Warpgroup>, Sender<Value<()>, Warpgroup>);

#[task]
pub async fn compute(
    group: Warpgroup,
    (sizes, weights, workspace): (Sizes, Weights, Workspace),
    (mut passes, mut pipe, mut ends): Pipes,
    (mut dots, mut partials): (Dots, attend::Partials),
) -> Option<()> {
    let (mut half, mut other_half) = workspace.relay.split(sizes.relay_columns() as u32);
    let (stored, mut stored_patches, mut last_rows) = (workspace.counters.at(1), 0u32, 0);
    while let Some(stage) = passes.recv().await {
        // What is read from the stage where it is needed takes no registers meanwhile.
        let pass = || stage.0.get();
        let used_rows = 2 * pass().tokens;
        let (mut inputs, mut rest) = half.with_rows(used_rows).split(Step::Add.sends(sizes));
        let residual = Residual::new(group, (sizes, weights, workspace), pass().tokens);
        residual.embed(pass(), inputs);
        other_half.with_rows(last_rows).clear(group);

        let mut vote = Vote::new(group);
        for index in sizes.steps(pass().samples()) {
            let (step, layer) = (sizes.step(index), index / 4);
            let outputs;
            (outputs, rest) = rest.split(step.sends(sizes));
            let cache = || Cache::new(sizes, workspace, pass(), layer);

            // RMSNorm's division is the same for all columns, so it can follow the product.
            if step != Step::Add && step.batches(group, sizes).next().is_some() {
                let plain;
                (plain, inputs) = inputs.split(sizes.hidden);
                for k in 0..plain.columns().div_ceil(STRIP_COLUMNS) {
                    dots.add_squares(&plain.recv(group, k).await);
                }
            }
            // Vectors of one strip's width are received once for all batches.
            let (mut x, mut held, mut scale) = (Vectors::zeros(group), None, None);
            for patches in step.batches(group, sizes) {
                let carried = (step == Step::Add).then(|| residual.fetch(patches.start, index.div_ceil(2)));
                for k in 0..inputs.columns().div_ceil(STRIP_COLUMNS) {
                    if held.replace(k) != Some(k) {
                        x = inputs.recv(group, k).await;
                    }
                    strips::multiply(&mut pipe, &mut dots, &x, patches.len() as u32).await?;
                }
                let mut sums = dots.finish();
                if let Some(carried) = carried {
                    residual.add(carried, rows::join(sums.next()?), outputs);
                    continue;
                }
                let scale = *scale.get_or_insert_with(|| residual.scale(sums.squares()));
                let mut gate = scale;
                for (patch, sums) in patches.zip(sums) {
                    let values = rows::join(sums).zip(scale, |x, scale| x * scale);
                    match step {
                        Step::Qkv => cache().store(group, patch, values, &stage.1),
                        Step::Head => vote.consider(sizes, pass(), patch, values),
                        _ if patch % 2 == 0 => gate = values.map(silu),
                        _ => outputs
                            .send(patch / 2, rows::split(group, gate.zip(values, |gate, up| gate * up))),
                    }
                }
            }

            if step == Step::Qkv {
                let own = Patch::share(group, sizes.qkv()).len() as u32;
                if own > 0 {
                    stored.add(group, own);
                }
                stored_patches = stored_patches.wrapping_add(sizes.qkv() / 16);
                for (token, head) in attend::share(group, sizes, pass().tokens) {
                    stored.reached(group, stored_patches).await;
                    let values = attend::head(group, &mut partials, cache(), token, head);
                    let columns = head * sizes.head_size..(head + 1) * sizes.head_size;
                    outputs.send_run(group, 2 * token, columns, values.map(|x| [x, rows::remainder(x)]));
                }
            }
            inputs = outputs;
        }
        vote.cast(pass());
        (half, other_half, last_rows) = (other_half, half, used_rows);
        ends.send(()).await?;
    }
    Some(())
}
