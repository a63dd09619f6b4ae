//! Buffers, and rectangles of them, as kernel arguments.

use std::ops::{Deref, Range};
use std::sync::Arc;

use gpu_executor::{Element, Float, Matrix, Scalar, Totals};
use gpu_executor_abi::{BOX_ROWS, TensorMap};

use crate::argument::{Encode, Encoder};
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
        check_inside("buffer", buffer.shape(), (&rows, &columns))?;
        Ok(Self { buffer, rows, columns })
    }

    /// The buffer's rows and columns for these of its own.
    fn part(&self, rows: Range<usize>, columns: Range<usize>) -> Result<(Range<usize>, Range<usize>)> {
        check_inside("window", self.shape(), (&rows, &columns))?;
        let shifted = |range: Range<usize>, by: usize| range.start + by..range.end + by;
        Ok((shifted(rows, self.rows.start), shifted(columns, self.columns.start)))
    }

    fn whole(buffer: B) -> Self {
        Self { rows: 0..buffer.rows(), columns: 0..buffer.columns(), buffer }
    }

    /// How many rows and columns it has.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows.len(), self.columns.len())
    }

    /// The greatest power of two, up to 128, that all its rows start at multiples of. TMA needs 16, and is fastest with 128.
    pub fn alignment(&self) -> usize {
        let (first, stride) = self.place();
        1 << (first | if self.rows.len() > 1 { stride } else { 0 } | 128).trailing_zeros()
    }

    /// The address of its first element, and the bytes from one row to the next.
    fn place(&self) -> (u64, u64) {
        let (buffer, size) = (&*self.buffer, size_of::<T>());
        let offset = (self.rows.start * buffer.stride + self.columns.start) * size;
        (buffer.address() + offset as u64, (buffer.stride * size) as u64)
    }

    pub(crate) fn put(&self, encoder: &mut Encoder, writes: bool) -> Result<()> {
        let (address, stride) = self.place();
        let map = TensorMap {
            address,
            // With one row the stride means nothing, and can be what TMA likes.
            stride_bytes: stride.next_multiple_of(if self.rows.len() == 1 { 16 } else { 1 }),
            rows: self.rows.len() as u32,
            columns: self.columns.len() as u32,
            element_bytes: size_of::<T>() as u32,
            box_rows: BOX_ROWS,
            planes: None,
        };
        encoder.put_matrix(self.buffer.allocation.access(writes), map, self.buffer.stride as u32)
    }

    fn put_totals(&self, encoder: &mut Encoder) -> Result<()> {
        if self.alignment() < 16 || !(self.columns.len() * size_of::<T>()).is_multiple_of(16) {
            return invalid(format!(
                "the rows of `Totals` must start and end at multiples of 16 bytes, unlike columns {:?} of {}",
                self.columns,
                self.buffer.columns()
            ));
        }
        self.put(encoder, true)
    }
}

fn check_inside(
    what: &str,
    (height, width): (usize, usize),
    (rows, columns): (&Range<usize>, &Range<usize>),
) -> Result<()> {
    if rows.start > rows.end || rows.end > height || columns.start > columns.end || columns.end > width {
        return invalid(format!(
            "rows {rows:?} and columns {columns:?} are not inside a {height} x {width} {what}"
        ));
    }
    Ok(())
}

impl<T: Scalar> Window<&Buffer<T>> {
    /// A rectangle of it, counted from its own corner.
    pub fn window(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Self> {
        let (rows, columns) = self.part(rows, columns)?;
        Ok(Self { buffer: self.buffer, rows, columns })
    }
}

impl<T: Scalar> Window<&mut Buffer<T>> {
    /// A rectangle of it to write, counted from its own corner.
    pub fn window_mut(
        &mut self,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Result<Window<&mut Buffer<T>>> {
        let (rows, columns) = self.part(rows, columns)?;
        Ok(Window { buffer: self.buffer, rows, columns })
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
