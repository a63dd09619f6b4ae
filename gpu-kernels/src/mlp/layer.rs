//! One layer, as a kernel sees it.

use gpu_executor::{Columns, Float, Fragment, List, Matrix, Message, RegisterTile, Slice, Width};

use crate::Activation;

/// `activation(x * weights^T + bias)`, with weights that are a `Matrix` or a `StripMatrix`.
#[derive(Clone, Copy, Message)]
pub struct Layer<W> {
    /// A row for each output.
    pub weights: W,
    /// A value for each output, or none.
    pub bias: Slice<f32>,
    /// What follows the bias.
    pub activation: Activation,
}

impl<T: Float> Layer<Matrix<T>> {
    /// Finishes the tile of sums at this `column`, which counts tiles.
    pub(super) fn activate<const N: u32>(self, sums: RegisterTile<N>, column: u32) -> RegisterTile<N>
    where
        Columns<N>: Width,
    {
        let bias = self.bias.run::<N>(column * N);
        self.activation.apply(if self.bias.is_empty() { sums } else { sums.zip(bias, |x, bias| x + bias) })
    }

    /// The same with that part of the bias at hand.
    pub(super) fn activate_with<const N: u32>(
        self,
        sums: RegisterTile<N>,
        bias: impl Fragment<N>,
    ) -> RegisterTile<N>
    where
        Columns<N>: Width,
    {
        self.activation.apply(sums.zip(bias, |x, bias| x + bias))
    }

    /// The next layer reads a tile's padding too, where an infinite input would have left NaN.
    pub(super) fn clear_padding<const N: u32>(self, values: RegisterTile<N>, column: u32) -> RegisterTile<N>
    where
        Columns<N>: Width,
    {
        let width = self.weights.rows().saturating_sub(column * N);
        if width >= N { values } else { values.map_indexed(|_, at, x| if at < width { x } else { 0.0 }) }
    }
}

/// Layers whose weights are read in tiles.
pub type Layers<T> = List<Layer<Matrix<T>>>;
