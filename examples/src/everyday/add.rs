//! The sum of two vectors, or of two matrices.

use gpu_executor::{ByTiles, Float, Matrix, Output, Warp, bf16, f16, kernel};

/// `sum = a + b`.
#[kernel(T = [bf16, f16, f32])]
pub async fn add<T: Float>(
    warp: Warp,
    #[shape(m, n)] a: Matrix<T>,
    #[shape(m, n)] b: Matrix<T>,
    #[shape(m, n)] sum: Output<T, ByTiles<1, 1024>>,
) {
    for run in sum.pieces(warp) {
        run.store(a.load(run.region()) + b.load(run.region()));
    }
}
