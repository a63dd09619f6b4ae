//! Tells a file's kind by its content, whatever it is called.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::archive::Archive;
use super::folder::CONVERT;
use super::npz::Npz;
use super::safetensors::Safetensors;
use crate::files::npy;
use crate::{Error, Result};

pub fn open(path: &Path) -> Result<Box<dyn Archive>> {
    let mut start = Vec::new();
    let file = File::open(path).and_then(|file| (&file).take(64).read_to_end(&mut start).map(|_| file));
    let file = file.map_err(|error| Error::file(path, error))?;
    let other = |what: &str| Err(format!("it is {what}, and not a .safetensors or .npz file"));
    let archive: Result<Box<dyn Archive>, _> = match &start[..] {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Npz::open(file).map(|npz| Box::new(npz) as _),
        // Its header's length can look like any other start.
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Safetensors::open(file).map(|file| Box::new(file) as _),
        [] => other("empty"),
        [0x80, 2..=5, ..] => Err(format!("it is a Python pickle: {CONVERT}")),
        _ if start.starts_with(npy::MAGIC) => other("a .npy file, which has one array and no names"),
        _ if start.starts_with(b"version https://git-lfs") => {
            other("a pointer of Git LFS, for which `git lfs pull` gets the weights")
        }
        _ if start.starts_with(b"\x89HDF") => other("an HDF5 file"),
        _ if start.starts_with(b"GGUF") => other("a GGUF file"),
        _ => Safetensors::open(file).map(|file| Box::new(file) as _),
    };
    archive.map_err(|reason| Error::file(path, reason))
}
