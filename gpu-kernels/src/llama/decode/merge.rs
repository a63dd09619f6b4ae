//! From the records of a token's parts to its outputs. A lane takes four columns of one token, and its neighbour those of the next.

use gpu_executor::strip::PATCH_SIDE;
use gpu_executor::{GpuFloat, Group, Lanes, Warpgroup, float, task, unroll};

use super::attend::{Attention, divide};
use crate::llama::model::{Model, Phase};
use crate::llama::step::{BATCH, Meeting, crew, lanes, rank};

/// The records that a lane loads at once.
const AT_ONCE: usize = 8;
/// The columns of a warpgroup.
const COLUMNS: u32 = Warpgroup::LANES / 2 * 4;

/// One record gives the bits that its job would have sent.
#[task]
pub async fn merge(attention: Attention<'_>, records: &Meeting) {
    let Attention { group, model: &Model { sizes, workspace, .. }, step, .. } = attention;
    let (count, columns, quads) = (step.0.get().count, sizes.columns(Phase::Output), sizes.head_width() / 4);
    let across = columns.div_ceil(COLUMNS).max(1);
    for job in (rank(group)..count.div_ceil(2) * across).step_by(crew(group).max(1) as usize) {
        let (top, left) = (job / across * 2, job % across * COLUMNS);
        let [upper, lower] = [top, top + 1]
            .map(|row| if row < count { sizes.splits(step.1.at(row % BATCH).position) } else { 0 });
        // Each lane's first record, its place in that, and how many it has.
        let own = lanes(group).map(|lane| {
            let (quad, splits) = (left / 4 + lane / 2, if lane % 2 == 0 { upper } else { lower });
            let head = quad >> quads.trailing_zeros();
            (
                sizes.record(top + lane % 2, head, 0),
                quad & (quads - 1),
                if quad * 4 < columns { splits } else { 0 },
            )
        });
        records.wait(group).await;

        let mut merged = group.splat((f32::MIN, 0.0, [0.0; 4]));
        for first in (0..upper.max(lower)).step_by(AT_ONCE) {
            let loaded = Lanes::<[_; AT_ONCE]>::from_fn(|turn| {
                let split = first + turn as u32;
                let at = own.map(|(record, quad, splits)| {
                    (split < splits).then_some((record + split * (quads + 1), quad))
                });
                let sums =
                    workspace.records.gather_fours(at.map(|at| at.map(|(record, quad)| record + quad)));
                let notes = workspace.records.gather_fours(at.map(|at| at.map(|(record, _)| record + quads)));
                at.zip(sums.zip(notes)).map(|(at, (sums, [peak, total, ..]))| {
                    (if at.is_some() { peak } else { f32::MIN }, total, sums)
                })
            });
            merged = merged.zip(loaded).map(|((old, total, sums), loaded)| {
                let mut peak = old;
                unroll::<_, AT_ONCE>(|turn| peak = float::maximum(peak, loaded[turn].0));
                let decay = float::fast_exp2(old - peak);
                let (mut total, mut sums) = (total * decay, sums.map(|sum| sum * decay));
                unroll::<_, AT_ONCE>(|turn| {
                    let decay = float::fast_exp2(loaded[turn].0 - peak);
                    total = GpuFloat::mul_add(loaded[turn].1, decay, total);
                    sums = unroll(|at| GpuFloat::mul_add(loaded[turn].2[at], decay, sums[at]));
                });
                (peak, total, sums)
            });
        }
        let values = merged.map(|(_, total, sums)| divide(sums, total));
        attention.outputs(top).scatter(lanes(group).zip(values.zip(values.butterfly(1))).map(
            |(lane, (own, below))| {
                let column = left + lane * 2;
                ((lane % 2 == 0) & (column < columns)).then_some((top % PATCH_SIDE, column, [own, below]))
            },
        ));
    }
}
