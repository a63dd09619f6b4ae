//! From the values of a register tile to one for each row, one for each column, or one for all.
//!
//! Padding counts in none. The order is fixed, so a result repeats bit for bit.

use super::layout::{Array, Extent, Pair, Rows, Values};
use super::{Dense, DenseTile, Layout, RegisterTile, RowValues};
use crate::raw::arch::{self, LANES, Lane};
use crate::task::group::Span;
use crate::task::reduce::of_each_warp;
use crate::{Group, LaneSafe, LaneValue, Message, Number};

impl<const N: u32, T: Number, L: Layout<N>> RegisterTile<N, T, L> {
    /// The sum of each row.
    pub fn row_sums(self) -> RowValues<T, L> {
        self.fold_rows(|counts, _, value| if counts { value } else { T::zeroed() }, T::plus)
    }

    /// The greatest value of each row, or NaN if it has one.
    pub fn row_maxima(self) -> RowValues<T, L> {
        self.fold_rows(|counts, _, value| if counts { value } else { T::LEAST }, T::greater)
    }

    /// The greatest value of each row, and the first column that has it. NaN counts as greater than any number.
    pub fn row_argmax(self) -> RowValues<(T, u32), L> {
        let item = |counts, at: Pair, value| if counts { (value, at.column) } else { (T::LEAST, u32::MAX) };
        self.fold_rows(item, |a, b| if (a.0.rank(), b.1) >= (b.0.rank(), a.1) { a } else { b })
    }

    /// The sum of all its values.
    pub fn sum(self) -> T {
        self.fold(|counts, _, _, value| if counts { value } else { T::zeroed() }, T::plus)
    }

    /// The greatest of all its values, or NaN if it has one.
    pub fn max(self) -> T {
        self.fold(|counts, _, _, value| if counts { value } else { T::LEAST }, T::greater)
    }
}

impl<const N: u32, T: LaneValue, L: Layout<N>> RegisterTile<N, T, L> {
    /// Makes an `item` of each column and value, and combines those of a row. The order is fixed, but is not that of the
    /// columns, and `combine` must give the same for `a, b` as for `b, a`. A row of nothing but padding gets an item of that.
    pub fn reduce_rows<U: LaneValue + Message>(
        self,
        item: impl Fn(u32, T) -> U + LaneSafe,
        combine: impl Fn(U, U) -> U + LaneSafe,
    ) -> RowValues<U, L> {
        if const { !L::Extent::PADS } {
            return self.fold_rows(|_, at, value| item(at.column, value), combine);
        }
        let item = |counts, at: Pair, value| (counts, item(at.column, value));
        self.fold_rows(item, counting(combine)).map(|(_, all)| all)
    }

    /// The same for all its values, with their rows and columns. Gives `None` if it has none.
    pub fn reduce<U: LaneValue + Message>(
        self,
        item: impl Fn(u32, u32, T) -> U + LaneSafe,
        combine: impl Fn(U, U) -> U + LaneSafe,
    ) -> Option<U> {
        let (counts, all) = self.fold(
            |counts, row, column, value| (counts, item(L::told(row), column, value)),
            counting(combine),
        );
        counts.then_some(all)
    }

    /// `item` is told first whether the value is no padding.
    #[inline]
    fn fold_rows<U: LaneValue + Message>(
        self,
        item: impl Fn(bool, Pair, T) -> U,
        combine: impl Fn(U, U) -> U,
    ) -> RowValues<U, L> {
        let mut rows =
            RowValues::<U, L>::build(self.1, |lane, slot| self.fold_own(lane, slot, &item, &combine));
        for bit in 0..L::ACROSS.min(LANES).ilog2() {
            let mut others = rows;
            L::each_slot(|slot| *others.0.get_mut(slot) = rows.0.get(slot).butterfly(1 << bit));
            rows = RowValues::build(self.1, |lane, slot| combine(rows.at(lane, slot), others.at(lane, slot)));
        }
        if const { L::ACROSS > LANES } {
            L::each_slot(|slot| {
                let [a, b, c, d] = of_each_warp(arch::broadcast(*rows.0.get(slot), 0));
                *rows.0.get_mut(slot) = arch::each_lane(|lane| match (combine(a, b), combine(c, d)) {
                    (left, right) if L::ACROSS > 2 * LANES => combine(left, right),
                    (left, _) if L::thread(lane) < 2 * LANES => left,
                    (_, right) => right,
                });
            });
        }
        rows
    }

    /// `item` is also told whether the value counts.
    #[inline]
    fn fold<U: LaneValue + Message>(
        self,
        item: impl Fn(bool, u32, u32, T) -> U,
        combine: impl Fn(U, U) -> U,
    ) -> U {
        let own = arch::each_lane(|lane| {
            let thread = L::thread(lane);
            let item = |has: bool, at: Pair, value| {
                item(has & (!L::HAS_COPIES || thread < L::ACROSS), at.row, at.column, value)
            };
            let mut all = self.fold_own(lane, 0, &item, &combine);
            L::each_slot(|slot| {
                if slot > 0 {
                    all = combine(all, self.fold_own(lane, slot, &item, &combine));
                }
            });
            all
        });
        crate::task::reduce::reduce(L::Group::WARPS, own, combine)
    }

    /// What a lane holds of one row.
    #[inline]
    fn fold_own<U: Copy>(
        &self,
        lane: Lane,
        slot: usize,
        item: &impl Fn(bool, Pair, T) -> U,
        combine: &impl Fn(U, U) -> U,
    ) -> U {
        if const { !L::Extent::PADS } || self.is_whole() {
            return self.fold_values(lane, slot, |at, value| item(true, at, value), combine);
        }
        self.fold_values(lane, slot, |at, value| item(self.1.has(at), at, value), combine)
    }

    #[inline]
    fn fold_values<U: Copy>(
        &self,
        lane: Lane,
        slot: usize,
        item: impl Fn(Pair, T) -> U,
        combine: &impl Fn(U, U) -> U,
    ) -> U {
        let thread = L::thread(lane);
        let of_pair = |nth| {
            let at = Pair::of::<N, L>(lane, thread, slot, nth);
            let [a, b] = self.get(at);
            combine(item(at, a), item(at.right(1), b))
        };
        let mut all = of_pair(0);
        L::each_nth(|nth| {
            if nth > 0 {
                all = combine(all, of_pair(nth));
            }
        });
        all
    }
}

impl<T: Number, const ROWS: u32, const N: u32, G: Group> DenseTile<T, ROWS, N, G> {
    /// The sum of each column. See [`reduce_columns`](Self::reduce_columns).
    pub fn column_sums(self) -> DenseTile<T, 1, N, G> {
        self.fold_columns(|row, value| if row < self.1.0 { value } else { T::zeroed() }, T::plus)
    }
}

impl<T: LaneValue, const ROWS: u32, const N: u32, G: Group> DenseTile<T, ROWS, N, G> {
    /// As [`reduce_rows`](Self::reduce_rows), for each column. A tile of nothing but padding gives padding. In a warpgroup, a tile of several rows needs 1024 columns for it.
    pub fn reduce_columns<U: LaneValue + Message>(
        self,
        item: impl Fn(u32, T) -> U + LaneSafe,
        combine: impl Fn(U, U) -> U + LaneSafe,
    ) -> DenseTile<U, 1, N, G> {
        let item = |row, value| (row < self.1.0, item(Dense::<ROWS, N, G>::told(row), value));
        let all = self.fold_columns(item, counting(combine)).map(|(_, all)| all);
        RegisterTile(all.0, (self.1.0.min(1), self.1.1))
    }

    /// The bits of a lane's index in which the lanes that share a column differ.
    pub(super) const COLUMN_BITS: core::ops::Range<u32> = {
        let (across, down) =
            (Dense::<ROWS, N, G>::ACROSS, if ROWS == 1 { 1 } else { Dense::<ROWS, N, G>::DOWN });
        assert!(
            G::WARPS == 1 || down == 1,
            "a warpgroup goes down the columns only of a tile with 1024 or more: use a `Warp`"
        );
        across.ilog2()..across.ilog2() + down.ilog2()
    };

    #[inline]
    fn fold_columns<U: LaneValue + Message>(
        self,
        item: impl Fn(u32, T) -> U,
        combine: impl Fn(U, U) -> U,
    ) -> DenseTile<U, 1, N, G> {
        let both = |[a, b]: [U; 2], [x, y]: [U; 2]| [combine(a, x), combine(b, y)];
        let mut all = DenseTile::<U, 1, N, G>::build((1, self.1.1), |top| {
            let of_slot = |slot| {
                let at = Pair::of::<N, Dense<ROWS, N, G>>(
                    top.lane,
                    Dense::<ROWS, N, G>::thread(top.lane),
                    slot,
                    top.nth,
                );
                let [a, b] = self.get(at);
                [item(at.row, a), item(at.row, b)]
            };
            let mut all = of_slot(0);
            Dense::<ROWS, N, G>::each_slot(|slot| {
                if slot > 0 {
                    all = both(all, of_slot(slot));
                }
            });
            all
        });
        for bit in Self::COLUMN_BITS {
            let others = all.swap_lanes(1 << bit);
            all = all.update(|at, own| both(own, others.get(at)));
        }
        all
    }

    /// Gives each lane the values of the one whose index differs from its own in the bits of `mask`.
    #[inline]
    pub(super) fn swap_lanes(mut self, mask: u32) -> Self
    where
        T: Message,
    {
        Dense::<ROWS, N, G>::each_nth(|nth| {
            Dense::<ROWS, N, G>::each_slot(|slot| {
                let index = Dense::<ROWS, N, G>::index(slot, nth);
                *self.0.get_mut(index) = self.0.get(index).butterfly(mask);
                *self.0.get_mut(index + 1) = self.0.get(index + 1).butterfly(mask);
            });
        });
        self
    }
}

/// `combine` for items that say whether they count.
fn counting<U>(combine: impl Fn(U, U) -> U) -> impl Fn((bool, U), (bool, U)) -> (bool, U) {
    move |a, b| match (a, b) {
        ((true, a), (true, b)) => (true, combine(a, b)),
        ((false, _), counted @ (true, _)) | (counted, _) => counted,
    }
}
