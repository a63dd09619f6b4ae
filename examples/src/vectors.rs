//! Vector addition and SAXPY.

use gpu_executor::{DisjointSlice, DisjointTiles, kernel, thread};

/// `c = a + b`, with a thread for each element.
#[kernel]
pub fn add(a: &[f32], b: &[f32], mut c: DisjointSlice<f32>) {
    let index = thread::index_1d();
    if let Some(sum) = c.get_mut(index) {
        *sum = a[index.get()] + b[index.get()];
    }
}

/// `y = a * x + y`, with a thread for each tile of one row.
#[kernel]
pub fn saxpy(a: f32, x: &[f32], mut y: DisjointTiles<f32>) {
    let Some(tile) = y.get_mut(thread::index_1d()) else { return };
    let x = &x[tile.columns()];
    for (_, y) in tile {
        y.iter_mut().zip(x).for_each(|(y, x)| *y += a * x);
    }
}
