//! Where queries, keys and values are kept, and RoPE on the way there. They are `f16`, which has three bits
//! more than `bf16`, and need no more range.

use core::f32::consts::TAU;

use gpu_executor::strip::{PATCH_SIDE, Patch};
use gpu_executor::{Atomics, GpuFloat, Packed, Row, Warpgroup, f16, float};

use super::problem::Pass;
use super::{MAX_HEAD_SIZE, PASS_TOKENS, Sizes, Workspace};

impl Sizes {
    /// The keys and values of one position.
    pub fn cache_words(self) -> u64 {
        u64::from(self.layers) * u64::from(self.kv_heads * self.head_size)
    }

    /// The queries of a pass. Each layer has its own, so that no block overwrites what another still reads.
    pub fn query_words(self) -> u64 {
        u64::from(self.layers) * u64::from(self.heads * self.head_size / 2 * PASS_TOKENS)
    }
}

/// That of one layer, during one pass.
#[derive(Clone, Copy)]
pub struct Cache {
    pub sizes: Sizes,
    pub pass: Pass,
    queries: Atomics<Packed<f16>>,
    layer: u32,
}

impl Cache {
    pub fn new(sizes: Sizes, workspace: Workspace, pass: Pass, layer: u32) -> Self {
        Self { sizes, pass, queries: workspace.queries, layer }
    }

    /// Where a head of queries starts. The pass's tokens follow one another.
    pub fn queries(self, head: u32) -> (Atomics<Packed<f16>>, u32) {
        let Sizes { heads, head_size, .. } = self.sizes;
        (self.queries, (self.layer * heads + head) * PASS_TOKENS * (head_size / 2))
    }

    /// Where a head starts, counting those of keys and then those of values. All positions follow one another.
    pub fn keys_or_values(self, head: u32) -> (Atomics<Packed<f16>>, u32) {
        let (Sizes { kv_heads, head_size, .. }, generation) = (self.sizes, self.pass.generation);
        (generation.cache, (self.layer * 2 * kv_heads + head) * generation.ballots.len() * (head_size / 2))
    }

    /// Keeps one patch of the product with the first matrix.
    pub fn store(self, group: Warpgroup, patch: u32, values: Patch, turns: &Row<MAX_HEAD_SIZE>) {
        let (Sizes { heads, kv_heads, head_size, .. }, Pass { position, tokens, .. }) =
            (self.sizes, self.pass);
        let patches = (head_size / PATCH_SIDE).max(1);
        let (head, part) = (patch / patches, patch % patches);
        let ((memory, start), first_row) = match head.checked_sub(heads) {
            None => (self.queries(head), 0),
            Some(head) => (self.keys_or_values(head), position),
        };
        let (turns, is_turned) = (Patch::from_row(group, turns, part).lanes(), head < heads + kv_heads);
        let pairs = Patch::places(group).zip(values.lanes().zip(turns)).map(
            |((row, column), ([x, y], [turn, _]))| {
                let turns = if is_turned { (position + row / 2) as f32 * turn } else { 0.0 };
                let angle = (turns - GpuFloat::round_ties_even(turns)) * TAU;
                let (sin, cos) = (float::fast_sin(angle), float::fast_cos(angle));
                let index =
                    start + (first_row + row / 2) * (head_size / 2) + (part * PATCH_SIDE + column) / 2;
                let pair = Packed::new([x * cos - y * sin, y * cos + x * sin]);
                ((row % 2 == 0) & (row / 2 < tokens)).then_some((index, pair))
            },
        );
        memory.scatter(pairs);
    }
}
