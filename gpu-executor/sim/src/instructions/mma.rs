//! The tensor cores for one warp.
//!
//! A language model runs a million of these for a token. A row of `a` and a column of `b` have eight words each, which
//! suits the processor's vectors.

use std::array::from_fn;

use bytemuck::cast;
use wide::{f32x4, u32x4};

use super::float;
use gpu_executor_abi::Format;

/// The low values and the high values of four words.
type Halves = (f32x4, f32x4);

#[inline(never)]
pub fn multiply(format: Format, sums: &mut [[f32; 4]; 32], a: &[[u32; 4]; 32], b: &[[u32; 2]; 32]) {
    let each = |words: u32x4, k| f32x4::from_array(words.to_array().map(|word| half(format, word, k)));
    match format {
        Format::F16 => multiply_as(|words| (each(words, 0), each(words, 1)), sums, a, b),
        _ => multiply_as(|words| (cast(words << 16u32), cast(words & u32x4::splat(!0xffff))), sums, a, b),
    }
}

#[inline(always)]
fn multiply_as(
    widen: impl Fn(u32x4) -> Halves,
    sums: &mut [[f32; 4]; 32],
    a: &[[u32; 4]; 32],
    b: &[[u32; 2]; 32],
) {
    let columns: [[u32x4; 2]; 8] = cast(*b);
    let times = |rows: [[Halves; 2]; 2], sums: &mut [[f32; 4]; 4]| {
        for (sums, pair) in sums.iter_mut().zip(columns.as_chunks::<2>().0) {
            let dots = |column: [u32x4; 2]| {
                let (first, second) = (widen(column[0]), widen(column[1]));
                let dot =
                    |[a, b]: [Halves; 2]| (a.0 * first.0 + a.1 * first.1) + (b.0 * second.0 + b.1 * second.1);
                (dot(rows[0]), dot(rows[1]))
            };
            let (left, right) = (dots(pair[0]), dots(pair[1]));
            let [a, b, c, d] = f32x4::transpose([left.0, right.0, left.1, right.1]);
            *sums = (f32x4::from_array(*sums) + ((a + b) + (c + d))).to_array();
        }
    };
    let pairs = a.as_chunks::<4>().0;
    let has_later = a[4..].as_flattened().iter().fold(0, |all, word| all | word) != 0;
    for (lanes, sums) in pairs.iter().zip(sums.as_chunks_mut::<4>().0) {
        let words = |first: usize, at: usize| {
            let (left, right) = (lanes[first], lanes[first + 1]);
            widen(u32x4::from_array([left[at], left[at + 2], right[at], right[at + 2]]))
        };
        times([[words(0, 0), words(2, 0)], [words(0, 1), words(2, 1)]], sums);
        // With one or two vectors all later rows are zero. They then matter only if `b` is not finite, and so no sum is.
        let [p, q, r, s]: [f32x4; 4] = cast(*sums);
        if !has_later && ((p + q) + (r + s)).is_finite().all() {
            break;
        }
    }
}

/// The rows of a first operand that is in registers.
pub(crate) fn unpack(format: Format, a: [[u32; 4]; 32]) -> [[f32; 16]; 16] {
    from_fn(|row| from_fn(|k| half(format, a[row % 8 * 4 + k % 8 / 2][k / 8 * 2 + row / 8], k)))
}

#[inline]
fn half(format: Format, word: u32, k: usize) -> f32 {
    float::widen(format, (word >> (k % 2 * 16)) as u16)
}
