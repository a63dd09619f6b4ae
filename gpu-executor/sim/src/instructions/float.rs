//! Floating-point instructions that `core` does not offer.

use half::{bf16, f16};

use gpu_executor_abi::{ByteFloat, Format, Rough};

#[inline]
pub fn pack(format: Format, low: f32, high: f32) -> u32 {
    let round = |value| match format {
        Format::F16 => u32::from(f16::from_f32(value).to_bits()),
        _ => u32::from(bf16::from_f32(value).to_bits()),
    };
    round(low) | round(high) << 16
}

#[inline]
pub fn pack_bytes(format: ByteFloat, low: f32, high: f32) -> u32 {
    format.round(low) | format.round(high) << 8
}

#[inline]
pub fn widen_f16(bits: u16) -> f32 {
    f16::from_bits(bits).to_f32()
}

#[inline]
pub fn widen_two_f16(word: u32) -> [f32; 2] {
    [word as u16, (word >> 16) as u16].map(widen_f16)
}

#[inline]
pub fn divide(a: f32, b: f32) -> f32 {
    a / b
}

#[inline]
pub(crate) fn widen(format: Format, bits: u16) -> f32 {
    match format {
        Format::F16 => widen_f16(bits),
        _ => f32::from_bits(u32::from(bits) << 16),
    }
}

#[inline]
pub fn maximum(a: f32, b: f32) -> f32 {
    if a.is_nan() || a > b { a } else { b }
}

#[inline]
pub fn mul_add(a: f32, b: f32, c: f32) -> f32 {
    a.mul_add(b, c)
}

#[inline]
pub fn rough(function: Rough, x: f32) -> f32 {
    match function {
        Rough::Exp2 => x.exp2(),
        Rough::Log2 => x.log2(),
        Rough::Sin => x.sin(),
        Rough::Cos => x.cos(),
        Rough::Tanh => x.tanh(),
        Rough::Recip => x.recip(),
        Rough::Rsqrt => x.sqrt().recip(),
    }
}

pub type Single = f32;
pub type Double = f64;
