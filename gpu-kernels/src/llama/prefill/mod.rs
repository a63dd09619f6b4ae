//! Some pages of prompts, as GEMMs and attention. It ends with the last layer's keys and values, since only a prompt's last token needs the rest.
//!
//! Each entry of the step is 64 rows, and a block's tile has one for each warpgroup. All blocks meet between phases.

mod attend;
mod epilogue;
mod plan;

pub use plan::{Tiling, jobs, phases};

use gpu_executor::{Accumulator, RegisterTile, Warpgroup, bf16, task};

use super::model::{Model, Phase};
use super::step::{Boxes, Meeting, Stages, Step, skip};
use epilogue::Rows;

#[task]
pub async fn prefill(
    group: Warpgroup,
    model: &Model,
    step: &Step,
    stages: &mut Stages,
    meeting: &mut Meeting,
) -> Option<()> {
    let (sizes, count) = (model.sizes, step.0.get().count);
    epilogue::embed(group, model, step);
    for number in phases(sizes) {
        let (model, (phase, layer)) = (&model.afresh(), sizes.phase(number));
        meeting.arrive(group);
        if phase == Phase::Output {
            attend::attend(group, model, step, stages).await?;
            meeting.wait(group).await;
            meeting.arrive(group);
        }
        // The residual is older than the last phase, so a phase that adds to it need not wait here.
        if !phase.adds() {
            meeting.wait(group).await;
        }
        let tiling = Tiling::new(group, model, phase, count);
        for row in tiling.rows() {
            let rows = Rows { group, model, step, entry: 2 * row + group.index() };
            if rows.entry >= count {
                skip(stages, tiling.columns().count() as u32 * tiling.stages()).await?;
                continue;
            }
            let scale = rows.scale(!phase.adds());
            for column in tiling.columns() {
                let [mut sums, next] = match tiling.is_wide {
                    true => wide(group, tiling.slices, stages).await.split(),
                    false => [narrow(group, tiling.slices, stages).await; 2],
                };
                // One copy of the epilogue serves both halves.
                let halves = tiling.width() / 128;
                for half in column * halves..(column + 1) * halves {
                    match phase {
                        Phase::Qkv => rows.store_heads(layer, half, sums * scale),
                        Phase::GateUp => rows.store_gated(half, sums * scale),
                        _ => rows.store_residual(number.div_ceil(2), half, sums + rows.residual(half)),
                    }
                    sums = next;
                }
            }
        }
        if phase.adds() {
            meeting.wait(group).await;
        }
    }
    Some(())
}

/// A stage has one slice of both operands. An `Option` of a tile would keep its registers all through the kernel.
#[task]
async fn narrow(group: Warpgroup, slices: u32, stages: &mut Stages) -> RegisterTile<128> {
    let (mut sum, part) = (Accumulator::<bf16, 128, _>::new(group), group.index() % 2);
    for _ in 0..slices {
        let Some(stage) = boxes(stages).await else { break };
        sum.mma(stage, |stage| (stage.rows(part), stage.rows(1))).await;
    }
    sum.finish()
}

/// A stage has one slice of the weights, or two of the inputs. The sums are those of [`narrow`].
#[task]
async fn wide(group: Warpgroup, slices: u32, stages: &mut Stages) -> RegisterTile<256> {
    let (mut sum, part) = (Accumulator::<bf16, 256, _>::new(group), group.index() % 2);
    for _ in 0..slices.div_ceil(2) {
        let Some(weights) = boxes(stages).await else { break };
        let Some(inputs) = boxes(stages).await else { break };
        sum.mma_twice((inputs, weights), boxes(stages), |inputs, weights, slice| {
            (inputs.rows(2 * slice + part), weights.view())
        })
        .await;
    }
    sum.finish()
}

#[task]
async fn boxes(stages: &mut Stages) -> Option<gpu_executor::Stage<Boxes>> {
    Some(stages.recv().await?.cast())
}
