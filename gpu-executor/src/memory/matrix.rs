//! Matrices in global memory, for reading.

use core::marker::PhantomData;

use gpu_executor_abi::TensorMap;

use crate::raw::arch::{self, BOX_ROWS, Lanes, copy};
use crate::raw::message::fingerprint;
use crate::raw::{RawMatrix, RawTile};
use crate::{Element, Message, Order, RowMajor, Scalar};

/// No matrix reaches this far. TMA's coordinates are signed, and it faults on a store to a negative one.
pub(super) const OUTSIDE: u32 = (1 << 31) - 1024;

/// A matrix that no task writes. Whatever lies outside it reads as zero.
///
/// TMA moves **boxes** of `BOX` rows in memory, which is a multiple of 8, up to 256. With any but 64, its tiles must be whole
/// boxes, and it must be an argument of its own: inside another it is copied by lanes.
#[derive(Clone, Copy)]
pub struct Matrix<T, O = RowMajor, const BOX: u32 = BOX_ROWS> {
    /// As it lies in memory. Its elements, and its tensor map, last until the kernel ends.
    pub(crate) raw: RawMatrix,
    kinds: PhantomData<(T, O)>,
}

impl<T: Element, O: Order, const BOX: u32> Matrix<T, O, BOX> {
    /// How many rows it has.
    pub fn rows(self) -> u32 {
        O::stored(self.raw.rows, self.raw.columns).0
    }

    /// How many columns it has.
    pub fn columns(self) -> u32 {
        O::stored(self.raw.rows, self.raw.columns).1
    }

    /// The transpose. Nothing moves.
    pub fn t(self) -> Matrix<T, O::Transposed, BOX> {
        Matrix { raw: self.raw, kinds: PhantomData }
    }

    /// The same memory in this order: itself, or its transpose. For code that is generic over the order.
    pub fn in_order<P: Order>(self) -> Matrix<T, P, BOX> {
        Matrix { raw: self.raw, kinds: PhantomData }
    }

    /// A tile of the matrix, cut into tiles of `ROWS` x `COLUMNS`. The indices count tiles, and can be any: a tile
    /// that lies outside is all zeros. For the elements around a tile too, fill a [`Halo`](crate::Halo) from it.
    pub fn tile<const ROWS: u32, const COLUMNS: u32>(
        self,
        row: u32,
        column: u32,
    ) -> GlobalTile<T, ROWS, COLUMNS, O> {
        let first = |index: u32, size: u32| index.min(OUTSIDE / size + 2) * size;
        self.tile_from((first(row, ROWS), first(column, COLUMNS)), true)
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
        let (address, map) = (self.raw.locate::<T>(0, shift).1, if shift == 0 { map } else { 0 });
        let raw = RawMatrix { address, map, columns: columns.saturating_sub(shift), ..self.raw };
        Self { raw, ..self }.tile_from(O::stored(top, left - shift), shift == 0)
    }

    fn tile_from<const ROWS: u32, const COLUMNS: u32>(
        self,
        (row, column): (u32, u32),
        has_surroundings: bool,
    ) -> GlobalTile<T, ROWS, COLUMNS, O> {
        const {
            assert!(
                BOX == BOX_ROWS || if O::COLUMN_MAJOR { COLUMNS } else { ROWS }.is_multiple_of(BOX),
                "a tile's rows in memory must be a multiple of the `BOX` of its matrix"
            )
        };
        let matrix = Matrix { raw: self.raw, kinds: PhantomData };
        GlobalTile { matrix, row, column, box_rows: BOX, is_shared: false, is_reused: None, has_surroundings }
    }

    /// Reads the element at each lane's row and column.
    pub fn gather(self, at: Lanes<(u32, u32)>) -> Lanes<T> {
        arch::per_lane(|lane| self.get(at.at(lane).0, at.at(lane).1))
    }

    /// An element, for a task or in a lane's closure. Unlike [`at`](Matrix::at) it cannot panic, which would slow a loop of MMAs.
    #[inline]
    pub fn get(self, row: u32, column: u32) -> T {
        let (row, column) = O::stored(row, column);
        // SAFETY: no task writes the matrix, and it lasts until the kernel ends.
        T::from_word(unsafe { self.raw.load::<T>(row, column) })
    }
}

impl<T: Element, O: Order> Matrix<T, O> {
    /// # Safety
    ///
    /// These must be the fields of a matrix of `T` that has arrived in this block.
    pub(crate) unsafe fn from_raw(raw: RawMatrix) -> Self {
        Self { raw, kinds: PhantomData }
    }

    /// How it lies in memory, for code on [`raw`](crate::raw).
    pub fn raw(self) -> RawMatrix {
        self.raw
    }

    /// Its first rows alone. A [`load`](Self::load) then has padding for the others. Its tiles are copied by lanes.
    pub fn first_rows(self, rows: u32) -> Self {
        let (rows, columns) = O::stored(rows.min(self.rows()), self.columns());
        Self { raw: RawMatrix { map: 0, rows, columns, ..self.raw }, ..self }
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
unsafe impl<T: Scalar, O: Order, const BOX: u32> Message for Matrix<T, O, BOX> {
    type Wire = Matrix<T, O>;
    const WORDS: u32 = {
        assert!(BOX.is_multiple_of(8) && matches!(BOX, 8..=256), "a box has a multiple of 8 rows, up to 256");
        RawMatrix::WORDS
    };
    const COPY: bool = true;
    const FINGERPRINT: u64 = fingerprint("Matrix", &[T::FINGERPRINT, O::COLUMN_MAJOR as u64, BOX as u64]);
    const BOX_ROWS: u32 = BOX;

    fn encode(&self, put: &mut impl FnMut(u32)) {
        let mark = if BOX == BOX_ROWS { 0 } else { TensorMap::AS_ASKED };
        RawMatrix { map: self.raw.map | mark, ..self.raw }.encode(put);
    }

    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
        // SAFETY: the caller's promise.
        let raw = unsafe { RawMatrix::decode(next) };
        let map = match (BOX, raw.map & TensorMap::AS_ASKED) {
            (BOX_ROWS, _) => raw.map,
            (_, 0) => 0,
            (_, mark) => raw.map ^ mark,
        };
        Self { raw: RawMatrix { map: copy::locate_map(map), ..raw }, kinds: PhantomData }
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
    /// Those of its matrix's tensor map. The compiler knows them.
    pub(crate) box_rows: u32,
    pub(crate) is_shared: bool,
    pub(crate) is_reused: Option<bool>,
    /// Whether the elements around it may be read too.
    pub(crate) has_surroundings: bool,
}

impl<T, const ROWS: u32, const COLUMNS: u32, O> GlobalTile<T, ROWS, COLUMNS, O> {
    /// Has it multicast. That says that the other block fills the same place of a [`Paired`](crate::Paired) stage with this same tile, and
    /// says so too. If it does not, the kernel panics at its end. In any other pipe, and for a tile of one
    /// box, it changes nothing.
    #[doc(alias = "multicast")]
    pub fn shared_if(self, condition: bool) -> Self {
        Self { is_shared: condition, ..self }
    }

    /// Says that nobody reads it after this load, or those beside it in time. Its bytes are then the first to leave L2, which
    /// makes a stream of them from memory faster.
    #[doc(alias = "evict_first")]
    pub fn streamed_if(self, condition: bool) -> Self {
        Self { is_reused: Some(!condition), ..self }
    }

    /// Where it lies, for a [`Source`](crate::Source) of your own.
    pub fn raw(self) -> RawTile {
        let Self { matrix, row, column, box_rows, has_surroundings, .. } = self;
        let map = if box_rows == BOX_ROWS { matrix.raw.map } else { 0 };
        RawTile { matrix: RawMatrix { map, ..matrix.raw }, row, column, has_surroundings }
    }
}
