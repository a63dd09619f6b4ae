//! The records and constants on which `gpu-executor`'s device code, its simulator, its PTX passes and the host agree.
//!
//! This crate is a part of `gpu-executor`, and changes with it.

#![no_std]
#![forbid(unsafe_code)]
#![allow(missing_docs)]

#[cfg(not(target_arch = "nvptx64"))]
extern crate alloc;

mod byte_float;
pub mod header;
mod launch;
mod operands;
#[cfg(not(target_arch = "nvptx64"))]
pub mod parts;
pub mod probe;
#[cfg(not(target_arch = "nvptx64"))]
pub mod render;
pub mod text;

pub use byte_float::ByteFloat;
pub use launch::{Cutting, Parameter, Shape, Taking, TensorMap, control, log};
pub use operands::*;

/// Where this crate lies, so that kernels can be built with the same one.
pub const FOLDER: &str = env!("CARGO_MANIFEST_DIR");
