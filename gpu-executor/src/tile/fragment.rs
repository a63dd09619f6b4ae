//! What can be read as a register tile.

use crate::raw::arch::{global, shared};
use crate::tile::RowLayout;
use crate::tile::layout::Pair;
use crate::tile::register::ReadPair;
use crate::{Element, GlobalTile, Order, Row, Run, View};

impl<T: Element, const ROWS: u32, const N: u32, O: Order, L: RowLayout> ReadPair<N, L>
    for GlobalTile<T, ROWS, N, O>
{
    type Value = T::Wide;

    #[inline]
    fn pair(&self, at: Pair) -> [T::Wide; 2] {
        if at.index == 64 {
            // ptxas would start all the loads of a wide tile at once, and spill to make room for them.
            global::part_loads();
        }
        let (row, column) = (self.row + at.row_among::<ROWS, L>(), self.column + at.column);
        [self.matrix.get(row, column).to_wide(), self.matrix.get(row, column + 1).to_wide()]
    }
}

impl<const N: u32, L> ReadPair<N, L> for Run<f32, N> {
    type Value = f32;

    #[inline]
    fn pair(&self, at: Pair) -> [f32; 2] {
        [self.get(at.column), self.get(at.column + 1)]
    }
}

impl<T: Element, const ROWS: u32, const N: u32, O: Order, L: RowLayout> ReadPair<N, L>
    for View<'_, T, ROWS, N, O>
{
    type Value = T::Wide;

    #[inline]
    fn pair(&self, at: Pair) -> [T::Wide; 2] {
        let row = at.row_among::<ROWS, L>();
        if T::BYTES == 2 && !O::COLUMN_MAJOR {
            let word = shared::load(self.address(row, at.column));
            [word, word >> 16].map(|half| T::from_word(half).to_wide())
        } else {
            [0, 1].map(|offset| self.get(row, at.column + offset).to_wide())
        }
    }
}

impl<const N: u32, L> ReadPair<N, L> for &Row<N> {
    type Value = f32;

    #[inline]
    fn pair(&self, at: Pair) -> [f32; 2] {
        self.two(at.column)
    }
}
