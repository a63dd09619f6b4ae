//! Errors as Python's exceptions.

use gpu_host::Error;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::{PyErr, PyResult, create_exception};

create_exception!(gpu_executor, KernelError, PyRuntimeError, "A kernel, or its device, has failed.");
create_exception!(gpu_executor, PanicError, KernelError, "A kernel has panicked.");
create_exception!(gpu_executor, RaceError, KernelError, "The simulator has found a race.");
create_exception!(
    gpu_executor,
    HangError,
    KernelError,
    "A kernel is deadlocked, or has missed its deadline."
);

/// The exception for an error.
pub fn raise(error: Error) -> PyErr {
    let text = error.to_string();
    match error {
        Error::Invalid(_) => PyValueError::new_err(text),
        Error::OutOfMemory { .. } => PyMemoryError::new_err(text),
        Error::Panic(_) => PanicError::new_err(text),
        Error::Race { .. } => RaceError::new_err(text),
        Error::Hang(_) => HangError::new_err(text),
        _ => KernelError::new_err(text),
    }
}

pub fn wrong_type<T>(text: String) -> PyResult<T> {
    Err(PyTypeError::new_err(text))
}

pub fn wrong_value<T>(text: String) -> PyResult<T> {
    Err(PyValueError::new_err(text))
}
