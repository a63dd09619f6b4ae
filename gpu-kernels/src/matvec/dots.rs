//! A matrix times one vector, on the lanes. It reads each element where it lies, so rows need no alignment.

use gpu_executor::{
    ByTiles, Float, GpuFloat, Group, Lanes, Matrix, Output, Warpgroup, bf16, f16, kernel, unroll,
};

use crate::gemm::Scale;

/// So many loads of the matrix are on their way for each lane.
pub const AT_ONCE: usize = 16;

/// `y = alpha * A * x + beta * y`, where x is one row, and y one row or one column. A block shares its lanes among `ROWS` of A.
#[kernel(T = [bf16, f16, f32], ROWS = [16, 4, 1])]
pub async fn dots<T: Float, const ROWS: u32>(
    group: Warpgroup,
    a: Matrix<T>,
    x: Matrix<T>,
    y: Output<T, ByTiles<ROWS, ROWS>>,
    scale: Scale,
) {
    group.admit_next_kernel();
    let (across, is_row) = (Warpgroup::LANES / ROWS, y.rows() == 1);
    let places = group.lanes().map(move |lane| if is_row { (0, lane / across) } else { (lane / across, 0) });
    for piece in y.pieces(group) {
        let (top, mut sums) = (piece.region().row() + piece.region().column(), group.splat(0.0));
        // Each turn adds the terms of the last. Otherwise ptxas may save registers, and wait for each load before the next.
        let mut terms = group.splat([(T::narrow(0.0), T::narrow(0.0)); AT_ONCE]);
        for left in (0..a.columns()).step_by(AT_ONCE * across as usize) {
            sums = add(sums, terms);
            terms = group.lanes().map(move |lane| {
                unroll(|term| {
                    let column = left + lane % across + term as u32 * across;
                    (a.get(top + lane / across, column), x.get(0, column))
                })
            });
        }
        sums = add(sums, terms);
        match ROWS {
            1 => sums = group.splat(group.sum(sums)),
            _ => (0..across.ilog2())
                .for_each(|bit| sums = sums.zip(sums.butterfly(1 << bit)).map(|(a, b)| a + b)),
        }
        let mut values = sums.map(move |sum| scale.alpha * sum);
        if scale.beta != 0.0 {
            values = values.zip(piece.gather(places)).map(move |(new, old)| new + scale.beta * old.to_wide());
        }
        piece.scatter(group.lanes().zip(places.zip(values)).map(move |(lane, ((row, column), value))| {
            (lane % across == 0).then_some((row, column, T::narrow(value)))
        }));
    }
}

fn add<T: Float>(sums: Lanes<f32>, terms: Lanes<[(T, T); AT_ONCE]>) -> Lanes<f32> {
    sums.zip(terms).map(|(sum, terms)| {
        terms.into_iter().fold(sum, |sum, (a, x)| GpuFloat::mul_add(a.to_wide(), x.to_wide(), sum))
    })
}
