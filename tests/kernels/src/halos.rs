//! Halos of other sizes and elements than the example's.

use gpu_executor::{
    Float, Group, Halo, Matrix, Output, OutputTiles, Pipe, Receiver, Roles, Sender, Share, Staging,
    TileOrder, Warp, Warpgroup, f16, kernel, task,
};

#[task]
async fn load<T: Float, const SIDE: usize>(
    warp: Warp,
    (x, order): (Matrix<T>, TileOrder),
    mut pipe: Sender<Halo<T, 64, SIDE>, Warp>,
) -> Option<()> {
    for tile in order.walk(warp) {
        pipe.reserve().await?.fill(x.tile(tile.row, tile.column));
    }
    Some(())
}

/// Gives the element at `place` of each window.
#[task]
async fn pick<T: Float, const SIDE: usize>(
    group: Warpgroup,
    place: [u32; 2],
    (tiles, mut pipe, mut staging): (OutputTiles<f32, 64>, Receiver<Halo<T, 64, SIDE>, Warpgroup>, Staging),
) -> Option<()> {
    for tile in tiles {
        let values =
            pipe.recv().await?.map_windows(group, |window| window[place[0] as usize][place[1] as usize]);
        tile.store(&mut staging, values).await;
    }
    Some(())
}

#[kernel(T = f32, SIDE = 9)]
#[kernel(T = f16, SIDE = 7)]
pub fn shifts<T: Float, const SIDE: usize>(
    x: Matrix<T>,
    place: [u32; 2],
    y: Output<f32>,
    #[shared] pipe: Pipe<Halo<T, 64, SIDE>, 2, Warp, Warpgroup>,
    #[shared] staging: Share<Staging>,
) -> impl Roles {
    let (order, [tiles]) = y.deal();
    let Pipe { sender, receivers: [receiver] } = pipe;
    (
        Warp::role(move |warp| load(warp, (x, order), warp.take(sender))),
        Warpgroup::role(move |group| pick(group, place, group.take((tiles, receiver, staging)))),
    )
}
