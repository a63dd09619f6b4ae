//! Matrices of 8-bit floats with scales, and their products in `f64`.

use gpu_executor::F8E4M3;
use gpu_host::{Buffer, Device, Result};

/// A matrix whose sums go along its rows.
pub struct Quantized {
    values: Vec<F8E4M3>,
    shape: [usize; 2],
    /// Row by row.
    pub scales: Vec<f32>,
    /// The rows and columns that a scale covers.
    block: [usize; 2],
}

impl Quantized {
    /// Its values are about normally distributed. A side of `usize::MAX` in the `block` is the whole of that side.
    pub fn random(rng: &mut fastrand::Rng, shape: [usize; 2], block: [usize; 2]) -> Self {
        // A prime, so no two rows are alike.
        let draws = Vec::from_iter(
            (0..100_003).map(|_| F8E4M3::from_f32(2.0 * (rng.f32() + rng.f32() + rng.f32()) - 3.0)),
        );
        let values = draws.into_iter().cycle().take(shape[0] * shape[1]).collect();
        let mut matrix = Self { values, shape, scales: Vec::new(), block };
        matrix.scales = (0..matrix.blocks().0 * matrix.blocks().1).map(|_| 0.25 + rng.f32()).collect();
        matrix
    }

    /// The shape of its scales.
    pub fn blocks(&self) -> (usize, usize) {
        [0, 1]
            .map(
                |side| {
                    if self.block[side] == usize::MAX {
                        1
                    } else {
                        self.shape[side].div_ceil(self.block[side])
                    }
                },
            )
            .into()
    }

    /// Its values and its scales.
    pub async fn upload(&self, device: &Device) -> Result<(Buffer<F8E4M3>, Buffer<f32>)> {
        Ok((
            device.upload((self.shape[0], self.shape[1]), &self.values).await?,
            device.upload(self.blocks(), &self.scales).await?,
        ))
    }

    /// Of one of its rows, and one of the `other`.
    pub fn dot(&self, row: usize, other: &Self, other_row: usize) -> f64 {
        (0..self.shape[1]).map(|term| self.at(row, term) * other.at(other_row, term)).sum()
    }

    fn at(&self, row: usize, column: usize) -> f64 {
        let scale = self.scales[row / self.block[0] * self.blocks().1 + column / self.block[1]];
        f64::from(self.values[row * self.shape[1] + column].to_f32()) * f64::from(scale)
    }
}
