//! Two 16-bit floats in one word.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};

use super::arch::{Format, float};
use super::scalar::Sealed;
use crate::{Float, Plain, Scalar};

/// Two neighbouring `f16` or `bf16` in one register, as CUDA's `half2`. That is the least that [`Atomics`](crate::Atomics) hold.
#[derive(Clone, Copy, Plain, Pod, Zeroable)]
#[repr(transparent)]
#[doc(alias("half2", "bfloat162", "f16x2"))]
pub struct Packed<T>(u32, PhantomData<T>)
where
    T: Float;

impl<T: Float> Packed<T> {
    /// Rounds both, in one instruction.
    #[inline]
    pub fn new([first, second]: [f32; 2]) -> Self {
        const { assert!(T::BYTES == 2, "a word holds two `bf16` or `f16`") };
        Self(float::pack(T::FORMAT, first, second), PhantomData)
    }

    /// Both values.
    #[inline]
    pub fn widen(self) -> [f32; 2] {
        match T::FORMAT {
            Format::F16 => float::widen_two_f16(self.0),
            _ => [T::from_word(self.0).widen(), T::from_word(self.0 >> 16).widen()],
        }
    }
}

impl Scalar for Packed<f16> {}

impl Scalar for Packed<bf16> {}

impl<T: Float> Sealed for Packed<T> {}
