//! The kernels. Each becomes a function of the Python module `my_kernels`.

#![no_std]

use gpu_executor::{ByRows, Float, Matrix, Output, Slice, Warpgroup, bf16, f16, kernel};

#[cfg(not(target_arch = "nvptx64"))]
gpu_python::module!();

/// Scales each row to a root mean square of 1, and each column by its weight.
#[kernel(T = [bf16, f16, f32])]
pub async fn rms_norm<T: Float>(
    group: Warpgroup,
    #[shape(m, n)] x: Matrix<T>,
    #[shape(n)] weight: Slice<T>,
    epsilon: f32,
    #[shape(m, n)] y: Output<T, ByRows<2048>>,
) {
    for row in y.pieces(group) {
        let mut squares = 0.0;
        for chunk in row.chunks() {
            squares += x.load(chunk.region()).map(|x| x * x).sum();
        }
        let scale = (squares / x.columns() as f32 + epsilon).rsqrt();
        for chunk in row.chunks() {
            chunk.store(x.load(chunk.region()) * scale * weight.as_row().load(chunk.region().top()));
        }
    }
}

/// The gradient of `x`, and each row's share of that of `weight`.
#[kernel(T = [bf16, f16, f32])]
pub async fn rms_norm_backward<T: Float>(
    group: Warpgroup,
    #[shape(m, n)] x: Matrix<T>,
    #[shape(n)] weight: Slice<T>,
    #[shape(m, n)] dy: Matrix<T>,
    epsilon: f32,
    #[shape(m, n)] dx: Output<T, ByRows<2048>>,
    #[shape(m, n)] shares: Output<f32, ByRows<2048>>,
) {
    let (weight, width) = (weight.as_row(), x.columns() as f32);
    for (row, share) in dx.pieces(group).zip(shares.pieces(group)) {
        let (mut squares, mut along) = (0.0, 0.0);
        for region in row.chunks().map(|chunk| chunk.region()) {
            let x = x.load(region);
            squares += (x * x).sum();
            along += (x * dy.load(region) * weight.load(region.top())).sum();
        }
        let scale = (squares / width + epsilon).rsqrt();
        for (chunk, share) in row.chunks().zip(share.chunks()) {
            let (normal, dy) = (x.load(chunk.region()) * scale, dy.load(chunk.region()));
            chunk.store((dy * weight.load(chunk.region().top()) - normal * (along * scale / width)) * scale);
            share.store(dy * normal);
        }
    }
}
