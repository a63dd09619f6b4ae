//! One file of tensors.

use super::mapped::Mapped;
use crate::Result;
use crate::files::Reason;
use crate::files::format::Format;

pub struct Tensor {
    pub shape: Vec<usize>,
    /// `None` if it cannot be read as weights.
    pub format: Option<Format>,
}

pub trait Archive {
    fn names(&self) -> Vec<String>;

    fn tensor(&mut self, name: &str) -> Result<Tensor, Reason>;

    fn values(&mut self, name: &str) -> Result<Vec<f32>, Reason>;

    fn mapped(&self, _name: &str) -> Result<Mapped, Reason> {
        Err("it must be in a .safetensors file".into())
    }
}

/// Makes room for more values. An error, and not an abort, if the host has too little memory.
pub fn reserve(values: &mut Vec<f32>, more: usize) -> Result<(), Reason> {
    values.try_reserve(more).map_err(|_| "the host has too little memory for it".into())
}
