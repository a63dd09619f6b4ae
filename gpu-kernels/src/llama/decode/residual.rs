//! The residual, which stays in `f32` with the warpgroup that adds to it.
//!
//! RMSNorm follows every sum. So the values are sent times its weights, and with the sum of each patch's squares.

use gpu_executor::strip::{PATCH_SIDE, Patch, Relay};
use gpu_executor::{Float, Group, Lanes, Warpgroup, bf16, task, unroll};

use super::plan::{Side, phases};
use crate::llama::model::{Model, Phase, Sizes};
use crate::llama::step::{BATCH, Kind, Step, across, lanes};

/// One patch of it, and the weights of the norm that follows.
type Carried = [Patch; 2];

/// Starts its share from the tokens' embeddings, or in a tail from the prefill's residual, and sends it.
pub fn embed(group: Warpgroup, model: &Model, step: &Step, side: Side, relay: Relay<bf16>) {
    let (top, entries, embedding, kind) = (side.top, &step.1, model.weights.embedding, step.0.get().kind);
    for patch in side
        .batches(group, model.sizes, Phase::Down)
        .filter_map(|(patches, is_own)| is_own.then_some(patches.start))
    {
        let places = Patch::places(group)
            .map(|(row, column)| (entries.at((top + row) % BATCH).tokens, patch * PATCH_SIDE + column));
        let values = match kind {
            Kind::Tail => model.workspace.residual.gather(places),
            _ => places
                .map(|(token, column)| [0, 1].map(|offset| embedding.get(token, column + offset).widen())),
        };
        let norm = weights(group, model, patch, phases(model.sizes, kind).start / 2);
        send(group, model, patch, [Patch::from_lanes(group, values), norm], relay);
    }
}

/// Starts the loads for a later sum, so that they hide behind the wait for its inputs.
pub fn fetch(group: Warpgroup, model: &Model, patch: u32, norm: u32) -> Carried {
    let pairs = model.workspace.carried.in_block().gather(places(group, patch).map(Some));
    let values = pairs.map(|pair| [pair as u32, (pair >> 32) as u32].map(f32::from_bits));
    [Patch::from_lanes(group, values), weights(group, model, patch, norm)]
}

pub fn send(group: Warpgroup, model: &Model, patch: u32, [values, norm]: Carried, relay: Relay<bf16>) {
    // These are needed first.
    relay.send(patch, values.zip(norm, |x, weight| x * weight));
    let squares = across([1, 2, 4], values.lanes().map(|[a, b]| a * a + b * b), |a, b| a + b);
    let column = model.sizes.hidden + patch * 4;
    let rows = squares.zip(squares.butterfly(8));
    relay.scatter(lanes(group).zip(rows.zip(rows.butterfly(16))).map(|(lane, ((a, b), (c, d)))| {
        // A unit has the four tokens of a warp, and two `bf16` hold 16 bits of each.
        let rest = |sum: f32| sum - bf16::narrow(sum).widen();
        (lane % 32 == 0).then_some((lane / 8, column, [[a, rest(a), c, rest(c)], [b, rest(b), d, rest(d)]]))
    }));
    let pairs = values.lanes().map(|[a, b]| u64::from(b.to_bits()) << 32 | u64::from(a.to_bits()));
    model.workspace.carried.in_block().scatter(places(group, patch).zip(pairs).map(Some));
}

/// What RMSNorm multiplies each token by, from the squares that follow the residual in `relay`. Each warp adds those of its four tokens.
#[task]
pub async fn scale(group: Warpgroup, sizes: Sizes, relay: Relay<bf16>) -> Patch {
    const AT_ONCE: usize = 4;
    let (patches, relay, mut sums) =
        (sizes.hidden / PATCH_SIDE, relay.split(sizes.hidden).1, group.splat([0.0; 4]));
    for first in (0..patches).step_by(32 * AT_ONCE) {
        let places = lanes(group).map(|lane| {
            unroll::<_, AT_ONCE>(|turn| {
                let patch = first + turn as u32 * 32 + lane % 32;
                (patch < patches).then_some((lane / 32 * 4, patch * 4))
            })
        });
        sums = sums.zip(relay.gather(group, places).await).map(|(mut sums, units)| {
            unroll::<_, AT_ONCE>(|turn| {
                sums = unroll(|row| {
                    sums[row] + (units[turn][row % 2][row / 2 * 2] + units[turn][row % 2][row / 2 * 2 + 1])
                })
            });
            sums
        });
    }
    let sums = across([16, 8], sums, |own, other| unroll(|row| own[row] + other[row]));
    let own = lanes(group).zip(sums).map(|(lane, [a, b, c, d])| {
        let [upper, lower] = [(a, b), (c, d)].map(|(even, odd)| if lane % 16 < 8 { even } else { odd });
        if lane % 32 < 16 { upper } else { lower }
    });
    let own = across([4, 2, 1], own, |a, b| a + b);
    Patch::from_lanes(group, own.map(|squares| [sizes.norm_scale(squares, sizes.hidden); 2]))
}

fn weights(group: Warpgroup, model: &Model, patch: u32, norm: u32) -> Patch {
    let (norms, first) = (model.weights.norms.as_row(), norm * model.sizes.hidden + patch * PATCH_SIDE);
    Patch::from_lanes(
        group,
        Patch::places(group).map(|(_, column)| [0, 1].map(|offset| norms.get(0, first + column + offset))),
    )
}

/// Where each lane keeps its pair.
fn places(group: Warpgroup, patch: u32) -> Lanes<u32> {
    let first = (2 * patch + group.index()) * Warpgroup::LANES;
    lanes(group).map(|lane| first + lane)
}
