//! Tiles in shared memory.
//!
//! As it lies in memory, a tile is cut into panels 128 bytes wide. Each panel's rows follow one another,
//! swizzled, so that a panel is a stack of TMA's boxes and the tensor cores can read it.

use core::hint::select_unpredictable;
use core::marker::PhantomData;

use super::{Order, RowMajor};
use crate::Element;
use crate::raw::arch::{self, BOX_ROWS, BOX_WIDTH, Lanes, shared, swizzle};

/// `ROWS` x `COLUMNS` elements in a stage. In memory it has a multiple of 8 rows, each of a multiple of 128 bytes.
pub struct Tile<T, const ROWS: u32, const COLUMNS: u32, O = RowMajor> {
    pub(crate) address: u32,
    pub(crate) kinds: PhantomData<(T, O, *const ())>,
}

impl<T: Element, const ROWS: u32, const COLUMNS: u32, O: Order> Tile<T, ROWS, COLUMNS, O> {
    /// The whole tile.
    pub fn view(&self) -> View<'_, T, ROWS, COLUMNS, O> {
        let panel_bytes = O::stored(ROWS, COLUMNS).0 * BOX_WIDTH;
        View { address: self.address, panel_bytes, origin: (0, 0), kinds: PhantomData }
    }

    /// Part `index` of the tile, cut into parts of `N` rows. `N` is 1 or a multiple of 8, and in a column-major tile of 128 bytes.
    ///
    /// # Panics
    ///
    /// If the tile has no such part.
    pub fn rows<const N: u32>(&self, index: u32) -> View<'_, T, N, COLUMNS, O> {
        const {
            let step = if O::COLUMN_MAJOR { BOX_WIDTH / T::BYTES } else { 8 };
            assert!(
                N == 1 || N.is_multiple_of(step),
                "a part has 1 row or a multiple of 8, and in a column-major tile of 128 bytes"
            );
        };
        assert!(index < ROWS / N, "the tile has no such rows");
        let View { address, panel_bytes, .. } = self.view();
        View { address, panel_bytes, origin: O::stored(index * N, 0), kinds: PhantomData }
    }

    /// Part `index` of the tile, cut into parts of `N` columns, which are a multiple of 128 bytes.
    ///
    /// # Panics
    ///
    /// If the tile has no such part.
    pub fn columns<const N: u32>(&self, index: u32) -> View<'_, T, ROWS, N, O> {
        const { assert!((N * T::BYTES).is_multiple_of(BOX_WIDTH), "a part's rows are a multiple of 128 bytes") };
        assert!(index < COLUMNS / N, "the tile has no such columns");
        let View { address, panel_bytes, .. } = self.view();
        View { address, panel_bytes, origin: O::stored(0, index * N), kinds: PhantomData }
    }
}

/// A borrowed part of a [`Tile`].
#[derive(Clone, Copy)]
pub struct View<'a, T, const ROWS: u32, const COLUMNS: u32, O = RowMajor> {
    address: u32,
    panel_bytes: u32,
    /// Its first element, as a row and column of the tile in memory.
    origin: (u32, u32),
    kinds: PhantomData<(&'a T, O, *const ())>,
}

impl<'a, T: Element, const ROWS: u32, const COLUMNS: u32, O: Order> View<'a, T, ROWS, COLUMNS, O> {
    /// The transpose. Nothing moves.
    pub fn t(self) -> View<'a, T, COLUMNS, ROWS, O::Transposed> {
        View { address: self.address, panel_bytes: self.panel_bytes, origin: self.origin, kinds: PhantomData }
    }

    /// Reads the element at each lane's row and column. One that lies outside the view reads as zero.
    pub fn gather(self, at: Lanes<(u32, u32)>) -> Lanes<T> {
        arch::per_lane(|lane| {
            let (row, column) = *at.at(lane);
            let value = self.get(row % ROWS, column % COLUMNS);
            select_unpredictable((row < ROWS) & (column < COLUMNS), value, T::from_word(0))
        })
    }

    /// The offset of an element in shared memory, for code on [`raw`](crate::raw).
    #[inline]
    pub fn address(self, row: u32, column: u32) -> u32 {
        let (row, column) = O::stored(row, column);
        let (row, byte) = (self.origin.0 + row, (self.origin.1 + column) * T::BYTES);
        self.address + byte / BOX_WIDTH * self.panel_bytes + swizzle(row, byte % BOX_WIDTH)
    }

    /// Calls `f` with the address of each whole box, and its first row and column as they lie in memory. It goes down, then across.
    #[inline]
    pub(crate) fn each_box(self, f: impl FnMut(u32, u32, u32)) {
        self.each_box_of(BOX_ROWS, f);
    }

    /// The same for boxes of this `height`.
    #[inline]
    pub(crate) fn each_box_of(self, height: u32, mut f: impl FnMut(u32, u32, u32)) {
        let (rows, columns) = O::stored(ROWS, COLUMNS);
        for panel in 0..columns * T::BYTES / BOX_WIDTH {
            for stack in 0..rows / height {
                let (row, column) = (stack * height, panel * BOX_WIDTH / T::BYTES);
                let (logical_row, logical_column) = O::stored(row, column);
                f(self.address(logical_row, logical_column), row, column);
            }
        }
    }

    /// The same for the rows that are left below those of 64, as one short box in each panel.
    #[inline]
    pub(crate) fn each_short_box(self, mut f: impl FnMut(u32, u32, u32)) {
        let (rows, columns) = O::stored(ROWS, COLUMNS);
        for panel in 0..columns * T::BYTES / BOX_WIDTH {
            let (row, column) = (rows / BOX_ROWS * BOX_ROWS, panel * BOX_WIDTH / T::BYTES);
            let (logical_row, logical_column) = O::stored(row, column);
            f(self.address(logical_row, logical_column), row, column);
        }
    }

    /// The `wgmma` descriptor of each 32 bytes of its rows, by their first column.
    #[inline]
    pub fn descriptors(self) -> impl Fn(u32) -> u64 + use<T, ROWS, COLUMNS, O> {
        const SWIZZLE_128: u64 = 1 << 62;
        const EIGHT_ROWS: u64 = 8 * BOX_WIDTH as u64;
        let (start, panel_bytes) = ((shared::absolute(self.address(0, 0)) & 0x3ffff) / 16, self.panel_bytes);
        move |k| {
            // The hardware swizzles by address bits, so a step along a row is a plain addition.
            let (row, column) = O::stored(0, k);
            let byte = column * T::BYTES;
            let step = byte / BOX_WIDTH * panel_bytes + row * BOX_WIDTH + byte % BOX_WIDTH;
            u64::from(start + step / 16 + ((panel_bytes / 16) << 16)) | (EIGHT_ROWS / 16) << 32 | SWIZZLE_128
        }
    }

    /// Called by a lane.
    #[inline]
    pub(crate) fn get(self, row: u32, column: u32) -> T {
        let address = self.address(row, column);
        T::from_word(match T::BYTES {
            1 => shared::load_byte(address),
            2 => shared::load_half(address),
            _ => shared::load(address),
        })
    }
}

impl<T: Element, const ROWS: u32, const COLUMNS: u32, O: Order> View<'_, T, ROWS, COLUMNS, O> {
    /// Reads four neighbours in a row of `f32`: a multiple of 8 rows below `row`, and in one of the four runs from
    /// `column` on, which is a multiple of 16. Called by a lane.
    #[inline]
    pub(crate) fn fours(self, row: u32, column: u32) -> impl Fn(u32, u32) -> [f32; 4] {
        // The compiler does not find that all the addresses follow from this one.
        let first = self.address(row, column);
        move |down, run| {
            if !O::COLUMN_MAJOR {
                shared::load_four((first ^ (run * 16)) + down * BOX_WIDTH).map(f32::from_bits)
            } else {
                [0, 1, 2, 3].map(|offset| {
                    f32::from_bits(self.get(row + down, column + run * 4 + offset).to_raw() as u32)
                })
            }
        }
    }
}
