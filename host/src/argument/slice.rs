//! Buffers as arguments that a kernel sees as one run of numbers.

use std::sync::Arc;

use gpu_executor::abi::{Borrowed, Pointer};
use gpu_executor::raw::RawSlice;
use gpu_executor::thread::IndexSpace;
use gpu_executor::{Atomic, Atomics, Counters, DisjointSlice, Scalar, Slice};

use crate::argument::{Encode, Encoder};
use crate::error::invalid;
use crate::{Buffer, Result};

impl<T: Scalar> Buffer<T> {
    fn raw_slice(&self) -> Result<RawSlice> {
        let (rows, columns) = (self.rows(), self.columns());
        if rows > 1 && self.stride != columns {
            return invalid("a buffer with padded rows cannot be passed as a slice");
        }
        if rows * columns > u32::MAX as usize {
            return invalid(format!("a slice has at most {} elements, not {rows} x {columns}", u32::MAX));
        }
        Ok(RawSlice { address: self.address(), rows: rows as u32, columns: columns as u32 })
    }

    pub(crate) fn put_slice(&self, encoder: &mut Encoder, writes: bool) -> Result<()> {
        encoder.note(self.allocation.access(writes))?;
        encoder.note_layout(self.address(), &[self.rows() as u64, self.columns() as u64]);
        encoder.put(self.raw_slice()?);
        Ok(())
    }
}

/// The ways in which the host can hold a buffer that a kernel reads, or writes, as a `$wire`.
macro_rules! arguments {
    (@reads $generics:tt $wire:ty) => {
        arguments!(@one $generics &Buffer<T> => $wire, false);
        arguments!(@one $generics Arc<Buffer<T>> => $wire, false);
        arguments!(@one $generics Buffer<T> => $wire, false);
        arguments!(@one $generics &mut Buffer<T> => $wire, false);
    };
    (@writes $generics:tt $wire:ty) => {
        arguments!(@one $generics Buffer<T> => $wire, true);
        arguments!(@one $generics &mut Buffer<T> => $wire, true);
    };
    (@one [$($generics:tt)*] $host:ty => $wire:ty, $writes:literal) => {
        impl<$($generics)*> Encode<$wire> for $host {
            fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
                self.put_slice(encoder, $writes)
            }
        }
    };
}

arguments!(@reads [T: Scalar] Slice<T>);
arguments!(@reads [T: Scalar] Borrowed<T>);
arguments!(@writes [T: Scalar] Pointer<T>);
arguments!(@writes [T: Scalar, S: IndexSpace] DisjointSlice<T, S>);
arguments!(@writes [T: Atomic] Atomics<T>);

impl<T: Scalar> Encode<Slice<T>> for Option<&Buffer<T>> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        match self {
            Some(buffer) => return buffer.put_slice(encoder, false),
            None => encoder.put(RawSlice { address: 0, rows: 0, columns: 0 }),
        }
        Ok(())
    }
}

impl<T: Atomic> Encode<Atomics<T>> for Option<&mut Buffer<T>> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        match self {
            Some(buffer) => buffer.put_slice(encoder, true),
            None => Encode::<Slice<T>>::encode(&mut None::<&Buffer<T>>, encoder),
        }
    }
}

impl Encode<Counters> for &mut Buffer<u32> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        let RawSlice { rows, columns, .. } = self.raw_slice()?;
        encoder.couples_blocks = true;
        encoder.put_words(&self.allocation, rows * columns, true)
    }
}

impl Encode<Counters> for Buffer<u32> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        Encode::<Counters>::encode(&mut &mut *self, encoder)
    }
}
