//! Stores that go on under the next tile's MMAs.

use super::layout::Sizes;
use super::mma::pack;
use super::{Columns, RegisterTile, Width};
use crate::memory::AnyOrder;
use crate::raw::arch::{self, shared, swizzle, wgmma};
use crate::raw::probe::{self, Kind};
use crate::{Element, GlobalTile, RowMajor, Staging, unroll};

/// The values of an [`OutputTile`](crate::OutputTile), which are rounded and still to be written. Dropping it loses those.
///
/// They go in [`BOXES`](Self::BOXES) of 64 columns. One takes a warpgroup about half as long as a wide MMA takes the tensor cores.
#[must_use = "nothing is written until it advances"]
#[doc(alias = "epilogue")]
pub struct Deferred<T, const N: u32, O = RowMajor>
where
    Columns<N>: Width,
{
    place: GlobalTile<T, 64, N>,
    order: O,
    words: <Columns<N> as Sizes>::Words,
    /// The next box.
    next: u32,
}

impl<T: Element, const N: u32, O: AnyOrder> Deferred<T, N, O>
where
    Columns<N>: Width,
{
    /// How often it must advance.
    pub const BOXES: u32 = if T::BYTES == 2 && N >= 64 && N.is_multiple_of(16) { N.div_ceil(64) } else { 0 };

    pub(super) fn new(place: GlobalTile<T, 64, N>, order: O, values: &RegisterTile<N, T::Wide>) -> Self {
        let words = <Columns<N>>::words(|step| {
            let mut words = pack::<T>(&values.0, step);
            if Self::BOXES > 0 {
                // Or LLVM would keep the values, and round them where they are written.
                wgmma::pin(&mut words);
            }
            words
        });
        Self { place, order, words, next: 0 }
    }

    /// Whether nothing is left.
    pub fn is_done(&self) -> bool {
        self.next >= Self::BOXES
    }

    /// Starts to write its next box, if it has one. The copy is done when the kernel is.
    pub fn advance<const STAGED: u32>(&mut self, staging: &mut Staging<STAGED>) {
        self.advance_in_turn(staging, 0);
    }

    /// The same for all that are left.
    pub fn finish<const STAGED: u32>(&mut self, staging: &mut Staging<STAGED>) {
        unroll::<_, 4>(|turn| self.advance_in_turn(staging, turn as u32));
    }

    /// It has sent a box in each earlier `turn`, and nothing else has used the staging since the first.
    fn advance_in_turn<const STAGED: u32>(&mut self, staging: &mut Staging<STAGED>, turn: u32) {
        if self.is_done() {
            return;
        }
        let (number, is_transposed) = (self.next, self.order.is_column_major());
        staging.free_box(turn);
        // An index that is no constant would put the words in memory.
        unroll::<_, 4>(|own| {
            if (own as u32) < Self::BOXES && own as u32 == number {
                self.write(own, staging.box_address(turn), is_transposed);
            }
        });
        match N.is_multiple_of(64) || number + 1 < Self::BOXES {
            true => staging.send_box(self.place, (None, is_transposed), (number, turn), 64),
            false => staging.send_box(self.place, (None, is_transposed), (number, turn), N % 64),
        }
        probe::store(Kind::Store, 64 * (N - 64 * number).min(64) * T::BYTES);
        self.next += 1;
    }

    #[inline]
    fn write(&self, number: usize, to: u32, is_transposed: bool) {
        // Or the addresses would be kept in registers all through the MMAs.
        let threads = arch::per_lane(|lane| arch::opaque(lane.in_warpgroup()));
        let address = |step: usize, is_transposed| {
            arch::per_lane(|lane| {
                let thread = *threads.at(lane);
                let (row, column) =
                    (thread / 32 * 16 + thread % 16 / 8 * 8, step as u32 * 16 + thread % 32 / 16 * 8);
                let (row, column) = if is_transposed { (column, row) } else { (row, column) };
                to + swizzle(row + thread % 8, column * 2)
            })
        };
        let store = |is_transposed| {
            unroll::<_, 4>(|step| {
                if let Some(&words) = self.words.as_ref().get(4 * number + step) {
                    shared::store_matrices(address(step, is_transposed), words, is_transposed);
                }
            })
        };
        _ = if is_transposed { store(true) } else { store(false) };
    }
}
