//! A resident kernel that Python has started.

use std::sync::{Arc, Mutex, PoisonError, TryLockError};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use gpu_host::{Device, Serving};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::call::Library;
use crate::error::{raise, wrong_type, wrong_value};
use crate::family::{Server, Starter};
use crate::kinds::Kind;
use crate::parameters::Parameter;
use crate::timeline::record;
use crate::wait::wait;

/// Those of a `Serving`, with times in seconds: blocks, idle, longest stay and bytes of a payload.
#[derive(FromPyObject)]
pub struct Settings(Option<u32>, Option<f64>, Option<f64>, Option<usize>);

impl Settings {
    /// The defaults, with these in their place.
    pub fn serving(self) -> PyResult<Serving> {
        let time = |name, seconds: Option<f64>| {
            let time = |seconds| {
                if seconds == f64::INFINITY {
                    Ok(Duration::MAX)
                } else {
                    Duration::try_from_secs_f64(seconds)
                }
            };
            seconds.map(time).transpose().map_err(|error| PyValueError::new_err(format!("`{name}`: {error}")))
        };
        let serving = self.0.into_iter().fold(Serving::new(), Serving::blocks);
        let serving = time("idle", self.1)?.into_iter().fold(serving, Serving::idle);
        let serving = time("longest_stay", self.2)?.into_iter().fold(serving, Serving::longest_stay);
        Ok(self.3.into_iter().fold(serving, Serving::payload_bytes))
    }
}

/// Where a resident kernel runs.
pub struct Home {
    /// Its device.
    pub device: Device,
    process: u32,
}

impl Home {
    /// In this process.
    pub fn new(device: Device) -> Self {
        Self { device, process: std::process::id() }
    }

    /// Call it before each request.
    pub fn visit(&self, py: Python) -> PyResult<()> {
        if self.process != std::process::id() {
            return wrong_value(
                "a resident kernel does not survive a fork: start it in the process that calls it".into(),
            );
        }
        record(py, &self.device)
    }
}

#[pyclass(frozen)]
pub struct Resident {
    home: Home,
    server: Arc<dyn Server>,
    request: Vec<Parameter>,
    answer: Vec<Parameter>,
    /// The type of a payload's numbers in Rust, if that is the answer.
    #[pyo3(get)]
    payload: Option<&'static str>,
}

impl Resident {
    pub fn new(device: Device, server: Arc<dyn Server>, starter: &dyn Starter) -> Self {
        let (request, answer, is_payload) = starter.forms();
        let payload = answer.first().filter(|_| is_payload).and_then(|leaf| leaf.name.rsplit("::").next());
        let [request, answer] = [("request", request), ("answer", answer)]
            .map(|(name, leaves)| leaves.iter().map(|leaf| Parameter::new(name, &leaf.path, leaf)).collect());
        Self { home: Home::new(device), server, request, answer, payload }
    }
}

#[pymethods]
impl Resident {
    /// Gives the bytes of each answer.
    fn send<'a>(
        &'a self,
        py: Python<'a>,
        library: Library<'a>,
        values: Bound<'a, PyTuple>,
        streams: bool,
    ) -> PyResult<Items> {
        if values.len() != self.request.len() {
            let names = Vec::from_iter(self.request.iter().map(|part| &*part.name)).join(", ");
            return wrong_type(format!(
                "a request has {} parts ({names}), not {}",
                self.request.len(),
                values.len()
            ));
        }
        let part = |(part, value): (&'a Parameter, Bound<'a, PyAny>)| match part.kind {
            Kind::Array(kind) if let Some(carry) = kind.carry => carry(&library.reads(&part.name, &value)?),
            _ => part.convert(&value),
        };
        let request = self.request.iter().zip(values).map(part).collect::<PyResult<_>>()?;
        self.home.visit(py)?;
        Ok(Items::new(self.server.clone().send(request, streams).map(|item| item.map_err(raise)).boxed()))
    }

    /// The parts of a plain answer.
    fn read<'py>(&self, py: Python<'py>, mut bytes: &[u8]) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let part = |part: &Parameter| match part.kind {
            Kind::Number { read, .. } => read(py, &mut bytes),
            Kind::Choice(choices) => {
                let number = bytes.split_off(..4).map_or(0, bytemuck::pod_read_unaligned::<u32>);
                choices.get(number as usize).into_bound_py_any(py)
            }
            _ => wrong_type(format!("`{}` is of a type that Python cannot read", part.name)),
        };
        self.answer.iter().map(part).collect()
    }

    fn close(&self, py: Python) -> PyResult<()> {
        self.home.visit(py)?;
        wait(py, self.server.shutdown())?.map_err(raise)
    }
}

/// A stream of bytes as an iterator. Dropping it cancels its request.
#[pyclass(frozen)]
pub struct Items(Mutex<BoxStream<'static, PyResult<Vec<u8>>>>);

impl Items {
    /// The stream must not mind being polled after its end.
    pub fn new(stream: BoxStream<'static, PyResult<Vec<u8>>>) -> Self {
        Self(Mutex::new(stream))
    }
}

#[pymethods]
impl Items {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let mut stream = match self.0.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return wrong_value("another thread is reading this stream".into());
            }
            Err(TryLockError::Poisoned(stream)) => PoisonError::into_inner(stream),
            Ok(stream) => stream,
        };
        Ok(wait(py, stream.next())?.transpose()?.map(|bytes| PyBytes::new(py, &bytes)))
    }
}
