//! Floating-point instructions that `core` does not offer.

use crate::raw::arch::{ByteFloat, Format, Rough};

/// Rounds two values to a 16-bit format, `low` in the low half.
#[inline]
pub fn pack(format: Format, low: f32, high: f32) -> u32 {
    match format {
        Format::F16 => pure!(reg32, "cvt.rn.f16x2.f32 {out}, {}, {};", in(reg32) high, in(reg32) low),
        _ => pure!(reg32, "cvt.rn.bf16x2.f32 {out}, {}, {};", in(reg32) high, in(reg32) low),
    }
}

/// Rounds two values to 8 bits each, `low` in the low byte, and saturates.
#[inline]
pub fn pack_bytes(format: ByteFloat, low: f32, high: f32) -> u32 {
    let both: u16 = match format {
        _ if super::is_portable() => return format.round(low) | format.round(high) << 8,
        ByteFloat::E4M3 => {
            pure!(reg16, "cvt.rn.satfinite.e4m3x2.f32 {out}, {}, {};", in(reg32) high, in(reg32) low)
        }
        ByteFloat::E5M2 => {
            pure!(reg16, "cvt.rn.satfinite.e5m2x2.f32 {out}, {}, {};", in(reg32) high, in(reg32) low)
        }
    };
    both.into()
}

#[inline]
pub fn widen_f16(bits: u16) -> f32 {
    pure!(reg32, "cvt.f32.f16 {out}, {};", in(reg16) bits)
}

/// Both halves of a word. Halves that are cut out first each take a register of their own, from the load on.
#[inline]
pub fn widen_two_f16(word: u32) -> [f32; 2] {
    [
        pure!(reg32, "{{ .reg .b16 low, high; mov.b32 {{low, high}}, {}; cvt.f32.f16 {out}, low; }}", in(reg32) word),
        pure!(reg32, "{{ .reg .b16 low, high; mov.b32 {{low, high}}, {}; cvt.f32.f16 {out}, high; }}", in(reg32) word),
    ]
}

#[inline]
pub fn mul_add(a: f32, b: f32, c: f32) -> f32 {
    pure!(reg32, "fma.rn.f32 {out}, {}, {}, {};", in(reg32) a, in(reg32) b, in(reg32) c)
}

/// Within two units of the last place. The exact quotient takes five times the instructions.
#[inline]
pub fn divide(a: f32, b: f32) -> f32 {
    pure!(reg32, "div.full.f32 {out}, {}, {};", in(reg32) a, in(reg32) b)
}

/// NaN if either is.
#[inline]
pub fn maximum(a: f32, b: f32) -> f32 {
    pure!(reg32, "max.NaN.f32 {out}, {}, {};", in(reg32) a, in(reg32) b)
}

#[inline]
pub fn rough(function: Rough, x: f32) -> f32 {
    match function {
        Rough::Exp2 => pure!(reg32, "ex2.approx.ftz.f32 {out}, {};", in(reg32) x),
        Rough::Log2 => pure!(reg32, "lg2.approx.ftz.f32 {out}, {};", in(reg32) x),
        Rough::Sin => pure!(reg32, "sin.approx.ftz.f32 {out}, {};", in(reg32) x),
        Rough::Cos => pure!(reg32, "cos.approx.ftz.f32 {out}, {};", in(reg32) x),
        Rough::Tanh => pure!(reg32, "tanh.approx.f32 {out}, {};", in(reg32) x),
        Rough::Recip => pure!(reg32, "rcp.approx.ftz.f32 {out}, {};", in(reg32) x),
        Rough::Rsqrt => pure!(reg32, "rsqrt.approx.ftz.f32 {out}, {};", in(reg32) x),
    }
}

// What one instruction does exactly.
pub use core::f32::math as Single;
pub use core::f64::math as Double;
