//! The norm between the layers of a transformer, with the residual connection before it.

use gpu_executor::{ByRows, Float, Matrix, Output, Slice, Warpgroup, bf16, f16, kernel};

/// Adds `x` to `residual`, and writes each row of that over its root mean square, times `weight`.
#[kernel(T = [bf16, f16, f32], N = [1024, 4096, 8192])]
pub async fn rms_norm<T: Float, const N: u32>(
    group: Warpgroup,
    #[shape(m, n <= N)] x: Matrix<T>,
    #[shape(m, n)] residual: Output<T, ByRows<N>>,
    #[shape(n)] weight: Slice<T>,
    #[shape(m, n)] y: Output<T, ByRows<N>>,
    epsilon: f32,
) {
    for (kept, row) in residual.pieces(group).zip(y.pieces(group)) {
        let sum = kept.load() + x.load(row.region());
        kept.store(sum);
        let scale = ((sum * sum).sum() / x.columns() as f32 + epsilon).rsqrt();
        row.store(sum * scale * weight.load::<N, _>(group));
    }
}
