//! The roles of every GEMM.

use gpu_executor::{
    Accumulator, Columns, Deferred, EitherOrder, Element, Float, Group, Matrix, Order, OutputTiles, Pairing,
    Receiver, Sender, Staging, TileOrder, Warp, Warpgroup, Width, task,
};

use super::problem::{Scale, Schedule, Slices};

#[task]
pub async fn load<
    T: Element,
    const M: u32,
    const N: u32,
    const K: u32,
    A: Order,
    B: Order,
    const BOX: u32,
    const PAIRED: bool,
>(
    warp: Warp,
    (a, b): (Matrix<T, A>, Matrix<T, B, BOX>),
    (order, schedule): (TileOrder, Schedule),
    mut pipe: Sender<Slices<T, M, N, K, A, B, PAIRED>, Warp>,
) -> Option<()> {
    warp.admit_next_kernel();
    for tile in order.walk(warp) {
        let (tile, first) = schedule.locate(tile);
        for k in first..first + schedule.slices {
            let a = a.tile(tile.row, k).shared_if(schedule.pairing == Pairing::Abreast);
            let b = b.tile(tile.column, k).shared_if(schedule.pairing == Pairing::Stacked);
            pipe.reserve()
                .await?
                .fill((a.streamed_if(schedule.streams[0]), b.streamed_if(schedule.streams[1])));
        }
    }
    Some(())
}

#[task]
pub async fn multiply<
    T: Float,
    U: Float,
    const M: u32,
    const N: u32,
    const K: u32,
    A: Order,
    B: Order,
    const PAIRED: bool,
    const BOXES: u32,
>(
    group: Warpgroup,
    (slices, Scale { alpha, beta }): (u32, Scale),
    tiles: OutputTiles<U, N, Warpgroup, EitherOrder>,
    mut pipe: Receiver<Slices<T, M, N, K, A, B, PAIRED>, Warpgroup>,
    mut staging: Staging<BOXES>,
) -> Option<()>
where
    Columns<N>: Width,
{
    let (part, mut tiles, mut last) = (tiles.part(), tiles.peekable(), None::<Deferred<U, N, _>>);
    // Small tiles gain nothing from it, and the portable path has no registers for it.
    let may_defer = M == 128 && Deferred::<U, N>::BOXES > 0 && !gpu_executor::raw::block::is_portable();
    while let Some(tile) = tiles.next() {
        let mut sum = Accumulator::staged(group);
        // Counting down spares a load of the count in each turn.
        for _ in (0..slices).rev() {
            sum.mma(pipe.recv().await?, |stage| (stage.0.rows(part), stage.1.view())).await;
            if let Some(last) = last.as_mut().filter(|_| may_defer) {
                last.advance(&mut staging);
            }
        }
        let defers = may_defer && slices >= Deferred::<U, N>::BOXES && tiles.peek().is_some();
        let mut values = sum.finish_staged(&mut staging);
        if alpha != 1.0 {
            values = values.map(|x| alpha * x);
        }
        if beta != 0.0 {
            values = values.zip(tile.current(), |x, old| x + beta * old);
        }
        let deferred = last.insert(tile.defer(&mut staging, values));
        if !defers {
            deferred.finish(&mut staging);
        }
    }
    Some(())
}
