//! Pairs tensors into layers.

use crate::checkpoint::Tensor;
use crate::files::format::Kind;
use crate::files::{Reason, list, quote};
use crate::limits::{self, SIDE};

/// A layer whose values have not been read.
pub struct Found {
    /// Which of the user's prefixes has picked it.
    pub group: usize,
    pub name: String,
    pub weight: String,
    /// As it is stored.
    pub shape: [usize; 2],
    pub kind: Kind,
    /// With its length.
    pub bias: Option<(String, usize)>,
}

/// What a tensor's name is without its last part, if that is `role`.
pub fn layer_of<'a>(name: &'a str, role: &str) -> Option<&'a str> {
    name.strip_suffix(role).filter(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// Pairs weights with their biases, in the order given.
pub fn layers(tensors: &[(Tensor, String, usize)]) -> Result<Vec<Found>, Reason> {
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

pub fn describe(layers: &[Found]) -> String {
    list(layers.iter().map(|layer| format!("{} {:?}", quote(&layer.name), layer.shape)))
}
