//! `C = alpha * A * B + beta * C`, with either operand transposed.
//!
//! One warp loads slices of A and B, and each warpgroup multiplies 64 rows of them. The loader runs on into the
//! next tile while the warpgroups store the last. Blocks work in clusters of two, and each multicasts half of what both need.

mod roles;
mod scale;

use gpu_executor::{
    ColumnMajor, Columns, Float, Group, Matrix, Order, Output, Pairing, Pipe, Roles, RowMajor, Share,
    Staging, Warp, Warpgroup, Width, bf16, f16, kernel,
};
use roles::{Slices, load, multiply};
pub use scale::Scale;

/// `A` and `B` are the orders of A and of the transpose of B. A block's tile is `M` x `N`, and has `PARTS` of 64 rows.
#[kernel(T = [bf16, f16], A = [RowMajor, ColumnMajor], B = [RowMajor, ColumnMajor], M = 128, N = 256, K = 64, STAGES = 4, PARTS = 2, warp_registers = 40)]
// `A * B^T` is what a network's layers compute, and has the finest choice.
#[kernel(T = [bf16, f16], A = RowMajor, B = RowMajor, M = 128, N = 128, K = 64, STAGES = 6, PARTS = 2)]
#[kernel(T = [bf16, f16], A = [RowMajor, ColumnMajor], B = [RowMajor, ColumnMajor], M = 64, N = 128, K = 64, STAGES = 8, PARTS = 1)]
// The loader takes about 400 cycles for a stage, so the smallest tile has deeper ones.
#[kernel(T = [bf16, f16], A = RowMajor, B = RowMajor, M = 64, N = 64, K = 128, STAGES = 6, PARTS = 1)]
#[kernel(T = [bf16, f16], A = [RowMajor, ColumnMajor], B = [RowMajor, ColumnMajor], M = 128, N = 128, K = 64, STAGES = 2, PARTS = 2)]
#[kernel(T = f32, A = [RowMajor, ColumnMajor], B = [RowMajor, ColumnMajor], M = 128, N = 128, K = 64, STAGES = 3, PARTS = 2, warp_registers = 56)]
#[kernel(T = f32, A = [RowMajor, ColumnMajor], B = [RowMajor, ColumnMajor], M = 64, N = 64, K = 64, STAGES = 2, PARTS = 1)]
pub fn gemm<
    T: Float,
    A: Order,
    B: Order,
    const M: u32,
    const N: u32,
    const K: u32,
    const STAGES: u32,
    const PARTS: usize,
>(
    a: Matrix<T>,
    b: Matrix<T>,
    c: Output<T>,
    scale: Scale,
    pairing: Pairing,
    #[shared] pipe: Pipe<Slices<T, M, N, K, A, B>, STAGES, Warp, Warpgroup, PARTS>,
    #[shared] staging: [Share<Staging>; PARTS],
) -> impl Roles
where
    Columns<N>: Width,
{
    let ((a, b), (order, tiles)) = ((a.in_order(), b.in_order()), c.deal_pairs(pairing));
    (
        Warp::role(move |warp| load(warp, (a, b), (order, pairing), warp.take(pipe.sender))),
        Warpgroup::roles((tiles, pipe.receivers, staging), move |group, (tiles, pipe, staging)| {
            multiply(group, (a.columns(), scale), tiles, pipe, staging)
        }),
    )
}
