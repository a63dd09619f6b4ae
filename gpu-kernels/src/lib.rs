//! GEMM, MatVec, bias and activation, and an MLP as one kernel, in `bf16`, `f16` and `f32`. Attention, a mixture
//! of experts (MoE), and a language model as one resident kernel.
//!
//! These are written as any user of `gpu-executor` would write them, and their source is there to be read. Run them through
//! `gpu-models`, which checks shapes, plans grids and launches them. Their tiles and parameters change as they are tuned,
//! so they are hidden here, and are no part of the stable interface.
//!
//! Most have instances that take all the shared memory of a Hopper, and a **compact** one for the 99 KiB of a GeForce card.

#![no_std]
#![forbid(unsafe_code)]
#![cfg_attr(not(all(feature = "gemm", feature = "llama", feature = "mlp")), allow(dead_code))]

#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

mod activation;
#[cfg(feature = "attention")]
#[doc(hidden)]
pub mod attention;
#[cfg(feature = "gemm")]
#[doc(hidden)]
pub mod bias;
#[cfg(feature = "experts")]
#[doc(hidden)]
pub mod experts;
#[cfg(feature = "gemm")]
#[doc(hidden)]
pub mod gemm;
#[cfg(feature = "llama")]
#[doc(hidden)]
pub mod llama;
#[cfg(feature = "gemm")]
#[doc(hidden)]
pub mod matvec;
#[cfg(feature = "narrow")]
#[doc(hidden)]
pub mod mlp;
#[cfg(any(feature = "experts", feature = "gemm"))]
#[doc(hidden)]
pub mod parts;
#[cfg(feature = "mlp")]
mod row_dots;
#[cfg(any(feature = "attention", feature = "llama"))]
mod softmax;
#[cfg(any(feature = "gemm", feature = "llama", feature = "mlp"))]
mod strips;

pub use activation::Activation;
#[cfg(feature = "experts")]
#[doc(inline)]
pub use experts::Routing;
