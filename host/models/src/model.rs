//! A multi-layer perceptron's weights, on the host.

use std::path::PathBuf;

use crate::{Activation, Array, Dtype, Error, Result};

/// One layer: `activation(x * weight^T + bias)`, as PyTorch's `Linear` computes it.
#[derive(Clone, Debug)]
pub struct Linear {
    /// What messages call it.
    pub name: String,
    /// A row for each output, a column for each input.
    pub weight: Array,
    /// A value for each output.
    pub bias: Option<Vec<f32>>,
    /// What follows the bias.
    pub activation: Activation,
}

/// Layers whose shapes chain.
#[derive(Clone, Debug)]
pub struct Model {
    layers: Vec<Linear>,
    pub(crate) dtype: Dtype,
    has_softmax: bool,
    pub(crate) files: Vec<PathBuf>,
}

impl Model {
    /// Checks that there is a layer, and that each takes what the one before it gives.
    pub fn new(layers: Vec<Linear>) -> Result<Self> {
        if layers.is_empty() {
            return Err(Error::Shape("a model needs at least one layer".into()));
        }
        for Linear { name, weight, bias, .. } in &layers {
            if let Some(len) = bias.as_ref().map(Vec::len).filter(|&len| len != weight.rows()) {
                return Err(Error::Shape(format!(
                    "layer `{name}` has {} outputs, but a bias of {len}",
                    weight.rows()
                )));
            }
        }
        for [earlier, later] in layers.array_windows() {
            let (gives, takes) = (earlier.weight.rows(), later.weight.columns());
            if gives != takes {
                return Err(Error::Shape(format!(
                    "the shapes do not chain: layer `{}` gives {gives} outputs, but layer `{}` takes {takes} inputs",
                    earlier.name, later.name
                )));
            }
        }
        Ok(Self { layers, dtype: Dtype::F32, has_softmax: false, files: Vec::new() })
    }

    /// Has it end in a softmax over each row, which an [`Mlp`](crate::Mlp) takes as the outputs reach the host.
    pub fn with_softmax(self) -> Self {
        Self { has_softmax: true, ..self }
    }

    /// Whether it ends in a softmax.
    pub fn has_softmax(&self) -> bool {
        self.has_softmax
    }

    /// The files that it was read from.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Its layers, in order.
    pub fn layers(&self) -> &[Linear] {
        &self.layers
    }

    /// The format that its weights came in, or `f32` if they were wider or mixed.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// How many values it takes for each row.
    pub fn inputs(&self) -> usize {
        self.layers[0].weight.columns()
    }

    /// How many values it gives for each row.
    pub fn outputs(&self) -> usize {
        self.layers[self.layers.len() - 1].weight.rows()
    }
}
