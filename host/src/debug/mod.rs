//! Finding out what kernels do: deadlines, traces, and tests over many interleavings.

mod deadline;
mod seeds;
mod trace;

pub use seeds::{SeedFailure, for_each_seed};
pub use trace::{Trace, Tracing};
