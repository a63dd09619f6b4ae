//! Buffers cut into tiles, so that each thread of a kernel writes its own.

use std::borrow::{Borrow, BorrowMut};

use gpu_executor::{DisjointTiles, Scalar};

use crate::argument::{Encode, Encoder};
use crate::error::invalid;
use crate::{Buffer, DeviceOp, Result};

/// A buffer, held as `B`, that a plain kernel takes as `DisjointTiles`. Launch it on [`PerTile`](crate::PerTile).
#[derive(Debug)]
pub struct Partition<B> {
    buffer: B,
    tile: (usize, usize),
}

impl<T> Buffer<T> {
    /// Cuts it into tiles of this many rows and columns. Those at its edges are cut short.
    pub fn partition(self, tile: (usize, usize)) -> Partition<Self> {
        Partition { buffer: self, tile }
    }

    /// The same, borrowing it.
    pub fn partition_mut(&mut self, tile: (usize, usize)) -> Partition<&mut Self> {
        Partition { buffer: self, tile }
    }
}

impl<'a, T: Scalar> DeviceOp<'a, Buffer<T>> {
    /// [Partitions](Buffer::partition) the buffer that this yields.
    pub fn partition(self, tile: (usize, usize)) -> DeviceOp<'a, Partition<Buffer<T>>> {
        self.map(move |buffer| buffer.partition(tile))
    }
}

impl<B> Partition<B> {
    /// The whole buffer again.
    pub fn into_inner(self) -> B {
        self.buffer
    }
}

impl<T> Borrow<Buffer<T>> for Partition<Buffer<T>> {
    fn borrow(&self) -> &Buffer<T> {
        &self.buffer
    }
}

impl<T: Scalar, B: BorrowMut<Buffer<T>>> Encode<DisjointTiles<T>> for Partition<B> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        let (buffer, (height, width)): (&Buffer<T>, _) = (self.buffer.borrow(), self.tile);
        if height == 0 || width == 0 {
            return invalid(format!("a tile of {height} x {width} is empty"));
        }
        buffer.put_slice(encoder, true)?;
        let (rows, columns) = buffer.shape();
        encoder.put((height.min(rows.max(1)) as u32, width.min(columns.max(1)) as u32));
        encoder.tiles = encoder.tiles.max(Some((rows.div_ceil(height) * columns.div_ceil(width)) as u32));
        Ok(())
    }
}
