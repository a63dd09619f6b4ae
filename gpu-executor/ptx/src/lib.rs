//! The PTX parser of `gpu-executor`, and every pass over what it reads.
//!
//! | Pass | When | Makes |
//! |---|---|---|
//! | [`split`] | In the build | A module for each kernel, with no indirect call |
//! | [`instrument`] | Before a launch with a deadline or a trace | Its probes live |
//! | [`pass_maps`] | Before a launch on another library's stream | Its tensor maps parameters |
//! | [`lower`] | Before a launch on any GPU but a Hopper | The same module for sm_80 |
//!
//! The library talks to the passes through **marks**, which are comments such as `// gpu-executor-probe`. A pass fails on
//! a form that it does not know, and ends by checking its own result.
//!
//! This crate is a part of `gpu-executor`, and changes with it.

#![forbid(unsafe_code)]

mod check;
mod error;
mod instrument;
mod maps;
mod marks;
mod note;
mod parse;
mod portable;
mod split;
mod syntax;

pub use error::Error;
pub use instrument::instrument;
pub use maps::pass_maps;
pub use note::Note;
pub use portable::lower;
pub use split::{Kernel, split};

/// Where this crate lies, so that kernels can be built with the same one.
#[doc(hidden)]
pub const FOLDER: &str = env!("CARGO_MANIFEST_DIR");

#[cfg(test)]
mod tests;
