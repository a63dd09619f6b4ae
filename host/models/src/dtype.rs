//! The formats that a model can run in.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};

/// The format of weights and activations. Sums are always `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dtype {
    /// True `f32`, without the tensor cores.
    F32,
    /// `bfloat16`.
    Bf16,
    /// IEEE half precision.
    F16,
}

impl FromStr for Dtype {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = [Self::F32, Self::Bf16, Self::F16].into_iter().find(|dtype| dtype.to_string() == name);
        known.ok_or_else(|| format!("there is no dtype `{name}`: use f32, bf16 or f16"))
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
            Self::F16 => "f16",
        })
    }
}

/// The Rust type of a [`Dtype`]: `f32`, `bf16` or `f16`.
pub trait Number: gpu_executor::Float + Into<f32> {
    /// The nearest value.
    fn round(value: f32) -> Self;

    /// The same for many, with no copy where that changes nothing.
    fn round_all(values: &[f32]) -> Cow<'_, [Self]> {
        values.iter().map(|&value| Self::round(value)).collect()
    }
}

/// A [`Number`] of 16 bits. Attention and experts take only these.
pub trait Half: Number {}

impl Half for bf16 {}
impl Half for f16 {}

impl Number for f32 {
    fn round(value: f32) -> Self {
        value
    }

    fn round_all(values: &[f32]) -> Cow<'_, [Self]> {
        values.into()
    }
}

impl Number for bf16 {
    fn round(value: f32) -> Self {
        Self::from_f32(value)
    }
}

impl Number for f16 {
    fn round(value: f32) -> Self {
        Self::from_f32(value)
    }
}
