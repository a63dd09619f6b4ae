//! The tensor cores for one warp: 16 x 16 by 16 x 8, all in registers.

use super::Lanes;
use crate::raw::arch::Format;

/// Adds `a` times the transpose of `b` to `sums`.
#[inline(always)]
pub fn multiply(format: Format, sums: &mut Lanes<[f32; 4]>, a: &Lanes<[u32; 4]>, b: &Lanes<[u32; 2]>) {
    macro_rules! multiply {
        ($format:literal) => {
            ptx!(
                concat!("mma.sync.aligned.m16n8k16.row.col.f32.", $format, ".", $format,
                    ".f32 {{{0}, {1}, {2}, {3}}}, {{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}, {{{0}, {1}, {2}, {3}}};"),
                inout(reg32) sums.0[0], inout(reg32) sums.0[1], inout(reg32) sums.0[2], inout(reg32) sums.0[3],
                in(reg32) a.0[0], in(reg32) a.0[1], in(reg32) a.0[2], in(reg32) a.0[3],
                in(reg32) b.0[0], in(reg32) b.0[1]
            )
        };
    }
    match format {
        Format::F16 => multiply!("f16"),
        _ => multiply!("bf16"),
    };
}
