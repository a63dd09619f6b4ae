//! Patches of results.

use core::ops::Range;

use gpu_executor::raw::{Lane, Lanes, shared};
use gpu_executor::{ByTiles, Contiguous, Float, Group, LaneSafe, Piece, Row, Warpgroup};

use super::{PATCH_SIDE, lanes};

/// The cut of an output, of up to 16 rows or columns, that gives each block its [`share`](Patch::share).
pub type ByPatches = Contiguous<ByTiles<PATCH_SIDE, PATCH_SIDE>>;

/// 16 x 16 `f32` values, of which each lane of a warpgroup holds two neighbours.
#[derive(Clone, Copy)]
pub struct Patch(pub(super) Lanes<[f32; 2]>);

/// A lane's row, and the first of its columns.
#[inline]
pub(super) fn place(lane: Lane) -> (u32, u32) {
    let thread = lane.in_warpgroup();
    (thread / 8, thread % 8 * 2)
}

/// Where each lane's first or second value lies in a piece.
#[inline]
fn stored(offset: u32, transposed: bool) -> Lanes<(u32, u32)> {
    lanes::per_lane(|lane| {
        let (row, column) = place(lane);
        if transposed { (column + offset, row) } else { (row, column + offset) }
    })
}

impl Patch {
    /// This block's even share of the patches that cover so many `columns`, by their indices.
    pub fn share(group: impl Group, columns: u32) -> Range<u32> {
        group.share(columns.div_ceil(PATCH_SIDE))
    }

    /// What a piece of an output holds now, or its transpose.
    pub fn load<T: Float>(piece: &Piece<T, PATCH_SIDE, PATCH_SIDE, Warpgroup>, transposed: bool) -> Self {
        let [first, second] = [0, 1].map(|offset| piece.gather(stored(offset, transposed)));
        Self(first.zip(second).map(|(first, second)| [first.widen(), second.widen()]))
    }

    /// Rounds it to `T`, and writes it or its transpose to a piece of an output.
    pub fn store<T: Float>(self, piece: &Piece<T, PATCH_SIDE, PATCH_SIDE, Warpgroup>, transposed: bool) {
        for offset in [0, 1] {
            let items = stored(offset, transposed).zip(self.0);
            piece.scatter(
                items.map(|((row, column), pair)| Some((row, column, T::narrow(pair[offset as usize])))),
            );
        }
    }

    /// Part `index` of a row, cut into parts of 16, in each of the patch's rows.
    ///
    /// # Panics
    ///
    /// If the row has no such part.
    pub fn from_row<const N: u32>(_: Warpgroup, row: &Row<N>, index: u32) -> Self {
        assert!(index < N / PATCH_SIDE, "the row has no such part");
        Self::from_fn(|_, column| {
            // SAFETY: both values lie in the row, which is borrowed.
            unsafe { shared::load_two(row.address() + (index * PATCH_SIDE + column) * 4) }.map(f32::from_bits)
        })
    }

    /// Each lane's row, and the first of its two columns. Eight lanes in a row hold one row.
    pub fn places(_: Warpgroup) -> Lanes<(u32, u32)> {
        lanes::per_lane(place)
    }

    /// The patch that has each lane's values at its [place](Self::places).
    pub fn from_lanes(_: Warpgroup, values: Lanes<[f32; 2]>) -> Self {
        Self(values)
    }

    /// The values at each lane's [place](Self::places).
    pub fn lanes(self) -> Lanes<[f32; 2]> {
        self.0
    }

    /// Applies `f` to each value.
    pub fn map(self, f: impl Fn(f32) -> f32 + LaneSafe) -> Self {
        Self(lanes::each_lane(|lane| self.0.at(lane).map(&f)))
    }

    /// Applies `f` to each value and its counterpart in `other`.
    pub fn zip(self, other: Self, f: impl Fn(f32, f32) -> f32 + LaneSafe) -> Self {
        Self(lanes::each_lane(|lane| [0, 1].map(|at| f(self.0.at(lane)[at], other.0.at(lane)[at]))))
    }

    /// `f` gives the values at a row and an even column, and at the next.
    #[inline]
    pub(super) fn from_fn(f: impl Fn(u32, u32) -> [f32; 2]) -> Self {
        Self(lanes::per_lane(|lane| {
            let (row, column) = place(lane);
            f(row, column)
        }))
    }

    #[inline]
    pub(super) fn map_pairs(self, f: impl Fn(u32, u32, [f32; 2]) -> u32) -> Lanes<u32> {
        lanes::per_lane(|lane| {
            let (row, column) = place(lane);
            f(row, column, *self.0.at(lane))
        })
    }

    #[inline]
    pub(super) fn each_pair(self, f: impl Fn(Lane, u32, u32, [f32; 2])) {
        // ptxas branches around a store that may be left out.
        lanes::each_lane(|lane| {
            let (row, column) = place(lane);
            f(lane, row, column, *self.0.at(lane));
        });
    }
}
