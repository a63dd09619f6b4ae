//! The tensor cores for one warp, and the conversion that makes their operands.
//!
//! # Safety
//!
//! The format must be `F16` or `Bf16`.

use crate::raw::arch::{Format, Lanes, float, mma};

/// `cvt.rn`: two numbers of 16 bits in a word, the first in its low half.
#[inline]
pub fn pack(format: Format, first: f32, second: f32) -> u32 {
    float::pack(format, first, second)
}

instructions! {
    /// `mma.sync.m16n8k16`: adds `a` times the transpose of `b` to the accumulator. The fragments are those of PTX.
    fn multiply(format: Format, accumulator: &mut Lanes<[f32; 4]>, a: &Lanes<[u32; 4]>, b: &Lanes<[u32; 2]>) = mma::multiply;
}
