//! The files of a model, in a folder or on Hugging Face.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::hub::Hub;
use crate::files::{Reason, decoded, quote};
use crate::limits::{self, JSON_BYTES};
use crate::{Error, Result};

const SINGLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const PICKLES: [&str; 5] = [".bin", ".pt", ".pth", ".ckpt", ".pkl"];
pub const CONVERT: &str = "a pickle can run code, so it is not read. If you trust it, convert it in Python: \
    `safetensors.torch.save_file(torch.load(PATH, weights_only=True), \"model.safetensors\")`, \
    or give `save_file` your `model.state_dict()`";

pub struct Folder {
    /// What the user has named.
    pub source: PathBuf,
    place: Place,
    /// The paths that have been handed out.
    pub files: Vec<PathBuf>,
}

enum Place {
    Local(PathBuf),
    Hub(Hub),
}

impl Folder {
    /// That of a file, or the folder itself. A path that exists is never taken for a model's name.
    pub fn of(source: &Path, shows_progress: bool) -> Result<Self> {
        let place = match (source.metadata(), model_name(source)) {
            (Ok(found), _) if found.is_dir() => Place::Local(source.into()),
            (Ok(_), _) => Place::Local(source.with_file_name("")),
            (Err(_), Some(name)) => {
                Place::Hub(Hub::new(name, shows_progress).map_err(|why| not_local(source, &why))?)
            }
            (Err(error), None) => return Err(Error::file(source, error)),
        };
        Ok(Self { source: source.into(), place, files: Vec::new() })
    }

    /// The file that its checkpoint starts from.
    pub fn first(&mut self) -> Result<(String, PathBuf)> {
        if self.source.is_dir() || matches!(self.place, Place::Hub(_)) {
            if let Some(adapter) = self.optional("adapter_config.json")? {
                let reason = "an adapter is not applied, and the weights alone would give another answer: save the model \
                    after `merge_and_unload()`";
                return Err(Error::file(&adapter, reason));
            }
            for name in [SINGLE, INDEX] {
                if let Some(path) = self.optional(name)? {
                    return Ok((name.into(), path));
                }
            }
        }
        let name = match &self.place {
            Place::Hub(hub) if hub.has("pytorch_model.bin") => {
                return Err(Error::file(
                    &self.source,
                    format!("its weights are in `pytorch_model.bin`, and {CONVERT}"),
                ));
            }
            Place::Hub(hub) => return Err(not_local(&self.source, &hub.lacks(SINGLE))),
            Place::Local(folder) if self.source.is_dir() => only_weights(folder)?,
            Place::Local(_) => {
                let name = self.source.file_name().and_then(|name| name.to_str());
                name.ok_or_else(|| Error::file(&self.source, "its name is not UTF-8"))?.into()
            }
        };
        Ok((name.clone(), self.file(&name)?))
    }

    /// Whether its settings may be those of other weights than the ones that were named.
    pub fn is_shared(&self) -> bool {
        let Place::Local(folder) = &self.place else { return false };
        let name = self.source.file_name().unwrap_or_default().to_string_lossy();
        let is_only = || only_weights(&folder.join(".")).is_ok_and(|only| only == name);
        !(self.source.is_dir() || name == SINGLE || name == INDEX || name.starts_with("model-0") || is_only())
    }

    /// Downloads it, if need be.
    pub fn file(&mut self, name: &str) -> Result<PathBuf> {
        self.optional(name)?.ok_or_else(|| match &self.place {
            Place::Local(folder) => Error::file(&folder.join(name), "No such file"),
            Place::Hub(hub) => not_local(&self.source, &hub.lacks(name)),
        })
    }

    /// The same for a file that need not be there. Ask for these first: a cache that has the others then has these too.
    pub fn optional(&mut self, name: &str) -> Result<Option<PathBuf>> {
        let path = match &self.place {
            // A link that leads nowhere is a file that cannot be read.
            Place::Local(folder) => Some(folder.join(name)).filter(|path| path.symlink_metadata().is_ok()),
            Place::Hub(hub) => hub.fetch(name).map_err(|reason| Error::file(&self.source, reason))?,
        };
        self.files.extend(path.clone());
        Ok(path)
    }

    /// The settings in a file, if it is there.
    pub fn settings(&mut self, name: &str) -> Result<Option<(PathBuf, Value)>> {
        self.optional(name)?.map(|path| Ok((path.clone(), read_json(&path)?))).transpose()
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    let read = || -> Result<_, Reason> {
        let (file, mut text) = (std::fs::File::open(path).map_err(|error| error.to_string())?, Vec::new());
        limits::check("its size in bytes", file.metadata().map_or(0, |found| found.len()), JSON_BYTES)?;
        // A pipe tells no size.
        let mut bytes = file.take(JSON_BYTES + 1);
        let read = decoded(&mut bytes).read_to_end(&mut text);
        if bytes.limit() == 0 {
            return Err(format!("it has more than the limit of {JSON_BYTES} bytes"));
        }
        read.map_err(|error| error.to_string())?;
        String::from_utf8(text).map_err(|error| {
            let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            format!(
                "line {} is not UTF-8: save the file in that",
                before.split(|&byte| byte == b'\n').count()
            )
        })
    };
    read().map_err(|reason| Error::file(path, reason))
}

/// A file that holds one object.
pub fn read_json(path: &Path) -> Result<Value> {
    let object = serde_json::from_str(&read_text(path)?).map(Value::Object);
    object.map_err(|error| {
        Error::file(path, format!("it is not a whole JSON object: {}", quote(&error.to_string())))
    })
}

fn not_local(source: &Path, reason: &str) -> Error {
    Error::file(source, format!("there is no such file or folder, and {reason}"))
}

/// Whether a relative path stays within its folder.
pub fn is_inside(file: &str) -> bool {
    !file.is_empty()
        && Path::new(file).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// `OWNER/NAME` or `NAME`, unless it looks like a file, or lies in a folder that exists.
fn model_name(source: &Path) -> Option<&str> {
    let name = source.to_str()?;
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_file =
        [".safetensors", ".npz", ".npy", ".json"].iter().chain(&PICKLES).any(|end| name.ends_with(end));
    let is_name = match name.split_once('/') {
        Some((owner, model)) => is_word(owner) && is_word(model) && !Path::new(owner).exists(),
        None => is_word(name),
    };
    (is_name && !is_file).then_some(name)
}

/// The one file of weights, or index, in a folder.
fn only_weights(folder: &Path) -> Result<String> {
    let entries = folder.read_dir().map_err(|error| Error::file(folder, error))?;
    let mut names: Vec<_> = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
    // macOS leaves a `._NAME` beside each file on some disks.
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    let ending = |ends: &[&str]| {
        names.iter().filter(|name| ends.iter().any(|end| name.ends_with(end))).collect::<Vec<_>>()
    };
    let choices = [ending(&[".safetensors.index.json"]), ending(&[".safetensors"]), ending(&[".npz"])];
    let reason =
        match (choices.iter().find(|found| !found.is_empty()).map(Vec::as_slice), ending(&PICKLES).first()) {
            (Some([only]), _) => return Ok((*only).clone()),
            (Some(several), _) => {
                let listed: Vec<_> = several.iter().take(8).map(|name| quote(name)).collect();
                format!("it has several files of weights and no `{INDEX}`: name one of {}", listed.join(", "))
            }
            (None, Some(pickle)) => format!("its weights are in {}, and {CONVERT}", quote(pickle)),
            (None, None) => "it has no .safetensors or .npz file".into(),
        };
    Err(Error::file(folder, reason))
}
