//! Register tiles from global memory and back, a run of 8 values at a time.
//!
//! Where rows are aligned and end with a whole run, that is one instruction, or two for 32-bit values. Otherwise each value has its own.

use super::layout::{Array, Extent, Pair, RUN, Rows};
use super::{Dense, DenseTile, RowLayout, RowValues};
use crate::raw::RawMatrix;
use crate::raw::arch::{self, Lane, global};
use crate::task::group;
use crate::{Element, Group, Matrix, Piece, Region, Slice, fmt, unroll};

/// A run as it lies in memory, in the first of these.
type Words = [u32; RUN as usize];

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
                let run = unsafe { if by_runs { load_run::<T>(part, at) } else { load_each::<T>(part, at) } };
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
        let write = |by_runs| {
            each_run::<ROWS, N, G>(|at, thread| {
                let pairs: [u64; 4] = unroll(|pair| T::from_wide(tile.get(at.right(2 * pair))));
                let run = unroll(|word| match T::BYTES {
                    4 => (pairs[word / 2] >> (word % 2 * 32)) as u32,
                    2 => pairs[word % 4] as u32,
                    _ => (pairs[word % 2 * 2] | pairs[word % 2 * 2 + 1] << 16) as u32,
                });
                let is_own = !Dense::<ROWS, N, G>::HAS_COPIES || thread < Dense::<ROWS, N, G>::ACROSS;
                // SAFETY: the piece is this task's, and each of its elements is always one lane's.
                unsafe {
                    if by_runs {
                        store_run::<T>(is_own, part, at, run)
                    } else {
                        store_each::<T>(is_own, part, at, run)
                    }
                }
            });
        };
        let write = || if goes_by_runs::<T>(part) { write(true) } else { write(false) };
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
        arch::note_caller();
        group::apart(G::WARPS, || {
            arch::per_lane(|lane| {
                let thread = L::thread(lane);
                let is_own = if L::HAS_COPIES { thread == 0 } else { thread % L::ACROSS == 0 };
                L::each_slot(|slot| {
                    let ((inside, address), value) =
                        (part.locate::<T>(L::row(thread, slot), column), values.at(lane, slot));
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

#[inline]
fn goes_by_runs<T: Element>(part: RawMatrix) -> bool {
    let stride = if part.rows > 1 { part.stride.wrapping_mul(T::BYTES) } else { 0 };
    (part.address as u32 | stride).is_multiple_of((RUN * T::BYTES).min(16)) & part.columns.is_multiple_of(RUN)
}

/// One element of a run, in the low bits.
#[inline]
fn bits<T: Element>(word: impl Fn(usize) -> u32, element: usize) -> u32 {
    word(element * size_of::<T>() / 4) >> (element * size_of::<T>() % 4 * 8)
}

/// # Safety
///
/// For these four, the elements of `part` must be the task's to read, or to write. For a whole run it [`goes_by_runs`].
#[inline]
unsafe fn load_run<T: Element>(part: RawMatrix, at: Pair) -> Words {
    let (inside, address) = locate::<T>(part, at);
    // SAFETY: only an aligned run inside is read.
    unsafe {
        if T::BYTES == 1 {
            let both = global::load_bits_if(inside, address, 8);
            return [both as u32, (both >> 32) as u32, 0, 0, 0, 0, 0, 0];
        }
        let [a, b, c, d] = global::load_four_if(inside, address);
        let [e, f, g, h] =
            if T::BYTES == 4 { global::load_four_if(inside, address.wrapping_add(16)) } else { [0; 4] };
        [a, b, c, d, e, f, g, h]
    }
}

#[inline]
unsafe fn load_each<T: Element>(part: RawMatrix, at: Pair) -> Words {
    let mut words = [0; 8];
    unroll::<_, 8>(|element| {
        let (inside, address) = locate::<T>(part, at.right(element));
        // SAFETY: only an element inside is read.
        let bits = unsafe { global::load_bits_if(inside, address, size_of::<T>()) } as u32;
        words[element * size_of::<T>() / 4] |= bits << (element * size_of::<T>() % 4 * 8);
    });
    words
}

#[inline]
unsafe fn store_run<T: Element>(is_own: bool, part: RawMatrix, at: Pair, [a, b, c, d, e, f, g, h]: Words) {
    let (inside, address) = locate::<T>(part, at);
    // SAFETY: only an aligned run inside is written.
    unsafe {
        match T::BYTES {
            1 => global::store_bits_if(is_own & inside, address, 8, u64::from(b) << 32 | u64::from(a)),
            _ => global::store_four_if(is_own & inside, address, [a, b, c, d]),
        }
        if T::BYTES == 4 {
            global::store_four_if(is_own & inside, address.wrapping_add(16), [e, f, g, h]);
        }
    }
}

#[inline]
unsafe fn store_each<T: Element>(is_own: bool, part: RawMatrix, at: Pair, run: Words) {
    unroll::<_, 8>(|element| {
        let ((inside, address), bits) =
            (locate::<T>(part, at.right(element)), bits::<T>(|word| run[word], element));
        // SAFETY: only an element inside is written.
        unsafe { global::store_bits_if(is_own & inside, address, size_of::<T>(), bits.into()) };
    });
}

/// Whether an element is inside, and its address: a fixed distance from the lane's first in that row.
#[inline]
fn locate<T: Element>(part: RawMatrix, at: Pair) -> (bool, u64) {
    let first = part.locate::<T>(at.row, at.start).1;
    ((part.rows, part.columns).has(at), first.wrapping_add((at.offset * T::BYTES).into()))
}
