//! The norm between the layers of a transformer, with the residual connection before it.

use gpu_executor::{ByRows, Float, Group, Matrix, Output, Slice, Warp, Warpgroup, bf16, f16, kernel};

/// Adds `x` to `residual`, and writes each row of that over its root mean square, times `weight`.
#[kernel(T = [bf16, f16, f32], G = Warp, N = 1024, LONGEST = 1024)]
#[kernel(T = [bf16, f16, f32], G = Warpgroup, N = 2048, LONGEST = u32::MAX)]
pub async fn rms_norm<T: Float, G: Group, const N: u32, const LONGEST: u32>(
    group: G,
    #[shape(m, n <= LONGEST)] x: Matrix<T>,
    #[inout]
    #[shape(m, n)]
    residual: Output<T, ByRows<N>>,
    #[shape(n)] weight: Slice<T>,
    #[shape(m, n)] y: Output<T, ByRows<N>>,
    epsilon: f32,
) {
    for (sums, row) in residual.pieces(group).zip(y.pieces(group)) {
        let mut squares = 0.0;
        for chunk in sums.chunks() {
            let sum = chunk.load() + x.load(chunk.region());
            chunk.store(sum);
            squares += (sum * sum).sum();
        }
        let scale = (squares / x.columns() as f32 + epsilon).rsqrt();
        for (sum, chunk) in sums.chunks().zip(row.chunks()) {
            chunk.store(sum.load() * scale * weight.as_row().load(chunk.region().top()));
        }
    }
}
