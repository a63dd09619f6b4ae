//! The models' errors as Python's exceptions.

use std::str::FromStr;

use gpu_models::Error;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pub fn raise(error: Error) -> PyErr {
    match error {
        Error::Device(error) => gpu_python::raise(error),
        other => PyValueError::new_err(other.to_string()),
    }
}

/// The value of the parameter `name`.
pub fn parse<T: FromStr<Err = String>>(name: &str, text: &str) -> PyResult<T> {
    text.parse().map_err(|error| PyValueError::new_err(format!("`{name}`: {error}")))
}

/// Reads or downloads on a thread of its own, so that Ctrl-C need not wait for that.
pub fn load<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> PyResult<T> {
    let (sender, loaded) = futures_channel::oneshot::channel();
    std::thread::Builder::new().name("gpu-load".into()).spawn(move || drop(sender.send(work())))?;
    gpu_python::wait(py, loaded)?
        .map_err(|_| PyRuntimeError::new_err("the loader has panicked"))?
        .map_err(raise)
}
