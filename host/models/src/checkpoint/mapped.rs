//! Numbers that stay in their file until they are needed.

use std::borrow::Cow;
use std::fs::File;
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::time::SystemTime;

use half::bf16;
use memmap2::Mmap;

use crate::files::Reason;
use crate::files::format::{Format, Kind};

/// A file in memory.
pub struct Mapping {
    bytes: Mmap,
    file: File,
    version: Option<(u64, SystemTime)>,
}

fn version(file: &File) -> Option<(u64, SystemTime)> {
    file.metadata().and_then(|now| Ok((now.len(), now.modified()?))).ok()
}

impl Mapping {
    pub fn new(file: File) -> Result<Self, Reason> {
        let version = version(&file);
        // SAFETY: the bytes are only read, as numbers or as JSON. As with any mapping, another program must not cut the file
        // short meanwhile. Whoever comes back to it later first asks whether it has changed.
        let bytes = unsafe { Mmap::map(&file) }
            .map_err(|error| format!("it cannot be mapped into memory: {error}"))?;
        Ok(Self { bytes, file, version })
    }
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A run of a tensor's values. It outlives the file's name.
#[derive(Clone)]
pub struct Mapped {
    pub(super) mapping: Arc<Mapping>,
    pub(super) bytes: Range<usize>,
    pub(super) format: Format,
}

impl Mapped {
    pub fn len(&self) -> usize {
        self.bytes.len() / self.format.bytes()
    }

    /// In runs of `len` values, of which the last may be shorter.
    pub fn chunks(&self, len: usize) -> impl Iterator<Item = Self> + '_ {
        self.ranges(len).map(|bytes| Self { bytes, ..self.clone() })
    }

    /// Its values, rounded, a few MiB at a time.
    pub fn rounded(&self) -> impl Iterator<Item = Cow<'_, [bf16]>> + Send {
        self.rounded_by(1 << 20)
    }

    /// The same, so many at a time.
    pub fn rounded_by(&self, len: usize) -> impl Iterator<Item = Cow<'_, [bf16]>> + Send {
        self.ranges(len).map(|range| match bytemuck::try_cast_slice(&self.mapping[range.clone()]) {
            Ok(values) if self.format.kind == Kind::Bf16 => values.into(),
            _ => {
                let mut values = Vec::new();
                self.format.decode(&self.mapping[range], &mut values);
                values.into_iter().map(bf16::from_f32).collect()
            }
        })
    }

    /// Whether its file has been written to since it was opened.
    pub fn has_changed(&self) -> bool {
        version(&self.mapping.file) != self.mapping.version
    }

    pub fn shares_file(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.mapping, &other.mapping)
    }

    fn ranges(&self, len: usize) -> impl Iterator<Item = Range<usize>> + Send + '_ {
        let step = len * self.format.bytes();
        self.bytes.clone().step_by(step).map(move |start| start..self.bytes.end.min(start + step))
    }
}
