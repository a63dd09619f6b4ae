//! Adds up the parts of a sum that several blocks have shared, always in the same order.
//!
//! Both kernels give `y = sum + beta * y`, with the same bits. `count` parts lie side by side, and each has `width` columns.

use gpu_executor::{
    ByTiles, DenseTile, Float, GpuFloat, Group, Matrix, Output, Region, Warpgroup, bf16, f16, kernel, unroll,
};

/// For a large output, whose time goes into moving bytes.
#[kernel(P = f32, T = [bf16, f16, f32])]
#[kernel(P = [bf16, f16], T = P)]
pub async fn add_tiles<P: Float, T: Float>(
    group: Warpgroup,
    parts: Matrix<P>,
    [count, width]: [u32; 2],
    beta: f32,
    y: Output<T, ByTiles<8, 256>>,
) {
    const AT_ONCE: usize = 4;
    group.admit_next_kernel();
    for piece in y.pieces(group) {
        let (row, left) = (piece.region().row(), piece.region().column());
        let mut sum = DenseTile::splat(group, 0.0);
        for first in (0..count).step_by(AT_ONCE) {
            let some: [DenseTile<f32, 8, 256, _>; AT_ONCE] =
                unroll(|part| parts.load(Region::at(group, row, left + (first + part as u32) * width)));
            unroll::<_, AT_ONCE>(|part| {
                if first + (part as u32) < count {
                    sum += some[part].padded(0.0);
                }
            });
        }
        if beta != 0.0 {
            sum = sum.zip(piece.load().padded(0.0), move |sum, old| GpuFloat::mul_add(old, beta, sum));
        }
        piece.store(sum);
    }
}

/// For a small one, with an element for each lane. Its time goes into fetching instructions, of which it has few.
#[kernel(P = f32, T = [bf16, f16, f32])]
pub async fn add_elements<P: Float, T: Float>(
    group: Warpgroup,
    parts: Matrix<P>,
    [count, width]: [u32; 2],
    beta: f32,
    y: Output<T, ByTiles<1, 128>>,
) {
    const AT_ONCE: usize = 16;
    group.admit_next_kernel();
    for piece in y.pieces(group) {
        let (row, left, mut sums) = (piece.region().row(), piece.region().column(), group.splat(0.0));
        for first in (0..count).step_by(AT_ONCE) {
            sums = sums.zip(group.lanes()).map(move |(sum, lane)| {
                let some: [_; AT_ONCE] =
                    unroll(|part| parts.get(row, left + lane + (first + part as u32) * width));
                some.into_iter().fold(sum, |sum, part| sum + part.widen())
            });
        }
        if beta != 0.0 {
            let old = piece.gather(group.lanes().map(|lane| (0, lane)));
            sums = sums.zip(old).map(move |(sum, old)| GpuFloat::mul_add(old.widen(), beta, sum));
        }
        piece.scatter(group.lanes().zip(sums).map(|(lane, sum)| Some((0, lane, T::narrow(sum)))));
    }
}
