//! Views of up to four dimensions, for reading.

use super::{GlobalTile, Matrix};
use crate::raw::RawMatrix;
use crate::{Element, Message};

/// Matrices of one shape along two more axes, with any strides, that no task writes. Each is a **plane**.
///
/// Whatever lies outside a plane reads as zero, even where the next one follows in memory. A view of fewer
/// dimensions has a length of 1 along its first axes.
#[derive(Clone, Copy, Message)]
#[message(whole)]
pub struct Tensor<T: Element> {
    /// Its tensor map is that of all planes.
    first: Matrix<T>,
    planes: [u32; 2],
    /// Bytes from one plane to the next.
    strides: [u64; 2],
}

impl<T: Element> Tensor<T> {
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
        plane @ [outer, inner]: [u32; 2],
        row: u32,
        column: u32,
    ) -> TensorTile<T, ROWS, COLUMNS> {
        let (mut matrix, offset) = (self.first, |index, stride| u64::from(index).wrapping_mul(stride));
        let RawMatrix { address, rows, .. } = &mut matrix.raw;
        *address =
            address.wrapping_add(offset(outer, self.strides[0])).wrapping_add(offset(inner, self.strides[1]));
        *rows *= u32::from((outer < self.planes[0]) & (inner < self.planes[1]));
        TensorTile { tile: matrix.tile(row, column), plane }
    }
}

/// A tile of a [`Tensor`]: a [`Source`](crate::Source) for a stage.
#[derive(Clone, Copy)]
pub struct TensorTile<T, const ROWS: u32, const COLUMNS: u32> {
    pub(crate) tile: GlobalTile<T, ROWS, COLUMNS>,
    pub(crate) plane: [u32; 2],
}
