//! The model's shape, its weights, and what its blocks pass to each other.

use gpu_executor::raw::warp::opaque;
use gpu_executor::strip::{Relay, StripMatrix};
use gpu_executor::{Atomics, Counters, Matrix, Message, Plain, Slice, Totals, bf16};

pub use super::books::PAGE;
use super::books::{Books, Extents};

/// A head is padded to one or two **panels** of so many values, which is what TMA moves of a row.
pub const PANEL: u32 = 64;
/// A head has at most so many values.
pub const MAX_HEAD_SIZE: u32 = 2 * PANEL;

/// What `config.json` says.
#[derive(Clone, Copy, Debug, Plain)]
pub struct Sizes {
    /// Of attention and an MLP each.
    pub layers: u32,
    /// The values of a token between layers. A multiple of 16.
    pub hidden: u32,
    /// Those within the MLP.
    pub inner: u32,
    /// Heads of queries.
    pub heads: u32,
    /// Heads of keys, and of values. Each serves an equal run of the others.
    pub kv_heads: u32,
    /// Without its padding.
    pub head_size: u32,
    /// How many tokens there are.
    pub vocabulary: u32,
    /// What RMSNorm adds to the mean square.
    pub epsilon: f32,
}

/// One matrix, and what follows its product. A layer has the first four.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Queries, keys and values, and then attention. In a head of the first two, each panel has 32 rows and then those that RoPE turns them with.
    Qkv,
    /// Attention's output, which is added to the residual.
    Output,
    /// A panel of the gate and one of the up projection by turns.
    GateUp,
    /// The down projection, which is added to the residual.
    Down,
    /// The logits.
    Head,
}

impl Phase {
    /// Whether its results are added to the residual. The inputs of the others come through an RMSNorm.
    pub(super) fn adds(self) -> bool {
        matches!(self, Self::Output | Self::Down)
    }
}

impl Sizes {
    /// Those of a head.
    pub fn panels(self) -> u32 {
        1 + u32::from(self.head_size > PANEL)
    }

    /// The values of a head, with its padding.
    pub fn head_width(self) -> u32 {
        self.panels() * PANEL
    }

    /// Those of one layer's matrix.
    pub fn rows(self, phase: Phase) -> u32 {
        match phase {
            Phase::Qkv => (self.heads + 2 * self.kv_heads) * self.head_width(),
            Phase::Output | Phase::Down => self.hidden,
            Phase::GateUp => 2 * self.inner.next_multiple_of(PANEL),
            Phase::Head => self.vocabulary,
        }
    }

    /// Those of that matrix.
    pub fn columns(self, phase: Phase) -> u32 {
        match phase {
            Phase::Output => self.heads * self.head_width(),
            Phase::Down => self.inner,
            _ => self.hidden,
        }
    }

    /// How many heads of queries share one of keys.
    pub(super) fn served(self) -> u32 {
        self.heads / self.kv_heads.max(1)
    }

    /// The phase with this number, and its layer. The head counts as in the first.
    pub(super) fn phase(self, number: u32) -> (Phase, u32) {
        let phase = match number % 4 {
            _ if number == self.layers * 4 => return (Phase::Head, 0),
            0 => Phase::Qkv,
            1 => Phase::Output,
            2 => Phase::GateUp,
            _ => Phase::Down,
        };
        (phase, number / 4)
    }
}

/// What stays the same for all generations. The matrices of a [`Phase`] lie one below the other, for all layers.
#[derive(Clone, Copy, Message)]
#[allow(missing_docs)]
pub struct Weights {
    /// A row for each token.
    pub embedding: Matrix<bf16>,
    pub qkv: Matrix<bf16>,
    pub output: Matrix<bf16>,
    pub gate_up: Matrix<bf16>,
    pub down: Matrix<bf16>,
    pub head: StripMatrix<bf16>,
    /// Those of each RMSNorm of the residual, in order.
    pub norms: Slice<f32>,
    /// One for each row of `qkv`, or none.
    pub biases: Slice<f32>,
    /// For each layer, those of the RMSNorm of a head of queries and then of keys, or none.
    pub head_norms: Slice<f32>,
    /// For each pair of a head, the whole turns that RoPE gives it from one position to the next.
    pub turns: Slice<f32>,
}

/// What the blocks pass to each other.
#[derive(Clone, Copy, Message)]
pub struct Workspace {
    /// [`SIGNALS`](super::SIGNALS) of them.
    pub signals: Counters,
    /// The KV cache: [`Sizes::page_rows`] for each page, of a panel each.
    pub cache: Totals<bf16>,
    /// For decode: twice [`Sizes::relay_columns`].
    pub relay: Relay<bf16>,
    /// For decode: the residual of each token, in pairs.
    pub carried: Atomics<u64>,
    /// For decode: [`Sizes::record_words`] for each token.
    pub records: Atomics<f32>,
    /// For decode: one for each token.
    pub ballots: Atomics<u64>,
    /// For prefill, as are the rest, which each have a row for each position of a step.
    pub residual: Totals<f32>,
    /// The residual times the weights of the next RMSNorm.
    pub weighted: Totals<bf16>,
    /// The squares of each 128 columns of the residual, as eight sums.
    pub squares: Totals<f32>,
    /// After RoPE.
    pub queries: Totals<bf16>,
    /// What attention gives.
    pub attended: Totals<bf16>,
    /// What the gate lets through.
    pub gated: Totals<bf16>,
}

/// All that a step works with.
#[derive(Clone, Copy)]
pub struct Model {
    pub sizes: Sizes,
    pub weights: Weights,
    pub workspace: Workspace,
    pub books: Books,
    /// Those of the ring.
    pub stages: u32,
}

impl Model {
    /// The same, as the compiler has not seen it. That would otherwise work out all that follows from the sizes at the kernel's start, for every
    /// phase at once, and have no registers to keep it in.
    pub fn afresh(&self) -> Self {
        let (Sizes { layers, hidden, inner, heads, kv_heads, head_size, vocabulary, epsilon }, books) =
            (self.sizes, self.books);
        let [layers, hidden, inner, heads, kv_heads, head_size, vocabulary] =
            [layers, hidden, inner, heads, kv_heads, head_size, vocabulary].map(opaque);
        let Extents { pages, pages_each, logits } = books.extents;
        let extents =
            Extents { pages: opaque(pages), pages_each: opaque(pages_each), logits: opaque(logits) };
        Self {
            sizes: Sizes { layers, hidden, inner, heads, kv_heads, head_size, vocabulary, epsilon },
            books: Books { extents, ..books },
            ..*self
        }
    }
}
