//! Multiplying `f32` tiles exactly, by the lanes.
//!
//! Shared memory is the limit, so the sums do not lie as in a register tile until the end. In each block of 8
//! columns a lane has one column of four rows, which takes two thirds of the loads. And a lane reads the same
//! rows as its neighbour, and the same columns as the lane two on, which the hardware serves at twice the rate.

use crate::raw::arch::wgmma::Registers;
use crate::raw::arch::{self, Lane, float};
use crate::{Factor, Order, View};

/// A lane's pair of rows among the first 8 of its warp, and its column in each block.
#[inline]
fn place(lane: u32) -> (u32, u32) {
    (lane >> 1 & 1 | lane >> 3 & 2, lane >> 2 & 1 | lane << 1 & 2 | lane >> 1 & 4)
}

/// The lane that has this [`place`].
#[inline]
fn lane_at(pair: u32, column: u32) -> u32 {
    column >> 1 & 1 | pair << 1 & 2 | column << 2 & 4 | column << 1 & 8 | pair << 3 & 16
}

/// Adds `a` times the transpose of `b` to `sums`, in the order of `k`.
#[inline]
pub fn multiply<R: Registers, T: Factor, const N: u32, const K: u32>(
    sums: &mut R,
    a: View<T, 64, K, impl Order>,
    b: View<T, N, K, impl Order>,
) {
    let threads = arch::per_lane(Lane::in_warpgroup);
    // A scheduler may have only this warp, so the loads of later steps must be under way during earlier ones.
    for k in (0..K / 16).map(|turn| turn * 16) {
        arch::per_lane(|lane| {
            let (pair, column) = place(lane.index());
            // An odd column has each pair of rows the other way round.
            let row = threads.at(lane) / 32 * 16 + pair * 2 + column % 2;
            let (a, other_a, b) = (a.fours(row, k), a.fours(row ^ 1, k), b.fours(column, k));
            seq_macro::seq!(RUN in 0..4 {
                let rows = [a(0, RUN), other_a(0, RUN), a(8, RUN), other_a(8, RUN)];
                R::each_block(|block| {
                    let b = b(block as u32 * 8, RUN);
                    for (row, a) in rows.iter().enumerate() {
                        let sum = sums.as_mut()[block * 4 + row].at_mut(lane);
                        *sum = (0..4).fold(*sum, |sum, step| float::mul_add(a[step], b[step], sum));
                    }
                });
            });
        });
    }
}

/// Moves the sums to where a register tile has them.
#[inline]
pub fn gather<R: Registers>(sums: &mut R) {
    let source = |flip: u32| {
        arch::per_lane(|lane| {
            let (row, column) = (lane.index() / 4, lane.index() % 4 * 2);
            lane_at(row / 2, column + ((row % 2) ^ flip))
        })
    };
    let (same, other) = (source(0), source(1));
    R::each_block(|block| {
        for index in (0..2).map(|half| block * 4 + half * 2) {
            let sums = sums.as_mut();
            let found = [arch::shuffle(sums[index], same), arch::shuffle(sums[index + 1], other)];
            arch::per_lane(|lane| {
                let [first, second] = found.each_ref().map(|values| *values.at(lane));
                let is_odd_row = lane.index() & 4 != 0;
                *sums[index].at_mut(lane) = if is_odd_row { second } else { first };
                *sums[index + 1].at_mut(lane) = if is_odd_row { first } else { second };
            });
        }
    });
}
