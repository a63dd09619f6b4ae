//! What a file of weights does not say.

use std::str::FromStr;

use crate::Activation;

/// How to read a checkpoint. The default is all its layers, as PyTorch stores them, with the activations of its
/// `config.json`, or else ReLU between them.
#[derive(Clone, Debug)]
pub struct LoadOptions {
    pub(super) layers: Vec<String>,
    pub(super) layout: WeightLayout,
    pub(super) activation: Option<Activation>,
    pub(super) final_activation: Option<FinalActivation>,
    pub(super) shows_progress: bool,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            layers: Vec::new(),
            layout: WeightLayout::OutIn,
            activation: None,
            final_activation: None,
            shows_progress: false,
        }
    }
}

impl LoadOptions {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes only the tensors whose names start with one of these, in this order. `layer.1` does not take `layer.10`.
    pub fn layers(self, prefixes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { layers: prefixes.into_iter().map(Into::into).collect(), ..self }
    }

    /// Which way round the weights are.
    pub fn layout(self, layout: WeightLayout) -> Self {
        Self { layout, ..self }
    }

    /// What follows each layer but the last.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// What follows the last.
    pub fn final_activation(self, activation: impl Into<FinalActivation>) -> Self {
        Self { final_activation: Some(activation.into()), ..self }
    }

    /// Whether a download draws a bar, if standard error is a terminal.
    pub fn progress(self, shows_progress: bool) -> Self {
        Self { shows_progress, ..self }
    }
}

/// The sides of a stored weight. It is never guessed: with square layers, both would seem to work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WeightLayout {
    /// A row for each output, as in PyTorch's `Linear`.
    OutIn,
    /// A row for each input, as in Keras, Flax and GPT-2.
    InOut,
}

impl FromStr for WeightLayout {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "out-in" => Ok(Self::OutIn),
            "in-out" => Ok(Self::InOut),
            _ => Err(format!("there is no layout `{name}`: use out-in or in-out")),
        }
    }
}

/// What follows a model's last layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FinalActivation {
    /// A function of each output by itself.
    Each(Activation),
    /// Makes probabilities of each row.
    Softmax,
}

impl From<Activation> for FinalActivation {
    fn from(activation: Activation) -> Self {
        Self::Each(activation)
    }
}

impl FromStr for FinalActivation {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if name == "softmax" {
            Ok(Self::Softmax)
        } else {
            name.parse().map(Self::Each).map_err(|error| format!("{error}, or softmax"))
        }
    }
}
