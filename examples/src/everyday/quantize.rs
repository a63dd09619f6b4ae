//! From 16 bits to 8, as the activations of an fp8 GEMM need it.

use gpu_executor::{ByTiles, F8E4M3, Float, Matrix, Output, Warp, bf16, float, kernel};

/// The greatest e4m3.
const MOST: f32 = 448.0;

/// Divides each 128 columns of a row by a scale that makes their greatest magnitude 448: `x` is about `y * scale`.
#[kernel(T = [bf16, f32])]
pub async fn quantize<T: Float>(
    warp: Warp,
    #[shape(m, n)] x: Matrix<T>,
    #[shape(m, n)] y: Output<F8E4M3, ByTiles<8, 128>>,
    #[shape(m, n.div_ceil(128))] scales: Output<f32, ByTiles<8, 1>>,
) {
    for (tile, column) in y.pieces(warp).zip(scales.pieces(warp)) {
        let values = x.load(tile.region());
        let scale = values.abs().row_maxima().map(|peak| float::maximum(peak / MOST, f32::MIN_POSITIVE));
        tile.store(values * scale.map(f32::recip));
        column.store_column(0, scale);
    }
}
