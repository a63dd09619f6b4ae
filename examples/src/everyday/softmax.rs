//! From scores to probabilities.

use gpu_executor::{ByRows, Float, Matrix, Output, Warpgroup, bf16, f16, float, kernel};

/// The softmax of each row. One that does not fit the registers is read twice, in chunks.
#[kernel(T = [bf16, f16, f32], N = [1024, 4096], CHUNKS = 1)]
#[kernel(T = [bf16, f16, f32], N = 8192, CHUNKS = u32::MAX)]
pub async fn softmax<T: Float, const N: u32, const CHUNKS: u32>(
    group: Warpgroup,
    #[shape(m, n <= N * CHUNKS)] x: Matrix<T>,
    #[shape(m, n)] y: Output<T, ByRows<N>>,
) {
    for row in y.pieces(group) {
        if CHUNKS == 1 {
            let scores = x.load(row.region());
            let weights = (scores - scores.max()).exp();
            row.store(weights * weights.sum().recip());
            continue;
        }
        let (mut peak, mut total) = (f32::MIN, 0.0);
        for chunk in row.chunks() {
            let scores = x.load(chunk.region());
            let higher = float::maximum(peak, scores.max());
            (peak, total) = (higher, total * (peak - higher).exp() + (scores - higher).exp().sum());
        }
        for chunk in row.chunks() {
            chunk.store((x.load(chunk.region()) - peak).exp() * total.recip());
        }
    }
}
