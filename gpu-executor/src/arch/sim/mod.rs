//! The same instructions on the CPU.
//!
//! Each warp is a coroutine that may lose the CPU at any instruction that other warps can observe.
//! Copies and multiplies complete late. A seed fixes every such choice.

pub mod atomic;
mod block;
mod bounds;
pub mod clock;
pub mod copy;
pub mod float;
pub mod global;
mod lanes;
mod machine;
pub mod mbarrier;
pub mod mma;
pub mod pair;
mod panic;
mod probe;
mod race;
mod scheduler;
pub mod shared;
mod spin;
#[cfg(test)]
mod tests;
pub mod thread;
pub mod wgmma;

pub use block::*;
pub use bounds::Lent;
pub use lanes::*;
pub use panic::panic_with;
pub use probe::{Tables, WarpState, depth, epoch, note_caller, probe, protect, protect_to_end, stay_joined};
pub use scheduler::{Failure, Grid, Options, run};
