//! Named tensors in a file, a folder or a Hugging Face model. Only what is asked for is read, or downloaded.

mod archive;
mod folder;
#[cfg_attr(not(feature = "hub"), path = "no_hub.rs")]
mod hub;
mod mapped;
mod npz;
mod open;
mod safetensors;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use archive::Archive;
pub use archive::Tensor;
#[cfg(feature = "text")]
pub use folder::read_text;
pub use folder::{Folder, read_json};
pub use mapped::Mapped;

use crate::files::{Reason, quote};
use crate::{Error, Result};

pub struct Checkpoint {
    pub folder: Folder,
    /// The file of each tensor.
    homes: BTreeMap<String, String>,
    opened: HashMap<String, (PathBuf, Box<dyn Archive>)>,
    /// Whether it is one shard of several.
    pub is_part: bool,
}

impl Checkpoint {
    pub fn open(mut folder: Folder) -> Result<Self> {
        let (file, path) = folder.first()?;
        let (mut homes, mut opened) = (BTreeMap::new(), HashMap::new());
        if file.ends_with(".json") {
            homes = read_index(&read_json(&path)?).map_err(|reason| Error::file(&path, reason))?;
        } else {
            let archive = open::open(&path)?;
            homes.extend(archive.names().into_iter().map(|name| (name, file.clone())));
            opened.insert(file.clone(), (path, archive));
        }
        Ok(Self { folder, homes, opened, is_part: shard_count(&file).is_some_and(|count| count > 1) })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.homes.keys().map(String::as_str)
    }

    pub fn tensor(&mut self, name: &str) -> Result<Tensor> {
        self.with(name, |archive| archive.tensor(name))
    }

    /// Its values, in C's order.
    pub fn values(&mut self, name: &str) -> Result<Vec<f32>> {
        self.with(name, |archive| archive.values(name))
    }

    /// The same, left in their file.
    pub fn mapped(&mut self, name: &str) -> Result<Mapped> {
        self.with(name, |archive| archive.mapped(name))
    }

    fn with<T>(&mut self, name: &str, f: impl FnOnce(&mut dyn Archive) -> Result<T, Reason>) -> Result<T> {
        let file = self
            .homes
            .get(name)
            .ok_or_else(|| Error::Shape(format!("there is no tensor {}", quote(name))))?;
        let (path, archive) = match self.opened.entry(file.clone()) {
            std::collections::hash_map::Entry::Occupied(entry) => entry.into_mut(),
            std::collections::hash_map::Entry::Vacant(entry) => {
                let path = self.folder.file(file)?;
                entry.insert((path.clone(), open::open(&path)?))
            }
        };
        f(archive.as_mut()).map_err(|reason| Error::file(path, format!("tensor {}: {reason}", quote(name))))
    }
}

/// From a name such as `model-00001-of-00004.safetensors`.
fn shard_count(file: &str) -> Option<u32> {
    file.strip_suffix(".safetensors")?.rsplit_once("-of-")?.1.parse().ok()
}

fn read_index(index: &serde_json::Value) -> Result<BTreeMap<String, String>, Reason> {
    let map = index["weight_map"].as_object().ok_or("it has no `weight_map`, so it is no index of shards")?;
    let home = |(name, file): (&String, &serde_json::Value)| match file.as_str() {
        Some(file) if folder::is_inside(file) => Ok((name.clone(), file.into())),
        _ => Err(format!(
            "it puts {} in {}, which is no file of its folder",
            quote(name),
            quote(&file.to_string())
        )),
    };
    map.iter().map(home).collect()
}
