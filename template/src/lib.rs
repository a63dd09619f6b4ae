//! The kernels. This library is compiled twice: for the GPU, and for the host's simulator.

#![no_std]

use gpu_executor::{
    Accumulator, Group, Matrix, Output, OutputTiles, Pipe, Receiver, Roles, Sender, Share, Staging, Tile,
    TileOrder, Warp, Warpgroup, bf16, kernel, task,
};

/// What one stage of the pipe holds: a slice of `x`, and one of the weights.
type Slices = (Tile<bf16, 64, 64>, Tile<bf16, 128, 64>);

#[task]
async fn load(
    warp: Warp,
    (x, weights): (Matrix<bf16>, Matrix<bf16>),
    order: TileOrder,
    mut pipe: Sender<Slices, Warp>,
) -> Option<()> {
    for tile in order.walk(warp) {
        for k in 0..x.columns().div_ceil(64) {
            pipe.reserve().await?.fill((x.tile(tile.row, k), weights.tile(tile.column, k)));
        }
    }
    Some(())
}

#[task]
async fn multiply(
    group: Warpgroup,
    depth: u32,
    (tiles, mut pipe, mut staging): (OutputTiles<f32, 128>, Receiver<Slices, Warpgroup>, Staging),
) -> Option<()> {
    for tile in tiles {
        let mut sum = Accumulator::new(group);
        for _ in 0..depth.div_ceil(64) {
            sum.mma(pipe.recv().await?, |stage| (stage.0.view(), stage.1.view())).await;
        }
        tile.store(&mut staging, sum.finish().map(|value| value.max(0.0))).await;
    }
    Some(())
}

/// `y = relu(x * weights^T)`.
#[kernel]
pub fn layer(
    #[shape(m, k)] x: Matrix<bf16>,
    #[shape(n, k)] weights: Matrix<bf16>,
    #[shape(m, n)] y: Output<f32>,
    #[shared] pipe: Pipe<Slices, 3, Warp, Warpgroup>,
    #[shared] staging: Share<Staging>,
) -> impl Roles {
    let (order, [tiles]) = y.deal();
    let Pipe { sender, receivers: [receiver] } = pipe;
    (
        Warp::role(move |warp| load(warp, (x, weights), order, warp.take(sender))),
        Warpgroup::role(move |group| multiply(group, x.columns(), group.take((tiles, receiver, staging)))),
    )
}
