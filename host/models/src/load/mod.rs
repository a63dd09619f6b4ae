//! Makes a [`Model`] of a checkpoint's tensors. Whatever would be a guess is an error.

mod activations;
mod options;
mod order;
mod pick;

use std::path::Path;

pub use options::{FinalActivation, LoadOptions, WeightLayout};

use crate::checkpoint::{Checkpoint, Folder, Tensor};
use crate::files::format::Kind;
use crate::files::{Reason, quote};
use crate::limits::{self, SIDE};
use crate::{Activation, Array, Dtype, Error, Linear, Model, Result};

/// A layer whose values have not been read.
struct Found {
    /// Which of the user's prefixes has picked it.
    group: usize,
    name: String,
    weight: String,
    /// As it is stored.
    shape: [usize; 2],
    kind: Kind,
    /// With its length.
    bias: Option<(String, usize)>,
}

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

/// What a tensor's name is without its last part, if that is `role`.
fn layer_of<'a>(name: &'a str, role: &str) -> Option<&'a str> {
    name.strip_suffix(role).filter(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// Pairs weights with their biases, in the order given.
fn layers(tensors: &[(Tensor, String, usize)]) -> Result<Vec<Found>, Reason> {
    let vectors = tensors.iter().filter_map(|(tensor, name, _)| match tensor.shape[..] {
        [len] => Some((layer_of(name, "bias")?, (name.clone(), len))),
        _ => None,
    });
    let (mut biases, mut found) = (vectors.collect::<std::collections::HashMap<_, _>>(), Vec::new());
    for (Tensor { shape, format }, weight, group) in tensors {
        if let (Some(layer), &[rows, columns]) = (layer_of(weight, "weight"), &shape[..]) {
            let kind = format
                .ok_or_else(|| {
                    format!(
                        "{} is quantized, or holds no floats: it must be f32, f16, bf16 or f64",
                        quote(weight)
                    )
                })?
                .kind;
            limits::check(&format!("a side of {}", quote(weight)), rows.max(columns) as u64, SIDE)?;
            if rows.min(columns) == 0 {
                return Err(format!("{} {shape:?} is empty", quote(weight)));
            }
            let name = layer.strip_suffix('.').unwrap_or(weight).into();
            found.push(Found {
                group: *group,
                name,
                weight: weight.clone(),
                shape: [rows, columns],
                kind,
                bias: biases.remove(layer),
            });
        }
    }
    let biases = found.iter().filter_map(|layer| Some(&layer.bias.as_ref()?.0));
    let used: std::collections::HashSet<_> = found.iter().map(|layer| &layer.weight).chain(biases).collect();
    let unused = tensors.iter().filter(|(_, name, _)| !used.contains(name));
    let unused = list(unused.map(|(tensor, name, _)| format!("{} {:?}", quote(name), tensor.shape)));
    match (unused.is_empty(), found.is_empty()) {
        (true, false) => Ok(found),
        (true, true) => Err("it holds no tensors".into()),
        (false, true) => Err(format!("it has no NAME.weight of two dimensions, but only {unused}")),
        (false, false) => Err(format!(
            "it holds tensors that belong to no Linear layer, and skipping them would give a wrong answer: {unused}. \
             Its Linear layers, of which --layers picks some, are {}",
            describe(&found)
        )),
    }
}

fn describe(layers: &[Found]) -> String {
    list(layers.iter().map(|layer| format!("{} {:?}", quote(&layer.name), layer.shape)))
}

/// The first few, and how many more there are.
fn list(mut items: impl Iterator<Item = String>) -> String {
    let first = items.by_ref().take(12).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
