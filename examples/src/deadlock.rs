//! A kernel with a typical mistake: a task keeps more stages than its pipe has.
//!
//! It averages each tile with the two below it, so it needs three at once. With two stages, the loader waits for
//! one to be let go, and the warpgroup for the third. Raise `STAGES` to mend it.

use gpu_executor::{
    Group, Matrix, Output, OutputTiles, Pipe, Receiver, RegisterTile, Roles, Sender, Share, Staging, Tile,
    TileOrder, Warp, Warpgroup, kernel, task,
};

const STAGES: u32 = 2;

type Piece = Tile<f32, 64, 64>;

#[task]
async fn load(warp: Warp, x: Matrix<f32>, order: TileOrder, mut pipe: Sender<Piece, Warp>) -> Option<()> {
    for tile in order.walk(warp) {
        for step in 0..3 {
            pipe.reserve().await?.fill(x.tile(tile.row + step, tile.column));
        }
    }
    Some(())
}

#[task]
async fn average(
    group: Warpgroup,
    (tiles, mut pipe, mut staging): (OutputTiles<f32, 64>, Receiver<Piece, Warpgroup>, Staging),
) -> Option<()> {
    for tile in tiles {
        let first = pipe.recv().await?;
        let second = pipe.recv().await?;
        let third = pipe.recv().await?;
        let two = RegisterTile::load(group, first.view()).zip(second.view(), |a, b| a + b);
        tile.store(&mut staging, two.zip(third.view(), |two, c| (two + c) / 3.0)).await;
    }
    Some(())
}

/// Each row of `y` is to be the mean of that row of `x`, and of those 64 and 128 below it.
#[kernel]
pub fn smooth(
    x: Matrix<f32>,
    y: Output<f32>,
    #[shared] window: Pipe<Piece, STAGES, Warp, Warpgroup>,
    #[shared] staging: Share<Staging>,
) -> impl Roles {
    let ((order, [tiles]), [receiver]) = (y.deal(), window.receivers);
    (
        Warp::role(move |warp| load(warp, x, order, warp.take(window.sender))),
        Warpgroup::role(move |group| average(group, group.take((tiles, receiver, staging)))),
    )
}
