//! Stages that are filled from rows which lie anywhere in a matrix.
//!
//! TMA moves only neighbouring rows, so the lanes copy these. The tensor cores need a fence after such
//! copies. The sender would have to wait for them to land first, so the receivers supply it.

use core::hint::select_unpredictable;
use core::ops::Deref;

use super::load::{load_by_lanes, load_parts};
use crate::pipe::Filling;
use crate::raw::arch::{self, Lanes, copy, swizzle};
use crate::task::{Place, Size};
use crate::{Contents, Element, GlobalTile, Matrix, Source, TensorTile, Tile, Warp, unroll};

/// 64 rows of a [`Matrix`], in any order.
#[derive(Clone, Copy)]
pub struct Picked<T> {
    matrix: Matrix<T>,
    rows: [Lanes<u32>; 2],
}

impl<T: Element> Matrix<T> {
    /// The rows that the lanes name: the first 32, and the rest. One that lies outside reads as zero.
    pub fn pick(self, _: Warp, rows: [Lanes<u32>; 2]) -> Picked<T> {
        Picked { matrix: self, rows }
    }
}

impl<T: Element> Picked<T> {
    /// Part `column` of them, cut into parts of `COLUMNS`.
    pub fn tile<const COLUMNS: u32>(self, column: u32) -> PickedTile<T, COLUMNS> {
        PickedTile { picked: self, left: self.matrix.tile::<64, COLUMNS>(0, column).column }
    }

    /// Each lane moves 16 bytes of every fourth row.
    fn load_by_units(self, to: u32, left: u32) {
        let columns = self.matrix.columns().saturating_sub(left);
        unroll::<_, 16>(|turn| {
            let own = |lane: arch::Lane| turn as u32 * 4 + lane.index() / 8;
            let sources = arch::shuffle(self.rows[turn / 8], arch::per_lane(own));
            arch::per_lane(|lane| {
                let (source, byte) = (*sources.at(lane), lane.index() % 8 * 16);
                let bytes = columns.saturating_sub(byte / T::BYTES).min(16 / T::BYTES) * T::BYTES;
                let bytes = select_unpredictable(source < self.matrix.rows(), bytes, 0);
                let address = self.matrix.locate(source, left + byte / T::BYTES).1;
                // SAFETY: only elements inside the matrix are read, and boxes start at multiples of 16 bytes.
                unsafe { copy::load_unit(to + swizzle(own(lane), byte), address, Some(bytes)) };
            });
        });
    }
}

/// Some columns of [`Picked`] rows: a [`Source`](crate::Source) for a [`Gathered`] stage.
#[derive(Clone, Copy)]
pub struct PickedTile<T, const COLUMNS: u32> {
    picked: Picked<T>,
    left: u32,
}

/// A [`Tile`] in a stage whose sender does not wait for what its lanes copy, such as rows that fill no box. With 64 rows, it can
/// be filled from [`Picked`] ones.
pub struct Gathered<T, const COLUMNS: u32, const ROWS: u32 = 64>(Tile<T, ROWS, COLUMNS>);

impl<T, const COLUMNS: u32, const ROWS: u32> Deref for Gathered<T, COLUMNS, ROWS> {
    type Target = Tile<T, ROWS, COLUMNS>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

// SAFETY: it only reads its own bytes, and only while it is borrowed.
unsafe impl<T: Element, const COLUMNS: u32, const ROWS: u32> Contents for Gathered<T, COLUMNS, ROWS> {
    const SIZE: Size = Tile::<T, ROWS, COLUMNS>::SIZE;
    const COPY: bool = true;
    const UNFENCED: bool = true;

    fn at(place: Place) -> Self {
        Self(Tile::at(place))
    }
}

// SAFETY: it writes all that will be read, and tells `filling` of its copies.
unsafe impl<T: Element, const COLUMNS: u32, const ROWS: u32> Source<Gathered<T, COLUMNS, ROWS>, Warp>
    for GlobalTile<T, ROWS, COLUMNS>
{
    fn fill_stage(self, stage: &Gathered<T, COLUMNS, ROWS>, filling: &mut Filling) {
        self.load(None, stage.view(), filling);
    }
}

// SAFETY: it writes all that will be read, and tells `filling` of its copies.
unsafe impl<T: Element, const COLUMNS: u32, const ROWS: u32, const PART: u32, const PARTS: usize>
    Source<Gathered<T, COLUMNS, ROWS>, Warp> for [GlobalTile<T, PART, COLUMNS>; PARTS]
{
    fn fill_stage(self, stage: &Gathered<T, COLUMNS, ROWS>, filling: &mut Filling) {
        load_parts::<T, ROWS, COLUMNS, PART, PARTS>(|part| (None, self[part]), stage, filling);
    }
}

// SAFETY: it writes all that will be read, and tells `filling` of its copies.
unsafe impl<T: Element, const COLUMNS: u32, const ROWS: u32, const PART: u32, const PARTS: usize>
    Source<Gathered<T, COLUMNS, ROWS>, Warp> for [TensorTile<T, PART, COLUMNS>; PARTS]
{
    fn fill_stage(self, stage: &Gathered<T, COLUMNS, ROWS>, filling: &mut Filling) {
        load_parts::<T, ROWS, COLUMNS, PART, PARTS>(
            |part| (Some(self[part].plane), self[part].tile),
            stage,
            filling,
        );
    }
}

// SAFETY: it writes all that will be read, and tells `filling` of its copies.
unsafe impl<T: Element, const COLUMNS: u32> Source<Gathered<T, COLUMNS>, Warp> for PickedTile<T, COLUMNS> {
    fn fill_stage(self, stage: &Gathered<T, COLUMNS>, filling: &mut Filling) {
        let Self { picked, left } = self;
        if picked.matrix.is_aligned() {
            stage.view().each_box(|to, _, column| picked.load_by_units(to, left + column));
            filling.expect_cp_async(64 * COLUMNS * T::BYTES);
        } else {
            let source = |row| arch::broadcast(if row < 32 { picked.rows[0] } else { picked.rows[1] }, row);
            stage
                .view()
                .each_box(|to, _, column| load_by_lanes(picked.matrix, (to, 64), source, left + column));
        }
    }
}
