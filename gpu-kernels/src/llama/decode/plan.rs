//! What a block does in a decode, and in which order. The loader and the warpgroups both follow it.

use core::ops::Range;

use gpu_executor::strip::PATCH_SIDE;
use gpu_executor::{Group, Warpgroup};

use crate::llama::model::{PANEL, Phase, Sizes};
use crate::llama::step::Kind;
use crate::strips::in_batches;

/// Those of a batch. With more, the ring would lose a stage.
pub const PATCHES: u32 = 3;
/// So many heads of queries go through the keys together.
pub const HEADS_AT_ONCE: u32 = 8;
/// Until they would be more than fill a GPU, the parts of a context have at most so many stages.
const SPLIT_STAGES: u32 = 10;

/// Their numbers. Attention comes after each [`Phase::Qkv`].
pub fn phases(sizes: Sizes, kind: Kind) -> Range<u32> {
    let all = sizes.layers * 4;
    (if kind == Kind::Tail { all - 4 } else { 0 })..all + 1
}

/// This block's. The first blocks have as many as any must, which leaves the last free for attention. A patch of the gate is followed by that of the up projection.
pub fn patches(group: impl Group, sizes: Sizes, phase: Phase) -> Range<u32> {
    let (outputs, together) = if phase == Phase::GateUp { (sizes.inner, 2) } else { (sizes.rows(phase), 1) };
    let all = outputs.div_ceil(PATCH_SIDE);
    let start = |block: u32| all.min(block * all.div_ceil(group.blocks().max(1))) * together;
    // Where few have any, those of the residual are other blocks than those of the next phase.
    let last = (group.blocks() - group.blocks() / 32).saturating_sub(1);
    let own = last.checked_sub(group.block()).filter(|_| phase.adds()).unwrap_or(group.block());
    start(own)..start(own + 1)
}

/// For so many tokens. The residual is fetched for one patch at a time, and warpgroups that take turns need short ones.
pub fn batches(
    group: impl Group,
    sizes: Sizes,
    phase: Phase,
    count: u32,
) -> impl Iterator<Item = Range<u32>> {
    let most = match phase {
        Phase::Output | Phase::Down => 1,
        Phase::GateUp | Phase::Head if count <= PATCH_SIDE => 2,
        _ => PATCHES,
    };
    in_batches(patches(group, sizes, phase), most)
}

/// A warpgroup's place in a step. Each has 16 of the tokens, or if there are no more they take the batches in turn.
#[derive(Clone, Copy)]
pub struct Side {
    /// Its first token.
    pub top: u32,
    pub count: u32,
    index: u32,
}

impl Side {
    pub fn new(group: Warpgroup, count: u32) -> Self {
        let index = group.index();
        Self { top: if count > PATCH_SIDE { index * PATCH_SIDE } else { 0 }, count, index }
    }

    /// The batches, each with whether it takes that. The two start a phase by turns, so that one gets ready while the other multiplies.
    pub fn batches(
        self,
        group: Warpgroup,
        sizes: Sizes,
        phase: Phase,
    ) -> impl Iterator<Item = (Range<u32>, bool)> {
        let turns = (self.index + u32::from(phase.adds())..)
            .map(move |turn| (self.count > PATCH_SIDE) | turn.is_multiple_of(2));
        batches(group, sizes, phase, self.count).zip(turns)
    }
}

/// Where a patch's two strips start in its layer's matrix.
pub fn first_strip(phase: Phase, patch: u32) -> u32 {
    const RUN: u32 = PANEL / PATCH_SIDE;
    2 * if phase == Phase::GateUp { (patch / 2 / RUN * 2 + patch % 2) * RUN + patch / 2 % RUN } else { patch }
}

impl Sizes {
    pub(in crate::llama) fn max_splits(self) -> u32 {
        (128 / self.kv_heads.max(1)).clamp(1, 64)
    }

    /// Into how many parts the context before a position is split. Each costs a few microseconds, but a long context should fill the GPU by itself.
    pub(in crate::llama) fn splits(self, position: u32) -> u32 {
        let stages = self.stages(position).min(1 << 10);
        stages.div_ceil(SPLIT_STAGES).max((stages * stages + 128) / 256).max(1).min(self.max_splits())
    }
}

/// Attention over one part of one head of the keys, for the token in a `row` of the batch.
#[derive(Clone, Copy)]
pub struct Job {
    pub row: u32,
    pub kv_head: u32,
    pub split: u32,
    pub is_last: bool,
    stages: [u32; 2],
}

impl Job {
    pub fn stages(self) -> Range<u32> {
        self.stages[0]..self.stages[1]
    }
}

/// This block's, for so many tokens. They are dealt from the last block but one down, since those have the fewest patches.
pub fn jobs(
    group: impl Group,
    sizes: Sizes,
    count: u32,
    position: impl Fn(u32) -> u32,
) -> impl Iterator<Item = Job> {
    let (blocks, kv_heads) = (group.blocks(), sizes.kv_heads.max(1));
    let (mut row, mut next) = (0, blocks.checked_sub(group.block() + 2).unwrap_or(blocks - 1));
    core::iter::from_fn(move || {
        while row < count {
            let (stages, splits) = (sizes.stages(position(row)), sizes.splits(position(row)).max(1));
            if next < splits * kv_heads {
                let (split, kv_head) = (next / kv_heads, next % kv_heads);
                next += blocks;
                let stages = [split, split + 1].map(|split| stages * split / splits);
                return Some(Job { row, kv_head, split, is_last: split + 1 == splits, stages });
            }
            (row, next) = (row + 1, next - splits * kv_heads);
        }
        None
    })
}

/// The first of a job's heads of queries, for each time that it reads its keys.
pub fn passes(sizes: Sizes) -> impl Iterator<Item = u32> {
    (0..sizes.served()).step_by(HEADS_AT_ONCE as usize)
}
