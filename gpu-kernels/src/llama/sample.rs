//! Sampling, with no sum over the vocabulary.
//!
//! The highest of the logits, after Gumbel noise times the temperature has been added to each, is a draw from their
//! softmax. So each block finds its best token, and casts it as a **ballot** of 64 bits, of which the highest wins. The noise
//! is a hash of seed, position and token, so the draw does not depend on which block has which token.

use core::f32::consts::LN_2;

use gpu_executor::strip::{PATCH_SIDE, Patch};
use gpu_executor::{Group, Lanes, Warpgroup, float};

use super::problem::Pass;
use super::{Generation, Sizes};
use crate::llama::Sampler;

const NAN: u32 = u32::MAX;

/// What stands for a token with this score.
pub fn ballot_of(token: u32, score: f32) -> u64 {
    let ordered = score.to_bits() ^ if score.is_sign_negative() { u32::MAX } else { 1 << 31 };
    u64::from(if score.is_nan() { NAN } else { ordered }) << 32 | u64::from(!token)
}

pub fn token(ballot: u64) -> u32 {
    !(ballot as u32)
}

/// Its token, unless some logit was NaN.
pub fn winner(ballot: u64) -> Option<u32> {
    ((ballot >> 32) as u32 != NAN).then_some(token(ballot))
}

/// The best ballot that each lane has seen. Those of the pass's last token count.
pub struct Vote(Warpgroup, Lanes<u64>);

impl Vote {
    pub fn new(group: Warpgroup) -> Self {
        Self(group, group.splat(0))
    }

    pub fn consider(&mut self, sizes: Sizes, pass: Pass, patch: u32, values: Patch) {
        let (Generation { sampler, logits, .. }, last_row) = (pass.generation, 2 * (pass.tokens - 1));
        let position = pass.position + pass.tokens;
        for offset in [0, 1] {
            let items = Patch::places(self.0).zip(values.lanes()).map(|((row, column), values)| {
                let token = patch * PATCH_SIDE + column + offset;
                ((row == last_row) & (token < sizes.vocabulary)).then_some((token, values[offset as usize]))
            });
            if !logits.is_empty() {
                logits.scatter(items);
            }
            self.1 = self.1.zip(items).map(|(best, item)| {
                item.map_or(best, |(token, logit)| {
                    best.max(ballot_of(token, sampler.score(position, token, logit)))
                })
            });
        }
    }

    pub fn cast(self, pass: Pass) {
        let best = [1, 2, 4]
            .into_iter()
            .fold(self.1, |best, mask| best.zip(best.butterfly(mask)).map(|(a, b)| a.max(b)));
        let position = pass.position + pass.tokens;
        let cast = self
            .0
            .lanes()
            .zip(best)
            .map(|(lane, best)| ((lane % 8 == 0) & (best > 0)).then_some((position, best)));
        pass.generation.ballots.scatter_max(cast);
    }
}

impl Sampler {
    fn score(self, position: u32, token: u32, logit: f32) -> f32 {
        if self.temperature == 0.0 {
            return logit;
        }
        let bits = mix(mix(self.seed) ^ (u64::from(position) << 32 | u64::from(token)));
        let uniform = (((bits >> 32) as f32 + 0.5) / (1u64 << 32) as f32).min(1.0 - f32::EPSILON);
        // A rare token wins only where this is tiny, and there the logarithm would have no digit right.
        let exponential = match uniform < 1.0 / 64.0 {
            true => uniform * (1.0 + uniform * (0.5 + uniform * (1.0 / 3.0))),
            false => -LN_2 * float::fast_log2(1.0 - uniform),
        };
        logit - self.temperature * LN_2 * float::fast_log2(exponential)
    }
}

/// The step of SplitMix64.
fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}
