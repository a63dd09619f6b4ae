//! How one token is weighed.
//!
//! The highest of the logits, after Gumbel noise times the temperature has been added to each, is a draw from their softmax. So each token
//! gets a **ballot** of 64 bits, of which the highest wins. The noise is a hash of seed, position and token, so the draw does not depend on who
//! looks at which token.

use core::f32::consts::LN_2;

use gpu_executor::{Plain, float};

/// How tokens are picked.
#[derive(Clone, Copy, Debug, Plain)]
pub struct Sampler {
    /// At 0 it is the first of the highest logits.
    pub temperature: f32,
    /// The logit of a token that the sequence has is divided by this, or if it is negative multiplied.
    pub penalty: f32,
    /// Fixes the draws.
    pub seed: u64,
    /// A token is drawn only if fewer than so many are likelier,
    pub top_k: u32,
    /// if those have less than this part of the chances of all that `top_k` leaves,
    pub top_p: f32,
    /// and if it has at least this part of the best one's.
    pub min_p: f32,
}

const NAN: u32 = u32::MAX;
/// Stands for the token after logits that held a NaN.
pub const FAILED: u32 = u32::MAX;

/// A ballot's token.
pub fn winner(ballot: u64) -> u32 {
    if (ballot >> 32) as u32 == NAN { FAILED } else { !(ballot as u32) }
}

impl Sampler {
    pub(super) fn has_filters(self) -> bool {
        (self.temperature > 0.0) & ((self.top_k < u32::MAX) | (self.top_p < 1.0) | (self.min_p > 0.0))
    }

    pub(super) fn penalize(self, logit: f32) -> f32 {
        logit * if logit < 0.0 { self.penalty } else { float::fast_recip(self.penalty) }
    }

    pub(super) fn ballot(self, position: u32, token: u32, logit: f32) -> u64 {
        let score = if self.temperature == 0.0 {
            logit
        } else {
            logit + self.temperature * self.noise(position, token)
        };
        let ordered = score.to_bits() ^ if score.is_sign_negative() { u32::MAX } else { 1 << 31 };
        u64::from(if score.is_nan() { NAN } else { ordered }) << 32 | u64::from(!token)
    }

    fn noise(self, position: u32, token: u32) -> f32 {
        let bits = mix(mix(self.seed) ^ (u64::from(position) << 32 | u64::from(token)));
        let uniform = (((bits >> 32) as f32 + 0.5) / (1u64 << 32) as f32).min(1.0 - f32::EPSILON);
        // A rare token wins only where this is tiny, and there the logarithm would have no digit right.
        let exponential = match uniform < 1.0 / 64.0 {
            true => uniform * (1.0 + uniform * (0.5 + uniform * (1.0 / 3.0))),
            false => -LN_2 * float::fast_log2(1.0 - uniform),
        };
        -LN_2 * float::fast_log2(exponential)
    }
}

/// The step of SplitMix64.
fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}
