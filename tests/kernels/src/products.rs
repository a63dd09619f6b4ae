//! Stages and MMAs of every type, and of heights and widths that fill no box.

use gpu_executor::{
    Accumulator, Columns, Element, F8E4M3, F8E5M2, Factor, Gathered, Group, Matrix, Output, OutputTiles,
    Pipe, Product, Receiver, Roles, Sender, Share, Slice, Staging, Tile, TileOrder, Warp, Warpgroup, Width,
    bf16, f16, kernel, task, unroll,
};

type Slices<T, const N: u32, const K: u32> = (Tile<T, 64, K>, Tile<T, N, K>);

/// `y = a * b^T`, of all that lies below and right of `origin` in both.
#[kernel(T = bf16, Y = bf16, N = [8, 72], K = 64)]
#[kernel(T = f16, Y = F8E4M3, N = 24, K = 64)]
#[kernel(T = f32, Y = f32, N = 40, K = 32)]
#[kernel(T = F8E4M3, Y = f32, N = 136, K = 128)]
#[kernel(T = F8E5M2, Y = f32, N = 16, K = 128)]
#[kernel(T = i8, Y = i32, N = 48, K = 256)]
pub fn product<T: Factor, Y: Element<Wide = T::Wide>, const N: u32, const K: u32>(
    #[shape(m, k)] a: Matrix<T>,
    #[shape(n, k)] b: Matrix<T>,
    #[shape(m - top, n - top)] y: Output<Y>,
    top: u32,
    left: u32,
    #[shared] pipe: Pipe<Slices<T, N, K>, 2, Warp, Warpgroup>,
    #[shared] staging: Share<Staging>,
) -> impl Roles
where
    Columns<N>: Width,
{
    let ((order, [tiles]), [receiver], steps) = (y.deal(), pipe.receivers, (a.columns() - left).div_ceil(K));
    (
        Warp::role(move |warp| load(warp, [a, b], [top, left, steps], order, warp.take(pipe.sender))),
        Warpgroup::role(move |group| multiply(group, steps, group.take((tiles, receiver, staging)))),
    )
}

#[task]
async fn load<T: Factor, const N: u32, const K: u32>(
    warp: Warp,
    [a, b]: [Matrix<T>; 2],
    [top, left, steps]: [u32; 3],
    order: TileOrder,
    mut pipe: Sender<Slices<T, N, K>, Warp>,
) -> Option<()> {
    for tile in order.walk(warp) {
        for column in (0..steps).map(|step| left + step * K) {
            pipe.reserve()
                .await?
                .fill((a.tile_at(top + tile.row * 64, column), b.tile_at(top + tile.column * N, column)));
        }
    }
    Some(())
}

#[task]
async fn multiply<T: Factor, Y: Element<Wide = T::Wide>, const N: u32, const K: u32>(
    group: Warpgroup,
    steps: u32,
    (tiles, mut pipe, mut staging): (OutputTiles<Y, N>, Receiver<Slices<T, N, K>, Warpgroup>, Staging),
) -> Option<()>
where
    Columns<N>: Width,
{
    for tile in tiles {
        let mut sum = Accumulator::staged(group);
        for _ in 0..steps {
            sum.mma(pipe.recv().await?, |stage| (stage.0.view(), stage.1.view())).await;
        }
        let sum = sum.finish_staged(&mut staging);
        tile.store(&mut staging, sum).await;
    }
    Some(())
}

type Pages = (Tile<bf16, 64, 64>, Gathered<bf16, 64, 48>);

/// `y = q * k^T * k`, where `k` is the first two of three pages of 16 rows. It sums over all, and takes the last away.
#[kernel]
pub fn paged(
    #[shape(64, 64)] q: Matrix<bf16>,
    #[shape(_, 64)] cache: Matrix<bf16>,
    #[shape(3)] pages: Slice<u32>,
    #[shape(64, 64)] y: Output<f32>,
    #[shared] pipe: Pipe<Pages, 1, Warp, Warpgroup>,
    #[shared] staging: Share<Staging>,
) -> impl Roles {
    #[task]
    async fn load(
        [q, cache]: [Matrix<bf16>; 2],
        pages: Slice<u32>,
        mut pipe: Sender<Pages, Warp>,
    ) -> Option<()> {
        let keys: [_; 3] = unroll(|page| cache.tile::<16, 64>(pages.at(page as u32), 0));
        pipe.reserve().await?.fill((q.tile(0, 0), keys));
        Some(())
    }
    #[task]
    async fn attend(
        group: Warpgroup,
        (mut tiles, mut pipe, mut staging): (OutputTiles<f32, 64>, Receiver<Pages, Warpgroup>, Staging),
    ) -> Option<()> {
        let stage = pipe.recv().await?;
        let all = Product::of(group, &stage, |stage| (stage.0.view(), stage.1.view())).start().await.finish();
        let last = Product::of(group, &stage, |stage| (stage.0.view(), stage.1.rows::<16>(2)))
            .start()
            .await
            .finish();
        let (all, last) = (all.round::<bf16>(), last.round::<bf16>());
        let sum = Product::of_registers(all, &stage, |stage| stage.1.view().t()).start().await.finish();
        let less =
            Product::of_registers(last, &stage, |stage| stage.1.rows::<16>(2).t()).start().await.finish();
        tiles.next()?.store(&mut staging, sum - less).await;
        Some(())
    }
    let ((_, [tiles]), [receiver]) = (y.deal(), pipe.receivers);
    (
        Warp::role(move |warp| load([q, cache], pages, warp.take(pipe.sender))),
        Warpgroup::role(move |group| attend(group, group.take((tiles, receiver, staging)))),
    )
}

/// Copies up to 64 x 128 bytes through a stage.
#[kernel]
pub fn copy_bytes(
    x: Matrix<u8>,
    y: Output<u8>,
    #[shared] pipe: Pipe<Tile<u8, 64, 128>, 1, Warp, Warp>,
) -> impl Roles {
    let ((_, [tiles]), [receiver]) = (y.deal::<Warp, 128, 1>(), pipe.receivers);
    Warp::role(move |warp| {
        let (mut tiles, mut sender, mut receiver) = warp.take((tiles, pipe.sender, receiver));
        (async move {
            sender.reserve().await?.fill(x.tile(0, 0));
            tiles.next()?.copy_from(receiver.recv().await?).await;
            Some(())
        },)
    })
}
