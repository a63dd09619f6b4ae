//! One call from Python: its arrays as buffers, and its operation on their stream.

use std::sync::{Arc, Mutex, PoisonError};

use gpu_executor::Element;
use gpu_host::{Buffer, Device, DeviceOp, Error, TensorView};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::array::Array;
use crate::devices::{Place, open, open_own, replace};
use crate::dtype::Typed;
use crate::error::{raise, wrong_value};
use crate::timeline::record;
use crate::wait::wait;

/// What Python says of the library that a call's arrays are from: the function that gives an array's capsule, the one that gives
/// a GPU's current stream, and a class with its table for DLPack's quicker way. With no such stream, the call follows the default
/// one and waits for its kernel.
#[derive(FromPyObject)]
pub struct Library<'py>(
    Bound<'py, PyAny>,
    Option<Bound<'py, PyAny>>,
    Option<(Bound<'py, PyAny>, Bound<'py, PyCapsule>)>,
);

impl<'py> Library<'py> {
    /// An argument that is only read.
    pub fn reads(&self, name: &'py str, value: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
        self.array(name, value, false)
    }

    /// One that is written.
    pub fn writes(&self, name: &'py str, value: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
        self.array(name, value, true)
    }

    fn array(&self, name: &'py str, value: &Bound<'py, PyAny>, is_written: bool) -> PyResult<Array<'py>> {
        if let Some((class, api)) = &self.2
            && value.get_type().is_subclass(class)?
            && let Some(array) = Array::exchanged(name, value, api, is_written)?
        {
            return Ok(array);
        }
        Array::new(name, value, &self.0, is_written)
    }
}

/// Keeps arrays alive for an operation that the caller may stop waiting for.
type Kept = Arc<Mutex<Vec<Py<PyAny>>>>;

/// Where a call runs.
pub struct Call {
    /// That of its arrays.
    pub device: Device,
    stream: usize,
    /// Set if it waits. Otherwise the library frees its arrays in the stream's order.
    kept: Option<Kept>,
}

impl Call {
    /// Fails unless the arrays are in one place, and none that is written overlaps another.
    pub fn new(library: &Library, arrays: &[&Array]) -> PyResult<Self> {
        Self::with(library, arrays, false)
    }

    /// With `keeps` it is for a resident kernel, and the arrays last as long as their buffers.
    pub(crate) fn with(library: &Library, arrays: &[&Array], keeps: bool) -> PyResult<Self> {
        for (at, later) in arrays.iter().enumerate() {
            for earlier in &arrays[..at] {
                let names = (later.name, earlier.name);
                if later.place != earlier.place {
                    return wrong_value(format!(
                        "`{}` is on {}, but `{}` is on {}",
                        names.0, later.place, names.1, earlier.place
                    ));
                }
                if (later.is_written || earlier.is_written) && later.overlaps(earlier) {
                    let (written, other) = if later.is_written { names } else { (names.1, names.0) };
                    return wrong_value(format!("`{written}` is written, and overlaps `{other}`"));
                }
            }
        }
        let py = library.0.py();
        let place = arrays.first().map_or_else(|| Place::named(py, None), |first| Ok(first.place))?;
        let stream = match (place, &library.1) {
            (Place::Cuda(ordinal), Some(current)) => Some(current.call1((ordinal,))?.extract()?),
            _ => None,
        };
        let keep = || Arc::new(Mutex::new(arrays.iter().map(|array| array.owner.clone().unbind()).collect()));
        let call = Self {
            device: if keeps { open_own(py, place) } else { open(py, place) }?,
            stream: stream.unwrap_or(0),
            kept: (keeps || stream.is_none()).then(keep),
        };
        record(py, &call.device).map(|()| call)
    }

    fn view<T: Typed>(&self, array: &Array, shape: (usize, usize), stride: usize) -> PyResult<Buffer<T>> {
        array.expect::<T>()?;
        // SAFETY: these are the array's elements, on this device. It is kept, or is freed in its stream's order. No other
        // argument writes them, and what else uses them meanwhile is for the caller to see to, as with any operator.
        let view = unsafe { self.device.view(array.address, shape, stride, self.kept.clone()) };
        view.map_err(|error| PyValueError::new_err(format!("`{}`: {error}", array.name)))
    }

    /// With its last axis as the columns, and all others as the rows.
    pub fn matrix<T: Typed>(&self, array: &Array) -> PyResult<Buffer<T>> {
        let ([rows, columns], [stride, _]) = array.fold(2)?;
        self.view(array, (rows, columns), stride)
    }

    /// The same if it is contiguous.
    pub(crate) fn slice<T: Typed>(&self, array: &Array) -> PyResult<Buffer<T>> {
        array.fold::<1>(1).and_then(|_| self.matrix(array))
    }

    /// One with no rows.
    pub fn empty<T: Typed>(&self) -> PyResult<Buffer<T>> {
        // SAFETY: it has no memory.
        unsafe { self.device.view(0, (0, 0), 0, ()) }.map_err(raise)
    }

    /// As one row.
    pub fn row<T: Typed>(&self, array: &Array) -> PyResult<Buffer<T>> {
        let ([len], _) = array.fold(1)?;
        self.view(array, (1, len), len)
    }

    /// With up to four `axes`. The buffer under it spans it, and comes as `hold` makes it.
    pub fn tensor<T: Typed + Element, B: std::ops::Deref<Target = Buffer<T>>>(
        &self,
        array: &Array,
        axes: usize,
        hold: impl FnOnce(Buffer<T>) -> B,
    ) -> PyResult<TensorView<B>> {
        let (lengths, strides) = array.fold::<4>(axes)?;
        let reach = |axis: usize| lengths[axis].saturating_sub(1) * strides[axis];
        let outer = (0..4).max_by_key(|&axis| reach(axis)).unwrap_or(0);
        let inner = 1 + (0..4).filter(|&axis| axis != outer).map(reach).sum::<usize>();
        let rows = if array.count() == 0 { 0 } else { lengths[outer] };
        let buffer = hold(self.view(array, (rows, inner), strides[outer])?);
        TensorView::strided(buffer, &lengths[4 - axes..], &strides[4 - axes..])
            .map_err(|error| PyValueError::new_err(format!("`{}`: {error}", array.name)))
    }

    /// Waits for what the library has given the stream.
    pub(crate) fn follow<'a>(&self) -> DeviceOp<'a, ()> {
        // SAFETY: it is the library's current stream on this GPU, or the default one.
        unsafe { self.device.follow(self.stream) }
    }

    /// Runs an operation on these arrays, which must keep no buffer that it makes.
    pub fn run(&self, py: Python, operation: DeviceOp<()>) -> PyResult<()> {
        let Some(kept) = &self.kept else {
            // SAFETY: it is the library's current stream on this GPU, and see `view`.
            return py.detach(|| unsafe { self.device.issue(self.stream, operation) }).map_err(raise);
        };
        match wait(py, self.follow().and_then(|()| operation).into_future()) {
            Ok(Ok(())) => {
                let arrays = std::mem::take(&mut *kept.lock().unwrap_or_else(PoisonError::into_inner));
                drop(arrays);
                Ok(())
            }
            Ok(Err(error)) => {
                if matches!(error, Error::Race { .. } | Error::Hang(_) | Error::Fault(_)) {
                    replace(&self.device);
                }
                Err(raise(error))
            }
            Err(interrupt) => {
                // A kernel that never waits would hold up the next.
                replace(&self.device);
                self.device.abort();
                Err(interrupt)
            }
        }
    }
}
