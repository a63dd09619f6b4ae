//! The factors of a GEMM.

use gpu_executor::Plain;

/// The factors of a GEMM. With a `beta` of zero, C is not read.
#[derive(Clone, Copy, Debug, Plain)]
pub struct Scale {
    /// Of the product.
    pub alpha: f32,
    /// Of what C held.
    pub beta: f32,
}
