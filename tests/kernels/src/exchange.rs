//! Tiles that pass from block to block.

use gpu_executor::{
    Exchange, Group, Pipe, RegisterTile, Request, Requests, Roles, Share, Staging, Value, Warp, Warpgroup,
    kernel, task,
};

/// Row `r` of tiles becomes the row before it plus one. Each is another block's work.
#[task]
async fn extend(group: Warpgroup, tiles: Exchange<f32>, mut staging: Staging) {
    for row in (group.block()..tiles.rows().div_ceil(64)).step_by(group.blocks() as usize) {
        let mut values =
            RegisterTile::<64>::zeros(group).map_indexed(|row, column, _| (row * 64 + column) as f32);
        if row > 0 {
            let earlier = tiles.published(group, (row - 1) * 64..row * 64, 0..64).await;
            values = RegisterTile::load(group, earlier.tile::<64, 64>(row - 1, 0)).map(|x| x + 1.0);
        }
        tiles.claim(group, row, 0).publish(&mut staging, values).await;
    }
}

#[kernel]
pub fn chain_in_place(tiles: Exchange<f32>, #[shared] staging: Share<Staging>) -> impl Roles {
    Warpgroup::role(move |group| extend(group, tiles, group.take(staging)))
}

#[kernel]
pub fn chain_suspending(tiles: Exchange<f32>, #[shared] staging: Share<Staging>) -> impl Roles {
    Warpgroup::role(move |group| (extend(group, tiles, group.take(staging)),))
}

/// Every block publishes the first tile.
#[kernel]
pub fn publish_twice(tiles: Exchange<f32>, #[shared] staging: Share<Staging>) -> impl Roles {
    #[task]
    async fn publish(group: Warpgroup, tiles: Exchange<f32>, mut staging: Staging) {
        tiles.claim::<64>(group, 0, 0).publish(&mut staging, RegisterTile::zeros(group)).await;
    }
    Warpgroup::role(move |group| publish(group, tiles, group.take(staging)))
}

/// Publishes a tile of ones in each request's exchange, and finishes that if told to.
#[kernel]
pub fn fills_requests(
    #[requests] requests: Share<Requests<(Exchange<f32>, bool), ()>>,
    #[shared] (work, staging): (Pipe<Value<Exchange<f32>>, 1, Warp, Warpgroup>, Share<Staging>),
) -> impl Roles {
    let [jobs] = work.receivers;
    let serve = Warp::role(move |warp| {
        let (mut requests, mut work) = warp.take((requests, work.sender));
        (async move {
            while let Some(Request { body: (tiles, finishes), reply, .. }) = requests.recv().await {
                work.send(tiles).await;
                if finishes {
                    tiles.finish(warp).await;
                } else {
                    tiles.published(warp, 0..64, 0..64).await;
                }
                reply.send(warp, ());
            }
        },)
    });
    let fill = Warpgroup::role(move |group| {
        let (mut jobs, mut staging) = group.take((jobs, staging));
        (async move {
            while let Some(tiles) = jobs.recv_value().await {
                tiles
                    .claim::<64>(group, 0, 0)
                    .publish(&mut staging, RegisterTile::zeros(group).map(|_| 1.0))
                    .await;
            }
        },)
    });
    (serve, fill)
}
