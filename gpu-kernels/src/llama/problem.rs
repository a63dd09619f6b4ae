//! The model, its requests, and what its blocks pass to each other.

use gpu_executor::strip::{Relay, StripMatrix};
use gpu_executor::{Atomics, Counters, List, Matrix, Message, Packed, Plain, Row, Slice, Value, bf16, f16};

/// How tokens are picked.
#[derive(Clone, Copy, Debug, Plain)]
pub struct Sampler {
    /// At 0 it is the first of the highest logits.
    pub temperature: f32,
    /// Fixes the draws.
    pub seed: u64,
}

/// A pass has at most so many tokens. Each takes two rows of the relay.
pub const PASS_TOKENS: u32 = 8;
/// A head has at most so many values.
pub const MAX_HEAD_SIZE: u32 = 128;

/// At most so many tokens can end a generation.
pub const MAX_STOPS: u32 = 32;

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
    /// A multiple of 16.
    pub head_size: u32,
    /// How many tokens there are.
    pub vocabulary: u32,
    /// What RMSNorm adds to the mean square.
    pub epsilon: f32,
}

/// What stays the same for all generations.
#[derive(Clone, Copy, Message)]
pub struct Weights {
    /// A row for each token.
    pub embedding: Matrix<bf16>,
    /// Four for each layer, and then the output head.
    ///
    /// 1. Queries, keys and values. In a head of the first two, the rows that RoPE turns together are neighbours.
    /// 2. Attention's output.
    /// 3. Sixteen rows of the gate and of the up projection by turns, padded with zeros.
    /// 4. The down projection.
    pub matrices: List<StripMatrix<bf16>>,
    /// Those of each RMSNorm, in order.
    pub norms: Slice<f32>,
    /// For each value of a head, the whole turns that RoPE gives it from one position to the next.
    pub turns: Slice<f32>,
}

/// What the blocks pass to each other.
#[derive(Clone, Copy, Message)]
pub struct Workspace {
    /// Two halves of [`Sizes::relay_columns`], which passes use by turns.
    pub relay: Relay<bf16>,
    /// Two of them.
    pub counters: Counters,
    /// The hidden values of each token of a pass.
    pub residual: Atomics<f32>,
    /// [`Sizes::query_words`] of them.
    pub queries: Atomics<Packed<f16>>,
}

/// One request. All its state is in its own buffers, so it can pause and go on in a later stay.
#[derive(Clone, Copy, Message)]
pub struct Generation {
    /// The [ballot](super::ballot_of) of each token of the prompt, and then a zero for each that may be generated.
    pub ballots: Atomics<u64>,
    /// The length of the prompt, which is at least 1.
    pub prompt: u32,
    /// The tokens that end it.
    pub stops: Slice<u32>,
    /// How to pick a token.
    pub sampler: Sampler,
    /// [`Sizes::cache_words`] for each ballot.
    pub cache: Atomics<Packed<f16>>,
    /// One word, for the position at which all blocks are to pause.
    pub pause: Atomics<u32>,
    /// Room for those of the last token that was sampled, or empty.
    pub logits: Atomics<f32>,
}

/// So many `tokens`, from `position` on.
#[derive(Clone, Copy, Message)]
pub struct Pass {
    pub generation: Generation,
    pub position: u32,
    pub tokens: u32,
}

impl Pass {
    /// Whether it ends with the output head.
    pub fn samples(self) -> bool {
        self.position + self.tokens >= self.generation.prompt
    }
}

/// With RoPE's turns.
pub type Passes = (Value<Pass>, Row<MAX_HEAD_SIZE>);
