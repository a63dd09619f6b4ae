//! The roles of every GEMM.

use gpu_executor::{
    Accumulator, Columns, Float, Group, Matrix, Order, OutputTiles, Paired, Pairing, Receiver, Sender,
    Staging, Tile, TileOrder, Warp, Warpgroup, Width, task,
};

use super::Scale;

/// Slices of A and of the transpose of B.
pub type Slices<T, const M: u32, const N: u32, const K: u32, A, B> =
    Paired<(Tile<T, M, K, A>, Tile<T, N, K, B>)>;

#[task]
pub async fn load<T: Float, const M: u32, const N: u32, const K: u32, A: Order, B: Order>(
    warp: Warp,
    (a, b): (Matrix<T, A>, Matrix<T, B>),
    (order, pairing): (TileOrder, Pairing),
    mut pipe: Sender<Slices<T, M, N, K, A, B>, Warp>,
) -> Option<()> {
    warp.admit_next_kernel();
    for tile in order.walk(warp) {
        for k in 0..a.columns().div_ceil(K) {
            let a = a.tile(tile.row, k).shared_if(pairing == Pairing::Abreast);
            let b = b.tile(tile.column, k).shared_if(pairing == Pairing::Stacked);
            pipe.reserve().await?.fill((a, b));
        }
    }
    Some(())
}

#[task]
pub async fn multiply<T: Float, const M: u32, const N: u32, const K: u32, A: Order, B: Order>(
    group: Warpgroup,
    (depth, Scale { alpha, beta }): (u32, Scale),
    tiles: OutputTiles<T, N>,
    mut pipe: Receiver<Slices<T, M, N, K, A, B>, Warpgroup>,
    mut staging: Staging,
) -> Option<()>
where
    Columns<N>: Width,
{
    let part = tiles.part();
    for tile in tiles {
        let mut sum = Accumulator::staged(group);
        for _ in 0..depth.div_ceil(K) {
            sum.mma(pipe.recv().await?, |stage| (stage.0.rows(part), stage.1.view())).await;
        }
        let mut values = sum.finish_staged(&mut staging);
        if alpha != 1.0 {
            values = values.map(|x| alpha * x);
        }
        if beta != 0.0 {
            values = values.zip(tile.current(), |x, old| x + beta * old);
        }
        tile.store(&mut staging, values).await;
    }
    Some(())
}
