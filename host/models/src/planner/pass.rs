//! One launch of a product.

use std::ops::Range;

use gpu_executor::Pairing;

/// What the planner needs to know of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Instance {
    /// Its place in its list.
    pub index: usize,
    /// Its rows and columns, and the depth of a stage.
    pub tile: [usize; 3],
    /// Whether it takes each operand by columns.
    pub transposed: [bool; 2],
    pub is_paired: bool,
    pub shared_bytes: usize,
}

impl Instance {
    pub fn pairings(&self) -> &'static [Pairing] {
        if self.is_paired { &[Pairing::Stacked, Pairing::Abreast] } else { &[Pairing::Apart] }
    }
}

/// One launch over a rectangle of C. With several `parts`, another adds those up.
#[derive(Clone, Debug)]
pub struct Pass {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub instance: Instance,
    /// Whether it computes the transpose, so that a tile's rows are columns of C.
    pub is_swapped: bool,
    pub pairing: Pairing,
    pub parts: usize,
    pub blocks: usize,
}

impl Pass {
    /// With no swap, no split and as yet no blocks.
    pub fn new([rows, columns]: [Range<usize>; 2], instance: Instance, pairing: Pairing) -> Self {
        Self { rows, columns, instance, is_swapped: false, pairing, parts: 1, blocks: 0 }
    }

    /// What is said of C's rows and columns, for a tile's. Or back.
    pub fn turned<T>(&self, [first, second]: [T; 2]) -> [T; 2] {
        if self.is_swapped { [second, first] } else { [first, second] }
    }

    /// The rows and columns of tiles in one part.
    pub fn tiles(&self) -> [usize; 2] {
        let ([rows, columns], tile) =
            (self.turned([self.rows.len(), self.columns.len()]), self.instance.tile);
        let in_pairs =
            |tiles: usize, pairing| tiles.next_multiple_of(if self.pairing == pairing { 2 } else { 1 });
        [
            in_pairs(rows.div_ceil(tile[0]), Pairing::Stacked),
            in_pairs(columns.div_ceil(tile[1]), Pairing::Abreast),
        ]
    }

    /// The tiles of all parts.
    pub fn jobs(&self) -> usize {
        self.tiles()[0] * self.tiles()[1] * self.parts
    }

    /// Whether a tile's rows, and its columns, are read so soon after each other that they can then leave L2.
    pub fn streams(&self) -> [bool; 2] {
        let [rows, columns] = self.tiles();
        [columns, rows].map(|readers| readers <= 2 || self.jobs() <= self.blocks)
    }

    /// The stages of one tile.
    pub fn slices(&self, k: usize) -> usize {
        k.div_ceil(self.instance.tile[2]).div_ceil(self.parts).max(1)
    }

    /// The columns of one part in memory.
    pub fn width(&self) -> usize {
        let side = usize::from(!self.is_swapped);
        self.tiles()[side] * self.instance.tile[side]
    }
}
