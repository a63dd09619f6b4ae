//! Elements, as the reference and a peer see them.

use std::vec::Vec;

use gpu_executor::{Element, F8E4M3, bf16, f16};

pub trait Value: Element {
    /// Its type's name in PyTorch.
    const NAME: &str;
    /// How far a result may lie from the reference: as a part of that, and at least.
    const ERROR: (f64, f64);

    fn of(value: f64) -> Self;
    fn get(self) -> f64;
    fn bytes(self) -> impl IntoIterator<Item = u8>;
}

macro_rules! values {
    ($($type:ty, $name:literal, $error:expr, $of:expr, $get:expr, $bytes:expr;)*) => {$(
        impl Value for $type {
            const NAME: &str = $name;
            const ERROR: (f64, f64) = $error;

            fn of(value: f64) -> Self {
                $of(value)
            }

            fn get(self) -> f64 {
                $get(self)
            }

            fn bytes(self) -> impl IntoIterator<Item = u8> {
                $bytes(self)
            }
        }
    )*};
}

values! {
    bf16, "bfloat16", (0.004, 1e-37), |value| bf16::from_f32(value as f32), bf16::to_f64, bf16::to_le_bytes;
    f16, "float16", (0.000_5, 6e-8), f16::from_f64, f16::to_f64, f16::to_le_bytes;
    f32, "float32", (4e-6, 1e-37), |value| value as f32, f64::from, f32::to_le_bytes;
    F8E4M3, "float8_e4m3fn", (0.062_6, 0.001), F8E4M3::from_f64, |value: F8E4M3| value.to_f64(), |value: F8E4M3| [value.to_bits()];
    u8, "uint8", (0.0, 0.0), |value| value as u8, f64::from, u8::to_le_bytes;
    u32, "uint32", (0.0, 0.0), |value| value as u32, f64::from, u32::to_le_bytes;
    i32, "int32", (0.0, 0.0), |value| value as i32, f64::from, i32::to_le_bytes;
}

/// A dense matrix for a [`Peer`](super::Peer). A vector is one row.
pub struct Array {
    /// The name of its elements' type in PyTorch.
    pub element: &'static str,
    /// Its rows and columns.
    pub shape: (usize, usize),
    /// Its elements, in little-endian order.
    pub bytes: Vec<u8>,
}

impl Array {
    pub(super) fn new<T: Value>(shape: (usize, usize), values: &[T]) -> Self {
        Self { element: T::NAME, shape, bytes: values.iter().flat_map(|value| value.bytes()).collect() }
    }
}

/// Applies `f` to each value of `a` and its counterpart in `b`.
pub fn zip(a: &[f64], b: &[f64], f: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect()
}

/// NaN if any is.
pub fn greatest(values: impl IntoIterator<Item = f64>) -> f64 {
    values
        .into_iter()
        .fold(f64::NEG_INFINITY, |all, value| if all.is_nan() || all > value { all } else { value })
}
