//! The kernels of the examples. The programs in `bin/` launch them, and check what they give.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

#[cfg(feature = "kernels")]
pub mod classic;
#[cfg(not(target_arch = "nvptx64"))]
pub mod cli;
#[cfg(feature = "kernels")]
pub mod deadlock;
#[cfg(not(target_arch = "nvptx64"))]
pub mod demo;
#[cfg(feature = "everyday")]
pub mod everyday;
#[cfg(feature = "kernels")]
pub mod hello;
#[cfg(all(feature = "kernels", not(target_arch = "nvptx64")))]
pub mod network;
#[cfg(feature = "kernels")]
pub mod pipeline;
#[cfg(not(target_arch = "nvptx64"))]
pub mod resident;
#[cfg(feature = "kernels")]
pub mod spmv;
#[cfg(feature = "kernels")]
pub mod stencil;
#[cfg(all(feature = "everyday", not(target_arch = "nvptx64")))]
pub mod trials;
#[cfg(feature = "kernels")]
pub mod vectors;
