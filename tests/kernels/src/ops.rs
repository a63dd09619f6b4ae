//! Kernels for the tests of operations and streams.

use core::time::Duration;

use gpu_executor::{
    Atomics, ByTiles, Counters, DisjointSlice, DisjointTiles, List, Output, Roles, Slice, Warp, kernel,
    thread, time,
};

/// Waits until the host has opened a gate, and then copies.
#[kernel]
pub async fn gated_copy(warp: Warp, gate: Atomics<u32>, from: Slice<u32>, to: Output<u32, ByTiles<1, 32>>) {
    while gate.load(warp, 0) == 0 {
        time::sleep(warp, Duration::from_micros(5)).await;
    }
    to.pieces(warp).for_each(|run| run.store(from.as_row().load(run.region())));
}

/// `y = factor * y + x`.
#[kernel]
pub fn scale_add(factor: u32, x: &[u32], mut y: DisjointSlice<u32>) {
    let index = thread::index_1d();
    if let Some(y) = y.get_mut(index) {
        *y = y.wrapping_mul(factor).wrapping_add(x[index.get()]);
    }
}

/// Adds to each element its tile's number, row and column, a byte apart.
#[kernel]
pub fn label_tiles(mut tiles: DisjointTiles<u32>) {
    let index = thread::index_1d();
    let Some(tile) = tiles.get_mut(index) else { return };
    let columns = tile.columns();
    for (row, values) in tile {
        for (column, value) in columns.clone().zip(values) {
            *value += (index.get() << 16 | row << 8 | column) as u32;
        }
    }
}

/// Its blocks could wait for each other.
#[kernel]
pub fn listed_counters(_: List<Counters>) -> impl Roles {
    Warp::role(|_| (async {},))
}
