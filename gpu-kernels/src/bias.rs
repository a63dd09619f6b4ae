//! `Y = activation(X + bias)`, where the bias is one row.

use gpu_executor::{
    Float, Group, Matrix, Output, OutputTiles, Pipe, Receiver, RegisterTile, Roles, Sender, Share, Staging,
    Tile, TileOrder, Warp, Warpgroup, bf16, f16, kernel, task,
};

use crate::Activation;

/// Rows of a tile.
pub const TILE_ROWS: u32 = 64;
/// Columns of a tile.
pub const TILE_COLUMNS: u32 = 128;

/// A pipe has 64 KiB of these, which fits every GPU.
type Part<T> = Tile<T, TILE_ROWS, TILE_COLUMNS>;

#[task]
async fn load<T: Float>(
    warp: Warp,
    x: Matrix<T>,
    order: TileOrder,
    mut pipe: Sender<Part<T>, Warp>,
) -> Option<()> {
    for tile in order.walk(warp) {
        pipe.reserve().await?.fill(x.tile(tile.row, tile.column));
    }
    Some(())
}

#[task]
async fn activate<T: Float>(
    group: Warpgroup,
    (bias, activation): (Matrix<f32>, Activation),
    tiles: OutputTiles<T, TILE_COLUMNS>,
    mut pipe: Receiver<Part<T>, Warpgroup>,
    mut staging: Staging<4>,
) -> Option<()> {
    for tile in tiles {
        let values = RegisterTile::load(group, pipe.recv().await?.view());
        let values = values.zip(bias.tile::<1, TILE_COLUMNS>(0, tile.index().column), |x, bias| x + bias);
        tile.store(&mut staging, activation.apply(values)).await;
    }
    Some(())
}

/// An empty bias adds nothing.
#[kernel(T = [bf16, f16], STAGES = 4)]
#[kernel(T = f32, STAGES = 2)]
pub fn bias<T: Float, const STAGES: u32>(
    x: Matrix<T>,
    bias: Matrix<f32>,
    activation: Activation,
    y: Output<T>,
    #[shared] pipe: Pipe<Part<T>, STAGES, Warp, Warpgroup>,
    #[shared] staging: Share<Staging<4>>,
) -> impl Roles {
    let (order, [tiles]) = y.deal();
    let Pipe { sender, receivers: [receiver] } = pipe;
    (
        Warp::role(move |warp| load(warp, x, order, warp.take(sender))),
        Warpgroup::role(move |group| {
            let (tiles, pipe, staging) = group.take((tiles, receiver, staging));
            activate(group, (bias, activation), tiles, pipe, staging)
        }),
    )
}
