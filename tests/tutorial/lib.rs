#![no_std]

use gpu_executor::{ByRows, ByTiles, Float, Matrix, Output, Warp, Warpgroup, bf16, kernel};

#[kernel]
pub async fn add(
    warp: Warp,
    #[shape(n)] a: Matrix<f32>,
    #[shape(n)] b: Matrix<f32>,
    #[shape(n)] sum: Output<f32, ByTiles<1, 1024>>,
) {
    for run in sum.pieces(warp) {
        run.store(a.load(run.region()) + b.load(run.region()));
    }
}

#[kernel(T = [bf16, f32], N = [1024, 4096])]
pub async fn softmax<T: Float, const N: u32>(
    group: Warpgroup,
    #[shape(m, n <= N)] x: Matrix<T>,
    #[shape(m, n)] y: Output<T, ByRows<N>>,
) {
    for row in y.pieces(group) {
        let scores = x.load(row.region());
        let weights = (scores - scores.max()).exp();
        row.store(weights * weights.sum().recip());
    }
}
