//! The product of 8-bit floats, each of which stands for itself times a scale.
//!
//! The tensor cores keep too few bits for a long sum. So each 128 terms are a product of their own, which the lanes scale and
//! add in `f32`. A warpgroup does that for half of its columns at a time, while the tensor cores work for the other warpgroup.

use gpu_executor::{
    Columns, F8E4M3, Float, GpuFloat, Group, Lanes, Matrix, Message, Output, OutputTiles, Pipe, Product,
    Receiver, RegisterTile, Roles, RowMajor, RowValues, Share, Staging, TileIndex, Warp, Warpgroup, Width,
    bf16, f16, kernel, task,
};

use super::problem::{Schedule, Slices};
use super::roles::load;

/// The terms of a slice, and the side of a block that shares a scale.
pub const BLOCK: u32 = 128;

/// By blocks, each has a column for each slice: `a` in a row for each of A's, and `b` in a row for each block of B's.
/// Otherwise each has one column, with a row for each row or one for all.
#[derive(Clone, Copy, Message)]
#[allow(missing_docs)]
pub struct Scales {
    pub a: Matrix<f32>,
    pub b: Matrix<f32>,
}

impl Scales {
    /// The rows of `a` and `b` that the lanes read for the 64 rows from `top` on. Each row of the tile has a lane for each `half` of its columns.
    fn rows(group: Warpgroup, top: u32, (left, half): (u32, u32)) -> Lanes<(u32, u32)> {
        let rows = RowValues::indices(group).to_lanes().map(|row| row.unwrap_or(64));
        rows.zip(rows.butterfly(2))
            .map(move |(own, other)| (top + own.min(other), (left + own / 64 * half) / BLOCK))
    }

    fn of_slice(self, rows: Lanes<(u32, u32)>, k: u32) -> Lanes<(f32, f32)> {
        rows.map(move |(a, b)| (self.a.get(a, k), self.b.get(b, k)))
    }

    /// Multiplies a tile by those of its rows and columns.
    fn apply<const N: u32>(
        self,
        group: Warpgroup,
        values: RegisterTile<N>,
        TileIndex { row, column }: TileIndex,
    ) -> RegisterTile<N>
    where
        Columns<N>: Width,
    {
        let of_b = if self.b.rows() == 1 { self.b.get(0, 0) } else { 1.0 };
        let of_a = |own: u32| self.a.get(if self.a.rows() == 1 { 0 } else { row * 64 + own }, 0);
        let values = values * RowValues::indices(group).map(|own| of_a(own) * of_b);
        if self.b.rows() == 1 { values } else { values * self.b.t().tile::<1, N>(0, column) }
    }
}

/// Whatever need not lie between one product and the next hides under one: the wait for a stage, and the loads of its scales.
#[task]
async fn multiply<
    U: Float,
    const M: u32,
    const N: u32,
    const K: u32,
    const HALF: u32,
    const PAIRED: bool,
    const BY_BLOCKS: bool,
>(
    group: Warpgroup,
    (schedule, scales): (Schedule, Scales),
    tiles: OutputTiles<U, N>,
    mut pipe: Receiver<Slices<F8E4M3, M, N, K, RowMajor, RowMajor, PAIRED>, Warpgroup>,
    mut staging: Staging,
) -> Option<()>
where
    Columns<N>: Width,
    Columns<HALF>: Width,
{
    const { assert!(K == BLOCK) };
    let (part, mut ahead) = (tiles.part() % (M / 64), pipe.recv().await);
    let add = |sums: RegisterTile<HALF>, more: RegisterTile<HALF>, factors: RowValues| match BY_BLOCKS {
        true => sums.zip(more.zip(factors, |x, factor| (x, factor)), |sum, (x, factor)| {
            GpuFloat::mul_add(x, factor, sum)
        }),
        false => sums + more,
    };
    for tile in tiles {
        let (TileIndex { column, .. }, first) = schedule.locate(TileIndex { row: 0, ..tile.index() });
        let rows = Scales::rows(group, tile.index().row * 64, (column * N, HALF));
        let ([mut left, mut right], mut next) =
            ([RegisterTile::zeros(group); 2], scales.of_slice(rows, first));
        let mut factors = [RowValues::splat(group, 1.0); 2];
        for k in first..first + schedule.slices {
            let stage = ahead?;
            let product =
                Product::of(group, &stage, |stage| (stage.0.rows(part), stage.1.rows(0))).start().await;
            if BY_BLOCKS {
                let both = next.map(|(a, b)| a * b);
                factors =
                    [RowValues::from_lanes(group, both), RowValues::from_lanes(group, both.butterfly(2))];
                next = scales.of_slice(rows, k + 1);
            }
            left = add(left, product.finish(), factors[0]).computed();
            let product =
                Product::of(group, stage, |stage| (stage.0.rows(part), stage.1.rows(1))).start().await;
            ahead = pipe.recv().await;
            right = add(right, product.finish(), factors[1]);
        }
        let (values, index) = (RegisterTile::join([left, right]), TileIndex { column, ..tile.index() });
        tile.store(&mut staging, if BY_BLOCKS { values } else { scales.apply(group, values, index) }).await;
    }
    Some(())
}

/// `C = A * B^T`, with the tiles of [`gemm`](super::gemm).
#[kernel(U = [bf16, f16, f32], M = 128, N = 256, K = 128, HALF = 128, STAGES = 4, PARTS = 2, BOX = 128, PAIRED = true, BY_BLOCKS = [false, true], warp_registers = 40)]
#[kernel(U = [bf16, f16, f32], M = 64, N = 128, K = 128, HALF = 64, STAGES = 3, PARTS = 1, BOX = 128, PAIRED = false, BY_BLOCKS = [false, true])]
pub fn scaled_gemm<
    U: Float,
    const M: u32,
    const N: u32,
    const K: u32,
    const HALF: u32,
    const STAGES: u32,
    const PARTS: usize,
    const BOX: u32,
    const PAIRED: bool,
    const BY_BLOCKS: bool,
>(
    a: Matrix<F8E4M3>,
    b: Matrix<F8E4M3, RowMajor, BOX>,
    c: Output<U>,
    scales: Scales,
    schedule: Schedule,
    #[shared] pipe: Pipe<Slices<F8E4M3, M, N, K, RowMajor, RowMajor, PAIRED>, STAGES, Warp, Warpgroup, PARTS>,
    #[shared] staging: [Share<Staging>; PARTS],
) -> impl Roles
where
    Columns<N>: Width,
    Columns<HALF>: Width,
{
    let (order, tiles) = c.deal_pairs(schedule.pairing);
    (
        Warp::role(move |warp| load(warp, (a, b), (order, schedule), warp.take(pipe.sender))),
        Warpgroup::roles((tiles, pipe.receivers, staging), move |group, (tiles, pipe, staging)| {
            multiply::<U, M, N, K, HALF, PAIRED, BY_BLOCKS>(group, (schedule, scales), tiles, pipe, staging)
        }),
    )
}
