//! Tiles as stages, and the copies that fill them from global memory.

use core::hint::select_unpredictable;
use core::marker::PhantomData;

use crate::pipe::Filling;
use crate::raw::arch::{self, BOX_ROWS, BOX_WIDTH, Corner, Lane, copy, pair, shared, swizzle};
use crate::task::{Place, Size};
use crate::{Contents, Element, GlobalTile, Matrix, Order, Source, TensorTile, Tile, View, Warp, unroll};

// SAFETY: it only reads its own bytes, and only while it is borrowed.
unsafe impl<T: Element, const ROWS: u32, const COLUMNS: u32, O: Order> Contents
    for Tile<T, ROWS, COLUMNS, O>
{
    const SIZE: Size = {
        let (rows, columns) = if O::COLUMN_MAJOR { (COLUMNS, ROWS) } else { (ROWS, COLUMNS) };
        const_panic::concat_assert!(
            rows.is_multiple_of(8) && (columns * T::BYTES).is_multiple_of(BOX_WIDTH) && ROWS * COLUMNS > 0,
            "a tile cannot be ",
            ROWS,
            " x ",
            COLUMNS,
            ": in memory it needs a multiple of 8 rows, each of a multiple of ",
            BOX_WIDTH / T::BYTES,
            " elements"
        );
        Size::tiles(ROWS * COLUMNS * T::BYTES)
    };
    const COPY: bool = true;

    fn at(place: Place) -> Self {
        Self { address: place.tiles, kinds: PhantomData }
    }
}

// SAFETY: it writes all that will be read, and tells `filling` of its copies.
unsafe impl<T: Element, const ROWS: u32, const COLUMNS: u32> Source<Tile<T, ROWS, COLUMNS>, Warp>
    for TensorTile<T, ROWS, COLUMNS>
{
    fn fill_stage(self, tile: &Tile<T, ROWS, COLUMNS>, filling: &mut Filling) {
        self.tile.load(Some(self.plane), tile.view(), filling);
    }
}

// SAFETY: it writes all that will be read, and tells `filling` of its copies.
unsafe impl<T: Element, const ROWS: u32, const COLUMNS: u32, O: Order> Source<Tile<T, ROWS, COLUMNS, O>, Warp>
    for GlobalTile<T, ROWS, COLUMNS, O>
{
    fn fill_stage(self, tile: &Tile<T, ROWS, COLUMNS, O>, filling: &mut Filling) {
        self.load(None, tile.view(), filling);
    }
}

// SAFETY: it writes all that will be read, and tells `filling` of its copies.
unsafe impl<T: Element, const ROWS: u32, const COLUMNS: u32, const PART: u32, const PARTS: usize>
    Source<Tile<T, ROWS, COLUMNS>, Warp> for [GlobalTile<T, PART, COLUMNS>; PARTS]
{
    fn fill_stage(self, tile: &Tile<T, ROWS, COLUMNS>, filling: &mut Filling) {
        load_parts::<T, ROWS, COLUMNS, PART, PARTS>(|part| (None, self[part]), tile, filling);
    }
}

// SAFETY: it writes all that will be read, and tells `filling` of its copies.
unsafe impl<T: Element, const ROWS: u32, const COLUMNS: u32, const PART: u32, const PARTS: usize>
    Source<Tile<T, ROWS, COLUMNS>, Warp> for [TensorTile<T, PART, COLUMNS>; PARTS]
{
    fn fill_stage(self, tile: &Tile<T, ROWS, COLUMNS>, filling: &mut Filling) {
        load_parts::<T, ROWS, COLUMNS, PART, PARTS>(
            |part| (Some(self[part].plane), self[part].tile),
            tile,
            filling,
        );
    }
}

/// Fills a tile from the top down.
#[inline]
pub(super) fn load_parts<
    T: Element,
    const ROWS: u32,
    const COLUMNS: u32,
    const PART: u32,
    const PARTS: usize,
>(
    part: impl Fn(usize) -> (Option<[u32; 2]>, GlobalTile<T, PART, COLUMNS>),
    tile: &Tile<T, ROWS, COLUMNS>,
    filling: &mut Filling,
) {
    const {
        assert!(
            PART > 1 && PART as usize * PARTS == ROWS as usize,
            "the parts must have as many rows as the stage"
        )
    };
    // A loop would put the parts in local memory.
    let parts: [_; PARTS] = unroll(part);
    // Each jump over the lanes' code would miss the cache of instructions.
    if parts.iter().fold(true, |all, (_, part)| all & part.goes_by_tma()) {
        filling.may_copy = true;
        unroll::<_, PARTS>(|index| {
            parts[index].1.load_by_tma(parts[index].0, tile.rows(index as u32), filling)
        });
    } else if PARTS <= 2 || PART < BOX_ROWS {
        unroll::<_, PARTS>(|index| parts[index].1.load(parts[index].0, tile.rows(index as u32), filling));
    } else {
        // For whole boxes that code is long, so the parts move along past one copy of it.
        let mut parts = parts;
        for index in 0..arch::opaque(PARTS as u32) {
            parts[0].1.load(parts[0].0, tile.rows(index % PARTS as u32), filling);
            parts = unroll(|index| parts[(index + 1).min(PARTS - 1)]);
        }
    }
}

impl<T: Element, const ROWS: u32, const COLUMNS: u32, O: Order> GlobalTile<T, ROWS, COLUMNS, O> {
    /// With a `plane`, the matrix is that one of a tensor, and has the tensor's map.
    ///
    /// The lanes copy the rows that fill no box, or with no map all.
    #[inline]
    pub(crate) fn load(
        self,
        plane: Option<[u32; 2]>,
        tile: View<T, ROWS, COLUMNS, O>,
        filling: &mut Filling,
    ) {
        let ((top, left), (rows, columns)) = (O::stored(self.row, self.column), O::stored(ROWS, COLUMNS));
        filling.may_copy |= rows >= self.box_rows.min(BOX_ROWS);
        if rows >= self.box_rows && self.matrix.raw.map != 0 {
            self.load_by_tma(plane, tile, filling);
            if rows.is_multiple_of(self.box_rows) {
                return;
            }
        } else if rows >= BOX_ROWS {
            self.load_without_map(tile);
        }
        let (rest, is_aligned) = (rows % BOX_ROWS, self.matrix.is_aligned());
        if rest > 0 {
            tile.each_short_box(|to, row, column| match is_aligned {
                true => load_by_units(self.matrix, (to, rest), top + row, left + column),
                false => load_by_lanes(self.matrix, (to, rest), |down| top + row + down, left + column),
            });
        }
        if is_aligned && (filling.is_unfenced || T::BYTES == 4 || arch::is_portable()) {
            let by_lanes = if self.matrix.raw.map == 0 { rows } else { rest };
            filling.expect_cp_async(by_lanes * columns * T::BYTES);
            arch::sync_warp();
        } else {
            // Hopper's tensor cores may read it, for which a fence must follow the copies.
            copy::wait_units();
            copy::fence_shared();
        }
    }

    /// Whether all of it does.
    #[inline]
    fn goes_by_tma(self) -> bool {
        O::stored(ROWS, COLUMNS).0.is_multiple_of(self.box_rows) & (self.matrix.raw.map != 0)
    }

    /// Its whole boxes of 64 rows.
    #[inline]
    fn load_without_map(self, tile: View<T, ROWS, COLUMNS, O>) {
        let (size, (top, left)) = (O::stored(ROWS, COLUMNS), O::stored(self.row, self.column));
        let is_aligned = self.matrix.is_aligned();
        // The portable path has no maps. Asking for it any earlier slows a small GEMM on Hopper.
        if arch::is_portable() && is_aligned & is_inside(self.matrix, (top, left), size) {
            return load_whole(self.matrix, tile, top, left);
        }
        tile.each_box(|to, row, column| match is_aligned {
            true => load_by_units(self.matrix, (to, BOX_ROWS), top + row, left + column),
            false => load_by_lanes(self.matrix, (to, BOX_ROWS), |down| top + row + down, left + column),
        });
    }

    #[inline]
    fn load_by_tma(self, plane: Option<[u32; 2]>, tile: View<T, ROWS, COLUMNS, O>, filling: &mut Filling) {
        let (size, (top, left)) = (O::stored(ROWS, COLUMNS), O::stored(self.row, self.column));
        let (map, height, bytes) = (self.matrix.raw.map, self.box_rows, self.box_rows * BOX_WIDTH);
        let load = |[to, row, column]: [u32; 3], barrier| {
            // SAFETY: the block acquired the matrix's map when the matrix arrived.
            unsafe {
                copy::load(
                    to,
                    map,
                    Corner { plane, row: top + row, column: left + column },
                    self.is_reused,
                    barrier,
                )
            }
        };
        let boxes = size.0 / height * (size.1 * T::BYTES / BOX_WIDTH);
        if let Some(partner_bytes) = filling.partner_bytes.as_mut().filter(|_| self.is_shared & (boxes > 1)) {
            let (is_odd, mut even) = (arch::block() % 2 == 1, None);
            tile.each_box_of(height, |to, row, column| {
                let Some(first) = even.take() else { return even = Some([to, row, column]) };
                let [to, row, column] =
                    [0, 1, 2].map(|at| select_unpredictable(is_odd, [to, row, column][at], first[at]));
                // SAFETY: as above.
                unsafe { pair::load(to, map, (top + row, left + column), self.is_reused, filling.barrier) };
            });
            // Each block loads an odd box for itself.
            even.inspect(|&last| load(last, filling.barrier));
            *partner_bytes += boxes / 2 * bytes;
            filling.bytes += boxes.div_ceil(2) * bytes;
            return filling.note_shared([map as u32, top, left, tile.address(0, 0)]);
        }
        tile.each_box_of(height, |to, row, column| load([to, row, column], filling.barrier));
        filling.bytes += boxes * bytes;
    }
}

fn is_inside<T: Element>(matrix: Matrix<T, impl Order>, (top, left): (u32, u32), size: (u32, u32)) -> bool {
    matrix.raw.rows.saturating_sub(top) >= size.0 && matrix.raw.columns.saturating_sub(left) >= size.1
}

/// Starts to load a tile that lies inside an aligned matrix. One warp's instructions are the limit of a portable GEMM,
/// and this takes about three for each 512 bytes.
#[inline]
fn load_whole<T: Element, const ROWS: u32, const COLUMNS: u32, O: Order>(
    matrix: Matrix<T, O>,
    tile: View<T, ROWS, COLUMNS, O>,
    top: u32,
    left: u32,
) {
    arch::per_lane(|lane| {
        let mut units = Units::of(lane, matrix, top, left);
        let corner = units.address;
        tile.each_box(|to, row, column| {
            if row == 0 {
                units.address = corner.wrapping_add((column * T::BYTES).into());
            }
            seq_macro::seq!(TURN in 0..16 { units.load(to, TURN, None); });
        });
    });
}

/// Starts to load a box of this `height` from an aligned matrix without TMA, as from a request's payload.
#[inline]
fn load_by_units<T: Element>(matrix: Matrix<T, impl Order>, (to, height): (u32, u32), top: u32, left: u32) {
    let (rows, columns) = (matrix.raw.rows.saturating_sub(top), matrix.raw.columns.saturating_sub(left));
    // A unit that may be cut short takes four times the instructions.
    let is_whole = is_inside(matrix, (top, left), (height, BOX_WIDTH / T::BYTES));
    arch::per_lane(|lane| {
        let mut units = Units::of(lane, matrix, top, left);
        if is_whole {
            seq_macro::seq!(TURN in 0..16 { if TURN < height / 4 { units.load(to, TURN, None); } });
        } else {
            let bytes = columns.saturating_sub(units.byte / T::BYTES).min(16 / T::BYTES) * T::BYTES;
            for turn in 0..arch::opaque(height) / 4 {
                units.load(to, turn, Some(if units.row + turn * 4 < rows { bytes } else { 0 }));
            }
        }
    });
}

/// A lane's 16 bytes in each four rows of a tile, from the top down.
struct Units {
    row: u32,
    byte: u32,
    address: u64,
    step: u64,
}

impl Units {
    #[inline]
    fn of<T: Element>(lane: Lane, matrix: Matrix<T, impl Order>, top: u32, left: u32) -> Self {
        // Or all the places would be worked out ahead of a loader's loops, and crowd its few registers.
        let index = arch::opaque(lane.index());
        let (row, byte) = (index / 8, index % 8 * 16);
        let address = matrix.locate(top + row, left + byte / T::BYTES).1;
        Self { row, byte, address, step: u64::from(matrix.raw.stride) * u64::from(4 * T::BYTES) }
    }

    /// Starts to load the next unit, which has this `turn` in its box at `to`.
    #[inline]
    fn load(&mut self, to: u32, turn: u32, bytes: Option<u32>) {
        let place = (swizzle(self.row, self.byte) ^ (turn % 2 * 64)) + turn * 4 * BOX_WIDTH;
        // SAFETY: only elements inside the matrix are read, and boxes start at multiples of 16 bytes.
        unsafe { copy::load_unit(to + place, self.address, bytes) };
        self.address = copy::advance(self.address, self.step);
    }
}

/// Loads a box of a matrix that TMA cannot address. Each lane moves one word of each row, and `source`
/// tells the warp which of the matrix's that is.
pub(crate) fn load_by_lanes<T: Element>(
    matrix: Matrix<T, impl Order>,
    (to, height): (u32, u32),
    source: impl Fn(u32) -> u32,
    left: u32,
) {
    // Loads come four at a time, so that their latencies overlap.
    const AT_ONCE: u32 = 4;
    for first in (0..arch::opaque(height)).step_by(AT_ONCE as usize) {
        let sources: [u32; AT_ONCE as usize] = unroll(|row| source(first + row as u32));
        arch::per_lane(|lane| {
            let column = left + lane.index() * 4 / T::BYTES;
            let words: [u32; AT_ONCE as usize] =
                core::array::from_fn(|row| matrix.load_word(sources[row], column));
            for (row, word) in (first..).zip(words) {
                shared::store(to + swizzle(row, lane.index() * 4), word);
            }
        });
    }
}
