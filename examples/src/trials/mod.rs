//! The host's side of the everyday kernels: it launches each, holds it to a float64 reference, and times it.

mod canvas;
mod layouts;
mod norms;
mod trial;
mod value;
mod vectors;

use std::fmt::{self, Display};
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use gpu_executor::{bf16, f16};
pub use trial::{Peer, Trial};
pub use value::Array;

/// One of the kernels.
#[allow(missing_docs)]
#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Name {
    Add,
    Softmax,
    RmsNorm,
    LayerNormBackward,
    PrefixSum,
    Histogram,
    Transpose,
    TopK,
    Quantize,
    RopeAppend,
    Swiglu,
}

impl Name {
    /// The rows and columns at which it is timed, and the most columns at which it is checked.
    pub fn shapes(self) -> (&'static [(usize, usize)], usize) {
        match self {
            Self::Add | Self::PrefixSum => (&[(1, 1 << 26)], 40_000),
            Self::Softmax => (&[(16384, 4096), (512, 128_256)], 20_000),
            Self::RmsNorm => (&[(16384, 4096), (65536, 896)], 10_000),
            Self::LayerNormBackward => (&[(16384, 4096)], 4096),
            Self::Histogram => (&[(1, 1 << 28)], 10_000),
            Self::Transpose => (&[(16384, 8192)], 300),
            Self::TopK => (&[(16384, 256)], 1024),
            Self::Quantize => (&[(16384, 7168)], 2600),
            Self::RopeAppend => (&[(16384, 128)], 128),
            Self::Swiglu => (&[(4096, 14336)], 300),
        }
    }

    /// Gives its time, if the trial is timed. That is in `bf16`, and the other trials take the types in turn.
    pub async fn run(self, trial: &mut Trial, turn: u32) -> Result<Option<Duration>> {
        match (self, turn % 3) {
            (Self::Add, 0) => vectors::add::<bf16>(trial).await,
            (Self::Add, 1) => vectors::add::<f32>(trial).await,
            (Self::Add, _) => vectors::add::<f16>(trial).await,
            (Self::Softmax, 0) => norms::softmax::<bf16>(trial).await,
            (Self::Softmax, 1) => norms::softmax::<f32>(trial).await,
            (Self::Softmax, _) => norms::softmax::<f16>(trial).await,
            (Self::RmsNorm, 0) => norms::rms_norm::<bf16>(trial).await,
            (Self::RmsNorm, 1) => norms::rms_norm::<f32>(trial).await,
            (Self::RmsNorm, _) => norms::rms_norm::<f16>(trial).await,
            (Self::LayerNormBackward, 1) => norms::layer_norm_backward::<f32>(trial).await,
            (Self::LayerNormBackward, _) => norms::layer_norm_backward::<bf16>(trial).await,
            (Self::PrefixSum, _) => vectors::prefix_sum(trial).await,
            (Self::Histogram, _) => vectors::histogram(trial).await,
            (Self::Transpose, 1) => layouts::transpose::<f32>(trial).await,
            (Self::Transpose, _) => layouts::transpose::<bf16>(trial).await,
            (Self::TopK, 1) => vectors::top_k::<f32>(trial).await,
            (Self::TopK, _) => vectors::top_k::<bf16>(trial).await,
            (Self::Quantize, 1) => layouts::quantize::<f32>(trial).await,
            (Self::Quantize, _) => layouts::quantize::<bf16>(trial).await,
            (Self::RopeAppend, _) => layouts::rope_append(trial).await,
            (Self::Swiglu, _) => layouts::swiglu(trial).await,
        }
    }
}

impl Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
