//! Makes a [`Model`] of a checkpoint's tensors. Whatever would be a guess is an error.

mod activations;
mod layers;
mod options;
mod order;
mod pick;

use layers::{Found, layers};
pub use options::{FinalActivation, LoadOptions, WeightLayout};

use std::path::Path;

use crate::checkpoint::{Checkpoint, Folder};
use crate::files::format::Kind;
use crate::{Activation, Array, Dtype, Error, Linear, Model, Result};

impl Model {
    /// Reads the state dict of a PyTorch stack of `Linear` layers. Between them is the activation that its `config.json`
    /// names, or else ReLU.
    ///
    /// `source` is a `.safetensors` or `.npz` file, a folder, or the name of a model on Hugging Face. This blocks while
    /// it reads or downloads.
    pub fn load(source: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(source, &LoadOptions::new())
    }

    /// The same for some of the layers, or for another layout or activation.
    ///
    /// A layer is `NAME.weight` and perhaps `NAME.bias`. Layers go in the order of their names if those differ in one number
    /// alone (2, 9, 10), and otherwise in the only order whose shapes chain. Any other tensor is an error, since skipping it would give a wrong answer.
    pub fn load_with(source: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let refuse = |reason| Error::file(source.as_ref(), reason);
        let mut folder = Folder::of(source.as_ref(), options.shows_progress)?;
        let named = activations::Named::read(&mut folder, options)?;
        let mut checkpoint = Checkpoint::open(folder)?;
        if checkpoint.is_part && options.layers.is_empty() {
            return Err(refuse(
                "it is one shard of several: give their folder, or pick from this one with --layers".into(),
            ));
        }
        let names = pick::tensors(checkpoint.names().collect(), &options.layers).map_err(refuse)?;
        let tensors = names
            .into_iter()
            .map(|(group, name)| Ok((checkpoint.tensor(&name)?, name, group)))
            .collect::<Result<Vec<_>>>()?;
        let found =
            layers(&tensors).and_then(|found| order::arrange(found, options.layout)).map_err(refuse)?;

        let (between, last) = named.choose(options, found.len())?;

        let mut layers = Vec::new();
        for (index, Found { name, weight, shape: [rows, columns], bias, .. }) in found.iter().enumerate() {
            let stored = Array::new(*rows, *columns, checkpoint.values(weight)?)?;
            layers.push(Linear {
                name: name.clone(),
                weight: match options.layout {
                    WeightLayout::OutIn => stored,
                    WeightLayout::InOut => {
                        Array::from_fn(*columns, *rows, |output, input| stored.row(input)[output])
                    }
                },
                bias: bias.as_ref().map(|(bias, _)| checkpoint.values(bias)).transpose()?,
                activation: match last {
                    _ if index + 1 < found.len() => between,
                    FinalActivation::Each(activation) => activation,
                    FinalActivation::Softmax => Activation::None,
                },
            });
        }
        let mut model = Self::new(layers)?;
        let all = |kind| found.iter().all(|layer| layer.kind == kind);
        model.dtype = match () {
            () if all(Kind::Bf16) => Dtype::Bf16,
            () if all(Kind::F16) => Dtype::F16,
            () => Dtype::F32,
        };
        model.files = checkpoint.folder.files;
        Ok(if last == FinalActivation::Softmax { model.with_softmax() } else { model })
    }
}
