//! What the roles of a GEMM agree on.

use gpu_executor::{EitherOrder, Paired, Pairing, Plain, Tile, TileIndex};

/// The factors of a GEMM. With a `beta` of zero, C is not read.
#[derive(Clone, Copy, Debug, Plain)]
pub struct Scale {
    /// Of the product.
    pub alpha: f32,
    /// Of what C held.
    pub beta: f32,
}

/// How a launch goes through its output. With split-K that has several **parts** side by side in memory, each the sum over its
/// own slices of K. Otherwise it is one part.
#[derive(Clone, Copy, Debug, Plain)]
pub struct Schedule {
    /// How the product lies in the output. It is the transpose where the host has swapped the operands.
    pub order: EitherOrder,
    /// Where the tiles of a cluster lie.
    pub pairing: Pairing,
    /// The rows and columns of tiles in a part. No pair lies in two parts.
    pub tiles: [u32; 2],
    /// The slices of a part.
    pub slices: u32,
    /// Whether A, and B, can leave L2 once they have been read.
    pub streams: [bool; 2],
}

impl Schedule {
    /// For a tile of the output, that of the product, and its first slice.
    pub(super) fn locate(self, TileIndex { row, column }: TileIndex) -> (TileIndex, u32) {
        let [rows, columns] = self.tiles.map(|tiles| tiles.max(1));
        if (row < rows) & (column < columns) {
            return (TileIndex { row, column }, 0);
        }
        (
            TileIndex { row: row % rows, column: column % columns },
            (row / rows + column / columns) * self.slices,
        )
    }
}

/// Slices of A and of the transpose of B.
pub type Slices<T, const M: u32, const N: u32, const K: u32, A, B, const PAIRED: bool> =
    Paired<(Tile<T, M, K, A>, Tile<T, N, K, B>), PAIRED>;
