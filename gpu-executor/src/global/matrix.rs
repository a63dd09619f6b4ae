//! Matrices in global memory, for reading.

use core::marker::PhantomData;

use crate::abi::{RawMatrix, fingerprint};
use crate::arch::{self, Lanes, copy, global};
use crate::tile::{Pair, ReadPair};
use crate::{Element, Float, Message, Order, RowMajor};

/// A matrix that no task writes. Whatever lies outside it reads as zero.
#[derive(Clone, Copy)]
pub struct Matrix<T, O = RowMajor> {
    /// As it lies in memory. Its elements, and its tensor map, last until the kernel ends.
    pub(crate) raw: RawMatrix,
    kinds: PhantomData<(T, O)>,
}

impl<T: Element, O: Order> Matrix<T, O> {
    /// # Safety
    ///
    /// These must be the fields of a matrix of `T` that has arrived in this block.
    pub(crate) unsafe fn from_raw(raw: RawMatrix) -> Self {
        Self { raw, kinds: PhantomData }
    }

    /// How many rows it has.
    pub fn rows(self) -> u32 {
        O::stored(self.raw.rows, self.raw.columns).0
    }

    /// How many columns it has.
    pub fn columns(self) -> u32 {
        O::stored(self.raw.rows, self.raw.columns).1
    }

    /// The transpose. Nothing moves.
    pub fn t(self) -> Matrix<T, O::Transposed> {
        Matrix { raw: self.raw, kinds: PhantomData }
    }

    /// A tile of the matrix, cut into tiles of `ROWS` x `COLUMNS`. The indices count tiles, and can be any: a tile
    /// that lies outside is all zeros. For the elements around a tile too, fill a [`Halo`](crate::Halo) from it.
    pub fn tile<const ROWS: u32, const COLUMNS: u32>(
        self,
        row: u32,
        column: u32,
    ) -> GlobalTile<T, ROWS, COLUMNS, O> {
        // No matrix reaches this far, and it keeps the coordinates within a tile from overflowing.
        let first = |index: u32, size: u32| index.min((1 << 31) / size + 1) * size;
        GlobalTile {
            matrix: self,
            row: first(row, ROWS),
            column: first(column, COLUMNS),
            is_shared: false,
            has_surroundings: true,
        }
    }

    /// Reads the element at each lane's row and column.
    pub fn gather(self, at: Lanes<(u32, u32)>) -> Lanes<T> {
        arch::per_lane(|lane| self.get(at.at(lane).0, at.at(lane).1))
    }

    /// Called by a lane.
    #[inline]
    pub(crate) fn get(self, row: u32, column: u32) -> T {
        let (row, column) = O::stored(row, column);
        T::from_word(self.load_stored(row, column))
    }

    /// The bits of an element, by its row and column in memory. Called by a lane.
    #[inline]
    pub(crate) fn load_stored(self, row: u32, column: u32) -> u32 {
        let (inside, address) = self.locate(row, column);
        // SAFETY: only an element inside the matrix is read.
        unsafe {
            if T::BYTES == 2 {
                global::load_half_if(inside, address)
            } else {
                global::load_if(inside, address)
            }
        }
    }

    /// The 32 bits from an element on, which for a 16-bit one is at an even column. Called by a lane.
    #[inline]
    pub(super) fn load_word(self, row: u32, column: u32) -> u32 {
        match T::BYTES {
            2 => self.load_stored(row, column) | self.load_stored(row, column + 1) << 16,
            _ => self.load_stored(row, column),
        }
    }

    /// Whether all its rows in memory start at multiples of 16 bytes.
    #[inline]
    pub(super) fn is_aligned(self) -> bool {
        (self.raw.address as u32 | self.raw.stride.wrapping_mul(T::BYTES)).is_multiple_of(16)
    }

    /// Whether this row and column in memory are inside the matrix, and their address if so.
    #[inline]
    pub(crate) fn locate(self, row: u32, column: u32) -> (bool, u64) {
        let index = u64::from(row) * u64::from(self.raw.stride) + u64::from(column);
        let address = self.raw.address.wrapping_add(index.wrapping_mul(T::BYTES.into()));
        ((row < self.raw.rows) & (column < self.raw.columns), address)
    }
}

// SAFETY: the words are those of its one field.
unsafe impl<T: Element, O: Order> Message for Matrix<T, O> {
    type Wire = Self;
    const WORDS: u32 = RawMatrix::WORDS;
    const COPY: bool = true;
    const FINGERPRINT: u64 = fingerprint("Matrix", &[T::FINGERPRINT, O::COLUMN_MAJOR as u64]);

    fn encode(&self, put: &mut impl FnMut(u32)) {
        self.raw.encode(put);
    }

    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
        // SAFETY: the caller's promise.
        Self { raw: unsafe { RawMatrix::decode(next) }, kinds: PhantomData }
    }

    unsafe fn arrive(&self, is_late: bool) {
        if self.raw.map != 0 {
            // SAFETY: it is this matrix's tensor map.
            unsafe { copy::acquire_map(self.raw.map) };
            if is_late {
                copy::fence_global();
            }
        }
    }
}

/// A tile of a [`Matrix`]: a [`Source`](crate::Source) for a stage, or a [`Fragment`](crate::Fragment).
#[derive(Clone, Copy)]
pub struct GlobalTile<T, const ROWS: u32, const COLUMNS: u32, O = RowMajor> {
    pub(super) matrix: Matrix<T, O>,
    /// Of its first element.
    pub(super) row: u32,
    pub(super) column: u32,
    pub(super) is_shared: bool,
    /// Whether the elements around it may be read too.
    pub(super) has_surroundings: bool,
}

impl<T, const ROWS: u32, const COLUMNS: u32, O> GlobalTile<T, ROWS, COLUMNS, O> {
    /// Says that the other block fills the same place of a [`Paired`](crate::Paired) stage with this same tile, and
    /// says so too. If it does not, the kernel panics at its end. In any other pipe, and for a tile that is no multiple
    /// of 16 KiB, it changes nothing.
    pub fn shared_if(self, condition: bool) -> Self {
        Self { is_shared: condition, ..self }
    }
}

impl<T: Float, const ROWS: u32, const N: u32, O: Order> ReadPair<N> for GlobalTile<T, ROWS, N, O> {
    #[inline]
    fn pair(&self, at: Pair) -> [f32; 2] {
        if at.index == 64 {
            // ptxas would start all the loads of a wide tile at once, and spill to make room for them.
            global::part_loads();
        }
        let (row, column) = (self.row + at.row_among::<ROWS>(), self.column + at.column);
        [self.matrix.get(row, column).widen(), self.matrix.get(row, column + 1).widen()]
    }
}
