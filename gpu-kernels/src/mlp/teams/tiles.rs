//! What a block multiplies at a time.

use gpu_executor::Tile;

/// Rows of the batch in a block's tile.
pub const TILE_ROWS: u32 = 128;
/// Inputs of a layer in a stage.
pub const DEPTH: u32 = 64;

pub type Activations<T> = Tile<T, TILE_ROWS, DEPTH>;
pub type Weights<T, const N: u32> = Tile<T, N, DEPTH>;
