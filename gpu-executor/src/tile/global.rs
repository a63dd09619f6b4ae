//! Register tiles from global memory and back, a run of 8 values at a time.

use super::layout::{Array, Pair, RUN, Rows};
use super::runs::{self, Words, bits, goes_by_runs};
use super::{Dense, DenseTile, RowLayout, RowValues};
use crate::raw::arch::{self, LANES, Lane, global};
use crate::task::group;
use crate::{Element, Group, Matrix, Piece, Region, Slice, fmt, unroll};

impl<T: Element> Matrix<T> {
    /// Reads a region into registers, as `f32` or as 32-bit integers. What lies outside the matrix is padding.
    ///
    /// # Panics
    ///
    /// If the region is of whole rows, and these are longer than `N`.
    #[track_caller]
    pub fn load<const ROWS: u32, const N: u32, G: Group>(
        self,
        region: Region<ROWS, N, G>,
    ) -> DenseTile<T::Wide, ROWS, N, G> {
        let part = region.of::<T>(self.raw);
        arch::note_caller();
        let mut words = DenseTile::<u32, ROWS, N, G>::build((part.rows, part.columns), |_| [0; 2]);
        let mut read = |by_runs| {
            each_run::<ROWS, N, G>(|at, _| {
                // SAFETY: no other task writes the region, and the matrix lasts until the kernel ends.
                let run = unsafe {
                    if by_runs { runs::load::<T>(part, at) } else { runs::load_each::<T>(part, at) }
                };
                unroll::<_, 8>(|word| *words.0.get_mut(at.index + word).at_mut(at.lane) = run[word]);
            });
        };
        // Nothing in either branch waits for the values, so the next load can start.
        if goes_by_runs::<T>(part) {
            read(true)
        } else {
            read(false)
        }
        words.update(|at, _| {
            let (first, pair) = (at.index / RUN as usize * RUN as usize, at.nth % 4);
            let word = |index| *words.0.get(first + index).at(at.lane);
            [0, 1].map(|offset| T::from_word(bits::<T>(word, 2 * pair + offset)).to_wide())
        })
    }

    /// Starts to bring a region into L2. That helps a task with many registers, which few others run beside, to load it later.
    pub fn prefetch<const ROWS: u32, const N: u32, G: Group>(self, region: Region<ROWS, N, G>) {
        let part = region.unbounded_of::<T>(self.raw);
        each_run::<ROWS, N, G>(|at, _| {
            let (inside, address) = runs::locate::<T>(part, at);
            global::prefetch_if(inside, address);
        });
    }
}

impl<T: Element> Slice<T> {
    /// Reads all of it into registers, as one row. See [`Matrix::load`].
    #[track_caller]
    pub fn load<const N: u32, G: Group>(self, group: G) -> DenseTile<T::Wide, 1, N, G> {
        self.as_row().load(Region::rows(group, 0))
    }
}

impl<T: Element, const ROWS: u32, const N: u32, G: Group> Piece<T, ROWS, N, G> {
    /// What it holds now. See [`Matrix::load`].
    #[track_caller]
    pub fn load(&self) -> DenseTile<T::Wide, ROWS, N, G> {
        self.matrix.load(self.region())
    }

    /// Writes a tile here. A float is rounded to the nearest `T`. Integers and 8-bit floats saturate.
    ///
    /// # Panics
    ///
    /// If the tile has no value, or only padding, for some element of the piece.
    #[track_caller]
    pub fn store(&self, tile: DenseTile<T::Wide, ROWS, N, G>) {
        let (part, (rows, columns)) = (self.region().of::<T>(self.matrix.raw), tile.shape());
        fmt::assert!(part.rows <= rows, "a piece of {} rows was given a tile of {rows}", part.rows);
        fmt::assert!(
            part.columns <= columns,
            "a piece of {} columns was given a tile of {columns}",
            part.columns
        );
        arch::note_caller();
        let is_own = |thread| !Dense::<ROWS, N, G>::HAS_COPIES || thread < Dense::<ROWS, N, G>::ACROSS;
        let packed = |at: Pair| -> Words {
            let pairs: [u64; 4] = unroll(|pair| T::from_wide(tile.get(at.right(2 * pair))));
            unroll(|word| match T::BYTES {
                4 => (pairs[word / 2] >> (word % 2 * 32)) as u32,
                2 => pairs[word % 4] as u32,
                _ => (pairs[word % 2 * 2] | pairs[word % 2 * 2 + 1] << 16) as u32,
            })
        };
        let shifted = |slot, run| {
            let places = arch::per_lane(|lane| {
                let thread = Dense::<ROWS, N, G>::thread(lane);
                (is_own(thread), Pair::of::<N, Dense<ROWS, N, G>>(lane, thread, slot, run * 4))
            });
            let (runs, abreast) =
                (arch::per_lane(|lane| packed(places.at(lane).1)), Dense::<ROWS, N, G>::ACROSS.min(LANES));
            // SAFETY: the piece is this task's, and each of its elements is always one warp's, whose lanes meet before and after.
            unsafe { runs::store_shifted::<T>(part, places, abreast, runs) };
        };
        let write = || match goes_by_runs::<T>(part) {
            // SAFETY: the piece is this task's, and each lane writes what it would read.
            true => each_run::<ROWS, N, G>(|at, thread| unsafe {
                runs::store::<T>(is_own(thread), part, at, packed(at))
            }),
            false => group::apart(1, || {
                Dense::<ROWS, N, G>::each_slot(|slot| {
                    Dense::<ROWS, N, G>::each_run(|run| shifted(slot, run))
                });
            }),
        };
        // Lanes that hold copies read what others write.
        if Dense::<ROWS, N, G>::HAS_COPIES { group::apart(G::WARPS, write) } else { write() }
    }

    /// Writes one number to each of its elements, of which it can have any number. In a piece of 1 x 1 that is a row's result.
    #[track_caller]
    pub fn fill(&self, value: T::Wide) {
        let (part, bits) = (self.region().unbounded_of::<T>(self.matrix.raw), T::from_wide([value; 2]));
        arch::note_caller();
        group::apart(G::WARPS, || {
            for row in 0..part.rows {
                for first in (0..part.columns).step_by(G::LANES as usize) {
                    arch::per_lane(|lane| {
                        let (inside, address) = part.locate::<T>(row, first + lane.in_warpgroup() % G::LANES);
                        // SAFETY: the piece is this task's, whose lanes meet before and after.
                        unsafe { global::store_bits_if(inside, address, size_of::<T>(), bits) };
                    });
                }
            }
        });
    }

    /// Writes one of its columns, counted from its first. The values can come from a tile of any width with as many rows.
    ///
    /// # Panics
    ///
    /// If it has no such column, or one of its rows gets only padding.
    #[track_caller]
    pub fn store_column<L: RowLayout<Group = G>>(&self, column: u32, values: RowValues<T::Wide, L>) {
        const { assert!(L::ROWS == ROWS, "a column is stored from a tile of as many rows as the piece has") };
        let part = self.region().unbounded_of::<T>(self.matrix.raw);
        fmt::assert!(column < part.columns, "a piece of {} columns has no column {column}", part.columns);
        fmt::assert!(
            part.rows <= values.rows(),
            "a piece of {} rows was given values for {}",
            part.rows,
            values.rows()
        );
        self.store_values(values, |row| part.locate::<T>(row, column));
    }

    /// The same for one of its rows, which gets the value of a tile's first row on the left. That suits a tile that is a
    /// [`reshape`](crate::RegisterTile::reshape)d row.
    ///
    /// # Panics
    ///
    /// If it has no such row, or one of its columns gets only padding.
    #[track_caller]
    pub fn store_row<L: RowLayout<Group = G>>(&self, row: u32, values: RowValues<T::Wide, L>) {
        const { assert!(L::ROWS == N, "a row is stored from a tile of as many rows as the piece has columns") };
        let part = self.region().of::<T>(self.matrix.raw);
        fmt::assert!(row < part.rows, "a piece of {} rows has no row {row}", part.rows);
        fmt::assert!(
            part.columns <= values.rows(),
            "a piece of {} columns was given values for {}",
            part.columns,
            values.rows()
        );
        self.store_values(values, |column| part.locate::<T>(row, column));
    }

    /// `locate` tells whether a row's value has a place in the piece, and its address.
    #[inline]
    #[track_caller]
    fn store_values<L: RowLayout<Group = G>>(
        &self,
        values: RowValues<T::Wide, L>,
        locate: impl Fn(u32) -> (bool, u64),
    ) {
        arch::note_caller();
        group::apart(G::WARPS, || {
            arch::per_lane(|lane| {
                let thread = L::thread(lane);
                let is_own = if L::HAS_COPIES { thread == 0 } else { thread % L::ACROSS == 0 };
                L::each_slot(|slot| {
                    let ((inside, address), value) = (locate(L::row(thread, slot)), values.at(lane, slot));
                    // SAFETY: the piece is this task's, whose lanes meet before and after.
                    unsafe {
                        global::store_bits_if(
                            is_own & inside,
                            address,
                            size_of::<T>(),
                            T::from_wide([value; 2]),
                        )
                    };
                });
            });
        });
    }
}

/// Calls `f` in each lane with the first pair of each of its runs, and its index in the task.
#[inline(always)]
fn each_run<const ROWS: u32, const N: u32, G: Group>(mut f: impl FnMut(Pair, u32)) {
    arch::per_lane(|lane: Lane| {
        let thread = Dense::<ROWS, N, G>::thread(lane);
        Dense::<ROWS, N, G>::each_slot(|slot| {
            Dense::<ROWS, N, G>::each_run(|run| {
                f(Pair::of::<N, Dense<ROWS, N, G>>(lane, thread, slot, run * 4), thread)
            });
        });
    });
}
