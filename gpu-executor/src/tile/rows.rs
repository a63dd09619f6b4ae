//! One value for each row of a register tile.

use super::layout::{Array, Extent, Pair, Rows};
use super::register::ReadPair;
use super::{Layout, Mma, RegisterTile, RowLayout};
use crate::raw::arch::{self, Lane, Lanes};
use crate::{LaneSafe, LaneValue, Message, Warpgroup};

/// One value for each row of a register tile. Read as a [`Fragment`](crate::Fragment), it fills the row.
pub struct RowValues<T: Copy = f32, L: RowLayout = Mma>(
    /// The lanes that share a row each have a copy.
    pub(crate) L::Slots<T>,
    /// That of the tile which they have come from.
    pub(super) L::Extent,
);

impl<T: Copy, L: RowLayout> Clone for RowValues<T, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Copy, L: RowLayout> Copy for RowValues<T, L> {}

impl RowValues<u32> {
    /// The index of each row.
    pub fn indices(_: Warpgroup) -> Self {
        let of = |slot| arch::per_lane(|lane| Mma::row(Mma::thread(lane), slot));
        Self([of(0), of(1)], ())
    }
}

impl<T: LaneValue> RowValues<T> {
    /// The same value in each row.
    pub fn splat(group: Warpgroup, value: T) -> Self {
        Self([crate::Group::splat(group, value); 2], ())
    }

    /// Gives each row's value to one lane, and `None` to the other 64. That is the form which
    /// [`Atomics`](crate::Atomics) take.
    pub fn to_lanes(self) -> Lanes<Option<T>> {
        arch::each_lane(|lane| {
            // A choice between references would put both in local memory.
            let (upper, lower) = (*self.0[0].at(lane), *self.0[1].at(lane));
            (lane.index() % 4 < 2).then_some(if lane.index() % 2 == 0 { upper } else { lower })
        })
    }

    /// Takes each row's value from the lane that [`to_lanes`](Self::to_lanes) gives it to.
    pub fn from_lanes(_: Warpgroup, values: Lanes<T>) -> Self
    where
        T: Message,
    {
        let from = |offset| arch::shuffle(values, arch::per_lane(|lane| lane.index() / 4 * 4 + offset));
        Self([from(0), from(1)], ())
    }
}

impl<T: LaneValue, L: RowLayout> RowValues<T, L> {
    /// Applies `f` in each row.
    pub fn map<U: LaneValue>(self, f: impl Fn(T) -> U + LaneSafe) -> RowValues<U, L> {
        RowValues::build(self.1, |lane, slot| f(self.at(lane, slot)))
    }

    /// Applies `f` to each row's index and value.
    pub fn map_indexed<U: LaneValue>(self, f: impl Fn(u32, T) -> U + LaneSafe) -> RowValues<U, L> {
        RowValues::build(self.1, |lane, slot| f(L::told(L::row(L::thread(lane), slot)), self.at(lane, slot)))
    }

    /// Pairs each row's value with its value in `other`.
    pub fn zip<U: LaneValue>(self, other: RowValues<U, L>) -> RowValues<(T, U), L> {
        let extent = if self.rows() <= other.rows() { self.1 } else { other.1 };
        RowValues::build(extent, |lane, slot| (self.at(lane, slot), other.at(lane, slot)))
    }

    /// How many of its rows are no padding.
    pub(super) fn rows(&self) -> u32 {
        self.1.get().0
    }

    /// Called by a lane.
    #[inline]
    pub(super) fn at(&self, lane: Lane, slot: usize) -> T {
        *self.0.get(slot).at(lane)
    }

    #[inline]
    pub(super) fn build(extent: L::Extent, f: impl Fn(Lane, usize) -> T) -> Self {
        let values = Array::build(|lane, registers| {
            L::each_slot(|slot| _ = registers[slot].at_mut(lane).write(f(lane, slot)));
        });
        Self(values, extent)
    }
}

impl<const N: u32, T: LaneValue, L: RowLayout> ReadPair<N, L> for RowValues<T, L> {
    type Value = T;

    #[inline]
    fn pair(&self, at: Pair) -> [T; 2] {
        [self.at(at.lane, at.slot); 2]
    }

    fn extent(&self) -> (u32, u32) {
        (self.rows(), u32::MAX)
    }
}

impl<const N: u32, T: LaneValue, L: Layout<N>> RegisterTile<N, T, L> {
    /// Applies `f` to its row's value in `rows`, its column, and each value.
    #[track_caller]
    pub fn map_by_rows<R: LaneValue>(
        self,
        rows: RowValues<R, L>,
        f: impl Fn(R, u32, T) -> T + LaneSafe,
    ) -> Self {
        self.check_extent(&rows);
        self.update(|at, [a, b]| {
            let row = rows.at(at.lane, at.slot);
            [f(row, at.column, a), f(row, at.column + 1, b)]
        })
    }
}
