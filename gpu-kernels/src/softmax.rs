//! A query's softmax over the keys so far.

use core::f32::consts::LOG2_E;
use core::hint::select_unpredictable;

use gpu_executor::{Columns, Float, GpuFloat, Operand, RegisterTile, RowValues, Warpgroup, Width, float};

pub struct Softmax {
    /// From scores to logarithms to base 2.
    factor: f32,
    /// The score that a weight of 1 stands for.
    pub peak: RowValues,
    /// Each row adds up to the sum of the weights.
    pub totals: RegisterTile<8>,
}

impl Softmax {
    pub fn new(group: Warpgroup, scale: f32) -> Self {
        Self {
            factor: scale * LOG2_E,
            peak: RowValues::splat(group, f32::MIN),
            totals: RegisterTile::zeros(group),
        }
    }

    /// Gives the weights of more scores, and what the earlier weights must now be multiplied by.
    pub fn extend<T: Float, const N: u32>(&mut self, scores: RegisterTile<N>) -> (Operand<T, N>, RowValues)
    where
        Columns<N>: Width,
    {
        let factor = self.factor;
        let peak = self.peak.zip(scores.row_maxima()).map(|(old, new)| float::maximum(old, new));
        let line = peak.map(|peak| line(peak, factor));
        let weights = scores
            .zip(line, |score, (slope, offset)| float::fast_exp2(GpuFloat::mul_add(score, slope, offset)));
        let decay = self.peak.zip(peak).map(|(old, new)| float::fast_exp2((old - new) * factor));
        (self.peak, self.totals) = (peak, self.totals * decay + weights.block_sums());
        (weights.round(), decay)
    }

    /// Divides weighted sums by the sum of the weights.
    pub fn normalize<const D: u32>(self, sums: RegisterTile<D>) -> RegisterTile<D>
    where
        Columns<D>: Width,
    {
        sums * self.totals.row_sums().map(share)
    }
}

/// One over a sum of weights. A query that sees no key gets zeros.
pub fn share(total: f32) -> f32 {
    select_unpredictable(total == 0.0, 0.0, float::fast_recip(total))
}

/// From a score to the logarithm of its weight, in one instruction.
///
/// The offset is rounded, which would overflow the weights of huge scores. Such scores lie too far apart for any but the
/// greatest to count, so they get a power of two as their slope, with which it is exact.
fn line(peak: f32, factor: f32) -> (f32, f32) {
    const HUGE: f32 = (1 << 26) as f32;
    let steep = f32::from_bits(((2 * 127 + 30) << 23) - (peak.to_bits() & 0xff << 23));
    let slope = select_unpredictable((peak * factor).abs() < HUGE, factor, steep);
    (slope, -peak * slope)
}
