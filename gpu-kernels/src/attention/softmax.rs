//! Which keys a query sees, and its softmax over those so far.

use core::f32::consts::LOG2_E;

use gpu_executor::{Columns, Float, Operand, RegisterTile, RowValues, Warpgroup, Width, float};

use super::problem::{QUERIES, Weighting};

/// Query `i` sees the keys before `first + i`, as far as there are any. Every query sees key 0. A step has `N` keys.
#[derive(Clone, Copy)]
pub struct Sight<const N: u32> {
    first: u32,
    keys: u32,
}

impl<const N: u32> Sight<N> {
    pub fn new(queries: u32, keys: u32, weighting: Weighting) -> Self {
        Self { first: if weighting.is_causal { keys.saturating_sub(queries) + 1 } else { keys }, keys }
    }

    /// How many keys this query sees.
    fn of(self, query: u32) -> u32 {
        (self.first + query).min(self.keys)
    }

    /// The steps of the block's tile that has this query.
    pub fn steps(self, query: u32) -> u32 {
        self.of(query | (QUERIES - 1)).div_ceil(N)
    }

    /// Hides what the 64 queries from `top` on do not see at a step.
    pub fn mask(self, group: Warpgroup, (top, step): (u32, u32), scores: RegisterTile<N>) -> RegisterTile<N>
    where
        Columns<N>: Width,
    {
        if self.of(top) >= (step + 1) * N {
            return scores;
        }
        let seen = RowValues::indices(group).map(|row| self.of(top + row).saturating_sub(step * N));
        scores.map_by_rows(seen, |seen, key, score| if key < seen { score } else { f32::NEG_INFINITY })
    }
}

pub struct Softmax {
    /// From scores to logarithms to base 2.
    factor: f32,
    /// The score that a weight of 1 stands for.
    peak: RowValues,
    /// The sum of the weights.
    total: RowValues,
}

impl Softmax {
    pub fn new(group: Warpgroup, scale: f32) -> Self {
        Self {
            factor: scale * LOG2_E,
            peak: RowValues::splat(group, f32::MIN),
            total: RowValues::splat(group, 0.0),
        }
    }

    /// Gives the weights of more scores, and what the earlier weights must now be multiplied by.
    pub fn extend<T: Float, const N: u32>(&mut self, scores: RegisterTile<N>) -> (Operand<T, N>, RowValues)
    where
        Columns<N>: Width,
    {
        // The difference comes first. One fused instruction would overflow where the scores are huge.
        let factor = self.factor;
        let weigh = move |score: f32, peak: f32| float::fast_exp2((score - peak) * factor);
        let peak = self.peak.zip(scores.row_maxima()).map(|(old, new)| float::maximum(old, new));
        let (weights, decay) =
            (scores.zip(peak, weigh), self.peak.zip(peak).map(|(old, new)| weigh(old, new)));
        self.total =
            self.total.zip(decay).zip(weights.row_sums()).map(|((total, decay), sum)| total * decay + sum);
        self.peak = peak;
        (weights.round(), decay)
    }

    /// Divides weighted sums by the sum of the weights.
    pub fn normalize<const D: u32>(self, sums: RegisterTile<D>) -> RegisterTile<D>
    where
        Columns<D>: Width,
    {
        sums.zip(self.total.map(float::fast_recip), |sum, share| sum * share)
    }
}
