//! Vectors in registers.

use core::marker::PhantomData;

use gpu_executor::raw::Lanes;
use gpu_executor::{Float, Warpgroup};

use super::shared::Lines;
use super::steps::{PATCH_SIDE, STEP_COLUMNS, STEPS, STRIP_ROWS, each_step, lane_place};
use super::{Strip, lanes};

/// 16 x 2048 elements of `bf16` or `f16`, spread over the registers of a warpgroup. They take 128 of each lane's.
#[derive(Clone, Copy)]
pub struct Vectors<T> {
    /// The first operand of each MMA of each step: four columns of two vectors, whose words take turns.
    pub(super) words: [[Lanes<[u32; 4]>; 4]; STEPS],
    /// All further ones are zero.
    pub(super) columns: u32,
    kind: PhantomData<T>,
}

impl<T: Float> Vectors<T> {
    /// All zero.
    pub fn zeros(_: Warpgroup) -> Self {
        Self::blank(0)
    }

    /// Reads the first eight from one strip, and the rest from another. Without that they are zero.
    pub fn load(_: Warpgroup, upper: &Strip<T>, lower: Option<&Strip<T>>) -> Self {
        let (upper, lower) = (upper.copied(), lower.map(Strip::copied));
        let lines = |offset| {
            Lines::new(|lane, column| {
                let row = 2 * lane_place(lane).0 + offset;
                let line = upper.line(row, column);
                lower.map_or(line, |lower| line.or(lower.line(row.wrapping_sub(STRIP_ROWS), column)))
            })
        };
        let (even, odd) = (lines(0), lines(1));
        let mut vectors = Self::blank(upper.columns.max(lower.map_or(0, |lower| lower.columns)));
        each_step(|step| {
            let (even, odd) = (even.load(step), odd.load(step));
            seq_macro::seq!(PART in 0..4 {
                vectors.words[step][PART] = lanes::per_lane(|lane| {
                    let ([a, c], [b, d]) = (*even[PART].at(lane), *odd[PART].at(lane));
                    [a, b, c, d]
                });
            });
        });
        vectors
    }

    /// Calls `f` with each part of this warp's, and how many columns that lies after its first.
    #[inline]
    pub(super) fn each_part(&mut self, mut f: impl FnMut(u32, &mut Lanes<[u32; 4]>)) {
        each_step(|step| {
            seq_macro::seq!(PART in 0..4 {
                f(step as u32 * STEP_COLUMNS + [0, 1, 2, 3][PART] * PATCH_SIDE, &mut self.words[step][PART]);
            });
        });
    }

    #[inline]
    pub(super) fn blank(columns: u32) -> Self {
        let zeros = lanes::per_lane(|_| [0; 4]);
        let words = seq_macro::seq!(_ in 0..8 { [#([zeros, zeros, zeros, zeros],)*] });
        Self { words, columns, kind: PhantomData }
    }
}
