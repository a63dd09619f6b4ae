//! Where keys and values lie in the pool of pages, and RoPE on the way there.
//!
//! The pool is one matrix, a panel wide. For each layer, page and head it has a **box** of 64 positions for each panel of the keys, and then of the
//! values. A stage takes four boxes: two pages of a narrow head, or one of a wide one.

use core::f32::consts::{LOG2_E, TAU};

use gpu_executor::{GpuFloat, Tile, bf16, float};

use super::model::{Model, PAGE, Sizes};

/// The keys and the values in a stage.
pub type Cached<const D: u32, const KEYS: u32> = (Tile<bf16, KEYS, D>, Tile<bf16, KEYS, D>);

impl Sizes {
    /// The rows of the pool that a page takes, in all layers.
    pub fn page_rows(self) -> u64 {
        u64::from(self.layers) * u64::from(self.kv_heads * 2 * self.panels() * PAGE)
    }

    /// How many stages so many positions take.
    pub(super) fn stages(self, positions: u32) -> u32 {
        (positions * self.panels()).div_ceil(2 * PAGE)
    }

    /// What a query's product with a key is multiplied by.
    pub(super) fn score_scale(self) -> f32 {
        float::fast_rsqrt(self.head_size as f32)
    }

    /// The same, for logarithms to base 2.
    pub(super) fn score_factor(self) -> f32 {
        self.score_scale() * LOG2_E
    }

    /// What RMSNorm multiplies by, from the sum of so many squares.
    pub(super) fn norm_scale(self, squares: f32, count: u32) -> f32 {
        float::fast_rsqrt(squares * float::fast_recip(count as f32) + self.epsilon)
    }
}

impl Model {
    /// The first box of a head's page.
    pub fn first_box(&self, layer: u32, page: u32, kv_head: u32) -> u32 {
        ((layer * self.books.extents.pages + page) * self.sizes.kv_heads + kv_head) * 2 * self.sizes.panels()
    }
}

/// The cosine and sine by which RoPE turns a pair that has so many `turns` for each position.
pub fn rotation(position: u32, turns: f32) -> (f32, f32) {
    let whole = GpuFloat::round_ties_even(position as f32 * turns);
    let angle = GpuFloat::mul_add(position as f32, turns, -whole) * TAU;
    (float::fast_cos(angle), float::fast_sin(angle))
}
