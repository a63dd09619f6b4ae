//! Kernels that try to give one element two owners.

use gpu_executor::future::select;
use gpu_executor::time::{Duration, timeout};
use gpu_executor::{
    Atomics, ByRows, Exchange, Group, Halo, List, Matrix, Message, Output, Paired, Parcel, Pipe, Receiver,
    RegisterTile, Requests, Roles, Sender, Share, Staging, TensorOutput, Tile, Warp, Warpgroup, kernel, task,
};

fn all(group: Warpgroup, value: f32) -> RegisterTile<64> {
    RegisterTile::zeros(group).map(move |_| value)
}

/// Block 0 deals `y` in one part, and the others in two. With `way` 1 they take it raw.
#[kernel]
pub fn deals_in_a_role(y: Output<f32>, way: u32, #[shared] staging: Share<Staging>) -> impl Roles {
    Warpgroup::role(move |group| {
        (async move {
            let tiles = match (way, group.block()) {
                (0, 0) => y.deal::<_, 64, 1>().1.into_iter().next()?,
                (0, _) => y.deal::<_, 64, 2>().1.into_iter().next()?,
                _ => {
                    _ = y.into_raw();
                    return None;
                }
            };
            group.take(tiles).next()?.store(&mut group.take(staging), all(group, 1.0)).await;
            Some(())
        },)
    })
}

/// Block 0 claims tiles of 64 columns, and the others of 128.
#[kernel]
pub fn claims_two_ways(y: TensorOutput<f32>) -> impl Roles {
    Warp::role(move |warp| {
        (async move {
            _ = if warp.block() == 0 {
                y.claim::<_, 64, 1>(warp).count()
            } else {
                y.claim::<_, 128, 1>(warp).count()
            };
        },)
    })
}

/// Takes on the first tile three times, with the values 1, 2 and 3. Each two bits of `plan` say what becomes of one: it is
/// dropped unpolled, cancelled after a poll, awaited, or left to another warp.
#[kernel]
pub fn publishes_by_plan(
    tiles: Exchange<f32>,
    plan: u32,
    #[shared] staging: Share<Staging>,
    #[shared] parcels: Pipe<Parcel, 2, Warpgroup, Warp>,
) -> impl Roles {
    let [receiver] = parcels.receivers;
    let publish = async move |group: Warpgroup| {
        let (mut staging, mut parcels) = group.take((staging, parcels.sender));
        for turn in 0..3 {
            let (tile, values) = (tiles.claim(group, 0, 0), all(group, (turn + 1) as f32));
            match plan >> (2 * turn) & 3 {
                0 => drop(tile.publish(&mut staging, values)),
                1 => _ = select(tile.publish(&mut staging, values), async {}).await,
                2 => tile.publish(&mut staging, values).await,
                _ => {
                    parcels.publish(tile, values).await;
                    tiles.published(group, 0..64, 0..64).await;
                }
            }
        }
    };
    (Warpgroup::role(move |group| (publish(group),)), Warp::role(move |warp| warp.take(receiver).deliver()))
}

/// Tells whether the first tile was published already, and publishes it if not.
#[task]
async fn look_and_publish(group: Warpgroup, tiles: Exchange<f32>, staging: &mut Staging) -> bool {
    let was_there =
        timeout(group, Duration::from_micros(50), tiles.published(group, 0..64, 0..64)).await.is_ok();
    if !was_there {
        tiles.claim(group, 0, 0).publish(staging, all(group, 7.0)).await;
    }
    was_there
}

#[kernel]
pub fn publishes_in_list(
    list: List<Exchange<f32>>,
    stale: Atomics<u32>,
    #[shared] staging: Share<Staging>,
) -> impl Roles {
    Warpgroup::role(move |group| {
        (async move {
            let was_there = look_and_publish(group, list.get(group, 0)?, &mut group.take(staging)).await;
            stale.fetch_add(group, 0, was_there.into());
            Some(())
        },)
    })
}

/// Does so once in each stay, and answers every request with nothing.
#[kernel]
pub fn publishes_each_stay(
    #[requests] requests: Share<Requests<(), ()>>,
    tiles: Exchange<f32>,
    #[shared] staging: Share<Staging>,
) -> impl Roles {
    let publish = async move |group: Warpgroup| {
        assert!(
            !look_and_publish(group, tiles, &mut group.take(staging)).await,
            "the last stay's tile is there"
        );
    };
    (
        Warpgroup::role(move |group| (publish(group),)),
        Warp::role(move |warp| {
            let mut requests = warp.take(requests);
            (async move {
                while let Some(request) = requests.recv().await {
                    request.reply.send(warp, ());
                }
            },)
        }),
    )
}

/// Both blocks load a tile that they say is shared. Block 1 loads the one `below` that instead.
#[kernel]
pub fn shares_a_tile(
    x: Matrix<f32>,
    below: u32,
    #[shared] pipe: Pipe<Paired<Tile<f32, 64, 64>>, 1, Warp, Warp>,
) -> impl Roles {
    let Pipe { sender, receivers: [receiver] } = pipe;
    Warp::role(move |warp| {
        let (mut sender, mut receiver) = warp.take((sender, receiver));
        (async move {
            sender.reserve().await?.fill(x.tile(warp.block() * below, 0).shared_if(true));
            receiver.recv().await.map(drop)
        },)
    })
}

/// Publishes a tile of ones, and then tries to publish it again while the receiver passes over the first parcel.
#[kernel]
pub fn skips_a_parcel(
    tiles: Exchange<f32>,
    #[shared] (pipe, staging): (Pipe<Parcel, 2, Warpgroup, Warp>, Share<Staging>),
) -> impl Roles {
    #[task]
    async fn publish(
        group: Warpgroup,
        tiles: Exchange<f32>,
        mut pipe: Sender<Parcel, Warpgroup>,
        mut staging: Staging,
    ) {
        tiles.claim(group, 0, 0).publish(&mut staging, all(group, 1.0)).await;
        pipe.publish(tiles.claim(group, 0, 0), all(group, -1.0)).await;
    }
    #[task]
    async fn deliver(mut pipe: Receiver<Parcel, Warp>) {
        drop(pipe.recv().await);
        pipe.deliver().await;
    }
    let [receiver] = pipe.receivers;
    (
        Warpgroup::role(move |group| publish(group, tiles, group.take(pipe.sender), group.take(staging))),
        Warp::role(move |warp| deliver(warp.take(receiver))),
    )
}

/// Publishes two tiles, awaits so many `rows`, and loads the first tile with its halo.
#[kernel]
pub fn halo_of_published(
    tiles: Exchange<f32>,
    rows: u32,
    #[shared] (pipe, staging): (Pipe<Halo<f32, 64, 3>, 1, Warp, Warpgroup>, Share<Staging>),
) -> impl Roles {
    #[task]
    async fn publish(group: Warpgroup, tiles: Exchange<f32>, _kept: impl Sized, mut staging: Staging) {
        for row in 0..2 {
            tiles.claim(group, row, 0).publish(&mut staging, all(group, 1.0)).await;
        }
    }
    #[task]
    async fn load(
        warp: Warp,
        tiles: Exchange<f32>,
        rows: u32,
        mut pipe: Sender<Halo<f32, 64, 3>, Warp>,
    ) -> Option<()> {
        let slot = pipe.reserve().await?;
        slot.fill(tiles.published(warp, 0..rows, 0..64).await.tile::<64, 64>(0, 0));
        Some(())
    }
    let [receiver] = pipe.receivers;
    (
        Warpgroup::role(move |group| publish(group, tiles, receiver, group.take(staging))),
        Warp::role(move |warp| load(warp, tiles, rows, warp.take(pipe.sender))),
    )
}

/// Writes the word of `y` that names its block, as the body and as a role find it.
#[kernel]
pub fn tells_its_block(y: Output<f32, ByRows<8>>, words: Atomics<u32>) -> impl Roles {
    let word = |y: &Output<f32, ByRows<8>>| {
        let (mut all, mut at) = ([0; 10], 0);
        y.encode(&mut |word| (all[at], at) = (word, at + 1));
        all[7]
    };
    let in_body = word(&y);
    Warp::role(move |warp| {
        words.store(warp, 2 * warp.block(), in_body);
        words.store(warp, 2 * warp.block() + 1, word(&y));
        (async {},)
    })
}
