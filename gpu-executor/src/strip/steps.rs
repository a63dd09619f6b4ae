//! How a warpgroup divides a strip.
//!
//! At each **step** of 256 columns a warp takes 64, in four MMAs of 16. A sum does not care for the order of its
//! columns, so of those 16, lane `4 * g + c` has the four from `4 * c` on. The tensor cores' rows `g` and `g + 8` are vectors
//! `2 * g` and `2 * g + 1`, so that with few vectors few lanes have any.

use gpu_executor::raw::Lane;

use super::lanes;

/// The rows of a [`Strip`](super::Strip).
pub const STRIP_ROWS: u32 = 8;
/// The columns of a [`Strip`](super::Strip), and of [`Vectors`](super::Vectors).
pub const STRIP_COLUMNS: u32 = 2048;
/// The rows and the columns of a [`Patch`](super::Patch).
pub const PATCH_SIDE: u32 = 16;

pub const STEP_COLUMNS: u32 = 256;
pub const WARP_COLUMNS: u32 = STEP_COLUMNS / 4;
pub const STEPS: usize = (STRIP_COLUMNS / STEP_COLUMNS) as usize;

/// Calls `f` with each step. Unrolled: a variable index would put the vectors in memory.
#[inline(always)]
pub fn each_step(mut f: impl FnMut(usize)) {
    seq_macro::seq!(STEP in 0..8 { f(STEP); });
}

/// The same for the steps at which this warp has any of so many `columns`.
#[inline(always)]
pub fn each_step_within(columns: u32, mut f: impl FnMut(usize)) {
    let own = lanes::uniform(columns.saturating_sub(lanes::warp() % 4 * WARP_COLUMNS));
    let is_past = |step: u32| own <= step * STEP_COLUMNS;
    seq_macro::seq!(STEP in 0..8 {
        if is_past(STEP) {
            return;
        }
        f(STEP);
    });
}

/// A lane's `g`, and its first column.
#[inline]
pub fn lane_place(lane: Lane) -> (u32, u32) {
    let thread = lane.in_warpgroup();
    (thread % 32 / 4, thread / 32 * WARP_COLUMNS + thread % 4 * 4)
}
