//! A matrix inside a larger buffer, whose other elements show a stray write.

use std::sync::Arc;
use std::vec::Vec;

use anyhow::{Result, ensure};
use gpu_host::{Buffer, Window};

use super::Peer;
use super::value::{Array, Value};

/// What lies around a matrix, and in an output before it is written.
pub const CANARY: f64 = 96.0;
/// Of a matrix with over a million elements, only so many rows are checked.
const SAMPLED_ROWS: usize = 5;

pub struct Canvas<T> {
    pub buffer: Buffer<T>,
    /// What that held at first.
    pub values: Vec<T>,
    pub corner: (usize, usize),
    pub shape: (usize, usize),
    pub peer: Option<Arc<dyn Peer>>,
}

impl<T: Value> Canvas<T> {
    pub fn read(&self) -> gpu_host::Result<Window<&Buffer<T>>> {
        let ((top, left), (rows, columns)) = (self.corner, self.shape);
        self.buffer.window(top..top + rows, left..left + columns)
    }

    pub fn write(&mut self) -> gpu_host::Result<Window<&mut Buffer<T>>> {
        let ((top, left), (rows, columns)) = (self.corner, self.shape);
        self.buffer.window_mut(top..top + rows, left..left + columns)
    }

    /// What a row held at first.
    pub fn row(&self, row: usize) -> Vec<f64> {
        (0..self.shape.1).map(|column| self.at(row, column)).collect()
    }

    pub fn at(&self, row: usize, column: usize) -> f64 {
        self.values[self.first(row) + column].get()
    }

    /// Compares each row with what `expected` gives for it. `slack` is the error that sums on the way to it may have.
    pub async fn check(&self, slack: f64, expected: impl Fn(usize) -> Vec<f64>) -> Result<()> {
        let (mut found, (rows, columns)) = (self.buffer.to_host_vec().await?, self.shape);
        self.peer.iter().try_for_each(|peer| peer.output(Array::new(self.shape, &found)))?;
        for row in
            (0..rows).rev().step_by(if rows * columns > 1 << 20 { (rows / SAMPLED_ROWS) | 1 } else { 1 })
        {
            let expected = expected(row);
            ensure!(expected.len() == columns, "the reference has {} columns", expected.len());
            for (column, (found, expected)) in found[self.first(row)..].iter().zip(expected).enumerate() {
                let (found, allowed) = (found.get(), expected.abs() * T::ERROR.0 + T::ERROR.1 + slack);
                let is_near = expected.is_finite() && (found - expected).abs() <= allowed;
                let is_same = found == expected || (found.is_nan() && expected.is_nan());
                ensure!(
                    is_near || is_same,
                    "row {row}, column {column} is {found}, and should be {expected}"
                );
            }
        }
        if found.len() > rows * columns {
            (0..rows).for_each(|row| found[self.first(row)..][..columns].fill(T::of(CANARY)));
            ensure!(found.iter().all(|value| value.get() == CANARY), "it has written outside its output");
        }
        Ok(())
    }

    fn first(&self, row: usize) -> usize {
        (self.corner.0 + row) * self.buffer.columns() + self.corner.1
    }
}
