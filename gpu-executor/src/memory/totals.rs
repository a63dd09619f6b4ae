//! Matrices whose rows any task can add to, or write.

use core::ops::Range;

use super::{Matrix, Published};
use crate::raw::arch::{self, Lanes, copy, global};
use crate::task::group;
use crate::{Float, Group, Message};

/// A matrix of sums, to which tasks of any block add at once. The host passes it as it would an [`Output`](crate::Output),
/// but its rows must be whole, aligned units of 16 bytes.
///
/// Each addition rounds to `T`, and their order is not fixed. So with more than two to an element, its last bits
/// can differ from run to run.
///
/// Tasks can also write its rows, and [read](Self::written) them again, any number of times. That suits a KV cache, or the
/// activations between the phases of a kernel.
///
/// The warps of a warpgroup wait for each other in `written` and `clear`, and not in `add`, `set`, `scatter` or `gather`. So one of the first two
/// must come between two warps' uses of a row, unless both read or both add.
#[derive(Clone, Copy, Message)]
#[message(whole)]
pub struct Totals<T: Float>(pub(crate) Matrix<T>);

impl<T: Float> Totals<T> {
    /// How many rows it has.
    pub fn rows(self) -> u32 {
        self.0.rows()
    }

    /// How many columns it has.
    pub fn columns(self) -> u32 {
        self.0.columns()
    }

    /// All of it, to load tiles from. They have what this task had written or heard of by now, as through a [`Counter`](crate::Counter). An element that
    /// another task changes meanwhile may have any value, and the simulator reports a race.
    pub fn written<G: Group>(self, _: G) -> Published<T> {
        group::meet(G::WARPS);
        copy::fence_global();
        self.0.into()
    }

    /// The two values at each lane's row and from its column on, which is rounded down to an even one. Outside they are zero.
    pub fn gather(self, at: Lanes<(u32, u32)>) -> Lanes<[f32; 2]> {
        let pairs = arch::per_lane(|lane| {
            let (inside, address) = self.0.locate(at.at(lane).0, at.at(lane).1 & !1);
            // SAFETY: only an aligned part of a unit inside the matrix is read.
            let bits = unsafe { global::load_bits_if(inside, address, 2 * size_of::<T>()) };
            [bits, bits >> (8 * T::BYTES)].map(|bits| T::from_word(bits as u32).widen())
        });
        arch::sync_warp();
        pairs
    }

    /// Rounds each lane's two values to `T`, and writes them at its row and from its column on, which is rounded down to an even one. What
    /// falls outside is left out.
    pub fn scatter(self, items: Lanes<Option<(u32, u32, [f32; 2])>>) {
        arch::per_lane(|lane| {
            let (row, column, pair) = items.at(lane).unwrap_or((u32::MAX, 0, [0.0; 2]));
            let (inside, address) = self.0.locate(row, column & !1);
            // SAFETY: only an aligned part of a unit inside the matrix is written.
            unsafe { global::store_bits_if(inside, address, 2 * size_of::<T>(), T::from_wide(pair)) };
        });
        arch::sync_warp();
    }

    /// Sets these rows to zero. Other tasks must hear of that before they add there, as through a [`Counter`](crate::Counter).
    pub fn clear<G: Group>(self, group: G, rows: Range<u32>) {
        let (width, lanes) = (16 / T::BYTES, group.lanes());
        group::apart(G::WARPS, || {
            for row in rows.start..rows.end.min(self.rows()) {
                for left in (0..self.columns()).step_by((G::LANES * width) as usize) {
                    arch::each_lane(|lane| {
                        let (inside, address) = self.0.locate(row, left + lanes.at(lane) * width);
                        // SAFETY: only a unit inside the matrix is written.
                        unsafe { global::store_four_if(inside, address, [0; 4]) };
                    });
                }
            }
        });
    }
}
