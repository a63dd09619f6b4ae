//! The numbers that matrices and tiles hold.

use float8::{F8E4M3, F8E5M2};
use half::{bf16, f16};

use crate::raw::arch::{ByteFloat, Format, float};
use crate::{Number, Scalar};

/// A number that a matrix can hold: a float or an integer of up to 32 bits.
pub trait Element: Scalar {
    /// Its size.
    const BYTES: u32 = size_of::<Self>() as u32;

    /// What it is in a register tile: `f32` for any float, and otherwise `u32` or `i32`.
    type Wide: Number;

    /// From the low bits of a word.
    fn from_word(word: u32) -> Self;

    /// The same value as that.
    fn to_wide(self) -> Self::Wide;

    /// Two neighbours, as they would lie in memory.
    #[doc(hidden)]
    fn from_wide(pair: [Self::Wide; 2]) -> u64;
}

/// An [`Element`] that an MMA takes: `bf16`, `f16`, [`F8E4M3`], [`F8E5M2`] and `i8` on the tensor cores, `f32` exactly.
pub trait Factor: Element {
    /// What instructions call it.
    const FORMAT: Format;
}

/// `bf16`, `f16` or `f32`.
pub trait Float: Factor<Wide = f32> {
    /// The same value as an `f32`.
    #[inline]
    fn widen(self) -> f32 {
        self.to_wide()
    }

    /// The nearest to `value`.
    #[inline]
    fn narrow(value: f32) -> Self {
        Self::from_word(Self::from_wide([value; 2]) as u32)
    }
}

macro_rules! elements {
    ($($type:ty, $wide:ty: $word:ident => $from:expr, $value:ident => $widen:expr, $a:ident $b:ident => $narrow:expr;)*) => {$(
        impl Element for $type {
            type Wide = $wide;

            #[inline]
            fn from_word($word: u32) -> Self {
                $from
            }

            #[inline]
            fn to_wide(self) -> $wide {
                let $value = self;
                $widen
            }

            #[inline]
            fn from_wide([$a, $b]: [$wide; 2]) -> u64 {
                u64::from($narrow)
            }
        }
    )*};
}

macro_rules! integers {
    ($($type:ty, $wide:ty;)*) => {
        elements!($($type, $wide: word => word as Self, value => value.into(), a b => {
            let narrow = |value: $wide| (value.clamp(Self::MIN.into(), Self::MAX.into()) as Self).to_raw();
            narrow(a) | narrow(b) << Self::BITS
        };)*);
    };
}

integers! { u8, u32; u16, u32; u32, u32; i8, i32; i16, i32; i32, i32; }

elements! {
    f32, f32: word => f32::from_bits(word), value => value, a b => u64::from(b.to_bits()) << 32 | u64::from(a.to_bits());
    f16, f32: word => f16::from_bits(word as u16), value => float::widen_f16(value.to_bits()),
        a b => float::pack(Format::F16, a, b);
    bf16, f32: word => bf16::from_bits(word as u16), value => f32::from_bits(u32::from(value.to_bits()) << 16),
        a b => float::pack(Format::Bf16, a, b);
    F8E4M3, f32: word => F8E4M3::from_bits(word as u8), value => ByteFloat::E4M3.widen(value.to_bits()),
        a b => float::pack_bytes(ByteFloat::E4M3, a, b);
    F8E5M2, f32: word => F8E5M2::from_bits(word as u8), value => ByteFloat::E5M2.widen(value.to_bits()),
        a b => float::pack_bytes(ByteFloat::E5M2, a, b);
}

macro_rules! factors {
    ($($type:ty, $format:ident $(, $float:ident)?;)*) => {$(
        impl Factor for $type {
            const FORMAT: Format = Format::$format;
        }

        $(impl $float for $type {})?
    )*};
}

factors! { f32, F32, Float; f16, F16, Float; bf16, Bf16, Float; F8E4M3, E4M3; F8E5M2, E5M2; i8, I8; }
