//! Tiles that one task writes and publishes, and that tasks of any block await.
//!
//! Every 64 x 64 tile has a flag. The host gives each use of the matrix a new generation, and a tile is
//! published when its flag holds that, so flags are never cleared. It has an owner's word too, into which a task
//! swaps the generation before it writes anything. So only the first ever does.

use core::marker::PhantomData;
use core::ops::Range;

use super::{GlobalTile, Matrix};
use crate::raw::Words;
use crate::raw::arch::{self, LANES, Lane, Update, copy, global};
use crate::raw::probe::{self, Kind};
use crate::task::queue::{Condition, Watch};
use crate::task::{group, wait};
use crate::{Element, Group, Message, Task, Warpgroup};

pub(crate) const SIDE: u32 = 64;

/// A matrix whose tiles pass from the task that writes them to tasks anywhere in the grid.
///
/// Blocks that wait for each other must all be running, as those of a resident kernel are.
#[derive(Clone, Copy, Message)]
#[message(whole)]
pub struct Exchange<T: Element> {
    matrix: Matrix<T>,
    /// The flags of all tiles, and then their owners' words.
    flags: Words,
    generation: u32,
    /// In a request, a word of the host's that gets the generation when no tile is left to write.
    finished: Words,
}

impl<T: Element> Exchange<T> {
    /// How many rows it has.
    pub fn rows(self) -> u32 {
        self.matrix.rows()
    }

    /// How many columns it has.
    pub fn columns(self) -> u32 {
        self.matrix.columns()
    }

    /// Takes on a tile of 64 x `N`. The indices count such tiles. If two tasks start to publish the same tile,
    /// the second one panics, and writes nothing.
    pub fn claim<const N: u32>(self, _: Warpgroup, row: u32, column: u32) -> ExchangeTile<T, N> {
        const { assert!(N.is_multiple_of(SIDE), "a tile of an exchange has a multiple of 64 columns") };
        probe::hold(Kind::Claimed, self.flags.offset(0), corner(row, column.wrapping_mul(N / SIDE)));
        ExchangeTile { exchange: self, place: self.matrix.tile(row, column), stays: PhantomData }
    }

    /// Waits until every tile that these elements touch has been published. Cancelling it loses nothing.
    pub fn published<G: Group>(
        self,
        _: G,
        rows: Range<u32>,
        columns: Range<u32>,
    ) -> impl Task<Output = Published<T>> {
        let (all, part) = self.all(rows, columns);
        wait::until::<G, _, _>(
            || Kind::Tiles,
            all,
            move |_| {
                // What one lane acquired, every lane and TMA may now read.
                arch::sync_warp();
                copy::fence_global();
                part
            },
        )
    }

    /// Waits until all of it has been published, and tells the host. No task can write it then, so the host can read a
    /// request's exchange while the kernel stays.
    pub fn finish<G: Group>(self, _: G) -> impl Task<Output = ()> {
        let (all, Self { finished, generation, .. }) = (self.all(0..u32::MAX, 0..u32::MAX).0, self);
        wait::until::<G, _, _>(
            || Kind::Tiles,
            all,
            move |_| group::lead(G::WARPS, || finished.release(0, generation)),
        )
    }

    /// The wait for the tiles that these elements touch, and what it gives.
    fn all(self, rows: Range<u32>, columns: Range<u32>) -> (AllPublished, Published<T>) {
        let touched = |range: Range<u32>, len: u32| range.start / SIDE..range.end.min(len).div_ceil(SIDE);
        let (rows, columns) = (touched(rows, self.rows()), touched(columns, self.columns()));
        let all = AllPublished {
            flags: self.flags,
            generation: self.generation,
            first: self.flag(rows.start, columns.start),
            pitch: self.flag(1, 0),
            width: columns.len() as u32,
            count: (rows.len() * columns.len()) as u32,
        };
        let part = Published {
            matrix: self.matrix,
            first: (rows.start, columns.start),
            end: (rows.end, columns.end),
        };
        (all, part)
    }

    fn flag(self, row: u32, column: u32) -> u32 {
        row.wrapping_mul(self.columns().div_ceil(SIDE)).wrapping_add(column)
    }
}

/// The place of a 64 x 64 tile, as a report wants it.
fn corner(row: u32, column: u32) -> u32 {
    row << 16 | column & 0xffff
}

/// The flags of a rectangle of tiles all hold this generation.
#[derive(Clone, Copy)]
struct AllPublished {
    flags: Words,
    generation: u32,
    first: u32,
    pitch: u32,
    width: u32,
    count: u32,
}

impl AllPublished {
    /// The first flag that does not. Lanes look at 32 at once.
    fn missing(self) -> Option<u32> {
        for start in (0..self.count).step_by(LANES as usize) {
            let flags = arch::per_lane(|lane| {
                let (number, width) = ((start + lane.index()).min(self.count - 1), self.width.max(1));
                self.first + number / width * self.pitch + number % width
            });
            let missing =
                arch::ballot(arch::per_lane(|lane| self.flags.acquire(*flags.at(lane)) != self.generation));
            if missing != 0 {
                return Some(arch::broadcast(flags, missing.trailing_zeros()));
            }
        }
        None
    }
}

// SAFETY: the lanes vote, and what it watches only grows.
unsafe impl Condition for AllPublished {
    fn holds(self) -> bool {
        self.missing().is_none()
    }

    fn watch(self) -> Watch {
        // If none is missing any more, any of them will wake the task.
        Watch::at_least(
            self.flags.slice(self.missing().unwrap_or(self.first), 1).offset(0),
            self.generation,
            false,
        )
    }

    fn subject(self) -> (u64, u32) {
        let pitch = self.pitch.max(1);
        (self.flags.offset(0), corner(self.first / pitch, self.first % pitch))
    }
}

/// A tile of an [`Exchange`] that this warpgroup is to write.
#[must_use = "others will wait for this tile"]
pub struct ExchangeTile<T: Element, const N: u32> {
    exchange: Exchange<T>,
    pub(crate) place: GlobalTile<T, 64, N>,
    stays: PhantomData<Warpgroup>,
}

impl<T: Element, const N: u32> ExchangeTile<T, N> {
    pub(crate) fn flags(&self) -> Flags {
        let Self { exchange, place, .. } = *self;
        let end = if place.row < exchange.rows() { (place.column + N).min(exchange.columns()) } else { 0 };
        Flags {
            words: exchange.flags,
            generation: exchange.generation,
            first: exchange.flag(place.row / SIDE, place.column / SIDE),
            count: end.saturating_sub(place.column).div_ceil(SIDE),
        }
    }
}

/// Those of one claim.
#[derive(Clone, Copy, Message)]
pub(crate) struct Flags {
    words: Words,
    generation: u32,
    first: u32,
    count: u32,
}

impl Flags {
    /// All the `warps` that are to write the tile call it first.
    pub fn own(self, warps: u32) {
        let owners = self.words.len() / 2;
        let is_owned = group::leads(warps)
            && arch::ballot(arch::each_lane(|lane| self.put(lane, owners, Update::Swap) == self.generation))
                != 0;
        // Only after a vote does ptxas see that all lanes take the same way.
        assert!(arch::agreed(group::all(warps, !is_owned)), "two tasks published the same tile");
    }

    /// They call this when their copies have ended.
    pub fn raise(self, warps: u32) {
        // Orders TMA's writes, and any made by lanes, before the flags and the readers' copies.
        copy::fence_global();
        probe::hold(Kind::Published, self.words.offset(0), 0);
        group::lead(warps, || {
            arch::sync_warp();
            arch::each_lane(|lane| {
                global::fence();
                self.put(lane, 0, Update::Store)
            });
        });
    }

    /// Puts the generation in the word that lies `offset` after a lane's flag, and gives what that was. A lane that has
    /// no flag gets zero, which is no generation.
    fn put(self, lane: Lane, offset: u32, update: Update) -> u32 {
        let index = self.first.wrapping_add(offset + lane.index());
        self.words.update_if(lane.index() < self.count, index, update, self.generation)
    }
}

/// A part of an [`Exchange`] that is ready to be read. One task can await it, and send it to another that loads it.
#[derive(Clone, Copy, Message)]
#[message(whole)]
pub struct Published<T: Element> {
    matrix: Matrix<T>,
    /// The row and column of the first 64 x 64 tile, and of the one past the last.
    first: (u32, u32),
    end: (u32, u32),
}

/// All of a matrix is always ready.
impl<T: Element> From<Matrix<T>> for Published<T> {
    fn from(matrix: Matrix<T>) -> Self {
        Self { matrix, first: (0, 0), end: (u32::MAX, u32::MAX) }
    }
}

impl<T: Element> Published<T> {
    /// A tile of the whole matrix, as [`Matrix::tile`] gives it.
    ///
    /// # Panics
    ///
    /// If it touches elements that were not awaited. So does filling a [`Halo`](crate::Halo) with it, unless the 8 elements
    /// around it were awaited too.
    pub fn tile<const ROWS: u32, const COLUMNS: u32>(
        self,
        row: u32,
        column: u32,
    ) -> GlobalTile<T, ROWS, COLUMNS> {
        let tile = self.matrix.tile(row, column);
        let covers = |margin: u32| {
            let bottom = (tile.row + ROWS + margin).min(self.matrix.rows());
            let right = (tile.column + COLUMNS + margin).min(self.matrix.columns());
            (tile.row.saturating_sub(margin) / SIDE >= self.first.0)
                & (bottom.div_ceil(SIDE) <= self.end.0)
                & (tile.column.saturating_sub(margin) / SIDE >= self.first.1)
                & (right.div_ceil(SIDE) <= self.end.1)
        };
        assert!(covers(0), "the tile reaches outside the part that was awaited");
        GlobalTile { has_surroundings: covers(8), ..tile }
    }
}
