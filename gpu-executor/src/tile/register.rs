//! Tiles in registers, and what applies to each of their values.

use super::layout::{Array, Extent, Pair, RUN, Values};
use super::{Dense, Layout, Mma};
use crate::memory::array::{WriteAll, Writing};
use crate::raw::arch::{self, Lanes};
use crate::{Columns, Group, LaneSafe, LaneValue, Plain, Width, fmt};

/// Rows of `N` values of type `T`, spread over the registers of a task's lanes.
///
/// By default it is what the tensor cores sum: 64 rows of `f32`, in a warpgroup. A load from global memory gives a
/// [`Dense`] one, of any number of rows.
///
/// `+`, `-`, `*` and `/` take any [`Fragment`] on their right: another tile, one row for all, a value for each row, or a number.
///
/// Where a load meets the edge of its matrix, the rest of the tile is **padding**. That starts as zeros and goes through
/// [`map`](Self::map) like any value, but counts in no reduction, and is never stored.
pub struct RegisterTile<const N: u32, T: Copy = f32, L: Layout<N> = Mma>(
    pub(super) L::Values<T>,
    pub(super) L::Extent,
);

/// A [`RegisterTile`] as a load from global memory gives it.
pub type DenseTile<T, const ROWS: u32, const N: u32, G> = RegisterTile<N, T, Dense<ROWS, N, G>>;

impl<const N: u32, T: Copy, L: Layout<N>> Clone for RegisterTile<N, T, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<const N: u32, T: Copy, L: Layout<N>> Copy for RegisterTile<N, T, L> {}

/// What can be read as the values of a register tile: another, [`RowValues`](crate::RowValues), a number, and a
/// [`View`](crate::View) or [`GlobalTile`](crate::GlobalTile) of as many rows. One row stands for all: any of those tiles of
/// that height, a [`Row`](crate::Row), or a [`Run`](crate::Run).
pub trait Fragment<const N: u32, T = f32, L = Mma>: ReadPair<N, L, Value = T> {}

impl<const N: u32, L, F: ReadPair<N, L>> Fragment<N, F::Value, L> for F {}

#[diagnostic::on_unimplemented(message = "`{Self}` cannot be read as a register tile of this width")]
pub trait ReadPair<const N: u32, L> {
    type Value;

    /// Called by a lane.
    fn pair(&self, at: Pair) -> [Self::Value; 2];

    /// How many rows and columns it has values for.
    fn extent(&self) -> (u32, u32) {
        (u32::MAX, u32::MAX)
    }
}

impl<const N: u32, L: Layout<N>> RegisterTile<N, f32, L> {
    /// Applies `f` to what `read` gives for each element. That is told a row and an even column, and gives it for that column
    /// and the next, since a lane holds two such neighbours.
    pub fn from_pairs<T>(
        _: L::Group,
        read: impl Fn(u32, u32) -> [T; 2] + LaneSafe,
        f: impl Fn(T) -> f32 + LaneSafe,
    ) -> Self {
        Self::build(Extent::new(L::ROWS, N), |at| {
            let [first, second] = read(L::told(at.row), at.column);
            [f(first), f(second)]
        })
    }
}

impl<const N: u32, T: LaneValue, L: Layout<N>> RegisterTile<N, T, L> {
    /// The same value everywhere.
    pub fn splat(_: L::Group, value: T) -> Self {
        Self::build(Extent::new(L::ROWS, N), |_| [value; 2])
    }

    /// The value that `f` gives for each row and column.
    pub fn from_fn(_: L::Group, f: impl Fn(u32, u32) -> T + LaneSafe) -> Self {
        Self::build(Extent::new(L::ROWS, N), |at| {
            [f(L::told(at.row), at.column), f(L::told(at.row), at.column + 1)]
        })
    }

    /// How many of its rows and columns are no padding.
    pub fn shape(self) -> (u32, u32) {
        let (rows, columns) = self.1.get();
        (rows.min(L::ROWS), columns.min(N))
    }

    /// Applies `f` to each value. That is how to cast, too.
    pub fn map<U: LaneValue>(self, f: impl Fn(T) -> U + LaneSafe) -> RegisterTile<N, U, L> {
        self.update(|_, [a, b]| [f(a), f(b)])
    }

    /// Applies `f` to each row, column and value. That is how to mask, too. Rows and columns count from the tile's own corner.
    pub fn map_indexed<U: LaneValue>(self, f: impl Fn(u32, u32, T) -> U + LaneSafe) -> RegisterTile<N, U, L> {
        self.update(|at, [a, b]| [f(L::told(at.row), at.column, a), f(L::told(at.row), at.column + 1, b)])
    }

    /// Applies `f` to each value and its counterpart in `other`.
    ///
    /// # Panics
    ///
    /// If that is padding for a value that is none. See [`padded`](Self::padded).
    #[track_caller]
    pub fn zip<V, U: LaneValue>(
        self,
        other: impl Fragment<N, V, L>,
        f: impl Fn(T, V) -> U + LaneSafe,
    ) -> RegisterTile<N, U, L> {
        self.check_extent(&other);
        self.update(|at, [a, b]| {
            let [x, y] = other.pair(at);
            [f(a, x), f(b, y)]
        })
    }

    /// Puts `value` in place of its padding, which then counts.
    pub fn padded(self, value: T) -> Self {
        if self.is_whole() {
            return Self(self.0, Extent::new(L::ROWS, N));
        }
        Self::build(Extent::new(L::ROWS, N), |at| {
            let [a, b] = self.get(at);
            let kept = |offset, own| if self.1.has(at.right(offset)) { own } else { value };
            [kept(0, a), kept(1, b)]
        })
    }

    /// Calls `f` until it has had each row, column and value once, in some lane. That is the form which
    /// [`Atomics`](crate::Atomics) take.
    pub fn for_each(self, mut f: impl FnMut(Lanes<Option<(u32, u32, T)>>)) {
        let threads = arch::per_lane(L::thread);
        let mut give = |slot, nth, offset: usize| {
            f(arch::per_lane(|lane| {
                let (thread, at) = (*threads.at(lane), Pair::of::<N, L>(lane, *threads.at(lane), slot, nth));
                let (value, at) = (self.get(at)[offset], at.right(offset));
                self.counts(thread, at).then_some((at.row, at.column, value))
            }));
        };
        L::each_nth(|nth| {
            L::each_slot(|slot| {
                give(slot, nth, 0);
                give(slot, nth, 1);
            });
        });
    }

    /// Panics if `other` is padding for a value that is none.
    #[inline]
    #[track_caller]
    pub(super) fn check_extent(self, other: &impl ReadPair<N, L>) {
        if L::Extent::PADS {
            let (own, others) = (self.shape(), other.extent());
            fmt::assert!(
                own.0 <= others.0,
                "a tile of {} rows met one of {}, which is not `padded`",
                own.0,
                others.0
            );
            fmt::assert!(
                own.1 <= others.1,
                "a tile of {} columns met one of {}, which is not `padded`",
                own.1,
                others.1
            );
        }
    }

    /// Whether no lane has padding. That is common, and to look at each value takes more instructions than most work on it.
    #[inline]
    pub(super) fn is_whole(&self) -> bool {
        !L::Extent::PADS || (!L::HAS_SPARE_ROWS && self.shape() == (L::ROWS, N))
    }

    /// Whether this value of a lane is neither padding, nor a copy of another lane's.
    #[inline]
    pub(super) fn counts(&self, thread: u32, at: Pair) -> bool {
        self.1.has(at) & (!L::HAS_COPIES || thread < L::ACROSS)
    }

    /// Called by a lane.
    #[inline]
    pub(super) fn get(&self, at: Pair) -> [T; 2] {
        [*self.0.get(at.index).at(at.lane), *self.0.get(at.index + 1).at(at.lane)]
    }

    /// Called by a lane.
    #[inline]
    pub(super) fn set(&mut self, at: Pair, [first, second]: [T; 2]) {
        *self.0.get_mut(at.index).at_mut(at.lane) = first;
        *self.0.get_mut(at.index + 1).at_mut(at.lane) = second;
    }

    #[inline]
    pub(super) fn update<U: LaneValue>(self, f: impl Fn(Pair, [T; 2]) -> [U; 2]) -> RegisterTile<N, U, L> {
        RegisterTile::build(self.1, |at| f(at, self.get(at)))
    }

    #[inline]
    pub(super) fn build(extent: L::Extent, f: impl Fn(Pair) -> [T; 2]) -> Self {
        let values = Array::build(|lane, registers| {
            Pair::each::<N, L>(lane, |at| {
                let [first, second] = f(at);
                registers[at.index].at_mut(lane).write(first);
                registers[at.index + 1].at_mut(lane).write(second);
            });
        });
        Self(values, extent)
    }
}

impl<T: LaneValue, const ROWS: u32, const N: u32, G: Group> DenseTile<T, ROWS, N, G> {
    /// The same values, row after row, as `R` rows of `M`. None moves, so it costs nothing. They must be a multiple of 8 for each lane.
    ///
    /// # Panics
    ///
    /// If it has padding. See [`padded`](Self::padded).
    #[track_caller]
    pub fn reshape<const R: u32, const M: u32>(self) -> DenseTile<T, R, M, G> {
        const {
            assert!(R * M == ROWS * N, "a tile is reshaped into one of as many values");
            assert!(
                (R * M).is_multiple_of(G::LANES * RUN),
                "a tile is reshaped only with a multiple of 8 values for each lane"
            );
        };
        fmt::assert!(self.is_whole(), "a tile was reshaped that is not `padded`");
        RegisterTile::build((R, M), |at| self.get(at))
    }
}

impl<const N: u32, const LEN: u32, T: LaneValue + Plain, L: Layout<N>> WriteAll<T, LEN, L::Group>
    for RegisterTile<N, T, L>
{
    fn write(self, Writing(array): Writing<'_, T, LEN, L::Group>) {
        const { assert!(LEN == L::ROWS * N, "a shared array is filled from a tile of as many values") };
        fmt::assert!(
            self.shape() == (L::ROWS, N),
            "a shared array was filled from a tile that is not `padded`"
        );
        arch::each_lane(|lane| {
            Pair::each::<N, L>(lane, |at| {
                if at.row < L::ROWS && (!L::HAS_COPIES || L::thread(lane) < L::ACROSS) {
                    let [first, second] = self.get(at);
                    array.store(at.row * N + at.column, first);
                    array.store(at.row * N + at.column + 1, second);
                }
            });
        });
    }
}

impl<const N: u32, T: LaneValue> ReadPair<N, Mma> for RegisterTile<N, T>
where
    Columns<N>: Width,
{
    type Value = T;

    #[inline]
    fn pair(&self, at: Pair) -> [T; 2] {
        self.get(at)
    }
}

impl<T: LaneValue, const OWN: u32, const ROWS: u32, const N: u32, G: Group> ReadPair<N, Dense<ROWS, N, G>>
    for DenseTile<T, OWN, N, G>
{
    type Value = T;

    #[inline]
    fn pair(&self, at: Pair) -> [T; 2] {
        const {
            assert!(
                OWN == ROWS || OWN == 1,
                "a register tile is read from as many rows as it has, or from one"
            )
        };
        self.get(Pair { index: Dense::<OWN, N, G>::index(if OWN == 1 { 0 } else { at.slot }, at.nth), ..at })
    }

    fn extent(&self) -> (u32, u32) {
        (if OWN == 1 { self.1.0 * ROWS } else { self.1.0 }, self.1.1)
    }
}
