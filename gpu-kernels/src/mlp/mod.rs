//! A multi-layer perceptron as one kernel. Which one is best depends on the batch and the widths.
//!
//! | Kernel | For | What it saves |
//! |---|---|---|
//! | [`stream`] | Up to 16 rows | Weights are read without a pause, across layers. |
//! | [`chain`] | Layers up to 128 wide | Activations never leave their registers. |
//! | [`tiled`] | Anything else | A tile starts as soon as its inputs are there. |
//! | [`narrow`] | Requests to layers up to 64 wide | It is resident, and rows come through its ring. |
//! | [`teams`] | Requests to any layers | It is resident, and small batches run side by side. |

#[cfg(feature = "mlp")]
pub mod chain;
mod layer;
pub mod narrow;
#[cfg(feature = "mlp")]
pub mod stream;
#[cfg(feature = "mlp")]
pub mod teams;
#[cfg(feature = "mlp")]
pub mod tiled;

pub use layer::{Layer, Layers};
