//! Patches of results, and the right to write them to an output.

use core::marker::PhantomData;
use core::ops::Range;

use gpu_executor::raw::{Lane, Lanes, RawMatrix, global, mma, shared};
use gpu_executor::task::Owned;
use gpu_executor::{Float, Group, LaneSafe, Output, Row, Share, Warpgroup};

use super::{PATCH_SIDE, lanes};

/// 16 x 16 `f32` values, of which each lane of a warpgroup holds two neighbours.
#[derive(Clone, Copy)]
pub struct Patch(pub(super) Lanes<[f32; 2]>);

/// A lane's row, and the first of its columns.
#[inline]
pub(super) fn place(lane: Lane) -> (u32, u32) {
    let thread = lane.in_warpgroup();
    (thread / 8, thread % 8 * 2)
}

impl Patch {
    /// This block's even share of the patches that cover so many `columns`, by their indices.
    pub fn share(group: impl Group, columns: u32) -> Range<u32> {
        let (patches, block, blocks) = (columns.div_ceil(PATCH_SIDE), group.block(), group.blocks().max(1));
        let start = |block: u32| block * (patches / blocks) + block.min(patches % blocks);
        start(block)..start(block + 1)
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

    /// Has each even row change places with the next.
    pub fn swap_rows(self) -> Self {
        Self(self.0.butterfly(8))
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

impl<T: Float> OutputPatches<T> {
    /// Cuts the first 16 rows into patches, and gives each block its [`share`](Patch::share). If `transposed`, that is
    /// done to the transpose of the matrix.
    ///
    /// # Panics
    ///
    /// In a role, as [`Output::deal`] does.
    #[track_caller]
    pub fn deal(output: Output<T>, transposed: bool) -> Share<Self> {
        let patches = Self { matrix: output.into_raw(), transposed, indices: 0..0, stays: PhantomData };
        // SAFETY: it has no patches until it is opened, and `into_raw` works only in a kernel's body.
        unsafe { Share::unowned(patches) }
    }
}

/// One block's patches of an [`Output`], from left to right.
pub struct OutputPatches<T> {
    matrix: RawMatrix,
    transposed: bool,
    indices: Range<u32>,
    stays: PhantomData<(T, Warpgroup)>,
}

// SAFETY: it has no patches until it is opened.
unsafe impl<T: Float> Owned for OutputPatches<T> {
    type Group = Warpgroup;

    unsafe fn open(&mut self, group: Warpgroup) {
        let columns = if self.transposed { self.matrix.rows } else { self.matrix.columns };
        self.indices = Patch::share(group, columns);
    }
}

impl<T: Float> Iterator for OutputPatches<T> {
    type Item = OutputPatch<T>;

    fn next(&mut self) -> Option<OutputPatch<T>> {
        let left = self.indices.next()? * PATCH_SIDE;
        Some(OutputPatch { matrix: self.matrix, transposed: self.transposed, left, stays: PhantomData })
    }
}

/// The right to write 16 x 16 elements. What falls outside the matrix is not written.
pub struct OutputPatch<T> {
    matrix: RawMatrix,
    transposed: bool,
    left: u32,
    stays: PhantomData<(T, Warpgroup)>,
}

impl<T: Float> OutputPatch<T> {
    /// What it holds now.
    pub fn current(&self) -> Patch {
        Patch::from_fn(|row, column| {
            [0, 1].map(|offset| {
                let (row, column) = self.stored(row, column + offset);
                // SAFETY: only this patch may write the element.
                T::from_word(unsafe { self.matrix.load::<T>(row, column) }).widen()
            })
        })
    }

    /// Rounds `values` to `T` and writes them here.
    pub fn store(self, values: Patch) {
        values.each_pair(|_, row, column, [a, b]| {
            let packed = mma::pack(T::FORMAT, a, b);
            let words = if T::BYTES == 2 { [packed, packed >> 16] } else { [a.to_bits(), b.to_bits()] };
            for (offset, word) in (0..).zip(words) {
                let (row, column) = self.stored(row, column + offset);
                let (inside, address) = self.matrix.locate::<T>(row, column);
                // SAFETY: only an element inside the matrix is written.
                unsafe { global::store(inside, address, size_of::<T>(), word.into()) };
            }
        });
    }

    #[inline]
    fn stored(&self, row: u32, column: u32) -> (u32, u32) {
        if self.transposed { (self.left + column, row) } else { (row, self.left + column) }
    }
}
