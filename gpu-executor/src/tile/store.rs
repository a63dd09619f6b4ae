//! From register tiles to global memory.

use crate::memory::exchange::SIDE;
use crate::memory::store::store_box;
use crate::raw::arch::{self, BOX_BYTES, BOX_WIDTH, Corner, copy, global, swizzle};
use crate::raw::probe::{self, Kind};
use crate::task::{forms, group};
use crate::{
    ClaimedTile, Columns, Element, ExchangeTile, Float, GlobalTile, Matrix, OutputTile, RegisterTile,
    RowValues, Staging, Task, Totals, Width,
};

impl<const BOXES: u32> Staging<BOXES> {
    /// Starts to write `values` to a tile that the caller owns. Every box is a batch of its own.
    ///
    /// The lanes themselves write the columns that fill no box, and elements of 8 bits.
    pub(crate) fn store<T: Element, const N: u32>(
        self,
        to: GlobalTile<T, 64, N>,
        plane: Option<[u32; 2]>,
        values: RegisterTile<N, T::Wide>,
    ) where
        Columns<N>: Width,
    {
        let box_columns = BOX_WIDTH / T::BYTES;
        let leads = group::leads(4);
        values.each_block(|block| {
            let column = block.column();
            let number = column / box_columns;
            if T::BYTES == 1 || number == N / box_columns {
                return block.each_pair(|at, pair| {
                    store_pair(to.matrix, to.row + at.row, to.column + at.column, pair)
                });
            }
            if column == 0 || (column.is_multiple_of(box_columns) && number >= BOXES) {
                match if number == 0 { 1 } else { BOXES } {
                    1 => copy::wait_stores_read::<0>(),
                    2 => copy::wait_stores_read::<1>(),
                    _ => copy::wait_stores_read::<3>(),
                }
                arch::sync_warpgroup();
            }
            let from = self.address + number % BOXES * BOX_BYTES;
            block.write::<T>(|row, column| from + swizzle(row, column % box_columns * T::BYTES));
            if (column + 8).is_multiple_of(box_columns) {
                copy::fence_shared();
                arch::sync_warpgroup();
                let corner = Corner { plane, row: to.row, column: to.column + column + 8 - box_columns };
                store_box(to.matrix, from, corner, 4, leads);
                copy::commit_stores();
            }
        });
    }
}

/// Writes two neighbours that the caller owns, as far as they are inside. Called by a lane.
#[inline]
fn store_pair<T: Element>(matrix: Matrix<T>, row: u32, column: u32, pair: [T::Wide; 2]) {
    let (bits, bytes) = (T::from_wide(pair), size_of::<T>());
    let [(has_first, first), (has_second, second)] =
        [column, column + 1].map(|column| matrix.locate(row, column));
    let are_one = has_second & first.is_multiple_of(2 * bytes as u64);
    // SAFETY: only aligned elements inside the matrix are written.
    unsafe {
        global::store_bits_if(are_one, first, 2 * bytes, bits);
        global::store_bits_if(has_first & !are_one, first, bytes, bits);
        global::store_bits_if(has_second & !are_one, second, bytes, bits >> (8 * bytes));
    }
}

impl<T: Element, const N: u32> OutputTile<T, N>
where
    Columns<N>: Width,
{
    /// What the tile holds now.
    pub fn current(&self) -> impl crate::Fragment<N, T::Wide> {
        self.place
    }

    /// Rounds `values` to `T` and writes them here. The copy goes on in the background, and is done
    /// when the kernel is. The await never suspends; cancelling it writes nothing.
    pub fn store<const BOXES: u32>(
        self,
        staging: &mut Staging<BOXES>,
        values: RegisterTile<N, T::Wide>,
    ) -> impl Task<Output = ()> {
        let staging = staging.lend();
        forms::at_once(move |_| {
            staging.store(self.place, None, values);
            probe::store(Kind::Store, 64 * N * T::BYTES);
        })
    }
}

impl<T: Float, const N: u32> ExchangeTile<T, N>
where
    Columns<N>: Width,
{
    /// Rounds `values` to `T`, writes them, and tells the grid. The await never suspends; cancelling it writes nothing.
    pub fn publish<const BOXES: u32>(
        self,
        staging: &mut Staging<BOXES>,
        values: RegisterTile<N>,
    ) -> impl Task<Output = ()> {
        let staging = staging.lend();
        forms::at_once(move |_| {
            self.flags().own(4);
            staging.store(self.place, None, values);
            probe::store(Kind::Storing, SIDE * N * T::BYTES);
            copy::wait_stores();
            probe::store(Kind::Stored, 0);
            self.flags().raise(4);
        })
    }
}

impl<T: Float, const N: u32> ClaimedTile<T, N>
where
    Columns<N>: Width,
{
    /// As [`OutputTile::store`](crate::OutputTile::store).
    pub fn store<const BOXES: u32>(
        self,
        staging: &mut Staging<BOXES>,
        values: RegisterTile<N>,
    ) -> impl Task<Output = ()> {
        let (staging, Self { tensor, plane, index }) = (staging.lend(), self);
        forms::at_once(move |_| {
            staging.store(tensor.tile(plane, index.row, index.column).tile, Some(plane), values);
            probe::store(Kind::Store, 64 * N * T::BYTES);
        })
    }
}

impl<T: Float> Totals<T> {
    /// Rounds `values` to `T`, and adds each of its rows to the one that `rows` names, from column `N * column` on. What
    /// falls outside is left out. The additions go on in the background, and are done when the kernel is.
    pub fn add<const N: u32>(self, rows: RowValues<u32>, column: u32, values: RegisterTile<N>)
    where
        Columns<N>: Width,
    {
        let left = self.0.tile::<64, N>(0, column).column;
        if T::BYTES == 2 {
            values.each_eights::<T>(|first, words| {
                arch::per_lane(|lane| {
                    for half in [0, 1] {
                        let column = left + lane.index() % 4 * 8 + first;
                        let (inside, address) = self.0.locate(*rows.0[half].at(lane), column);
                        // SAFETY: only a unit inside the matrix is changed.
                        unsafe { global::add_eight_if(inside, T::FORMAT, address, *words[half].at(lane)) };
                    }
                });
            });
        } else {
            values.each_block(|block| {
                block.each_pair(|at, pair| {
                    let (inside, address) = self.0.locate(rows.at(at.lane, at.slot), left + at.column);
                    // SAFETY: only half of a unit inside the matrix is changed.
                    unsafe { global::add_two_if(inside, address, pair) };
                });
            });
        }
        arch::sync_warp();
    }
}
