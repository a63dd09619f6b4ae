//! Rows become columns, on their way through shared memory.

use gpu_executor::{
    Float, Group, Matrix, Output, OutputTiles, Pipe, Receiver, RegisterTile, Roles, Sender, Share, Staging,
    Tile, TileOrder, Warp, Warpgroup, bf16, kernel, task,
};

#[task]
async fn load<T: Float>(
    warp: Warp,
    x: Matrix<T>,
    order: TileOrder,
    mut pipe: Sender<Tile<T, 64, 64>, Warp>,
) -> Option<()> {
    for tile in order.walk(warp) {
        pipe.reserve().await?.fill(x.tile(tile.column, tile.row));
    }
    Some(())
}

#[task]
async fn turn<T: Float>(
    group: Warpgroup,
    (tiles, mut pipe, mut staging): (OutputTiles<T, 64>, Receiver<Tile<T, 64, 64>, Warpgroup>, Staging),
) -> Option<()> {
    for tile in tiles {
        let values = RegisterTile::load(group, pipe.recv().await?.view().t());
        tile.store(&mut staging, values).await;
    }
    Some(())
}

/// `y = x^T`.
#[kernel(T = [bf16, f32])]
pub fn transpose<T: Float>(
    #[shape(m, n)] x: Matrix<T>,
    #[shape(n, m)] y: Output<T>,
    #[shared] pipe: Pipe<Tile<T, 64, 64>, 3, Warp, Warpgroup>,
    #[shared] staging: Share<Staging>,
) -> impl Roles {
    let (order, [tiles]) = y.deal();
    let Pipe { sender, receivers: [receiver] } = pipe;
    (
        Warp::role(move |warp| load(warp, x, order, warp.take(sender))),
        Warpgroup::role(move |group| turn(group, group.take((tiles, receiver, staging)))),
    )
}
