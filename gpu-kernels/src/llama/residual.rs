//! The residual, which stays in `f32` with the block that adds to it.
//!
//! RMSNorm follows every sum, and needs the squares of all blocks' values. So they are sent twice: as they are, for the
//! squares, and times the norm's weights, for the product.

use gpu_executor::strip::{PATCH_SIDE, Patch, Relay};
use gpu_executor::{Atomics, BlockScope, Float, Lanes, Warpgroup, bf16, float};

use super::problem::Pass;
use super::{Sizes, Weights, Workspace, rows};

#[derive(Clone, Copy)]
pub struct Residual {
    group: Warpgroup,
    tokens: u32,
    hidden: u32,
    epsilon: f32,
    weights: Weights,
    values: Atomics<f32, BlockScope>,
}

/// One patch of the residual, and the weights of the norm that follows.
#[derive(Clone, Copy)]
pub struct Carried {
    patch: u32,
    values: Patch,
    norm: Patch,
}

impl Residual {
    pub fn new(
        group: Warpgroup,
        (sizes, weights, workspace): (Sizes, Weights, Workspace),
        tokens: u32,
    ) -> Self {
        Self {
            group,
            tokens,
            hidden: sizes.hidden,
            epsilon: sizes.epsilon,
            weights,
            values: workspace.residual.in_block(),
        }
    }

    /// Starts this block's share from the tokens' embeddings, and sends it.
    pub fn embed(self, pass: Pass, relay: Relay<bf16>) {
        let (places, Pass { position, tokens, .. }) = (Patch::places(self.group), pass);
        let positions = places.map(|(row, _)| (row / 2 < tokens).then_some(position + row / 2));
        let places = pass.generation.ballots.gather(positions).map(super::sample::token).zip(places);
        for patch in Patch::share(self.group, self.hidden) {
            let values = self.both(|offset| {
                let at = places.map(|(token, (_, column))| (token, patch * PATCH_SIDE + column + offset));
                self.weights.embedding.gather(at).map(bf16::widen)
            });
            self.send(Carried { patch, values, norm: self.norm(patch, 0) }, relay);
        }
    }

    /// Starts the loads for a later [`add`](Self::add), so that they hide behind the wait for its inputs.
    pub fn fetch(self, patch: u32, norm: u32) -> Carried {
        let values =
            self.both(|offset| self.values.gather(self.places(patch, offset).map(|(_, index)| index)));
        Carried { patch, values, norm: self.norm(patch, norm) }
    }

    /// What RMSNorm multiplies each token by, from the squares of what was sent.
    pub fn scale(self, squares: Patch) -> Patch {
        let (share, epsilon) = (float::fast_recip(self.hidden as f32), self.epsilon);
        squares.map(|sum| float::fast_rsqrt(sum * share + epsilon))
    }

    pub fn add(self, carried: Carried, sums: Patch, relay: Relay<bf16>) {
        self.send(Carried { values: carried.values.zip(sums, |x, sum| x + sum), ..carried }, relay);
    }

    fn send(self, Carried { patch, values, norm }: Carried, relay: Relay<bf16>) {
        let (plain, weighted) = relay.split(self.hidden);
        plain.send(patch, values);
        weighted.send(patch, rows::split(self.group, values.zip(norm, |x, weight| x * weight)));
        let rows = self.places(patch, 0).zip(values.lanes());
        for offset in [0, 1] {
            let kept = |((is_even, index), pair): ((bool, Option<u32>), [f32; 2])| {
                Some((index.filter(|_| is_even)? + offset, pair[offset as usize]))
            };
            self.values.scatter(rows.map(kept));
        }
    }

    fn norm(self, patch: u32, norm: u32) -> Patch {
        let (first, places) = (norm * self.hidden + patch * PATCH_SIDE, Patch::places(self.group));
        self.both(|offset| self.weights.norms.gather(places.map(|(_, column)| first + column + offset)))
    }

    /// Whether each lane's row is even, and if that has a token, the index of one of its two values.
    fn places(self, patch: u32, offset: u32) -> Lanes<(bool, Option<u32>)> {
        let (Self { tokens, hidden, .. }, first) = (self, patch * PATCH_SIDE + offset);
        Patch::places(self.group).map(|(row, column)| {
            (row % 2 == 0, (row / 2 < tokens).then_some(row / 2 * hidden + first + column))
        })
    }

    fn both(self, value: impl Fn(u32) -> Lanes<f32>) -> Patch {
        Patch::from_lanes(self.group, value(0).zip(value(1)).map(|(x, y)| [x, y]))
    }
}
