//! Running a kernel once.

mod context;
mod grid;
mod inputs;
mod instances;
mod start;
mod tune;

pub use context::Context;
pub use grid::{AutoGrid, Grid, LaunchConfig, Launchable, PerTile};
pub use inputs::{Input, Inputs};
pub use instances::Instances;
pub(crate) use instances::pick;
