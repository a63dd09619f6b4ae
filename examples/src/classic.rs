//! The demo's layers as plain kernels, a launch for each.

#[allow(unused_imports, reason = "the host has these methods by itself")]
use gpu_executor::GpuFloat;
use gpu_executor::thread::{self, Index2D};
use gpu_executor::{DisjointSlice, DisjointTiles, kernel};

/// `C = A * B`, for square matrices.
#[kernel]
pub fn gemm(a: &[f32], b: &[f32], mut c: DisjointSlice<f32, Index2D>) {
    let (index, n) = (thread::index_2d(), c.columns());
    if let Some(sum) = c.get_mut(index) {
        *sum = (0..n).map(|k| a[index.row() * n + k] * b[k * n + index.column()]).sum();
    }
}

/// `y = A * x`.
#[kernel]
pub fn matvec(a: &[f32], x: &[f32], mut y: DisjointSlice<f32>) {
    let index = thread::index_1d();
    if let Some(sum) = y.get_mut(index) {
        *sum = a[index.get() * x.len()..].iter().zip(x).map(|(a, x)| a * x).sum();
    }
}

/// Sets negative values to zero, in place.
#[kernel]
pub fn relu(mut values: DisjointSlice<f32>) {
    if let Some(value) = values.get_mut(thread::index_1d()) {
        *value = value.max(0.0);
    }
}

/// Makes each row of each tile sum to one, in place.
#[kernel]
pub fn softmax(mut rows: DisjointTiles<f32>) {
    for (_, row) in rows.get_mut(thread::index_1d()).into_iter().flatten() {
        let largest = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        row.iter_mut().for_each(|value| *value = (*value - largest).exp());
        let sum: f32 = row.iter().sum();
        row.iter_mut().for_each(|value| *value /= sum);
    }
}
