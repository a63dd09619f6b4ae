//! Copies operands that TMA cannot address to rows that it can.

use gpu_executor::{ByTiles, Element, F8E4M3, Group, Matrix, Output, Warpgroup, bf16, f16, kernel};

/// Both in one launch. A copy with no rows is none.
#[kernel(T = [bf16, f16, f32, F8E4M3])]
pub async fn repack<T: Element>(
    group: Warpgroup,
    a: Matrix<T>,
    b: Matrix<T>,
    new_a: Output<T, ByTiles<8, 256>>,
    new_b: Output<T, ByTiles<8, 256>>,
) {
    group.admit_next_kernel();
    for piece in new_a.pieces(group) {
        piece.store(a.load(piece.region()));
    }
    for piece in new_b.pieces(group) {
        piece.store(b.load(piece.region()));
    }
}
