//! One token for each of up to 32 sequences.
//!
//! Every block multiplies its share of a matrix's patches, by strips. A phase's vectors come through a relay, as in the streaming MLP.

mod attend;
mod merge;
mod plan;
mod relays;
mod residual;

pub use attend::{Peaks, Scratch};
pub use plan::{PATCHES, batches, first_strip, jobs, passes, phases};

use gpu_executor::raw::warp::opaque;
use gpu_executor::strip::{Dots, PATCH_SIDE, Patch, Relay, STRIP_COLUMNS, Strip, Vectors};
use gpu_executor::{Group, Lanes, Warpgroup, bf16, task};

use super::model::{Model, Phase};
use super::step::{BATCH, Header, Meeting, Stages, Step, skip};
use crate::activation::silu;
use attend::Attention;
use plan::Side;
use relays::Relays;

/// Leaves the logits in the books.
#[task]
pub async fn decode(
    group: Warpgroup,
    model: &Model,
    step: &Step,
    (stages, scratch): (&mut Stages, &mut Scratch),
    records: &mut Meeting,
) -> Option<()> {
    let (sizes, side) = (model.sizes, Side::new(group, step.0.get().count));
    let relay = || Relays::new(model, side.count).of_row(side.top);
    residual::embed(group, model, step, side, relay());
    let mut first = 0;
    for number in phases(sizes, step.0.get().kind) {
        let model = &model.afresh();
        let (sizes, (phase, layer)) = (model.sizes, model.sizes.phase(number));
        multiply(group, model, (step, side), (number, relay().split(first).1), (stages, &mut scratch.dots))
            .await?;
        first += sizes.relayed(phase);
        if phase == Phase::Qkv {
            let attention = Attention { group, model, step, layer, first };
            attend(attention, (stages, scratch), records).await?;
            first += sizes.rows(phase);
        }
    }
    Some(())
}

/// Readies the relay for the next step, once all blocks are through with it.
pub fn clear(group: Warpgroup, model: &Model, step: &Step) {
    Relays::new(model, step.0.get().count).of_row(group.index() * PATCH_SIDE).clear(group);
}

/// The phase with this number, whose inputs are the first of `relay`.
#[task]
async fn multiply(
    group: Warpgroup,
    model: &Model,
    (step, side): (&Step, Side),
    (number, relay): (u32, Relay<bf16>),
    (stages, dots): (&mut Stages, &mut Dots<PATCHES>),
) -> Option<()> {
    let (sizes, (phase, _)) = (model.sizes, model.sizes.phase(number));
    let (ones, columns) = (Patch::from_lanes(group, group.splat([1.0; 2])), sizes.columns(phase));
    let chunks = columns.div_ceil(STRIP_COLUMNS);
    // The fewer the tokens, the more of their columns are received at once. If that is all, they serve every batch.
    let height = side.count.clamp(2, PATCH_SIDE).next_power_of_two();
    let (mut x, mut held, mut scale, mut gate) = (Vectors::zeros(group), u32::MAX, ones, ones);
    for (patches, is_own) in side.batches(group, sizes, phase) {
        if !is_own {
            skip(stages, 2 * patches.len() as u32 * chunks).await?;
            continue;
        }
        let needs_scale = !phase.adds() && held == u32::MAX;
        let carried = if phase.adds() {
            residual::fetch(group, &model.afresh(), patches.start, opaque(number).div_ceil(2))
        } else {
            [ones; 2]
        };
        for k in 0..chunks {
            let top = k * height % PATCH_SIDE;
            let first = k - (top >> height.trailing_zeros());
            let is_narrow = columns - k * STRIP_COLUMNS < STRIP_COLUMNS;
            for index in (0..2 * patches.len() as u32).step_by(1 + usize::from(is_narrow)) {
                // The strips have mostly come long before the vectors.
                let strip = stages.recv().await?.cast::<Strip<bf16>>();
                let next = if is_narrow { Some(stages.recv().await?.cast()) } else { None };
                if core::mem::replace(&mut held, first) != first {
                    x = group.afresh(relay).split(columns).0.recv_stacked(group, first, height).await;
                }
                let mut add = |index, sums: Lanes<_>| {
                    dots.add_fragments(index, if top == 0 { sums } else { sums.butterfly(2 * top) })
                };
                if let Some(next) = next {
                    let [upper, lower] = Dots::<PATCHES>::fragments_of_two(&x, [&strip, &next]);
                    add(index, upper);
                    add(index + 1, lower);
                } else {
                    add(index, Dots::<PATCHES>::fragments(&x, &strip));
                }
            }
        }
        let model = &model.afresh();
        // RMSNorm's division is the same for all columns, so it can follow the first product.
        if needs_scale {
            scale = residual::scale(group, model.sizes, group.afresh(relay)).await;
        }
        let (mut sums, (phase, layer)) = (dots.finish(), model.sizes.phase(opaque(number)));
        let outputs = group.afresh(relay).split(model.sizes.relayed(phase)).1;
        if phase.adds() {
            let [values, norm] = carried;
            residual::send(
                group,
                model,
                patches.start,
                [values.zip(sums.next()?, |x, sum| x + sum), norm],
                outputs,
            );
            continue;
        }
        for (patch, sums) in patches.zip(sums) {
            let values = sums.zip(scale, |x, scale| x * scale);
            match phase {
                Phase::Qkv => attend::send(group, model, (layer, patch), values, outputs),
                Phase::Head => store_logits(group, model, (step, side), patch, values),
                _ if patch % 2 == 0 => gate = values.map(silu),
                _ => outputs.send(patch / 2, gate.zip(values, |gate, up| gate * up)),
            }
        }
    }
    Some(())
}

/// The warpgroups take the block's jobs in turn. The first starts if it has not just been busy, since the second has the next phase to get ready for.
#[task]
async fn attend(
    attention: Attention<'_>,
    (stages, scratch): (&mut Stages, &mut Scratch),
    records: &mut Meeting,
) -> Option<()> {
    let Attention { group, model: &Model { sizes, .. }, step, .. } = attention;
    let (Header { count, jobs: all, .. }, mut own) = (step.0.get(), 0);
    let mut is_own = group.index() == u32::from(plan::patches(group, sizes, Phase::Qkv).is_empty());
    for job in jobs(group, sizes, count, |row| step.1.at(row % BATCH).position) {
        is_own = !is_own;
        for first_head in passes(sizes) {
            match sizes.panels() {
                _ if !is_own => skip(stages, job.stages().len() as u32).await?,
                1 => {
                    attend::attend::<64, 128, 4, 8, 2>(attention, (job, first_head), stages, scratch).await?
                }
                _ => {
                    attend::attend::<128, 64, 8, 16, 1>(attention, (job, first_head), stages, scratch).await?
                }
            }
        }
        own += u32::from(is_own);
    }
    if attention.merges() {
        if own > 0 {
            records.add(group, own);
        }
        records.expect(all);
        merge::merge(attention, records).await;
    }
    Some(())
}

fn store_logits(
    group: Warpgroup,
    &Model { books, .. }: &Model,
    (step, Side { top, count, .. }): (&Step, Side),
    patch: u32,
    values: Patch,
) {
    let entries = &step.1;
    let pairs = values.lanes().zip(values.lanes().butterfly(1));
    books.words.scatter_fours(Patch::places(group).zip(pairs).map(|((row, column), ([a, b], [c, d]))| {
        let first = books.extents.logits(entries.at((top + row) % BATCH).seat) + patch * PATCH_SIDE + column;
        ((top + row < count) & (column % 4 == 0)).then_some((first / 4, [a, b, c, d].map(f32::to_bits)))
    }));
}
