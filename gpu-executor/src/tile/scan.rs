//! Running totals along the rows or the columns of a register tile, and values that change places in a row.

use core::ops::Range;

use super::layout::{Pair, RUN, Rows, Values};
use super::{Dense, DenseTile, Layout, RegisterTile};
use crate::raw::arch::{self, LANES, Lanes};
use crate::task::reduce::of_each_warp;
use crate::{Group, LaneSafe, LaneValue, Message, fmt};

impl<const N: u32, T: LaneValue + Message, L: Layout<N>> RegisterTile<N, T, L> {
    /// Combines each value with all that come before it in its row, by an associative `f`.
    pub fn scan_rows(mut self, f: impl Fn(T, T) -> T + LaneSafe) -> Self {
        L::each_slot(|slot| {
            let mut carry = None;
            L::each_nth(|first| {
                if first % L::ABREAST != 0 {
                    return;
                }
                let run = |lane| (0..L::ABREAST).map(move |nth| Pair::of::<N, L>(lane, 0, slot, first + nth));
                let totals = arch::each_lane(|lane| {
                    run(lane).fold(None, |before, at| {
                        let [a, b] = self.get(at);
                        let a = after(before, a, &f);
                        self.set(at, [a, f(a, b)]);
                        Some(self.get(at)[1])
                    });
                    self.get(Pair::of::<N, L>(lane, 0, slot, first + L::ABREAST - 1))[1]
                });
                let before = across(totals, 0..L::ACROSS.ilog2(), &mut carry, &f);
                arch::each_lane(|lane| {
                    for at in run(lane) {
                        let ([a, b], before) = (self.get(at), *before.at(lane));
                        self.set(at, [after(before, a, &f), after(before, b, &f)]);
                    }
                });
            });
        });
        self
    }
}

impl<T: LaneValue + Message, const ROWS: u32, const N: u32, G: Group> DenseTile<T, ROWS, N, G> {
    /// As [`scan_rows`](Self::scan_rows), down each column. In a warpgroup, a tile of several rows needs 1024 columns for it.
    pub fn scan_columns(mut self, f: impl Fn(T, T) -> T + LaneSafe) -> Self {
        let both = |(a, b), (x, y)| (f(a, x), f(b, y));
        Dense::<ROWS, N, G>::each_nth(|nth| {
            let mut carry = None;
            Dense::<ROWS, N, G>::each_slot(|slot| {
                let at = |lane| Pair::of::<N, Dense<ROWS, N, G>>(lane, 0, slot, nth);
                let own = arch::per_lane(|lane| <(T, T)>::from(self.get(at(lane))));
                let before = within_warp(own, Self::COLUMN_BITS, &both);
                let before = carried(before, &mut carry, &both);
                arch::each_lane(|lane| {
                    self.set(at(lane), after(*before.at(lane), *own.at(lane), &both).into())
                });
            });
        });
        self
    }

    /// Gives each value the place of the one in its row whose column differs from its own in the bit `BIT`, which is a power of two below 256.
    ///
    /// With 1 it swaps neighbours, and with `N / 2` the halves of a row.
    ///
    /// # Panics
    ///
    /// If some value would change places with padding.
    #[track_caller]
    pub fn butterfly<const BIT: u32>(self) -> Self {
        const {
            assert!(
                BIT.is_power_of_two() && BIT < N && BIT < LANES * RUN,
                "`BIT` is a power of two, below 256 and below the tile's columns"
            )
        };
        let columns = self.shape().1;
        fmt::assert!(
            columns.is_multiple_of(2 * BIT),
            "a butterfly of {} would swap padding into {columns} columns",
            BIT
        );
        match BIT {
            1 => self.update(|_, [a, b]| [b, a]),
            ..RUN => self.update(|at, _| self.get(Pair { index: at.index ^ BIT as usize, ..at })),
            _ => self.swap_lanes(BIT / RUN),
        }
    }
}

/// For each lane, what the lanes before it add up to, and what all do.
type Prefixes<T> = Lanes<(Option<T>, T)>;

#[inline]
fn after<T>(before: Option<T>, value: T, f: &impl Fn(T, T) -> T) -> T {
    match before {
        Some(before) => f(before, value),
        None => value,
    }
}

/// What comes before each lane's value: `carry`, and the values of the earlier lanes among those that differ in these `bits`.
#[inline]
fn across<T: LaneValue + Message>(
    values: Lanes<T>,
    bits: Range<u32>,
    carry: &mut Option<Lanes<T>>,
    f: &impl Fn(T, T) -> T,
) -> Lanes<Option<T>> {
    let mut prefixes = within_warp(values, bits.start..bits.end.min(LANES.ilog2()), f);
    if bits.end > LANES.ilog2() {
        let [a, b, c, d] = of_each_warp(arch::broadcast(arch::per_lane(|lane| prefixes.at(lane).1), 0));
        prefixes = arch::each_lane(|lane| {
            let (warp, (left, right)) = (lane.in_warpgroup() / LANES, (f(a, b), f(c, d)));
            let (odd, own) = if warp < 2 { (a, left) } else { (c, right) };
            let (mut before, mut all) = (prefixes.at(lane).0, own);
            if warp % 2 == 1 {
                before = Some(before.map_or(odd, |before| f(odd, before)));
            }
            if bits.end > LANES.ilog2() + 1 {
                (before, all) = (
                    if warp < 2 { before } else { Some(before.map_or(left, |before| f(left, before))) },
                    f(left, right),
                );
            }
            (before, all)
        });
    }
    carried(prefixes, carry, f)
}

#[inline]
fn within_warp<T: LaneValue + Message>(
    values: Lanes<T>,
    bits: Range<u32>,
    f: &impl Fn(T, T) -> T,
) -> Prefixes<T> {
    let mut prefixes = arch::per_lane(|lane| (None, *values.at(lane)));
    for bit in bits {
        let others = arch::per_lane(|lane| prefixes.at(lane).1).butterfly(1 << bit);
        prefixes = arch::each_lane(|lane| match (*prefixes.at(lane), *others.at(lane)) {
            ((before, all), other) if lane.index() >> bit & 1 == 0 => (before, f(all, other)),
            ((before, all), other) => (Some(before.map_or(other, |before| f(other, before))), f(other, all)),
        });
    }
    prefixes
}

/// Puts `carry` before each, and moves it past them all.
#[inline]
fn carried<T: LaneValue>(
    prefixes: Prefixes<T>,
    carry: &mut Option<Lanes<T>>,
    f: &impl Fn(T, T) -> T,
) -> Lanes<Option<T>> {
    let both = arch::each_lane(|lane| {
        let ((before, all), carry) = (*prefixes.at(lane), carry.as_ref().map(|carry| *carry.at(lane)));
        (before.map_or(carry, |before| Some(after(carry, before, f))), after(carry, all, f))
    });
    *carry = Some(arch::per_lane(|lane| both.at(lane).1));
    arch::per_lane(|lane| both.at(lane).0)
}
