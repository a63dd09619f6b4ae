//! Copies from shared memory into global memory.

use core::marker::PhantomData;

use super::Matrix;
use crate::raw::arch::{self, BOX_BYTES, BOX_ROWS, BOX_WIDTH, Corner, LANES, copy, global, shared, swizzle};
use crate::task::{Owned, Place, Scratch, Size};
use crate::{Element, Warpgroup, unroll};

/// Shared memory through which a warpgroup's register tiles reach global memory: `BOXES` of 8 KiB.
///
/// A tile that needs more boxes waits for its first ones to be read. Declare it as `Share<Staging>`.
pub struct Staging<const BOXES: u32 = 2> {
    pub(crate) address: u32,
    stays: PhantomData<Warpgroup>,
}

// SAFETY: only a role can get at it, by taking its share.
unsafe impl<const BOXES: u32> Owned for Staging<BOXES> {
    type Group = Warpgroup;
}

// SAFETY: it keeps to its bytes, and a barrier orders its warps' accesses there.
unsafe impl<const BOXES: u32> Scratch for Staging<BOXES> {
    const SIZE: Size = {
        assert!(matches!(BOXES, 1 | 2 | 4), "staging has 1, 2 or 4 boxes");
        Size::tiles(BOXES * BOX_BYTES)
    };

    fn at(place: Place) -> Self {
        Self { address: place.tiles, stays: PhantomData }
    }
}

impl<const BOXES: u32> Staging<BOXES> {
    /// The same memory, for a future whose type borrows `self`. A pointer to `self` would send its task's
    /// state machine to local memory.
    pub(crate) fn lend(&mut self) -> Self {
        Self { ..*self }
    }
}

/// Writes a box, in the background where TMA can. All the task's `warps` call it.
#[inline]
pub(crate) fn store_box<T: Element>(matrix: Matrix<T>, from: u32, corner: Corner, warps: u32, leads: bool) {
    let (raw, Corner { row: top, column: left, .. }) = (matrix.raw, corner);
    // TMA writes whole 16-byte units, even past the end of a row.
    let overruns = !raw.columns.is_multiple_of(16 / T::BYTES) && left + BOX_WIDTH / T::BYTES > raw.columns;
    if raw.map == 0 || overruns {
        // The portable path has no maps. Asking for it any earlier slows a small GEMM on Hopper.
        match arch::is_portable() && matrix.is_aligned() && !overruns {
            true => store_by_units(matrix, (from, None), top, left, warps),
            false => store_by_lanes(matrix, (from, None), top, left, warps),
        }
    } else if leads {
        // SAFETY: the block acquired the map when the matrix arrived, and no row is overrun.
        unsafe { copy::store(from, raw.map, corner) };
    }
}

/// The same for a warpgroup that has written, and owns, only so many of its first rows and columns. Both are multiples of 8.
#[inline]
pub(crate) fn store_part_of_box<T: Element>(
    mut matrix: Matrix<T>,
    from: u32,
    corner: Corner,
    (rows, columns): (u32, u32),
) {
    let (raw, from) = (&mut matrix.raw, (from, Some((rows, columns * T::BYTES))));
    (raw.rows, raw.columns) = (raw.rows.min(corner.row + rows), raw.columns.min(corner.column + columns));
    match matrix.is_aligned() && matrix.raw.columns.is_multiple_of(16 / T::BYTES) {
        true => store_by_units(matrix, from, corner.row, corner.column, 4),
        false => store_by_lanes(matrix, from, corner.row, corner.column, 4),
    }
}

/// The rows and bytes of a box that have been written, unless that is all.
type Part = Option<(u32, u32)>;

/// The place of a byte in a box, or else of one that has been written.
#[inline]
fn written(row: u32, byte: u32, part: Part) -> u32 {
    part.map_or(swizzle(row, byte), |(rows, bytes)| {
        swizzle(row.min(rows - 1), byte.min(bytes - 16 + byte % 16))
    })
}

/// Each warp takes four rows at a time, and each lane 16 bytes of them.
#[inline]
fn store_by_units<T: Element>(matrix: Matrix<T>, (from, size): (u32, Part), top: u32, left: u32, warps: u32) {
    const AT_ONCE: usize = 4;
    let first = arch::warp() % warps * (BOX_ROWS / warps);
    for step in 0..BOX_ROWS / warps / (4 * AT_ONCE as u32) {
        arch::per_lane(|lane| {
            // Or the places would be worked out ahead of the MMAs, and crowd their sums.
            let index = arch::opaque(lane.index());
            let row = |turn: usize| first + (step * AT_ONCE as u32 + turn as u32) * 4 + index / 8;
            let byte = index % 8 * 16;
            let units: [_; AT_ONCE] = unroll(|turn| shared::load_four(from + written(row(turn), byte, size)));
            unroll::<_, AT_ONCE>(|turn| {
                let (inside, address) = matrix.locate(top + row(turn), left + byte / T::BYTES);
                // SAFETY: the unit is aligned, and no row ends inside one of this box's.
                unsafe { global::store_four_if(inside, address, units[turn]) };
            });
        });
    }
}

/// Each warp takes some of the rows, and each lane one word of them.
fn store_by_lanes<T: Element>(matrix: Matrix<T>, (from, size): (u32, Part), top: u32, left: u32, warps: u32) {
    let rows = matrix.rows().saturating_sub(top).min(BOX_ROWS);
    let first = arch::warp() % warps;
    for step in 0..rows.div_ceil(warps) {
        let row = step * warps + first;
        arch::per_lane(|lane| {
            let word = shared::load(from + written(row, lane.index() * (BOX_WIDTH / LANES), size));
            let column = left + lane.index() * 4 / T::BYTES;
            let (inside, address) = matrix.locate(top + row, column);
            // SAFETY: only elements inside the matrix are written.
            unsafe {
                if T::BYTES == 4 {
                    global::store_if(inside, address, word);
                } else if T::BYTES == 1 {
                    unroll::<_, 4>(|byte| {
                        let (inside, address) = matrix.locate(top + row, column + byte as u32);
                        global::store_bits_if(inside, address, 1, (word >> (8 * byte)).into());
                    });
                } else {
                    let (next_inside, next_address) = matrix.locate(top + row, column + 1);
                    global::store_half_if(inside, address, word);
                    global::store_half_if(next_inside, next_address, word >> 16);
                }
            }
        });
    }
}
