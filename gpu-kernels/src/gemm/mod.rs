//! `C = alpha * A * B + beta * C`, with either operand transposed.
//!
//! One warp loads slices of A and B, and each warpgroup multiplies 64 rows of them. The loader runs on into the
//! next tile while the warpgroups store the last. In a cluster of two blocks, each multicasts half of what both need.

mod problem;
pub mod repack;
mod roles;
pub mod scaled;

use gpu_executor::{
    ColumnMajor, Columns, Float, Group, Matrix, Order, Output, Pipe, Roles, RowMajor, Share, Staging, Warp,
    Warpgroup, Width, bf16, f16, kernel,
};
use problem::Slices;
pub use problem::{Scale, Schedule};
use roles::{load, multiply};

/// `A` and `B` are the orders of A and of the transpose of B. A block's tile is `M` x `N`, and has `PARTS` of 64 rows.
///
/// With the operands swapped it gives the transpose, so no instance has A by rows and B by columns. Those whose `U` is `f32`
/// also write the parts of a split K.
// In pairs.
#[kernel(T = [bf16, f16], U = T, A = [RowMajor, ColumnMajor], B = RowMajor, M = 128, N = 256, K = 64, STAGES = 4, PARTS = 2, BOX = 128, PAIRED = true, BOXES = 2, warp_registers = 40)]
#[kernel(T = [bf16, f16], U = T, A = ColumnMajor, B = ColumnMajor, M = 128, N = 256, K = 64, STAGES = 4, PARTS = 2, BOX = 64, PAIRED = true, BOXES = 2, warp_registers = 40)]
#[kernel(T = [bf16, f16], U = T, A = RowMajor, B = RowMajor, M = 192, N = 160, K = 64, STAGES = 4, PARTS = 3, BOX = 80, PAIRED = true, BOXES = 2, warp_registers = 32)]
#[kernel(T = [bf16, f16], U = T, A = RowMajor, B = RowMajor, M = 128, N = 208, K = 64, STAGES = 4, PARTS = 2, BOX = 104, PAIRED = true, BOXES = 2, warp_registers = 40)]
#[kernel(T = [bf16, f16], U = T, A = RowMajor, B = RowMajor, M = 128, N = 144, K = 64, STAGES = 5, PARTS = 2, BOX = 72, PAIRED = true, BOXES = 2, warp_registers = 40)]
#[kernel(T = [bf16, f16], U = T, A = RowMajor, B = RowMajor, M = 128, N = 96, K = 64, STAGES = 6, PARTS = 2, BOX = 48, PAIRED = true, BOXES = 2)]
// Alone. `A * B^T` is what a network's layers compute, and has the finest choice.
#[kernel(T = [bf16, f16], U = T, A = RowMajor, B = RowMajor, M = 128, N = [256, 224], K = 64, STAGES = 4, PARTS = 2, BOX = N, PAIRED = false, BOXES = 2, warp_registers = 40)]
#[kernel(T = [bf16, f16], U = T, A = RowMajor, B = RowMajor, M = 128, N = 192, K = 64, STAGES = 5, PARTS = 2, BOX = N, PAIRED = false, BOXES = 1, warp_registers = 40)]
#[kernel(T = [bf16, f16], U = T, A = RowMajor, B = RowMajor, M = 128, N = [176, 160], K = 64, STAGES = 5, PARTS = 2, BOX = N, PAIRED = false, BOXES = 2, warp_registers = 40)]
#[kernel(T = [bf16, f16], U = T, A = [RowMajor, ColumnMajor], B = RowMajor, M = 128, N = 128, K = 64, STAGES = 6, PARTS = 2, BOX = N, PAIRED = false, BOXES = 2)]
#[kernel(T = [bf16, f16], U = T, A = RowMajor, B = RowMajor, M = 128, N = 96, K = 64, STAGES = 6, PARTS = 2, BOX = N, PAIRED = false, BOXES = 2)]
#[kernel(T = [bf16, f16], U = T, A = RowMajor, B = RowMajor, M = 64, N = 192, K = 64, STAGES = 6, PARTS = 1, BOX = N, PAIRED = false, BOXES = 2)]
// A stage takes some 400 cycles to hand over, so small tiles have deeper ones.
#[kernel(T = [bf16, f16], U = T, A = [RowMajor, ColumnMajor], B = RowMajor, M = 64, N = 128, K = 128, STAGES = 4, PARTS = 1, BOX = N, PAIRED = false, BOXES = 2)]
#[kernel(T = [bf16, f16], U = T, A = ColumnMajor, B = ColumnMajor, M = 64, N = 128, K = 64, STAGES = 8, PARTS = 1, BOX = 64, PAIRED = false, BOXES = 2)]
#[kernel(T = [bf16, f16], U = T, A = RowMajor, B = RowMajor, M = 64, N = 80, K = 128, STAGES = 5, PARTS = 1, BOX = N, PAIRED = false, BOXES = 2)]
#[kernel(T = [bf16, f16], U = T, A = [RowMajor, ColumnMajor], B = RowMajor, M = 64, N = 64, K = 128, STAGES = 6, PARTS = 1, BOX = N, PAIRED = false, BOXES = 2)]
#[kernel(T = [bf16, f16], U = T, A = RowMajor, B = RowMajor, M = 64, N = 48, K = 128, STAGES = 7, PARTS = 1, BOX = N, PAIRED = false, BOXES = 2)]
#[kernel(T = [bf16, f16], U = T, A = RowMajor, B = RowMajor, M = 64, N = 32, K = 128, STAGES = 8, PARTS = 1, BOX = N, PAIRED = false, BOXES = 2)]
#[kernel(T = [bf16, f16], U = T, A = [RowMajor, ColumnMajor], B = RowMajor, M = 64, N = 16, K = 128, STAGES = 4, PARTS = 1, BOX = N, PAIRED = false, BOXES = 2)]
// Compact.
#[kernel(T = [bf16, f16], U = T, A = [RowMajor, ColumnMajor], B = RowMajor, M = 128, N = 128, K = 64, STAGES = 2, PARTS = 2, BOX = N, PAIRED = false, BOXES = 2)]
#[kernel(T = [bf16, f16], U = T, A = ColumnMajor, B = ColumnMajor, M = 128, N = 128, K = 64, STAGES = 2, PARTS = 2, BOX = 64, PAIRED = false, BOXES = 2)]
// For the parts of a split K.
#[kernel(T = [bf16, f16], U = f32, A = RowMajor, B = RowMajor, M = 128, N = 208, K = 64, STAGES = 4, PARTS = 2, BOX = 104, PAIRED = true, BOXES = 2, warp_registers = 40)]
#[kernel(T = [bf16, f16], U = f32, A = RowMajor, B = RowMajor, M = 128, N = 160, K = 64, STAGES = 5, PARTS = 2, BOX = 80, PAIRED = true, BOXES = 2, warp_registers = 40)]
#[kernel(T = [bf16, f16], U = f32, A = [RowMajor, ColumnMajor], B = RowMajor, M = 128, N = 128, K = 64, STAGES = 6, PARTS = 2, BOX = N, PAIRED = false, BOXES = 2)]
#[kernel(T = [bf16, f16], U = f32, A = ColumnMajor, B = ColumnMajor, M = 128, N = 128, K = 64, STAGES = 6, PARTS = 2, BOX = 64, PAIRED = false, BOXES = 2)]
#[kernel(T = [bf16, f16], U = f32, A = RowMajor, B = RowMajor, M = 128, N = 96, K = 64, STAGES = 6, PARTS = 2, BOX = N, PAIRED = false, BOXES = 2)]
#[kernel(T = [bf16, f16], U = f32, A = RowMajor, B = RowMajor, M = 64, N = 64, K = 128, STAGES = 6, PARTS = 1, BOX = N, PAIRED = false, BOXES = 2)]
#[kernel(T = [bf16, f16], U = f32, A = [RowMajor, ColumnMajor], B = RowMajor, M = 64, N = 32, K = 128, STAGES = 8, PARTS = 1, BOX = N, PAIRED = false, BOXES = 2)]
#[kernel(T = [bf16, f16], U = f32, A = RowMajor, B = RowMajor, M = 64, N = 16, K = 128, STAGES = 10, PARTS = 1, BOX = N, PAIRED = false, BOXES = 2)]
// On the lanes.
#[kernel(T = f32, U = T, A = [RowMajor, ColumnMajor], B = RowMajor, M = 128, N = 128, K = 64, STAGES = 3, PARTS = 2, BOX = N, PAIRED = false, BOXES = 2, warp_registers = 40)]
#[kernel(T = f32, U = T, A = ColumnMajor, B = ColumnMajor, M = 128, N = 128, K = 64, STAGES = 3, PARTS = 2, BOX = 64, PAIRED = false, BOXES = 2, warp_registers = 40)]
#[kernel(T = f32, U = T, A = [RowMajor, ColumnMajor], B = RowMajor, M = 64, N = 64, K = 64, STAGES = 2, PARTS = 1, BOX = N, PAIRED = false, BOXES = 2)]
#[kernel(T = f32, U = T, A = ColumnMajor, B = ColumnMajor, M = 64, N = 64, K = 64, STAGES = 2, PARTS = 1, BOX = N, PAIRED = false, BOXES = 2)]
pub fn gemm<
    T: Float,
    U: Float,
    A: Order,
    B: Order,
    const M: u32,
    const N: u32,
    const K: u32,
    const STAGES: u32,
    const PARTS: usize,
    const BOX: u32,
    const PAIRED: bool,
    const BOXES: u32,
>(
    a: Matrix<T>,
    b: Matrix<T, RowMajor, BOX>,
    c: Output<U>,
    scale: Scale,
    schedule: Schedule,
    #[shared] pipe: Pipe<Slices<T, M, N, K, A, B, PAIRED>, STAGES, Warp, Warpgroup, PARTS>,
    #[shared] staging: [Share<Staging<BOXES>>; PARTS],
) -> impl Roles
where
    Columns<N>: Width,
{
    let ((a, b), (order, tiles)) =
        ((a.in_order(), b.in_order()), c.deal_in_order(schedule.pairing, schedule.order));
    (
        Warp::role(move |warp| load(warp, (a, b), (order, schedule), warp.take(pipe.sender))),
        Warpgroup::roles((tiles, pipe.receivers, staging), move |group, (tiles, pipe, staging)| {
            multiply(group, (schedule.slices, scale), tiles, pipe, staging)
        }),
    )
}
