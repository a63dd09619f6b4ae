//! The activations that a `config.json` beside the weights names. It has no schema, so whatever is unclear is asked for.

use std::path::PathBuf;

use serde_json::Value;

use super::{FinalActivation, LoadOptions};
use crate::checkpoint::Folder;
use crate::files::{list, quote};
use crate::{Activation, Error, Result};

/// The words of a key that tell of an activation, and those that put it after the last layer.
const ACTIVATION: [&str; 8] =
    ["act", "acts", "actfn", "activation", "activations", "nonlinearity", "nonlin", "approximate"];
const LAST: [&str; 4] = ["final", "last", "out", "output"];
/// Those with which it may be in either place.
const EITHER: [&str; 3] = ["head", "classifier", "pooler"];

#[derive(Default)]
pub struct Named {
    path: PathBuf,
    /// It may belong to other weights.
    is_shared: bool,
    /// Keys and their values.
    between: Vec<(String, String)>,
    last: Vec<(String, String)>,
}

impl Named {
    pub fn read(folder: &mut Folder, options: &LoadOptions) -> Result<Self> {
        let Some(path) = folder.optional("config.json")? else { return Ok(Self::default()) };
        let mut named = Self { is_shared: folder.is_shared(), ..Self::default() };
        match crate::checkpoint::read_json(&path) {
            Ok(config) => named.collect(&config, &[]),
            Err(Error::File { reason, .. }) if options.activation.is_none() => {
                return Err(Error::file(
                    &path,
                    format!("{reason}. It may name an activation: mend it, or give --activation"),
                ));
            }
            Err(_) => {}
        }
        Ok(Self { path, ..named })
    }

    /// What goes between so many layers, and after the last.
    pub fn choose(&self, options: &LoadOptions, layers: usize) -> Result<(Activation, FinalActivation)> {
        let none = FinalActivation::Each(Activation::None);
        let between = match options.activation {
            Some(given) => given,
            None if layers > 1 && self.between.iter().any(|(key, _)| is_unsure(key)) => {
                return Err(self.ask(
                    &self.between,
                    "which may be for the last layer alone",
                    "--activation and --final-activation",
                ));
            }
            None if layers > 1 => self.agreed(&self.between, "--activation", Activation::Relu)?,
            None => Activation::Relu,
        };
        let last = match options.final_activation {
            Some(given) => given,
            None if !options.layers.is_empty() && self.last.is_empty() => none,
            None if !options.layers.is_empty() => {
                return Err(self.ask(&self.last, "which may follow other layers", "--final-activation"));
            }
            None if layers == 1 && options.activation.is_none() && self.last.is_empty() => {
                if self.between.iter().any(|(_, name)| spelled(name) != "none") {
                    return Err(self.ask(
                        &self.between,
                        "which may follow the only layer",
                        "--final-activation",
                    ));
                }
                none
            }
            None if self.last.is_empty() && self.may_follow_last(layers) => {
                return Err(self.ask(
                    &self.between,
                    "which may follow the last layer too",
                    "--final-activation",
                ));
            }
            None => self.agreed(&self.last, "--final-activation", none)?,
        };
        Ok((between, last))
    }

    /// A list may have one for each layer.
    fn may_follow_last(&self, layers: usize) -> bool {
        let is_listed = |(key, name): &(String, String)| {
            spelled(name) != "none"
                && self.between.iter().filter(|(other, _)| other == key).count() >= layers.max(2)
        };
        self.between.last().is_some_and(is_listed) || self.between.iter().any(|(key, _)| is_unsure(key))
    }

    fn agreed<T: std::str::FromStr + PartialEq>(
        &self,
        named: &[(String, String)],
        flag: &str,
        default: T,
    ) -> Result<T> {
        let mut all = named.iter().map(|(_, name)| spelled(name).parse::<T>().ok());
        match all.next() {
            None => Ok(default),
            Some(None) => Err(self.ask(named, "which is not supported", flag)),
            Some(first) if all.any(|other| other != first) => Err(self.ask(named, "which differ", flag)),
            Some(Some(first)) if self.is_shared && first != default => {
                Err(self.ask(named, "perhaps for other weights", flag))
            }
            Some(Some(first)) => Ok(first),
        }
    }

    fn ask(&self, named: &[(String, String)], doubt: &str, flag: &str) -> Error {
        let named = list(named.iter().map(|(key, name)| quote(&format!("{key}: {name}"))));
        Error::file(&self.path, format!("it has {named}, {doubt}: give {flag}"))
    }

    /// `keys` lead to `value`.
    fn collect(&mut self, value: &Value, keys: &[&str]) {
        let has =
            |wanted: &[&str]| keys.iter().flat_map(|key| words(key)).any(|word| wanted.contains(&&*word));
        let is_known = |name: &str| {
            spelled(name).ends_with("elu") || ["silu", "tanh", "gelu-tanh"].contains(&&*spelled(name))
        };
        let mut own = words(keys.last().unwrap_or(&"none"));
        own.retain(|word| word.starts_with(char::is_alphabetic));
        let name = match value {
            Value::Object(object) => {
                return object.iter().for_each(|(key, value)| self.collect(value, &[keys, &[key]].concat()));
            }
            Value::Array(items) => return items.iter().for_each(|item| self.collect(item, keys)),
            Value::String(name) if has(&ACTIVATION) => name.as_str(),
            // A list of layers can have activations among them, under any key.
            Value::String(name)
                if is_known(name) || (has(&LAST) && ["sigmoid", "softmax"].contains(&&*spelled(name))) =>
            {
                name
            }
            // Nothing tells which one a number stands for, or where a flag puts one.
            Value::Bool(_) | Value::Number(_)
                if !own.is_empty() && own.iter().all(|word| ACTIVATION.contains(&&**word)) =>
            {
                &value.to_string()
            }
            Value::Bool(true) if own.iter().any(|word| is_known(word) || word == "sigmoid") => "true",
            Value::Null if keys == ["activation"] => "none",
            _ => return,
        };
        if has(&LAST) { &mut self.last } else { &mut self.between }.push((keys.join("."), name.into()));
    }
}

fn is_unsure(key: &str) -> bool {
    words(key).iter().any(|word| EITHER.contains(&&**word))
}

/// In lower case, from `snake_case` or `camelCase`.
fn words(key: &str) -> Vec<String> {
    let words = key.as_bytes().chunk_by(|a, b| {
        a.is_ascii_alphabetic()
            && (b.is_ascii_lowercase() || (a.is_ascii_uppercase() && b.is_ascii_uppercase()))
    });
    words.map(|word| String::from_utf8_lossy(word).to_lowercase()).collect()
}

/// Our name for one of PyTorch's, such as `torch.nn.GELU()`, or of `transformers`.
fn spelled(name: &str) -> String {
    let name = name.trim().trim_end_matches("()").rsplit('.').next().unwrap_or(name).to_lowercase();
    match name.replace('-', "_").as_str() {
        "gelu_new" | "gelu_fast" | "gelu_accurate" | "gelu_tanh" | "gelu_pytorch_tanh"
        | "gelu_python_tanh" => "gelu-tanh".into(),
        "gelu_python" => "gelu".into(),
        "swish" => "silu".into(),
        "logistic" => "sigmoid".into(),
        "linear" | "identity" => "none".into(),
        _ => name,
    }
}
