//! Checks the arguments of the shipped operations.

use gpu_host::DeviceOp;
use gpu_python::{Array, Call};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::raise;

pub type Value<'py> = Bound<'py, PyAny>;

/// Runs a block with `T` as the type that an array holds.
macro_rules! by_type {
    ($array:ident: $($type:ident)* => $body:block) => {
        match $array.dtype {
            $(dtype if dtype == <$type as gpu_python::Typed>::DTYPE => {
                type T = $type;
                $body
            })*
            other => {
                let taken = [$(<$type as gpu_python::Typed>::DTYPE.to_string()),*].join(" or ");
                Err(pyo3::exceptions::PyTypeError::new_err(format!("`{}` is {other}, and must be {taken}", $array.name)))
            }
        }
    };
}
pub(crate) use by_type;

pub fn wrong_shape<T>(array: &Array, expected: impl std::fmt::Display) -> PyResult<T> {
    Err(PyValueError::new_err(format!(
        "`{}` has the shape {:?}, and must have {expected}",
        array.name, array.shape
    )))
}

/// `None` stands for any length.
pub fn expect_shape(array: &Array, lengths: &[Option<usize>], because: &Array) -> PyResult<()> {
    let fits =
        |(length, expected): (&usize, &Option<usize>)| expected.is_none_or(|expected| expected == *length);
    if array.shape.len() == lengths.len() && array.shape.iter().zip(lengths).all(fits) {
        return Ok(());
    }
    let lengths =
        Vec::from_iter(lengths.iter().map(|length| length.map_or("_".into(), |length| length.to_string())));
    wrong_shape(array, format!("[{}], since `{}` has {:?}", lengths.join(", "), because.name, because.shape))
}

/// Its last length, and those before.
pub fn split(array: &Array) -> PyResult<(usize, Vec<Option<usize>>)> {
    match array.shape.split_last() {
        Some((&last, leading)) => Ok((last, leading.iter().copied().map(Some).collect())),
        None => wrong_shape(array, "an axis"),
    }
}

pub fn all_of(array: &Array) -> Vec<Option<usize>> {
    array.shape.iter().copied().map(Some).collect()
}

pub fn run(py: Python, call: &Call, planned: gpu_models::Result<DeviceOp<()>>) -> PyResult<()> {
    call.run(py, planned.map_err(raise)?)
}
