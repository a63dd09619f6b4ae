//! Buffers, and rectangles of them, as kernel arguments.

use std::ops::{Deref, Range};
use std::sync::Arc;

use gpu_executor::raw::RawMatrix;
use gpu_executor::{Element, Float, Matrix, Scalar, Totals};
use gpu_executor_abi::TensorMap;

use crate::argument::{Encode, Encoder};
use crate::driver::MAP_BYTES;
use crate::error::invalid;
use crate::{Buffer, Result};

/// A rectangle of a buffer, borrowed as `B`. Any size and offset works. Kernels copy it fastest when its
/// first element and its rows are aligned to 16 bytes. Past the first 1024 different ones of a buffer, each
/// use costs the host some microseconds more.
#[derive(Clone)]
pub struct Window<B> {
    buffer: B,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl<T: Scalar> Buffer<T> {
    /// A rectangle to read.
    pub fn window(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Window<&Self>> {
        Window::new(self, rows, columns)
    }

    /// A rectangle to write. Nothing outside it is touched.
    pub fn window_mut(&mut self, rows: Range<usize>, columns: Range<usize>) -> Result<Window<&mut Self>> {
        Window::new(self, rows, columns)
    }
}

impl<T: Scalar, B: Deref<Target = Buffer<T>>> Window<B> {
    fn new(buffer: B, rows: Range<usize>, columns: Range<usize>) -> Result<Self> {
        let (height, width) = (buffer.rows(), buffer.columns());
        if rows.start > rows.end || rows.end > height || columns.start > columns.end || columns.end > width {
            return invalid(format!(
                "rows {rows:?} and columns {columns:?} are not inside a {height} x {width} buffer"
            ));
        }
        Ok(Self { buffer, rows, columns })
    }

    fn whole(buffer: B) -> Self {
        Self { rows: 0..buffer.rows(), columns: 0..buffer.columns(), buffer }
    }

    /// How many rows and columns it has.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows.len(), self.columns.len())
    }

    pub(crate) fn put(&self, encoder: &mut Encoder, writes: bool) -> Result<()> {
        let (buffer, size) = (&*self.buffer, size_of::<T>());
        let map = TensorMap {
            address: buffer.address()
                + ((self.rows.start * buffer.stride + self.columns.start) * size) as u64,
            // With one row the stride means nothing, and can be what TMA likes.
            stride_bytes: (buffer.stride * size).next_multiple_of(if self.rows.len() == 1 { 16 } else { 1 })
                as u64,
            rows: self.rows.len() as u32,
            columns: self.columns.len() as u32,
            element_bytes: size as u32,
            planes: None,
        };
        buffer.put_matrix(encoder, (map, buffer.stride as u32), writes)
    }

    fn put_totals(&self, encoder: &mut Encoder) -> Result<()> {
        let (buffer, size, (rows, columns)) = (&*self.buffer, size_of::<T>(), self.shape());
        let first = buffer.address() as usize + (self.rows.start * buffer.stride + self.columns.start) * size;
        if !(first | (columns * size) | if rows > 1 { buffer.stride * size } else { 0 }).is_multiple_of(16) {
            return invalid(format!(
                "the rows of `Totals` must start and end at multiples of 16 bytes, unlike columns {:?} of {}",
                self.columns,
                buffer.columns()
            ));
        }
        self.put(encoder, true)
    }
}

impl<T> Buffer<T> {
    /// Puts a matrix that lies inside it, with the `stride` of its rows, and with a tensor map if there can be one.
    pub(crate) fn put_matrix(
        &self,
        encoder: &mut Encoder,
        (map, stride): (TensorMap, u32),
        writes: bool,
    ) -> Result<()> {
        encoder.note(self.allocation.access(writes))?;
        let TensorMap { address, stride_bytes, rows, columns, planes, .. } = map;
        let mut axes =
            [(columns, address), (rows, stride_bytes)].into_iter().chain(planes.into_iter().flatten());
        let [outer, inner] = planes.unwrap_or_default().map(|(length, _)| length.into());
        encoder.note_layout(address, &[rows.into(), columns.into(), stride_bytes, outer, inner]);
        let addressable = !encoder.runtime.heap.driver.is_portable()
            && map.element_bytes <= 4
            && axes.all(|(length, bytes)| length > 0 && bytes.is_multiple_of(16));
        let map = if encoder.foreign.is_some() {
            let offset = (encoder.maps.len() * MAP_BYTES) as u64;
            encoder.maps.push(addressable.then_some(map));
            Ok((if addressable { offset + 1 } else { 0 }, None))
        } else if addressable {
            self.allocation.tensor_map(&encoder.runtime.heap, map)
        } else {
            Ok((0, None))
        };
        let (map, memory) = map.map_err(|error| encoder.runtime.explain(error))?;
        memory.map_or(Ok(()), |memory| encoder.note(memory.access(false)))?;
        encoder.put(RawMatrix { address, map, rows, columns, stride });
        Ok(())
    }
}

impl<'a, T: Scalar> From<&'a Buffer<T>> for Window<&'a Buffer<T>> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self::whole(buffer)
    }
}

impl<'a, T: Scalar> From<&'a mut Buffer<T>> for Window<&'a mut Buffer<T>> {
    fn from(buffer: &'a mut Buffer<T>) -> Self {
        Self::whole(buffer)
    }
}

macro_rules! arguments {
    ($($host:ty, $this:ident => $window:expr;)*) => {$(
        impl<T: Element> Encode<Matrix<T>> for $host {
            fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
                let $this = self;
                $window.put(encoder, false)
            }
        }
    )*};
}

arguments! {
    Window<&Buffer<T>>, window => window;
    Buffer<T>, buffer => Window::whole(&*buffer);
    &Buffer<T>, buffer => Window::whole(&**buffer);
    Arc<Buffer<T>>, buffer => Window::whole(&**buffer);
    &mut Buffer<T>, buffer => Window::whole(&**buffer);
}

impl<T: Float> Encode<Totals<T>> for Window<&mut Buffer<T>> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        self.put_totals(encoder)
    }
}

impl<T: Float> Encode<Totals<T>> for &mut Buffer<T> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        Window::whole(&**self).put_totals(encoder)
    }
}

impl<T: Float> Encode<Totals<T>> for Buffer<T> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        Window::whole(&*self).put_totals(encoder)
    }
}
