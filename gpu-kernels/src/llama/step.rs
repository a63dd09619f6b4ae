//! The steps of a pass, and the loader that reads their weights.

use core::ops::Range;

use gpu_executor::strip::{Dots, Patch, STRIP_COLUMNS, Strip, StripMatrix};
use gpu_executor::{Group, List, Receiver, Sender, Value, Warp, bf16, task};

use super::Sizes;
use crate::strips;

/// One matrix, and what follows its product.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    /// RoPE and attention.
    Qkv,
    /// The sum with the residual. Both attention's output and the down projection are of this kind.
    Add,
    /// SiLU.
    GateUp,
    /// Sampling.
    Head,
}

impl Sizes {
    /// Those of all vectors that a pass sends.
    pub fn relay_columns(self) -> u64 {
        let layer = 4 * self.hidden + self.heads * self.head_size + self.inner.next_multiple_of(16);
        u64::from(self.layers) * u64::from(layer) + u64::from(2 * self.hidden)
    }

    pub(super) fn steps(self, samples: bool) -> Range<u32> {
        0..self.layers * 4 + u32::from(samples)
    }

    pub(super) fn step(self, index: u32) -> Step {
        match index % 4 {
            _ if index == self.layers * 4 => Step::Head,
            0 => Step::Qkv,
            2 => Step::GateUp,
            _ => Step::Add,
        }
    }

    pub(super) fn qkv(self) -> u32 {
        (self.heads + 2 * self.kv_heads) * self.head_size
    }
}

impl Step {
    /// The columns of the vectors that it sends to the next.
    pub fn sends(self, sizes: Sizes) -> u32 {
        match self {
            Self::Qkv => sizes.heads * sizes.head_size,
            Self::Add => 2 * sizes.hidden,
            Self::GateUp => sizes.inner,
            Self::Head => 0,
        }
    }

    /// This block's batches of the patches of its product.
    pub fn batches(self, group: impl Group, sizes: Sizes) -> impl Iterator<Item = Range<u32>> {
        // A patch of the gate goes with one of the up projection. The residual is fetched for one patch at a time.
        let (outputs, together, most) = match self {
            Self::Qkv => (sizes.qkv(), 1, Dots::PATCHES),
            Self::Add => (sizes.hidden, 1, 1),
            Self::GateUp => (sizes.inner, 2, Dots::PATCHES),
            Self::Head => (sizes.vocabulary, 1, Dots::PATCHES),
        };
        let Range { start, end } = Patch::share(group, outputs);
        strips::in_batches(start * together..end * together, most)
    }
}

/// Reads the weights over and over. All that it needs to hear of a pass is whether that has the head.
#[task]
pub async fn load(
    warp: Warp,
    sizes: Sizes,
    matrices: List<StripMatrix<bf16>>,
    (mut heads, mut pipe): (Receiver<Value<bool>, Warp>, Sender<Strip<bf16>, Warp>),
) -> Option<()> {
    loop {
        for index in sizes.steps(true) {
            let (step, matrix) = (sizes.step(index), matrices.get(warp, index)?);
            if step == Step::Head && !heads.recv_value().await? {
                break;
            }
            // The relay's loads queue behind strips. Two wide ones under way are enough to fill the bus.
            let under_way = (step != Step::Head && matrix.columns() > STRIP_COLUMNS / 2).then_some(2);
            for batch in step.batches(warp, sizes) {
                for k in 0..matrix.columns().div_ceil(STRIP_COLUMNS) {
                    strips::send_matrix(&mut pipe, matrix, (batch.clone(), k), under_way).await?;
                }
            }
        }
    }
}
