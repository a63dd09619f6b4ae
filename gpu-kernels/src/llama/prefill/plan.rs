//! What a block does in a prefill, and in which order. The loader and the warpgroups both follow it.

use core::iter::StepBy;
use core::ops::Range;

use gpu_executor::Group;

use crate::llama::model::{Model, PANEL, Phase, Sizes};

/// Their numbers. Attention comes before each [`Phase::Output`].
pub fn phases(sizes: Sizes) -> Range<u32> {
    0..sizes.layers * 4 - 3
}

/// A phase's tiles, of two entries by 128 or 256 columns. A block keeps to one row of them where it can.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub is_wide: bool,
    /// How many panels a sum goes over.
    pub slices: u32,
    block: u32,
    blocks: u32,
    rows: u32,
    outputs: u32,
    /// How many blocks share a row.
    across: u32,
}

impl Tiling {
    /// For so many entries.
    pub fn new(group: impl Group, model: &Model, phase: Phase, count: u32) -> Self {
        let (rows, outputs, blocks) =
            (count.div_ceil(2).max(1), model.sizes.rows(phase), group.blocks().max(1));
        let across = (blocks / rows).max(1);
        // A wide tile takes 7/4 as long, and holds three stages at once.
        let waves = |width| outputs.div_ceil(width).div_ceil(across);
        let is_wide = model.stages > 3 && 7 * waves(256) < 4 * waves(128);
        Self {
            is_wide,
            slices: model.sizes.columns(phase).div_ceil(PANEL),
            block: group.block(),
            blocks,
            rows,
            outputs,
            across,
        }
    }

    pub fn width(self) -> u32 {
        if self.is_wide { 256 } else { 128 }
    }

    /// Those of one tile.
    pub fn stages(self) -> u32 {
        if self.is_wide { self.slices.div_ceil(2) * 3 } else { self.slices }
    }

    /// This block's.
    pub fn rows(self) -> StepBy<Range<u32>> {
        let has_any = self.block / self.rows < self.across.min(self.outputs.div_ceil(self.width()));
        (self.block % self.rows..if has_any { self.rows } else { 0 }).step_by(self.blocks as usize)
    }

    /// This block's, in each of those.
    pub fn columns(self) -> StepBy<Range<u32>> {
        (self.block / self.rows..self.outputs.div_ceil(self.width())).step_by(self.across as usize)
    }
}

/// Attention for one entry, and for a head of queries in each warpgroup. Both are the same if there is no second to share the keys.
#[derive(Clone, Copy)]
pub struct Job {
    pub entry: u32,
    pub kv_head: u32,
    pub heads: [u32; 2],
}

/// This block's, for so many entries. The longest come first, and they are dealt to and fro.
pub fn jobs(group: impl Group, sizes: Sizes, count: u32) -> impl Iterator<Item = Job> {
    let (block, blocks, served) = (group.block(), group.blocks(), sizes.served());
    let (pairs, kv_heads) = (served.div_ceil(2), sizes.kv_heads.max(1));
    let numbers = (0..).map(move |round: u32| {
        round * blocks + if round.is_multiple_of(2) { block } else { blocks - 1 - block }
    });
    numbers.take_while(move |&number| number < count * pairs * kv_heads).map(move |number| {
        let (rest, kv_head) = (number / kv_heads, number % kv_heads);
        let first = 2 * (rest % pairs.max(1));
        let heads = [first, (first + 1).min(served - 1)].map(|head| kv_head * served + head);
        Job { entry: count - 1 - rest / pairs.max(1), kv_head, heads }
    })
}
