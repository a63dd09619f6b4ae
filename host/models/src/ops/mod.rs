//! Single operations on buffers. Each checks its shapes, plans its grid, and gives a lazy operation.

#[cfg(feature = "attention")]
mod attention;
#[cfg(feature = "gemm")]
mod gemm;
#[cfg(feature = "attention")]
mod paged;
#[cfg(feature = "gemm")]
pub(crate) mod product;
#[cfg(feature = "gemm")]
mod scaled;

#[cfg(feature = "attention")]
pub use attention::{Attention, Starts, attention, packed_attention};
#[cfg(feature = "gemm")]
pub use gemm::{Gemm, bias_activation, gemm, gemm_candidate, matvec};
#[cfg(feature = "attention")]
pub use paged::{Pages, paged_attention};
#[cfg(feature = "gemm")]
pub use scaled::{Scaled, scaled_gemm};
