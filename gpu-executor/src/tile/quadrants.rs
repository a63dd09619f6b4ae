//! From quadrants of a tile, as the portable path can sum them, to a register tile.
//!
//! There each warp loads its operands by itself, and shared memory is the limit. For 32 rows of half the columns it loads
//! little over half of what it would for 16 whole rows.

use core::hint::select_unpredictable;

use crate::raw::arch::wgmma::Registers;
use crate::raw::arch::{self, BOX_BYTES, shared};
use crate::{Factor, unroll};

/// The bytes of four sums from each lane.
const LAYER: u32 = 128 * 16;
const LAYERS: usize = (BOX_BYTES / LAYER) as usize;

/// Whether sums of so many columns can go this way.
pub const fn suit<T: Factor>(columns: u32) -> bool {
    T::BYTES == 2 && columns.is_multiple_of(64)
}

/// Each even warp swaps the second half of its sums for the first half of the next warp's, through the box at `scratch`.
#[inline]
pub fn gather<R: Registers>(sums: &mut R, scratch: u32) {
    let half = sums.as_ref().len() / 2;
    let places = |block: usize, index: usize| (block * 4 + index, half + block * 4 + index);
    let address = |thread: u32, layer: usize| scratch + layer as u32 * LAYER + thread * 16;
    R::each_block(|first| {
        if first % LAYERS != 0 || first * 4 >= half {
            return;
        }
        arch::sync_warpgroup();
        arch::each_lane(|lane| {
            let (thread, sums) = (lane.in_warpgroup(), sums.as_ref());
            unroll::<_, LAYERS>(|layer| {
                let given = [0, 1, 2, 3].map(|index| {
                    let (upper, lower) = places(first + layer, index);
                    select_unpredictable(thread & 32 != 0, *sums[upper].at(lane), *sums[lower].at(lane))
                });
                shared::store_four(address(thread, layer), given.map(f32::to_bits));
            });
        });
        arch::sync_warpgroup();
        arch::each_lane(|lane| {
            let (thread, sums) = (lane.in_warpgroup(), sums.as_mut());
            unroll::<_, LAYERS>(|layer| {
                let taken = shared::load_four(address(thread ^ 32, layer)).map(f32::from_bits);
                for index in [0, 1, 2, 3] {
                    let ((upper, lower), is_odd) = (places(first + layer, index), thread & 32 != 0);
                    *sums[upper].at_mut(lane) =
                        select_unpredictable(is_odd, taken[index], *sums[upper].at(lane));
                    *sums[lower].at_mut(lane) =
                        select_unpredictable(is_odd, *sums[lower].at(lane), taken[index]);
                }
            });
        });
    });
}
