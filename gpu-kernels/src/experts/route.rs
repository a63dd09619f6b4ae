//! From the router's logits to the experts' lists.

use core::f32::consts::LOG2_E;

use gpu_executor::{Columns, Float, RegisterTile, RowValues, Warpgroup, Width, float};

use super::plan::Job;
use super::problem::{Problem, Routing, length_of};

/// The logit of an expert that is taken, or that does not exist.
const GONE: f32 = f32::NEG_INFINITY;

/// Puts each of the job's tokens on the lists of its experts.
pub fn route<T: Float, const N: u32>(group: Warpgroup, problem: Problem<T>, job: Job, logits: RegisterTile<N>)
where
    Columns<N>: Width,
{
    let Problem { x, layer, workspace, .. } = problem;
    let (Routing { top, normalizes }, experts, room) = (layer.routing, layer.router.rows(), x.rows());
    let (tokens, rows) = (RowValues::indices(group).map(|row| job.row(row)), layer.routing.rows());

    let logits = logits.map_indexed(|_, expert, logit| if expert < experts { logit } else { GONE });
    let logits = logits.zip(logits.row_maxima(), |logit, peak| logit - peak);
    let weigh = |logit: f32| float::fast_exp2(logit * LOG2_E);
    // A NaN stays in the total, and so reaches its token's output. The choice of experts does without it.
    let all = logits.reduce_rows(|_, logit| weigh(logit), |a, b| a + b);
    let mut totals = all.map(|sum| if normalizes { sum * 0.0 } else { sum });
    let mut logits =
        logits.map_indexed(|_, expert, logit| if expert < experts { logit.max(f32::MIN) } else { GONE });

    for rank in 0..top.min(experts) {
        // By their logits, since weights that differ can round to the same.
        let best = logits.reduce_rows(|expert, logit| (logit, expert), better);
        logits =
            logits.map_by_rows(best, |(_, taken), expert, logit| if expert == taken { GONE } else { logit });
        let best = best.map(|(logit, expert)| (weigh(logit), expert));
        totals = totals.zip(best).map(|(total, (weight, _))| if normalizes { total + weight } else { total });

        let choices =
            tokens.zip(best).to_lanes().map(|row| row.and_then(|(token, best)| Some((token?, best))));
        let lengths = choices.map(|choice| choice.map(|(_, (_, expert))| (length_of(expert), 1)));
        let entries =
            choices.zip(workspace.counters.atomics().scatter_add(lengths)).map(|(choice, place)| {
                choice.map(|(token, (weight, expert))| {
                    (expert * room + place, token * rows + rank % rows, weight)
                })
            });
        workspace.lists.scatter(entries.map(|entry| entry.map(|(at, row, _)| (at, row))));
        workspace.weights.scatter(entries.map(|entry| entry.map(|(at, _, weight)| (at, weight))));
    }
    workspace.totals.scatter(
        tokens.zip(totals).to_lanes().map(|row| row.and_then(|(token, total)| Some((token?, total)))),
    );
}

fn better(a: (f32, u32), b: (f32, u32)) -> (f32, u32) {
    if (a.0 > b.0) | ((a.0 == b.0) & (a.1 < b.1)) { a } else { b }
}
