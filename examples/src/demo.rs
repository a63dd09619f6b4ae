//! The numbers of cuda-oxide's `async_mlp` example, at any size: `relu((X @ W0) @ w1)` for four batches.

use std::vec::Vec;

/// How many batches there are.
pub const BATCHES: usize = 4;

/// The demo whose matrices have this many rows and columns.
#[derive(Clone, Copy)]
pub struct Demo(pub usize);

impl Demo {
    /// An element of the first layer's weights, which have a row for each input.
    pub fn w0(self, row: usize, column: usize) -> f64 {
        (((row * self.0 + column) % 7) as f64 - 3.0) * 0.01
    }

    /// An element of the second layer's.
    pub fn w1(self, row: usize) -> f64 {
        ((row % 5) as f64 - 2.0) * 0.01
    }

    /// An element of a batch.
    pub fn x(self, batch: usize, row: usize, column: usize) -> f64 {
        ((row * self.0 + column + 37 * batch) % 13) as f64 * 0.1
    }

    /// A square matrix, row after row.
    pub fn matrix(self, element: impl Fn(usize, usize) -> f64) -> Vec<f32> {
        (0..self.0 * self.0).map(|at| element(at / self.0, at % self.0) as f32).collect()
    }

    /// A batch's outputs, in `f64`.
    pub fn reference(self, batch: usize) -> Vec<f64> {
        let all = || 0..self.0;
        let both: Vec<f64> =
            all().map(|k| all().map(|column| self.w0(k, column) * self.w1(column)).sum()).collect();
        all().map(|row| all().map(|k| self.x(batch, row, k) * both[k]).sum::<f64>().max(0.0)).collect()
    }
}
