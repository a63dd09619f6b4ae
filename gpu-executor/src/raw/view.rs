//! Where buffers lie in global memory. These are only numbers: whoever reads or writes through one answers for that.

use super::arch::global;
use crate::{Element, Message, Scalar};

/// A dense buffer of at most `u32::MAX` elements, which lasts until the kernel ends.
#[derive(Clone, Copy, Debug, Message)]
#[allow(missing_docs)]
pub struct RawSlice {
    /// Of its first element.
    pub address: u64,
    /// Of its buffer, which has no padding.
    pub rows: u32,
    /// Of its buffer.
    pub columns: u32,
}

impl RawSlice {
    /// How many elements it has.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(self) -> u32 {
        self.rows * self.columns
    }

    /// Whether an element is inside, and its address if so.
    #[inline]
    pub fn locate<T>(self, index: u32) -> (bool, u64) {
        (index < self.len(), self.address.wrapping_add(u64::from(index) * size_of::<T>() as u64))
    }

    /// Zero outside. Called by a lane.
    #[inline]
    pub(crate) fn load<T: Scalar>(self, index: u32) -> T {
        let (inside, address) = self.locate::<T>(index);
        // SAFETY: only an element inside is read.
        T::from_raw(unsafe { global::load_bits_if(inside, address, size_of::<T>()) })
    }
}

/// The fields of a [`Matrix`](crate::Matrix).
#[derive(Clone, Copy, Debug, Message)]
pub struct RawMatrix {
    /// Of its first element.
    pub address: u64,
    /// The address of its tensor map, or 0 where TMA cannot address it.
    pub map: u64,
    /// As it lies in memory.
    pub rows: u32,
    /// As it lies in memory.
    pub columns: u32,
    /// Elements from one row to the next.
    pub stride: u32,
}

impl RawMatrix {
    /// Whether all its rows start at multiples of 16 bytes.
    #[inline]
    pub fn is_aligned<T: Element>(self) -> bool {
        (self.address as u32 | self.stride.wrapping_mul(T::BYTES)).is_multiple_of(16)
    }

    /// Whether this row and column are inside, and their address if so.
    #[inline]
    pub fn locate<T>(self, row: u32, column: u32) -> (bool, u64) {
        let index = u64::from(row) * u64::from(self.stride) + u64::from(column);
        let address = self.address.wrapping_add(index.wrapping_mul(size_of::<T>() as u64));
        ((row < self.rows) & (column < self.columns), address)
    }

    /// The bits of an element, or zero outside. Called by a lane.
    ///
    /// # Safety
    ///
    /// It must be a matrix of `T` that the kernel has been given, and no other task may be writing that element.
    #[inline]
    pub unsafe fn load<T: Element>(self, row: u32, column: u32) -> u32 {
        let (inside, address) = self.locate::<T>(row, column);
        // SAFETY: only an element inside the matrix is read.
        unsafe {
            match T::BYTES {
                1 => global::load_bits_if(inside, address, 1) as u32,
                2 => global::load_half_if(inside, address),
                _ => global::load_if(inside, address),
            }
        }
    }

    /// The 32 bits from an element on, which is at a multiple of 4 bytes in its row. Called by a lane.
    ///
    /// # Safety
    ///
    /// As for [`load`](Self::load).
    #[inline]
    pub unsafe fn load_word<T: Element>(self, row: u32, column: u32) -> u32 {
        // SAFETY: the caller's promise.
        let load = |column| unsafe { self.load::<T>(row, column) };
        (0..4 / T::BYTES).fold(0, |word, at| word | load(column + at) << (at * T::BYTES * 8))
    }
}

/// The fields of a [`GlobalTile`](crate::GlobalTile).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RawTile {
    /// All of its matrix, of which other tasks may be writing other parts.
    pub matrix: RawMatrix,
    /// Of its first element. In a column-major matrix, that is a column in memory.
    pub row: u32,
    /// Of its first element.
    pub column: u32,
    /// Whether the 8 elements on each side of it may be read too.
    pub has_surroundings: bool,
}
