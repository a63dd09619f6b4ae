//! The order in which blocks go through the tiles of an output.

use crate::raw::arch;
use crate::{Group, Plain};

/// A tile's place in its matrix, counted in tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Plain)]
pub struct TileIndex {
    /// From the top.
    pub row: u32,
    /// From the left.
    pub column: u32,
}

/// The shape of a cluster: where the tiles of blocks 0 and 1, 2 and 3 and so on lie to each other, for a [`Paired`](crate::Paired) pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Plain)]
#[non_exhaustive]
#[doc(alias("cluster"))]
pub enum Pairing {
    /// One above the other: they have the same columns.
    Stacked,
    /// Side by side: they have the same rows.
    Abreast,
    /// Anywhere, as with no cluster.
    Apart,
}

/// A static tile scheduler: the tiles of a matrix, dealt out to the blocks of the grid in turn.
///
/// They go down bands of 16 rows, so that the tiles in work at one time share their inputs in L2.
#[derive(Clone, Copy)]
#[doc(alias("scheduler", "rasterization"))]
pub struct TileOrder {
    rows: u32,
    columns: u32,
    /// How many columns it goes down at once, as a power of two.
    abreast: u32,
}

impl TileOrder {
    const BAND: u32 = 16;

    /// The order of so many `rows` and `columns` of tiles.
    pub fn new(rows: u32, columns: u32) -> Self {
        Self { rows, columns, abreast: 0 }
    }

    /// The same tiles in pairs. Where one would be left over, its partner lies past the edge.
    pub fn in_pairs(self, pairing: Pairing) -> Self {
        match pairing {
            Pairing::Stacked => Self { rows: self.rows.next_multiple_of(2), abreast: 0, ..self },
            Pairing::Abreast => Self { columns: self.columns.next_multiple_of(2), abreast: 1, ..self },
            Pairing::Apart => Self { abreast: 0, ..self },
        }
    }

    /// How many columns of tiles it has.
    pub fn columns(self) -> u32 {
        self.columns
    }

    /// This block's tiles. Every role that walks the order sees the same ones.
    pub fn walk(self, group: impl Group) -> impl Iterator<Item = TileIndex> {
        let mut next = group.block();
        core::iter::from_fn(move || self.step(&mut next))
    }

    #[inline]
    pub(crate) fn step(self, next: &mut u32) -> Option<TileIndex> {
        let number = *next;
        if number >= self.rows * self.columns {
            return None;
        }
        *next += arch::blocks();
        let band_tiles = (Self::BAND * self.columns).max(1);
        let (top, within) = (number / band_tiles * Self::BAND, number % band_tiles);
        let (height, side) = ((self.rows - top).clamp(1, Self::BAND), within & self.abreast);
        let within = within >> self.abreast;
        Some(TileIndex { row: top + within % height, column: ((within / height) << self.abreast) + side })
    }
}
