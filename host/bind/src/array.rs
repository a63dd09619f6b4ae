//! Another library's array, as DLPack describes it.

use std::ops::Range;

use dlpark::DlpackFlags;
use dlpark::ffi::{
    DLDeviceType, DLManagedTensor, DLManagedTensorVersioned, DLPackExchangeAPI, DLPackVersion, DLTensor,
};
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::devices::Place;
use crate::dtype::{Dtype, Typed};
use crate::error::{wrong_type, wrong_value};

type Axes<T> = smallvec::SmallVec<[T; 4]>;

/// An argument that is an array. Its memory lasts as long as its owner: a capsule that is never consumed, or itself.
pub struct Array<'a> {
    /// That of the parameter.
    pub name: &'a str,
    /// Where it lies.
    pub place: Place,
    /// What it holds.
    pub dtype: Dtype,
    /// Its length along each axis.
    pub shape: Axes<usize>,
    /// In elements.
    pub(crate) strides: Axes<isize>,
    pub(crate) address: u64,
    pub(crate) is_written: bool,
    pub(crate) owner: Bound<'a, PyAny>,
}

impl<'a> Array<'a> {
    /// `export` gives its capsule.
    pub(crate) fn new(
        name: &'a str,
        value: &Bound<'a, PyAny>,
        export: &Bound<'a, PyAny>,
        is_written: bool,
    ) -> PyResult<Self> {
        let capsule = export.call1((value,)).and_then(|capsule| Ok(capsule.cast_into::<PyCapsule>()?));
        let capsule = capsule.map_err(|cause| unreadable(name, value, cause))?;
        // SAFETY: a capsule of either name holds that structure, which lasts as long as it does.
        let (tensor, flags) = unsafe {
            if capsule.is_valid_checked(Some(c"dltensor")) {
                (
                    capsule.pointer_checked(Some(c"dltensor"))?.cast::<DLManagedTensor>().as_ref().dl_tensor,
                    DlpackFlags::empty(),
                )
            } else {
                let managed = capsule
                    .pointer_checked(Some(c"dltensor_versioned"))?
                    .cast::<DLManagedTensorVersioned>()
                    .as_ref();
                if managed.version.major != 1 {
                    return wrong_type(format!(
                        "`{name}` comes as DLPack {}, and only 1 is known",
                        managed.version.major
                    ));
                }
                (managed.dl_tensor, managed.flags)
            }
        };
        Self::of_tensor(name, (tensor, flags), capsule.into_any(), is_written)
    }

    /// The same through its class's `__dlpack_c_exchange_api__`, which makes no capsule, and is several times as fast.
    pub(crate) fn exchanged(
        name: &'a str,
        value: &Bound<'a, PyAny>,
        api: &Bound<PyCapsule>,
        is_written: bool,
    ) -> PyResult<Option<Self>> {
        // SAFETY: a capsule of that name holds that table, which lasts as long as the process. The caller has checked the class.
        unsafe {
            let api = api.pointer_checked(Some(c"dlpack_exchange_api"))?.cast::<DLPackExchangeAPI>();
            if api.cast::<DLPackVersion>().as_ref().major != 1 {
                return Ok(None);
            }
            let (Some(describe), mut tensor) =
                (api.as_ref().dltensor_from_py_object_no_sync, std::mem::zeroed())
            else {
                return Ok(None);
            };
            if describe(value.as_ptr().cast(), &mut tensor) != 0 {
                return Err(unreadable(name, value, PyErr::fetch(value.py())));
            }
            Self::of_tensor(name, (tensor, DlpackFlags::empty()), value.clone(), is_written).map(Some)
        }
    }

    fn of_tensor(
        name: &'a str,
        (tensor, flags): (DLTensor, DlpackFlags),
        owner: Bound<'a, PyAny>,
        is_written: bool,
    ) -> PyResult<Self> {
        if is_written && flags.intersects(DlpackFlags::READ_ONLY | DlpackFlags::IS_COPIED) {
            return wrong_value(format!("`{name}` is written, but it is read-only"));
        }
        let place = match tensor.device.device_type {
            DLDeviceType::CPU | DLDeviceType::CUDAHOST => Place::Cpu,
            DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => Place::Cuda(tensor.device.device_id as u32),
            _ => return wrong_value(format!("`{name}` is neither on the CPU nor on a CUDA GPU")),
        };
        // SAFETY: both have a number for each axis, unless the strides are null.
        let numbers =
            |first: *mut i64| (0..tensor.ndim as usize).map(move |axis| unsafe { first.add(axis).read() });
        let shape: Axes<_> = numbers(tensor.shape).map(|length| length as usize).collect();
        let strides = match tensor.strides.is_null() {
            true => (1..=shape.len()).map(|next| shape[next..].iter().product::<usize>() as isize).collect(),
            false => numbers(tensor.strides).map(|stride| stride as isize).collect(),
        };
        let (address, dtype) = (tensor.data as u64 + tensor.byte_offset, Dtype(tensor.dtype));
        if !shape.contains(&0) && (address == 0 || !address.is_multiple_of(dtype.bytes().max(1) as u64)) {
            return wrong_value(format!("`{name}` starts at {address:#x}, which is no address of a {dtype}"));
        }
        Ok(Self { name, place, dtype, shape, strides, address, is_written, owner })
    }

    /// How many elements it has.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Fails unless it holds `T`.
    pub fn expect<T: Typed>(&self) -> PyResult<()> {
        if self.dtype != T::DTYPE {
            return wrong_type(format!("`{}` is {}, and must be {}", self.name, self.dtype, T::DTYPE));
        }
        Ok(())
    }

    /// Swaps its last two axes, if that makes its last stride 1. Tells whether it has.
    pub fn untranspose(&mut self) -> bool {
        let is_transposed = matches!((&self.strides[..], &self.shape[..]), ([down, across], [rows, columns]) if *columns > 1 && *across != 1 && (*down == 1 || *rows == 1));
        if is_transposed {
            self.shape.swap(0, 1);
            self.strides.swap(0, 1);
        }
        is_transposed
    }

    /// Gives it one more axis, of length 1, at the end.
    pub fn unsqueeze(&mut self) {
        self.shape.push(1);
        self.strides.push(1);
    }

    /// Its lengths and strides along `N` axes, the last of which has a stride of 1. Only the last `axes` are used, and the
    /// first of those counts all of its own axes up to there.
    pub(crate) fn fold<const N: usize>(&self, axes: usize) -> PyResult<([usize; N], [usize; N])> {
        let (mut lengths, mut strides) = ([1; N], [1; N]);
        let is_empty = self.shape.contains(&0);
        for (from_last, (&length, &stride)) in self.shape.iter().zip(&self.strides).rev().enumerate() {
            let at = N - 1 - from_last.min(axes - 1);
            match usize::try_from(stride) {
                _ if length == 1 || is_empty => {}
                Ok(stride @ 1..) if lengths[at] == 1 && at < N - 1 => strides[at] = stride,
                Ok(stride) if stride == strides[at] * lengths[at] => {}
                _ => return self.wrong_strides(),
            }
            lengths[at] *= length;
        }
        let mut sorted: [_; N] = std::array::from_fn(|axis| (strides[axis], lengths[axis]));
        sorted.sort_unstable();
        let extend = |span: usize, &(stride, length): &(usize, usize)| match length {
            0 | 1 => Some(span),
            _ => (stride >= span).then(|| span + stride * (length - 1)),
        };
        if !is_empty && sorted.iter().try_fold(1, extend).is_none() {
            return self.wrong_strides();
        }
        Ok((lengths, strides))
    }

    pub(crate) fn wrong_strides<T>(&self) -> PyResult<T> {
        let Self { name, shape, strides, .. } = self;
        wrong_value(format!(
            "`{name}` has the shape {shape:?} and the strides {strides:?}, which the kernel cannot step through: pass a \
             contiguous copy"
        ))
    }

    /// Whether they may share a byte. Windows of one array that lie side by side do not.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let (own, theirs) = (self.span(None), other.span(None));
        if self.count() == 0 || other.count() == 0 || own.end <= theirs.start || theirs.end <= own.start {
            return false;
        }
        // Both repeat with such a period, and so are apart if they are within one.
        let are_apart = |period: i128| {
            let (own, theirs) = (self.span(Some(period)), other.span(Some(period)));
            let gap = (theirs.start - own.start).rem_euclid(period);
            gap >= own.end - own.start && gap + theirs.end - theirs.start <= period
        };
        !self.byte_strides().chain(other.byte_strides()).filter(|&period| period > 0).any(are_apart)
    }

    fn byte_strides(&self) -> impl Iterator<Item = i128> {
        self.strides.iter().map(|&stride| stride as i128 * self.dtype.bytes() as i128)
    }

    /// From its first byte to its last, leaving out the axes whose strides are multiples of `period`.
    fn span(&self, period: Option<i128>) -> Range<i128> {
        let mut span = i128::from(self.address)..i128::from(self.address) + self.dtype.bytes() as i128;
        for (stride, &length) in self.byte_strides().zip(&self.shape) {
            if period.is_none_or(|period| stride % period != 0) {
                let reach = stride * (length as i128 - 1);
                span = span.start + reach.min(0)..span.end + reach.max(0);
            }
        }
        span
    }

    fn on_host<T: Typed>(&self) -> PyResult<*mut T> {
        self.expect::<T>()?;
        if self.place != Place::Cpu {
            return wrong_value(format!(
                "`{}` is on {}, and a request is made of arrays on the CPU",
                self.name, self.place
            ));
        }
        Ok(if self.count() == 0 { std::ptr::dangling_mut() } else { self.address as *mut T })
    }

    /// Its elements, row after row, if it is on the CPU. Any strides will do.
    pub fn values<T: Typed>(&self) -> PyResult<Vec<T>> {
        let (first, count) = (self.on_host::<T>()?, self.count());
        if self.fold::<1>(1).is_ok() {
            // SAFETY: those are its elements.
            return Ok(unsafe { std::slice::from_raw_parts(first, count) }.to_vec());
        }
        let offset = |mut index: usize| {
            let step = |(&length, &stride): (&usize, &isize)| {
                let along = index % length;
                index /= length;
                along as isize * stride
            };
            self.shape.iter().zip(&self.strides).rev().map(step).sum()
        };
        let mut values = Vec::new();
        values
            .try_reserve_exact(count)
            .map_err(|error| pyo3::exceptions::PyMemoryError::new_err(format!("`{}`: {error}", self.name)))?;
        // SAFETY: each offset is that of an element.
        values.extend((0..count).map(|index| unsafe { first.offset(offset(index)).read() }));
        Ok(values)
    }

    /// Sets all its bytes, if it is on the CPU, written and contiguous.
    pub fn fill(&self, bytes: &[u8]) -> PyResult<()> {
        self.fold::<1>(1)?;
        if !self.is_written || self.place != Place::Cpu || bytes.len() != self.count() * self.dtype.bytes() {
            return wrong_value(format!("`{}` cannot take an answer of {} bytes", self.name, bytes.len()));
        }
        if !bytes.is_empty() {
            // SAFETY: it has so many, and may be written.
            unsafe { (self.address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        Ok(())
    }
}

fn unreadable(name: &str, value: &Bound<PyAny>, cause: PyErr) -> PyErr {
    let py = value.py();
    if !cause.is_instance_of::<PyException>(py) {
        return cause;
    }
    let kind = value.get_type().fully_qualified_name().map_or_else(|_| "?".into(), |name| name.to_string());
    let error = PyTypeError::new_err(format!(
        "`{name}` must be an array that DLPack can share, of the same library as the others, but it is a {kind} ({})",
        cause.value(py)
    ));
    error.set_cause(py, Some(cause));
    error
}
