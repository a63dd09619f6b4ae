//! Matrices to whose rows any task can add.

use core::ops::Range;

use super::Matrix;
use crate::raw::arch::{self, global};
use crate::{Float, Group, Message};

/// A matrix of sums, to which tasks of any block add at once. The host passes it as it would an [`Output`](crate::Output),
/// but its rows must be whole, aligned units of 16 bytes.
///
/// Each addition rounds to `T`, and their order is not fixed. So with more than two to an element, its last bits
/// can differ from run to run.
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

    /// Sets these rows to zero. Other tasks must hear of that before they add there, as through a [`Counter`](crate::Counter).
    pub fn clear<G: Group>(self, group: G, rows: Range<u32>) {
        let (width, lanes) = (16 / T::BYTES, group.lanes());
        for row in rows.start..rows.end.min(self.rows()) {
            for left in (0..self.columns()).step_by((G::LANES * width) as usize) {
                arch::each_lane(|lane| {
                    let (inside, address) = self.0.locate(row, left + lanes.at(lane) * width);
                    // SAFETY: only a unit inside the matrix is written.
                    unsafe { global::store_four_if(inside, address, [0; 4]) };
                });
            }
        }
    }
}
