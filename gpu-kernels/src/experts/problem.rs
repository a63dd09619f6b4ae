//! The layer, and what its blocks pass to each other.

use gpu_executor::{
    Atomics, Counters, Exchange, Float, Gathered, Matrix, Message, Plain, Tensor, Tile, Totals,
};

use crate::Activation;

/// The rows of a job.
pub const HEIGHT: u32 = 128;
pub const DEPTH: u32 = 64;

/// The weights, each with a row for each of its outputs, and how they are used.
#[derive(Clone, Copy, Message)]
pub struct Layer<T: Float> {
    /// A row for each expert, and so at most as many as a job has columns.
    pub router: Tensor<T>,
    /// A plane for each, or none if the experts have no gates.
    pub gate: Tensor<T>,
    /// A plane for each.
    pub up: Tensor<T>,
    /// A plane for each.
    pub down: Tensor<T>,
    /// What follows `gate`, or else `up`.
    pub activation: Activation,
    /// How tokens pick experts.
    pub routing: Routing,
}

impl<T: Float> Layer<T> {
    pub(super) fn is_gated(self) -> bool {
        self.gate.planes()[1] > 0
    }
}

/// A token takes the experts with the highest logits, and of equal ones the first. It weighs them by the softmax of the logits.
#[derive(Clone, Copy, Debug, Plain)]
#[non_exhaustive]
pub struct Routing {
    /// How many it takes: from one to all.
    pub top: u32,
    /// Whether the softmax is over those alone, so that their weights add up to 1.
    pub normalizes: bool,
}

impl Routing {
    /// Each token takes so many experts, with weights that add up to 1.
    pub const fn top(top: u32) -> Self {
        Self { top, normalizes: true }
    }

    /// With `false`, the softmax is over all experts.
    #[must_use]
    pub const fn normalizes(self, normalizes: bool) -> Self {
        Self { normalizes, ..self }
    }

    /// The rows of the output that a token has. Two results can be added in either order. More each have their own.
    #[doc(hidden)]
    pub const fn rows(self) -> u32 {
        if self.top > 2 { self.top } else { 1 }
    }
}

/// What the blocks pass to each other. It need not be cleared.
#[derive(Clone, Copy, Message)]
pub struct Workspace<T: Float> {
    /// For each expert, room for a list of all tokens, each as its row of the output.
    pub lists: Atomics<u32>,
    /// The weight of each entry of those, times its token's total.
    pub weights: Atomics<f32>,
    /// One for each token.
    pub totals: Atomics<f32>,
    /// The results of `up`: a row for each entry of a list, where each list starts at a multiple of 64.
    pub hidden: Exchange<T>,
    /// [`counters`] of them.
    pub counters: Counters,
}

/// Each counter has a line of the cache to itself, since L2 adds to one line at a time.
pub const SPACING: u32 = 32;

/// The counter of the jobs that have been claimed after routing.
pub const TICKETS: u32 = SPACING;

/// One at which blocks meet, that one, and the length of each list.
pub const fn counters(experts: u32) -> u32 {
    length_of(experts)
}

/// Which counter has the length of an expert's list.
pub const fn length_of(expert: u32) -> u32 {
    (expert + 2) * SPACING
}

/// Everything that a role may need.
#[derive(Clone, Copy)]
pub struct Problem<T: Float> {
    pub x: Matrix<T>,
    pub y: Totals<T>,
    pub layer: Layer<T>,
    pub workspace: Workspace<T>,
}

pub type Weights<T, const N: u32> = Tile<T, N, DEPTH>;
pub type Rows<T> = Gathered<T, DEPTH>;
