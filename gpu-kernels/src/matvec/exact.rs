//! `y = A * x` in `f32`. One warp streams A and x through a pipe, and a warpgroup sums 64 rows at a time.

use gpu_executor::{
    Float, Group, Matrix, Output, OutputTiles, Pipe, Receiver, RegisterTile, Roles, Sender, Share, Staging,
    Tile, TileOrder, Warp, Warpgroup, kernel, task,
};

use crate::row_dots::{DEPTH, RowDots};

/// Rows of A that a block sums at a time.
pub const TILE_ROWS: u32 = 64;
/// A slice of A, and one of x in the first row of a tile.
type Slices<T> = (Tile<T, TILE_ROWS, DEPTH>, Tile<T, 64, DEPTH>);

#[task]
async fn load<T: Float>(
    warp: Warp,
    (a, x): (Matrix<T>, Matrix<T>),
    order: TileOrder,
    mut pipe: Sender<Slices<T>, Warp>,
) -> Option<()> {
    for tile in order.walk(warp) {
        for k in 0..a.columns().div_ceil(DEPTH) {
            pipe.reserve().await?.fill((a.tile(tile.row, k), x.tile(0, k)));
        }
    }
    Some(())
}

#[task]
async fn sum<T: Float>(
    group: Warpgroup,
    depth: u32,
    tiles: OutputTiles<T, 64>,
    mut pipe: Receiver<Slices<T>, Warpgroup>,
    mut staging: Staging<1>,
) -> Option<()> {
    for tile in tiles {
        let mut dots = RowDots::new(group);
        for _ in 0..depth.div_ceil(DEPTH) {
            let stage = pipe.recv().await?;
            dots.add(group, stage.0.view(), stage.1.rows(0));
        }
        tile.store(&mut staging, RegisterTile::load(group, dots.finish())).await;
    }
    Some(())
}

/// x is one row, and y one column.
#[kernel(T = f32, STAGES = [6, 2])]
pub fn exact_matvec<T: Float, const STAGES: u32>(
    a: Matrix<T>,
    x: Matrix<T>,
    y: Output<T>,
    #[shared] pipe: Pipe<Slices<T>, STAGES, Warp, Warpgroup>,
    #[shared] staging: Share<Staging<1>>,
) -> impl Roles {
    let (order, [tiles]) = y.deal();
    let Pipe { sender, receivers: [receiver] } = pipe;
    (
        Warp::role(move |warp| load(warp, (a, x), order, warp.take(sender))),
        Warpgroup::role(move |group| {
            let (tiles, pipe, staging) = group.take((tiles, receiver, staging));
            sum(group, a.columns(), tiles, pipe, staging)
        }),
    )
}
