//! Adds up the parts of a sum that several blocks have shared, always in the same order.

use gpu_executor::{
    ByTiles, DenseTile, Float, Group, Matrix, Output, Region, Warpgroup, bf16, f16, kernel, unroll,
};

/// `y = sum + beta * y`. The parts lie side by side, and each has `width` columns. So many `AT_ONCE` are on their way from memory.
#[kernel(P = f32, T = [bf16, f16, f32], N = 128, AT_ONCE = 16)]
#[kernel(P = f32, T = [bf16, f16, f32], N = 256, AT_ONCE = 4)]
#[kernel(P = bf16, T = bf16, N = 256, AT_ONCE = 4)]
#[kernel(P = f16, T = f16, N = 256, AT_ONCE = 4)]
pub async fn add_parts<P: Float, T: Float, const N: u32, const AT_ONCE: usize>(
    group: Warpgroup,
    parts: Matrix<P>,
    width: u32,
    beta: f32,
    y: Output<T, ByTiles<8, N>>,
) {
    group.admit_next_kernel();
    for piece in y.pieces(group) {
        let (row, left) = (piece.region().row(), piece.region().column());
        let mut sum = DenseTile::splat(group, 0.0);
        for first in (left..parts.columns()).step_by((AT_ONCE as u32 * width).max(1) as usize) {
            let some: [DenseTile<f32, 8, N, _>; AT_ONCE] =
                unroll(|part| parts.load(Region::at(group, row, first + part as u32 * width)));
            unroll::<_, AT_ONCE>(|part| sum += some[part].padded(0.0));
        }
        piece.store(if beta == 0.0 { sum } else { sum + piece.load().padded(0.0) * beta });
    }
}
