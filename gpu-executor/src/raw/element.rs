//! The numbers that buffers, matrices and tiles hold.

use half::{bf16, f16};

use crate::raw::arch::{Format, float};
use crate::{LaneValue, Plain};

/// A number that a buffer or a slice can hold: an integer of up to 64 bits, or a float.
pub trait Scalar: LaneValue + bytemuck::Pod + Plain + Sealed {
    #[doc(hidden)]
    fn to_raw(self) -> u64 {
        let mut bytes = [0; 8];
        bytes[..size_of::<Self>()].copy_from_slice(bytemuck::bytes_of(&self));
        u64::from_le_bytes(bytes)
    }

    #[doc(hidden)]
    fn from_raw(bits: u64) -> Self {
        bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<Self>()])
    }
}

pub trait Sealed {}

macro_rules! scalars {
    ($($type:ty)*) => {$(
        impl Scalar for $type {}

        impl Sealed for $type {}
    )*};
}

scalars!(u8 i8 u16 i16 u32 i32 u64 i64 f16 bf16 f32 f64);

/// A number that a matrix can hold.
pub trait Element: Scalar {
    /// Its size.
    const BYTES: u32 = size_of::<Self>() as u32;

    /// From the low bits of a word.
    fn from_word(word: u32) -> Self;
}

/// An [`Element`] that can be multiplied: `bf16` and `f16` on the tensor cores, `f32` exactly.
pub trait Float: Element {
    /// What instructions call it.
    const FORMAT: Format;

    /// The same value as an `f32`.
    fn widen(self) -> f32;
}

macro_rules! elements {
    ($($type:ty: $word:ident => $from:expr;)*) => {$(
        impl Element for $type {
            #[inline]
            fn from_word($word: u32) -> Self {
                $from
            }
        }
    )*};
}

elements! {
    u32: word => word;
    i32: word => word as i32;
    f32: word => f32::from_bits(word);
    f16: word => f16::from_bits(word as u16);
    bf16: word => bf16::from_bits(word as u16);
}

macro_rules! floats {
    ($($type:ty, $format:ident: $value:ident => $widen:expr;)*) => {$(
        impl Float for $type {
            const FORMAT: Format = Format::$format;

            #[inline]
            fn widen(self) -> f32 {
                let $value = self;
                $widen
            }
        }
    )*};
}

floats! {
    f32, F32: value => value;
    f16, F16: value => float::widen_f16(value.to_bits());
    bf16, Bf16: value => f32::from_bits(u32::from(value.to_bits()) << 16);
}
