//! Dot products of rows with one vector, without the tensor cores.

use gpu_executor::{Float, RegisterTile, RowValues, View, Warpgroup};

pub const DEPTH: u32 = 64;

/// The dot products of 64 rows with one vector, summed a slice at a time.
pub struct RowDots(RegisterTile<DEPTH>);

impl RowDots {
    pub fn new(group: Warpgroup) -> Self {
        Self(RegisterTile::zeros(group))
    }

    pub fn add<T: Float>(&mut self, group: Warpgroup, rows: View<T, 64, DEPTH>, vector: View<T, 1, DEPTH>) {
        let products = RegisterTile::load(group, rows).zip(vector, |a, x| a * x);
        self.0 = self.0.zip(products, |sum, product| sum + product);
    }

    pub fn finish(self) -> RowValues {
        self.0.row_sums()
    }
}
