//! Products of up to 16 vectors with a large matrix, which is read once: a layer of a network at a small batch.
//!
//! Tiles of 64 rows would leave most blocks idle, so the matrix comes in **strips** of 8. The [`Vectors`] stay in
//! registers, where each warp of a warpgroup has a quarter of their columns. [`Dots`] adds the quarters up, and gives
//! **patches** of 16 x 16 results. Those go to an output, or through a [`Relay`] to every block as its next vectors.
//!
//! All of it is written on the public API, and shows how to use [`raw`](gpu_executor::raw).

mod dots;
mod lanes;
mod patch;
mod relay;
mod shared;
mod steps;
mod vectors;

pub use dots::{Dots, Sums};
pub use patch::{ByPatches, Patch};
pub use relay::{Relay, Unit, patch_words};
pub use shared::{GlobalStrip, Strip, StripMatrix};
pub use steps::{PATCH_SIDE, STRIP_COLUMNS, STRIP_ROWS};
pub use vectors::Vectors;
