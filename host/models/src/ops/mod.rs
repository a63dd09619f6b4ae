//! Single operations on buffers. Each checks its shapes, plans its grid, and gives a lazy operation.

#[cfg(feature = "attention")]
mod attention;
#[cfg(feature = "gemm")]
mod gemm;

#[cfg(feature = "attention")]
pub use attention::{Attention, attention};
#[cfg(feature = "gemm")]
pub use gemm::{Gemm, bias_activation, gemm, matvec};
