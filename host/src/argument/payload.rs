//! Host slices in requests. They are copied into mapped memory, and the kernel reads them over the bus.

use gpu_executor::raw::{RawMatrix, RawSlice};
use gpu_executor::{Element, Matrix, Scalar, Slice};

use crate::argument::{Encode, Encoder, Purpose};
use crate::buffer::MAX_SIDE;
use crate::error::invalid;
use crate::{Layout, Result};

/// Kernels copy 16 bytes at a time from rows that are so aligned.
const ALIGNMENT: usize = 16;

/// A host slice that a request passes as a `Matrix`. Its rows take up whole multiples of 16 bytes.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a, T> {
    shape: (usize, usize),
    values: &'a [T],
}

impl<'a, T> Rows<'a, T> {
    /// `values`, row after row, as a matrix of this many rows and columns.
    pub fn new(shape: (usize, usize), values: &'a [T]) -> Self {
        Self { shape, values }
    }
}

impl Encoder<'_> {
    /// Copies in the rows of a matrix, and gives their address and stride.
    fn put_payload<T: Scalar>(
        &mut self,
        Rows { shape: (rows, columns), values }: Rows<T>,
    ) -> Result<(u64, usize)> {
        let Purpose::Request(payloads) = &mut self.purpose else {
            return invalid("a host slice can only go in a request: upload it to a buffer");
        };
        Layout::new(rows, columns).check_len(values.len())?;
        if rows.max(columns) > MAX_SIDE {
            return invalid(format!("a payload of {rows} x {columns} is too large"));
        }
        let stride = columns.next_multiple_of(ALIGNMENT / size_of::<T>());
        let (bytes, left) = (rows * stride * size_of::<T>(), payloads.left);
        if bytes > left {
            return invalid(format!(
                "a payload of {bytes} bytes does not fit the {left} that the request has left: \
                 raise `Serving::payload_bytes`, or pass a buffer"
            ));
        }
        payloads.left -= bytes;
        let (chunk, start) = (payloads.room)(bytes)?;
        let run = if stride == columns { values.len() } else { columns };
        for (row, values) in values.chunks(run.max(1)).enumerate() {
            // SAFETY: nobody else has been given this room.
            unsafe { chunk.memory.write(start / size_of::<T>() + row * stride, values) };
        }
        let address = chunk.memory.range(start, bytes);
        payloads.written.push((chunk, start..start + bytes));
        Ok((address, stride))
    }
}

impl<T: Element> Encode<Matrix<T>> for Rows<'_, T> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        let ((address, stride), (rows, columns)) = (encoder.put_payload(*self)?, self.shape);
        encoder.put(RawMatrix {
            address,
            map: 0,
            rows: rows as u32,
            columns: columns as u32,
            stride: stride as u32,
        });
        Ok(())
    }
}

impl<T: Scalar> Encode<Slice<T>> for &[T] {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        let (address, _) = encoder.put_payload(Rows::new((1, self.len()), self))?;
        encoder.put(RawSlice { address, rows: 1, columns: self.len() as u32 });
        Ok(())
    }
}

impl<T: Scalar> Encode<Slice<T>> for Vec<T> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        Encode::<Slice<T>>::encode(&mut &self[..], encoder)
    }
}
