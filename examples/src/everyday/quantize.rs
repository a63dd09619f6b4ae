//! From 16 bits to 8, as the activations of an fp8 GEMM need it.

use gpu_executor::{ByTiles, F8E4M3, Float, Matrix, Output, Warp, bf16, float, kernel};

/// The greatest e4m3.
const MOST: f32 = 448.0;

/// Divides each 128 columns of a row by a scale that makes their greatest magnitude 448: `x` is about `y * scale`.
#[kernel(T = [bf16, f32])]
pub async fn quantize<T: Float>(
    warp: Warp,
    #[shape(m, n)] x: Matrix<T>,
    #[shape(m, n)] y: Output<F8E4M3, ByTiles<1, 1024>>,
    #[shape(m, n.div_ceil(128))] scales: Output<f32, ByTiles<1, 8>>,
) {
    for (run, scales) in y.pieces(warp).zip(scales.pieces(warp)) {
        let values = x.load(run.region()).padded(0.0).reshape::<8, 128>();
        let scale =
            values.abs().row_maxima().map(|peak| float::maximum(peak * MOST.recip(), f32::MIN_POSITIVE));
        run.store((values * scale.map(float::fast_recip)).reshape());
        scales.store_row(0, scale);
    }
}
