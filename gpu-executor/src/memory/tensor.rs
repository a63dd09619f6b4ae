//! Views of up to four dimensions, for reading.

use core::ops::Range;

use super::matrix::OUTSIDE;
use super::{GlobalTile, Matrix, RowMajor};
use crate::raw::RawMatrix;
use crate::raw::arch::BOX_ROWS;
use crate::raw::message::fingerprint;
use crate::{Element, Message};

/// Matrices of one shape along two more axes, with any strides, that no task writes. Each is a **plane**.
///
/// Whatever lies outside a plane reads as zero, even where the next one follows in memory. A view of fewer
/// dimensions has a length of 1 along its first axes. `BOX` is as for a [`Matrix`].
#[derive(Clone, Copy)]
pub struct Tensor<T: Element, const BOX: u32 = BOX_ROWS> {
    /// Its tensor map is that of all planes.
    first: Matrix<T, RowMajor, BOX>,
    planes: [u32; 2],
    /// Bytes from one plane to the next.
    strides: [u64; 2],
}

type Fields<T, const BOX: u32> = (Matrix<T, RowMajor, BOX>, [u32; 2], [u64; 2]);

// SAFETY: the words are those of its fields.
unsafe impl<T: Element, const BOX: u32> Message for Tensor<T, BOX> {
    type Wire = Tensor<T>;
    const WORDS: u32 = Fields::<T, BOX>::WORDS;
    const COPY: bool = true;
    const FINGERPRINT: u64 = fingerprint("Tensor", &[Fields::<T, BOX>::FINGERPRINT]);
    const BOX_ROWS: u32 = BOX;

    fn encode(&self, put: &mut impl FnMut(u32)) {
        (self.first, self.planes, self.strides).encode(put);
    }

    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
        // SAFETY: the caller's promise.
        let (first, planes, strides) = unsafe { Fields::decode(next) };
        Self { first, planes, strides }
    }

    unsafe fn arrive(&self, is_late: bool) {
        // SAFETY: the caller's promise.
        unsafe { self.first.arrive(is_late) };
    }
}

impl<T: Element, const BOX: u32> Tensor<T, BOX> {
    /// How many planes it has along its first two axes.
    pub fn planes(self) -> [u32; 2] {
        self.planes
    }

    /// How many rows each plane has.
    pub fn rows(self) -> u32 {
        self.first.rows()
    }

    /// How many columns each plane has.
    pub fn columns(self) -> u32 {
        self.first.columns()
    }

    /// A tile of one plane, as [`Matrix::tile`] gives it.
    pub fn tile<const ROWS: u32, const COLUMNS: u32>(
        self,
        plane: [u32; 2],
        row: u32,
        column: u32,
    ) -> TensorTile<T, ROWS, COLUMNS> {
        TensorTile { tile: self.plane(plane).tile(row, column), plane }
    }

    /// The tile that starts at the first of these `rows`, and has zeros from their end on, whatever the plane holds there.
    /// One that is so cut short is copied by lanes.
    pub fn tile_within<const ROWS: u32, const COLUMNS: u32>(
        self,
        plane: [u32; 2],
        rows: Range<u32>,
        column: u32,
    ) -> TensorTile<T, ROWS, COLUMNS> {
        let mut tile = self.plane(plane).tile(0, column);
        tile.row = if rows.is_empty() { OUTSIDE } else { rows.start.min(OUTSIDE) };
        let is_cut = (tile.row < rows.end) & (rows.end < self.rows().min(tile.row + ROWS));
        let RawMatrix { map, rows: height, .. } = &mut tile.matrix.raw;
        (*map, *height) = (if is_cut { 0 } else { *map }, rows.end.min(*height));
        TensorTile { tile, plane }
    }

    fn plane(self, [outer, inner]: [u32; 2]) -> Matrix<T, RowMajor, BOX> {
        let (mut matrix, offset) = (self.first, |index, stride| u64::from(index).wrapping_mul(stride));
        let RawMatrix { address, rows, .. } = &mut matrix.raw;
        *address =
            address.wrapping_add(offset(outer, self.strides[0])).wrapping_add(offset(inner, self.strides[1]));
        *rows *= u32::from((outer < self.planes[0]) & (inner < self.planes[1]));
        matrix
    }
}

/// A tile of a [`Tensor`]: a [`Source`](crate::Source) for a stage.
#[derive(Clone, Copy)]
pub struct TensorTile<T, const ROWS: u32, const COLUMNS: u32> {
    pub(crate) tile: GlobalTile<T, ROWS, COLUMNS>,
    pub(crate) plane: [u32; 2],
}

impl<T, const ROWS: u32, const COLUMNS: u32> TensorTile<T, ROWS, COLUMNS> {
    /// As [`GlobalTile::streamed_if`].
    pub fn streamed_if(self, condition: bool) -> Self {
        Self { tile: self.tile.streamed_if(condition), ..self }
    }
}
