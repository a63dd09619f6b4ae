//! Matrices in a device's memory.

mod create;
mod foreign;
mod transfer;

pub use create::{Numeric, Real};

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use gpu_executor::Scalar;

use crate::Result;
use crate::driver::Place;
use crate::error::invalid;
use crate::op::Foreign;
use crate::runtime::{Allocation, Runtime};

/// TMA's coordinates are signed.
pub(crate) const MAX_SIDE: usize = i32::MAX as usize - 1024;

/// The shape of a [`Buffer`], and how it lies in memory. `(rows, columns)` converts into a dense one, and
/// a length into one row.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    rows: usize,
    columns: usize,
    /// The bytes of a row are a multiple of this.
    padding: usize,
    place: Place,
}

impl Layout {
    /// Row after row, in device memory.
    pub fn new(rows: usize, columns: usize) -> Self {
        Self { rows, columns, padding: 1, place: Place::Device }
    }

    /// Pads rows to 16 bytes, without which kernels copy them by a slower path. The host sees no padding.
    pub fn padded(self) -> Self {
        Self { padding: self.padding.max(16), ..self }
    }

    /// Pads rows to the 128 bytes of a line of the cache, from which TMA copies fastest.
    pub fn padded_to_lines(self) -> Self {
        Self { padding: 128, ..self }
    }

    /// Puts the buffer in host memory that the device reads and writes over the bus. For small data that
    /// is used once, this saves a copy's latency.
    pub fn mapped(self) -> Self {
        Self { place: Place::Mapped, ..self }
    }

    pub(crate) fn check_len(self, len: usize) -> Result<()> {
        let Self { rows, columns, .. } = self;
        if rows.checked_mul(columns) != Some(len) {
            return invalid(format!("{len} values do not make a matrix of {rows} x {columns}"));
        }
        Ok(())
    }

    pub(crate) fn bytes<T>(self) -> Result<usize> {
        let Self { rows, columns, .. } = self;
        if rows.max(columns) > MAX_SIDE {
            return invalid(format!(
                "a buffer of {rows} x {columns} is too large: a side can be up to {MAX_SIDE}"
            ));
        }
        Ok((rows * self.stride::<T>()).saturating_mul(size_of::<T>()))
    }

    fn stride<T>(self) -> usize {
        self.columns.next_multiple_of(self.padding.div_ceil(size_of::<T>()))
    }
}

impl From<usize> for Layout {
    fn from(len: usize) -> Self {
        Self::new(1, len)
    }
}

impl From<(usize, usize)> for Layout {
    fn from((rows, columns): (usize, usize)) -> Self {
        Self::new(rows, columns)
    }
}

/// A row-major matrix on a device. Its memory is freed once the device has finished with it.
pub struct Buffer<T> {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) allocation: Arc<Allocation>,
    rows: usize,
    columns: usize,
    /// Elements from one row to the next.
    pub(crate) stride: usize,
    /// While a workspace has this, no other gets its memory.
    _lease: Option<Arc<()>>,
    element: PhantomData<T>,
}

impl<T: Scalar> Buffer<T> {
    /// A buffer that holds anything.
    pub(crate) fn allocate(runtime: &Arc<Runtime>, layout: Layout) -> Result<Self> {
        let bytes = layout.bytes::<T>()?;
        Ok(Self::over(runtime, runtime.allocate(bytes, layout.place)?, layout))
    }

    /// The same for an operation that may be on another library's stream.
    pub(crate) fn allocate_for(
        runtime: &Arc<Runtime>,
        foreign: Option<&Foreign>,
        layout: Layout,
    ) -> Result<Self> {
        let on_gpu = foreign
            .filter(|_| layout.place == Place::Device)
            .and_then(|foreign| Some((foreign.device.cuda()?, &foreign.stream)));
        let Some((cuda, stream)) = on_gpu else { return Self::allocate(runtime, layout) };
        let bytes = layout.bytes::<T>()?;
        let scratch = cuda.scratch(stream, bytes).map_err(|error| runtime.explain(error))?;
        // SAFETY: it owns those bytes.
        let memory = unsafe { runtime.heap.view(scratch.address, bytes, Box::new(scratch)) };
        Ok(Self::over(runtime, Allocation::new(memory), layout))
    }

    /// `allocation` must be as large as the layout's `bytes`.
    pub(crate) fn over(runtime: &Arc<Runtime>, allocation: Arc<Allocation>, layout: Layout) -> Self {
        let (Layout { rows, columns, .. }, stride) = (layout, layout.stride::<T>());
        Self {
            runtime: runtime.clone(),
            allocation,
            rows,
            columns,
            stride,
            _lease: None,
            element: PhantomData,
        }
    }

    /// Gives it another shape of as many elements. Nothing moves.
    pub fn reshape(&mut self, (rows, columns): (usize, usize)) -> Result<()> {
        let layout = Layout::new(rows, columns);
        layout.check_len(self.len())?;
        layout.bytes::<T>()?;
        if self.rows > 1 && self.stride != self.columns {
            return invalid("a buffer with padded rows cannot be reshaped");
        }
        (self.rows, self.columns, self.stride) = (rows, columns, columns);
        Ok(())
    }
}

impl<T> Buffer<T> {
    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// How many columns it has.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Its rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.columns)
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.rows * self.columns
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The address of its first element on the device. Nothing here knows of accesses through it.
    pub fn address(&self) -> u64 {
        self.allocation.memory.address()
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Buffer<{}>({} x {})", std::any::type_name::<T>(), self.rows, self.columns)
    }
}
