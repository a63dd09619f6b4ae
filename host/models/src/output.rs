//! Files that appear whole or not at all, and never in the place of another that is in use.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use crate::{Error, Result};

/// A file that has no name until it is [finished](Self::finish). However the process ends before that, nothing is left
/// behind, and what was at its path stays.
pub struct OutputFile {
    path: PathBuf,
    file: AtomicWriteFile,
}

impl OutputFile {
    /// Starts one. A link is written through, and not replaced.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.metadata().is_ok_and(|earlier| !earlier.is_file()) {
            return Err(failed(path)(io::Error::other("it is not a plain file")));
        }
        Ok(Self {
            path: path.into(),
            file: target(path).and_then(AtomicWriteFile::open).map_err(failed(path))?,
        })
    }

    /// Runs `write` on it. An error gets its path.
    pub fn with<T>(&self, write: impl FnOnce(&File) -> io::Result<T>) -> Result<T> {
        write(self.file.as_file()).map_err(failed(&self.path))
    }

    /// Puts it in its place.
    pub fn finish(self) -> Result<()> {
        self.file.commit().map_err(failed(&self.path))
    }

    /// Fails if writing `path` would replace one of `others`, under any spelling or link. They need not exist yet.
    pub fn check_apart(path: &Path, others: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        // Devices and pipes hold nothing.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Ok(());
        }
        let identity = |path: &Path| {
            file_id::get_file_id(path).map_err(|_| target(path).unwrap_or_else(|_| path.into()))
        };
        let Some(other) = others.into_iter().find(|other| identity(other.as_ref()) == identity(path)) else {
            return Ok(());
        };
        let other = other.as_ref().display();
        Err(Error::file(
            path,
            format!("writing it would replace {other}, which this run uses too: give another path"),
        ))
    }
}

/// Where the links of a path lead, even if nothing is there.
fn target(path: &Path) -> io::Result<PathBuf> {
    match (path.canonicalize(), path.file_name()) {
        (Err(error), Some(name)) if error.kind() == io::ErrorKind::NotFound => match path.read_link() {
            Ok(next) => target(&path.with_file_name(next)),
            Err(_) => Ok(path.with_file_name(".").canonicalize()?.join(name)),
        },
        (found, _) => found,
    }
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| match error.kind() {
        io::ErrorKind::NotFound => Error::file(path, "cannot write it: there is no such folder"),
        _ => Error::file(path, format!("cannot write it: {error}")),
    }
}
