//! What can be read as a register tile.

use crate::raw::arch::{global, shared};
use crate::tile::register::{Pair, ReadPair};
use crate::{Float, GlobalTile, Order, Row, Run, View};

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

impl<const N: u32> ReadPair<N> for Run<f32, N> {
    #[inline]
    fn pair(&self, at: Pair) -> [f32; 2] {
        [self.get(at.column), self.get(at.column + 1)]
    }
}

impl<T: Float, const ROWS: u32, const N: u32, O: Order> ReadPair<N> for View<'_, T, ROWS, N, O> {
    #[inline]
    fn pair(&self, at: Pair) -> [f32; 2] {
        let row = at.row_among::<ROWS>();
        if T::BYTES == 2 && !O::COLUMN_MAJOR {
            let word = shared::load(self.address(row, at.column));
            [word, word >> 16].map(|half| T::from_word(half).widen())
        } else {
            [0, 1].map(|offset| self.get(row, at.column + offset).widen())
        }
    }
}

impl<const N: u32> ReadPair<N> for &Row<N> {
    #[inline]
    fn pair(&self, at: Pair) -> [f32; 2] {
        self.two(at.column)
    }
}
