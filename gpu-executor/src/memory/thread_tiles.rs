//! A buffer cut into tiles, one for each thread of a plain kernel.

use core::marker::PhantomData;
use core::ops::Range;

use crate::raw::RawSlice;
use crate::raw::arch::global;
use crate::thread::ThreadIndex;
use crate::{Message, Scalar};

/// Tiles that this kernel writes, each from one thread. The host passes `buffer.partition((rows, columns))`.
///
/// Tiles are numbered row after row, and those at the buffer's edges are cut short.
#[derive(Message)]
#[message(owned)]
pub struct DisjointTiles<T: Scalar> {
    raw: RawSlice,
    /// The rows and columns of a tile, neither of which is zero.
    tile: (u32, u32),
    exposure: global::Exposure,
    kind: PhantomData<T>,
}

impl<T: Scalar> DisjointTiles<T> {
    /// How many rows the buffer has.
    pub fn rows(&self) -> usize {
        self.raw.rows as usize
    }

    /// How many columns the buffer has.
    pub fn columns(&self) -> usize {
        self.raw.columns as usize
    }

    /// This thread's tile, unless there are fewer tiles than that.
    #[inline]
    pub fn get_mut(&mut self, index: ThreadIndex) -> Option<ThreadTile<'_, T>> {
        let (height, width) = self.tile;
        let (down, across) = (self.raw.rows.div_ceil(height), self.raw.columns.div_ceil(width));
        let index = index.among(down as usize, across as usize)? as u32;
        self.exposure.begin(self.raw.address, self.raw.len() as usize * size_of::<T>());
        let span = |first: u32, size: u32, end: u32| first as usize..(first + size.min(end - first)) as usize;
        Some(ThreadTile {
            raw: self.raw,
            rows: span(index.checked_div(across)? * height, height, self.raw.rows),
            columns: span(index.checked_rem(across)? * width, width, self.raw.columns),
            tiles: PhantomData,
        })
    }
}

/// One thread's tile of [`DisjointTiles`]. It iterates over its rows, each with its index in the buffer.
pub struct ThreadTile<'a, T> {
    raw: RawSlice,
    rows: Range<usize>,
    columns: Range<usize>,
    tiles: PhantomData<&'a mut T>,
}

impl<T> ThreadTile<'_, T> {
    /// The buffer's columns that it covers.
    pub fn columns(&self) -> Range<usize> {
        self.columns.clone()
    }
}

impl<'a, T> Iterator for ThreadTile<'a, T> {
    type Item = (usize, &'a mut [T]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let row = self.rows.next()?;
        let first = row * self.raw.columns as usize + self.columns.start;
        // SAFETY: the elements are inside, no other thread has this tile, and each row is handed out once.
        Some((row, unsafe {
            core::slice::from_raw_parts_mut((self.raw.address as *mut T).add(first), self.columns.len())
        }))
    }
}
