//! From register tiles to global memory.

use core::hint::select_unpredictable;

use super::layout::Pair;
use super::register::ReadPair;
use super::{Deferred, Mma};
use crate::memory::AnyOrder;
use crate::memory::exchange::SIDE;
use crate::memory::store::{store_box, store_part_of_box};
use crate::raw::arch::{self, BOX_BYTES, BOX_WIDTH, Corner, copy, global, swizzle};
use crate::raw::probe::{self, Kind};
use crate::task::{forms, group};
use crate::{
    ClaimedTile, ColumnMajor, Columns, Element, ExchangeTile, Float, GlobalTile, Matrix, Order, OutputTile,
    RegisterTile, RowMajor, RowValues, Staging, Task, Totals, Warpgroup, Width,
};

impl<const BOXES: u32> Staging<BOXES> {
    /// Starts to write `values` to a tile that the caller owns, of a matrix that may lie transposed. Every box is a batch of its own.
    ///
    /// The lanes write straight from their registers what has no box: a tile that is narrower than one, 8 columns that are left
    /// over, elements of 8 bits, and a transpose.
    fn store<O: Order, T: Element, const N: u32>(
        self,
        to: GlobalTile<T, 64, N>,
        plane: Option<[u32; 2]>,
        values: RegisterTile<N, T::Wide>,
    ) where
        Columns<N>: Width,
    {
        let box_columns = BOX_WIDTH / T::BYTES;
        let staged = if N >= box_columns && T::BYTES > 1 && !O::COLUMN_MAJOR { N / 16 * 16 } else { 0 };
        values.each_block(|block| {
            let (column, number) = (block.column(), block.column() / box_columns);
            if column >= staged {
                return block.each_pair(|at, pair| match O::COLUMN_MAJOR {
                    false => store_pair(to.matrix, to.row + at.row, to.column + at.column, pair),
                    true => store_above_each_other(to.matrix, to.column + at.column, to.row + at.row, pair),
                });
            }
            if column.is_multiple_of(box_columns) {
                self.free_box(number);
            }
            let from = self.box_address(number);
            block.write::<T>(|row, column| from + swizzle(row, column % box_columns * T::BYTES));
            if (column + 8).is_multiple_of(box_columns) || column + 8 == staged {
                self.send_box(to, (plane, false), (number, number), column + 8 - number * box_columns);
            }
        });
    }

    #[inline]
    pub(super) fn box_address(&self, number: u32) -> u32 {
        self.address + number % BOXES * BOX_BYTES
    }

    /// Waits until the box of a tile with this `number` can be written.
    #[inline]
    pub(super) fn free_box(&self, number: u32) {
        match if number == 0 { 1 } else { BOXES } {
            _ if (1..BOXES).contains(&number) => return,
            1 => copy::wait_stores_read::<0>(),
            2 => copy::wait_stores_read::<1>(),
            _ => copy::wait_stores_read::<3>(),
        }
        arch::sync_warpgroup();
    }

    /// Starts to copy it to the tile, once the lanes have written so many of its `columns`.
    #[inline]
    pub(super) fn send_box<T: Element, const N: u32>(
        &self,
        to: GlobalTile<T, 64, N>,
        (plane, is_transposed): (Option<[u32; 2]>, bool),
        (number, turn): (u32, u32),
        columns: u32,
    ) {
        let stored = |row, column| select_unpredictable(is_transposed, (column, row), (row, column));
        let (from, (row, column)) =
            (self.box_address(turn), stored(to.row, to.column + number * BOX_WIDTH / T::BYTES));
        if columns * T::BYTES < BOX_WIDTH {
            arch::sync_warpgroup();
            return store_part_of_box(to.matrix, from, Corner { plane, row, column }, stored(64, columns));
        }
        copy::fence_shared();
        arch::sync_warpgroup();
        store_box(to.matrix, from, Corner { plane, row, column }, 4, group::leads(4));
        copy::commit_stores();
    }
}

/// The same as [`store_pair`] for two neighbours in a column.
#[inline]
fn store_above_each_other<T: Element>(matrix: Matrix<T>, row: u32, column: u32, pair: [T::Wide; 2]) {
    let (bits, bytes) = (T::from_wide(pair), size_of::<T>());
    for (row, bits) in [(row, bits), (row + 1, bits >> (8 * bytes))] {
        let (inside, address) = matrix.locate(row, column);
        // SAFETY: only an element inside the matrix is written.
        unsafe { global::store_bits_if(inside, address, bytes, bits) };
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

/// What an [`OutputTile`] holds, and whether that lies transposed.
#[derive(Clone, Copy)]
struct Current<T, const N: u32>(GlobalTile<T, 64, N>, bool);

impl<T: Element, const N: u32> ReadPair<N, Mma> for Current<T, N> {
    type Value = T::Wide;

    #[inline]
    fn pair(&self, at: Pair) -> [T::Wide; 2] {
        if at.index == 64 {
            // As for any `GlobalTile`.
            global::part_loads();
        }
        let (Self(GlobalTile { matrix, row, column, .. }, is_transposed), at) = (*self, (at.row, at.column));
        [0, 1].map(|offset| {
            let (row, column) = (row + at.0, column + at.1 + offset);
            let (row, column) = select_unpredictable(is_transposed, (column, row), (row, column));
            matrix.get(row, column).to_wide()
        })
    }
}

impl<T: Element, const N: u32, O: AnyOrder> OutputTile<T, N, Warpgroup, O>
where
    Columns<N>: Width,
{
    /// What the tile holds now.
    pub fn current(&self) -> impl crate::Fragment<N, T::Wide> {
        Current(self.place, self.order.is_column_major())
    }

    /// Rounds `values` to `T` and writes them here. The copy goes on in the background, and is done
    /// when the kernel is. The await never suspends; cancelling it writes nothing.
    pub fn store<const BOXES: u32>(
        self,
        staging: &mut Staging<BOXES>,
        values: RegisterTile<N, T::Wide>,
    ) -> impl Task<Output = ()> {
        let mut staging = staging.lend();
        forms::at_once(move |_| match self.order.is_column_major() {
            false => self.store_now::<RowMajor, BOXES>(staging, values),
            true => self.defer(&mut staging, values).finish(&mut staging),
        })
    }

    /// Rounds `values` to `T`, and keeps them in half as many registers. They can then be written while the tensor cores work on
    /// the next tile.
    ///
    /// That takes a `T` of 16 bits, and a multiple of 16 columns from 64 on. Any other tile is written at once.
    pub fn defer<const BOXES: u32>(
        self,
        staging: &mut Staging<BOXES>,
        values: RegisterTile<N, T::Wide>,
    ) -> Deferred<T, N, O> {
        let deferred = Deferred::new(self.place, self.order, &values);
        match (deferred.is_done(), self.order.is_column_major()) {
            (true, false) => self.store_now::<RowMajor, BOXES>(staging.lend(), values),
            (true, true) => self.store_now::<ColumnMajor, BOXES>(staging.lend(), values),
            _ => {}
        }
        deferred
    }

    #[inline]
    fn store_now<P: Order, const BOXES: u32>(
        self,
        staging: Staging<BOXES>,
        values: RegisterTile<N, T::Wide>,
    ) {
        staging.store::<P, T, N>(self.place, None, values);
        probe::store(Kind::Store, 64 * N * T::BYTES);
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
            staging.store::<RowMajor, T, N>(self.place, None, values);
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
        let (staging, rows, Self { tensor, plane, index, .. }) = (staging.lend(), self.run().1, self);
        forms::at_once(move |_| {
            let to = tensor.tile_within(plane, rows.start + index.row * 64..rows.end, index.column);
            staging.store::<RowMajor, T, N>(to.tile, Some(plane), values);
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
        self.update(true, rows, column, values);
    }

    /// The same, but they take the place of what was there. That is for rows which no other task changes: one that
    /// two change may end up with any of their values.
    pub fn set<const N: u32>(self, rows: RowValues<u32>, column: u32, values: RegisterTile<N>)
    where
        Columns<N>: Width,
    {
        self.update(false, rows, column, values);
    }

    #[inline]
    fn update<const N: u32>(self, adds: bool, rows: RowValues<u32>, column: u32, values: RegisterTile<N>)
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
                        unsafe {
                            match adds {
                                true => {
                                    global::add_eight_if(inside, T::FORMAT, address, *words[half].at(lane))
                                }
                                false => global::store_four_if(inside, address, *words[half].at(lane)),
                            }
                        }
                    }
                });
            });
        } else {
            values.each_block(|block| {
                block.each_pair(|at, pair| {
                    let (inside, address) = self.0.locate(rows.at(at.lane, at.slot), left + at.column);
                    // SAFETY: only half of a unit inside the matrix is changed.
                    unsafe {
                        match adds {
                            true => global::add_two_if(inside, address, pair),
                            false => global::store_bits_if(inside, address, 8, T::from_wide(pair)),
                        }
                    }
                });
            });
        }
        arch::sync_warp();
    }
}
