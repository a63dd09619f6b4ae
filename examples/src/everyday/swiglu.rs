//! The gated layer of a transformer: two products from one stage.

use core::f32::consts::LOG2_E;

use gpu_executor::{
    Accumulator, Columns, Group, Matrix, Output, OutputTiles, Pipe, Receiver, Roles, Sender, Share, Staging,
    Tile, TileOrder, Warp, Warpgroup, Width, bf16, float, kernel, task,
};

/// A slice of `x`, and one of the gate's weights on top of one of the others.
type Slices<const BOTH: u32> = (Tile<bf16, 128, 64>, Tile<bf16, BOTH, 64>);

#[task]
async fn load<const N: u32, const BOTH: u32>(
    warp: Warp,
    [x, gate, up]: [Matrix<bf16>; 3],
    order: TileOrder,
    mut pipe: Sender<Slices<BOTH>, Warp>,
) -> Option<()> {
    for tile in order.walk(warp) {
        for k in 0..x.columns().div_ceil(64) {
            let weights = [gate, up].map(|weights| weights.tile::<N, 64>(tile.column, k));
            pipe.reserve().await?.fill((x.tile(tile.row, k), weights));
        }
    }
    Some(())
}

#[task]
async fn multiply<const N: u32, const BOTH: u32>(
    group: Warpgroup,
    depth: u32,
    (tiles, mut pipe, mut staging): (OutputTiles<bf16, N>, Receiver<Slices<BOTH>, Warpgroup>, Staging),
) -> Option<()>
where
    Columns<N>: Width,
    Columns<BOTH>: Width,
{
    let part = tiles.part();
    for tile in tiles {
        let mut sums = Accumulator::new(group);
        for _ in 0..depth.div_ceil(64) {
            sums.mma(pipe.recv().await?, |stage| (stage.0.rows(part), stage.1.view())).await;
        }
        let [gate, up] = sums.finish().split();
        let silu = |gate: f32| gate * float::fast_recip(1.0 + float::fast_exp2(-gate * LOG2_E));
        tile.store(&mut staging, gate.map(silu) * up).await;
    }
    Some(())
}

/// `y = silu(x * gate^T) * (x * up^T)`. The second instance is for GPUs with little shared memory.
#[kernel(N = 128, BOTH = 256, STAGES = 4, warp_registers = 40)]
#[kernel(N = 64, BOTH = 128, STAGES = 2)]
pub fn swiglu<const N: u32, const BOTH: u32, const STAGES: u32>(
    #[shape(m, k)] x: Matrix<bf16>,
    #[shape(n, k)] gate: Matrix<bf16>,
    #[shape(n, k)] up: Matrix<bf16>,
    #[shape(m, n)] y: Output<bf16>,
    #[shared] pipe: Pipe<Slices<BOTH>, STAGES, Warp, Warpgroup, 2>,
    #[shared] staging: [Share<Staging>; 2],
) -> impl Roles
where
    Columns<N>: Width,
    Columns<BOTH>: Width,
{
    let (order, tiles) = y.deal::<_, N, 2>();
    (
        Warp::role(move |warp| load::<N, BOTH>(warp, [x, gate, up], order, warp.take(pipe.sender))),
        Warpgroup::roles((tiles, pipe.receivers, staging), move |group, shares| {
            multiply(group, x.columns(), shares)
        }),
    )
}
