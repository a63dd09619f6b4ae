//! Timelines of all the devices that a stretch of Python uses.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use gpu_host::{Device, Trace, Tracing};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

use crate::devices::{Place, open};
use crate::error::{raise, wrong_value};
use crate::wait::wait;

static IS_RECORDING: AtomicBool = AtomicBool::new(false);

/// A device's trace starts at its first use.
struct Recording {
    tracing: Tracing,
    devices: Vec<Device>,
    traces: Vec<Trace>,
}

/// It is never held while the GIL is released.
fn recording() -> MutexGuard<'static, Option<Recording>> {
    static RECORDING: Mutex<Option<Recording>> = Mutex::new(None);
    RECORDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Call it before work is given to a device.
pub fn record(py: Python, device: &Device) -> PyResult<()> {
    if !IS_RECORDING.load(Ordering::Relaxed) {
        return Ok(());
    }
    let tracing = recording().as_mut().filter(|all| !all.devices.contains(device)).map(|all| {
        all.devices.push(device.clone());
        all.tracing
    });
    let Some(tracing) = tracing else { return Ok(()) };
    let trace = wait(py, device.trace(tracing))?.map_err(raise)?;
    if let Some(all) = &mut *recording() {
        all.traces.push(trace);
    }
    Ok(())
}

/// Records what tasks and the host do within a `with`, and writes that to `path` for Perfetto.
///
/// It has the first `blocks` of each launch, and room for so many `events`. A second device's goes to `NAME.1.json`.
#[pyclass(frozen, name = "timeline")]
pub struct Timeline {
    path: PathBuf,
    tracing: Tracing,
}

#[pymethods]
impl Timeline {
    #[new]
    #[pyo3(signature = (path, *, blocks = 8, events = 1048576))]
    fn new(path: PathBuf, blocks: u32, events: usize) -> Self {
        Self { path, tracing: Tracing::new().blocks(blocks).events(events) }
    }

    fn __enter__(&self) -> PyResult<()> {
        if IS_RECORDING.swap(true, Ordering::Relaxed) {
            return wrong_value("a timeline is being recorded already".into());
        }
        *recording() = Some(Recording { tracing: self.tracing, devices: Vec::new(), traces: Vec::new() });
        Ok(())
    }

    fn __exit__(
        &self,
        py: Python,
        kind: Option<Bound<PyAny>>,
        _error: Bound<PyAny>,
        _traceback: Bound<PyAny>,
    ) -> PyResult<()> {
        let is_unused = recording().as_ref().is_some_and(|all| all.devices.is_empty());
        let started =
            if is_unused { open(py, Place::Cpu).and_then(|device| record(py, &device)) } else { Ok(()) };
        let traces = recording().take().map(|all| all.traces).unwrap_or_default();
        IS_RECORDING.store(false, Ordering::Relaxed);
        let saved = started.and_then(|()| {
            traces.into_iter().enumerate().try_for_each(|(at, trace)| self.save(py, at, trace))
        });
        // What has ended the `with` may have ended the device too, and says more.
        if kind.is_some() { Ok(()) } else { saved }
    }
}

impl Timeline {
    fn save(&self, py: Python, number: usize, trace: Trace) -> PyResult<()> {
        let path =
            if number == 0 { self.path.clone() } else { self.path.with_extension(format!("{number}.json")) };
        let timeline = wait(py, trace.finish())?.map_err(raise)?;
        py.detach(|| timeline.save(&path))
            .map_err(|error| PyOSError::new_err(format!("{}: {error}", path.display())))
    }
}
