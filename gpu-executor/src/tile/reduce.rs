//! From the rows of a register tile to one value each, and back.

use super::register::RegistersOf;
use super::{Columns, RegisterTile, Width};
use crate::raw::arch::wgmma::Registers;
use crate::raw::arch::{self, Lane, Lanes, float};
use crate::tile::register::{Pair, ReadPair};
use crate::{Group, LaneSafe, LaneValue, Message, Warpgroup};

/// One value for each of the 64 rows of a register tile. Read as a [`Fragment`](crate::Fragment), it fills the row.
#[derive(Clone, Copy)]
pub struct RowValues<T: Copy = f32>(
    /// Those of a lane's two rows. The four lanes that share them each have a copy.
    pub(crate) [Lanes<T>; 2],
);

impl RowValues<u32> {
    /// The index of each row.
    pub fn indices(_: Warpgroup) -> Self {
        let from = |offset| arch::per_lane(|lane| Pair::first(lane, lane.in_warpgroup()).row + offset);
        Self([from(0), from(8)])
    }
}

impl<T: LaneValue> RowValues<T> {
    /// The same value in each row.
    pub fn splat(group: Warpgroup, value: T) -> Self {
        Self([group.splat(value); 2])
    }

    /// Applies `f` in each row.
    pub fn map<U: LaneValue>(self, f: impl Fn(T) -> U + LaneSafe) -> RowValues<U> {
        let both = arch::each_lane(|lane| (f(*self.0[0].at(lane)), f(*self.0[1].at(lane))));
        RowValues([arch::per_lane(|lane| both.at(lane).0), arch::per_lane(|lane| both.at(lane).1)])
    }

    /// Pairs each row's value with its value in `other`.
    pub fn zip<U: LaneValue>(self, other: RowValues<U>) -> RowValues<(T, U)> {
        RowValues([self.0[0].zip(other.0[0]), self.0[1].zip(other.0[1])])
    }

    /// Gives each row's value to one lane, and `None` to the other 64. That is the form which
    /// [`Atomics`](crate::Atomics) take.
    pub fn to_lanes(self) -> Lanes<Option<T>> {
        arch::each_lane(|lane| {
            let value = if lane.index() % 2 == 0 { self.0[0].at(lane) } else { self.0[1].at(lane) };
            (lane.index() % 4 < 2).then_some(*value)
        })
    }

    /// Takes each row's value from the lane that [`to_lanes`](Self::to_lanes) gives it to.
    pub fn from_lanes(_: Warpgroup, values: Lanes<T>) -> Self
    where
        T: Message,
    {
        let from = |offset| arch::shuffle(values, arch::per_lane(|lane| lane.index() / 4 * 4 + offset));
        Self([from(0), from(1)])
    }

    /// Called by a lane.
    #[inline]
    pub(crate) fn at(&self, at: Pair) -> T {
        *self.0[at.index / 2 % 2].at(at.lane)
    }
}

impl<const N: u32> ReadPair<N> for RowValues {
    #[inline]
    fn pair(&self, at: Pair) -> [f32; 2] {
        [self.at(at); 2]
    }
}

impl<const N: u32> RegisterTile<N>
where
    Columns<N>: Width,
{
    /// The sum of each row, added in a fixed order.
    pub fn row_sums(self) -> RowValues {
        self.reduce_rows(|_, x| x, |a, b| a + b)
    }

    /// The greatest value of each row, or NaN if it has one.
    pub fn row_maxima(self) -> RowValues {
        self.reduce_rows(|_, x| x, float::maximum)
    }

    /// Makes an `item` of each column and value, and combines those of a row. The order is fixed, but is not that of the
    /// columns, and `combine` must give the same for `a, b` as for `b, a`.
    pub fn reduce_rows<T: LaneValue + Message>(
        self,
        item: impl Fn(u32, f32) -> T + LaneSafe,
        combine: impl Fn(T, T) -> T + LaneSafe,
    ) -> RowValues<T> {
        let own = |lane: Lane, half: usize| {
            let of_block = |block| {
                let at = Pair::first(lane, lane.in_warpgroup()).in_block(block)[half];
                let [a, b] = at.get(&self.0);
                combine(item(at.column, a), item(at.column + 1, b))
            };
            let mut all = of_block(0);
            RegistersOf::<N>::each_block(|block| {
                if block > 0 {
                    all = combine(all, of_block(block));
                }
            });
            all
        };
        let mut both = arch::each_lane(|lane| (own(lane, 0), own(lane, 1)));
        for mask in [1, 2] {
            let others = both.butterfly(mask);
            both = arch::each_lane(|lane| {
                let (own, other) = (both.at(lane), others.at(lane));
                (combine(own.0, other.0), combine(own.1, other.1))
            });
        }
        RowValues([arch::per_lane(|lane| both.at(lane).0), arch::per_lane(|lane| both.at(lane).1)])
    }

    /// Applies `f` to its row's value in `rows`, its column, and each value.
    pub fn map_by_rows<T: LaneValue>(
        self,
        rows: RowValues<T>,
        f: impl Fn(T, u32, f32) -> f32 + LaneSafe,
    ) -> Self {
        self.update(|at, [a, b]| [f(rows.at(at), at.column, a), f(rows.at(at), at.column + 1, b)])
    }
}
