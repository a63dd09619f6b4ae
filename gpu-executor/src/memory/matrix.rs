//! Matrices in global memory, for reading.

use core::marker::PhantomData;

use crate::raw::arch::{self, Lanes, copy};
use crate::raw::message::fingerprint;
use crate::raw::{RawMatrix, RawTile};
use crate::{Element, Message, Order, RowMajor, Scalar};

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

    /// The same memory in this order: itself, or its transpose. For code that is generic over the order.
    pub fn in_order<P: Order>(self) -> Matrix<T, P> {
        Matrix { raw: self.raw, kinds: PhantomData }
    }

    /// How it lies in memory, for code on [`raw`](crate::raw).
    pub fn raw(self) -> RawMatrix {
        self.raw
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

    /// The tile whose first element is at this row and column. TMA loads it if that lies a multiple of 16 bytes into a row in memory.
    pub fn tile_at<const ROWS: u32, const COLUMNS: u32>(
        self,
        row: u32,
        column: u32,
    ) -> GlobalTile<T, ROWS, COLUMNS, O> {
        let (top, left) = O::stored(row.min(1 << 31), column.min(1 << 31));
        // Otherwise it is an aligned tile of an unaligned matrix.
        let (shift, RawMatrix { map, columns, .. }) = (left % (16 / T::BYTES), self.raw);
        let (address, map) = (self.locate(0, shift).1, if shift == 0 { map } else { 0 });
        let matrix = Self {
            raw: RawMatrix { address, map, columns: columns.saturating_sub(shift), ..self.raw },
            ..self
        };
        let (row, column) = O::stored(top, left - shift);
        GlobalTile { matrix, row, column, is_shared: false, has_surroundings: shift == 0 }
    }

    /// Reads the element at each lane's row and column.
    pub fn gather(self, at: Lanes<(u32, u32)>) -> Lanes<T> {
        arch::per_lane(|lane| self.get(at.at(lane).0, at.at(lane).1))
    }

    /// Called by a lane.
    #[inline]
    pub(crate) fn get(self, row: u32, column: u32) -> T {
        let (row, column) = O::stored(row, column);
        // SAFETY: no task writes the matrix, and it lasts until the kernel ends.
        T::from_word(unsafe { self.raw.load::<T>(row, column) })
    }

    /// See [`RawMatrix::load_word`].
    #[inline]
    pub(crate) fn load_word(self, row: u32, column: u32) -> u32 {
        // SAFETY: as for one element.
        unsafe { self.raw.load_word::<T>(row, column) }
    }

    #[inline]
    pub(crate) fn is_aligned(self) -> bool {
        self.raw.is_aligned::<T>()
    }

    #[inline]
    pub(crate) fn locate(self, row: u32, column: u32) -> (bool, u64) {
        self.raw.locate::<T>(row, column)
    }
}

// SAFETY: the words are those of its one field.
unsafe impl<T: Scalar, O: Order> Message for Matrix<T, O> {
    type Wire = Self;
    const WORDS: u32 = RawMatrix::WORDS;
    const COPY: bool = true;
    const FINGERPRINT: u64 = fingerprint("Matrix", &[T::FINGERPRINT, O::COLUMN_MAJOR as u64]);

    fn encode(&self, put: &mut impl FnMut(u32)) {
        self.raw.encode(put);
    }

    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
        // SAFETY: the caller's promise.
        let raw = unsafe { RawMatrix::decode(next) };
        Self { raw: RawMatrix { map: copy::locate_map(raw.map), ..raw }, kinds: PhantomData }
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
    pub(crate) matrix: Matrix<T, O>,
    /// Of its first element.
    pub(crate) row: u32,
    pub(crate) column: u32,
    pub(crate) is_shared: bool,
    /// Whether the elements around it may be read too.
    pub(crate) has_surroundings: bool,
}

impl<T, const ROWS: u32, const COLUMNS: u32, O> GlobalTile<T, ROWS, COLUMNS, O> {
    /// Has it multicast. That says that the other block fills the same place of a [`Paired`](crate::Paired) stage with this same tile, and
    /// says so too. If it does not, the kernel panics at its end. In any other pipe, and for a tile that is no multiple
    /// of 16 KiB, it changes nothing.
    #[doc(alias = "multicast")]
    pub fn shared_if(self, condition: bool) -> Self {
        Self { is_shared: condition, ..self }
    }

    /// Where it lies, for a [`Source`](crate::Source) of your own.
    pub fn raw(self) -> RawTile {
        let Self { matrix, row, column, has_surroundings, .. } = self;
        RawTile { matrix: matrix.raw, row, column, has_surroundings }
    }
}
