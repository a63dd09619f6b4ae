//! What the roles agree on.

use gpu_executor::{ClaimedTile, Plain, Value};

/// The queries of a block's tile.
pub const QUERIES: u32 = 128;

/// How queries weigh keys.
#[derive(Clone, Copy, Debug, Plain)]
pub struct Weighting {
    /// The factor of the scores, which is above zero.
    pub scale: f32,
    /// Whether a query sees no key after its own place. The last query is at the last key, so there must be no
    /// more queries than keys.
    pub is_causal: bool,
}

pub type Claimed<T, const D: u32> = Value<ClaimedTile<T, D>>;
