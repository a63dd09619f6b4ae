//! The simulated GPU of `gpu-executor`, and its race checker.
//!
//! Each warp is a coroutine that may lose the CPU at any instruction that other warps can observe. Copies and MMAs
//! complete late. A seed fixes every such choice.
//!
//! This crate is a part of `gpu-executor`, and changes with it. Kernels reach it through `gpu_executor::raw`, which has the
//! safety rules of each instruction.

#![allow(missing_docs, clippy::missing_safety_doc)]

mod bounds;
mod failure;
mod in_flight;
pub mod instructions;
mod lent;
mod machine;
mod panic;
pub mod probe;
mod race;
mod scheduler;
mod settings;
mod spin;
mod tables;

pub use failure::Failure;
pub use lent::Lent;
pub use machine::maybe_switch;
pub use panic::panic_with;
pub use scheduler::run;
pub use settings::{Grid, Options};
pub use tables::{Tables, WarpState, epoch};
