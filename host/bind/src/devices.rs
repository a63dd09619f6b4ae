//! Which device runs a call: the GPU that its arrays are on, or for the CPU the simulator.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use gpu_host::{Device, Error, Simulator};
use pyo3::{PyResult, Python};

use crate::error::{raise, wrong_value};

/// Where an array lies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// In the host's memory.
    Cpu,
    /// On the GPU with this ordinal.
    Cuda(u32),
}

impl Place {
    /// The one that PyTorch calls so. With no name it is the first GPU, or the CPU if there is none.
    pub fn named(py: Python, name: Option<&str>) -> PyResult<Self> {
        let Some(name) = name else {
            let has_none = matches!(py.detach(|| Device::gpu(0)), Err(Error::Unavailable(_)));
            return Ok(if has_none { Self::Cpu } else { Self::Cuda(0) });
        };
        match (name, name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok())) {
            ("cpu", _) => Ok(Self::Cpu),
            ("cuda", _) => Ok(Self::Cuda(0)),
            (_, Some(ordinal)) => Ok(Self::Cuda(ordinal)),
            _ => wrong_value(format!("there is no `device` {name:?}: use \"cpu\", \"cuda\" or \"cuda:N\"")),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => formatter.write_str("the CPU"),
            Self::Cuda(ordinal) => write!(formatter, "cuda:{ordinal}"),
        }
    }
}

/// Spares the first GPUs' calls a lock, and so the release of the GIL.
static GPUS: [OnceLock<Device>; 16] = [const { OnceLock::new() }; 16];
static IS_QUICK: AtomicBool = AtomicBool::new(false);

/// With the process that has made it. A fork has none of its threads.
fn simulator() -> MutexGuard<'static, Option<(u32, Device)>> {
    static SIMULATOR: Mutex<Option<(u32, Device)>> = Mutex::new(None);
    SIMULATOR.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has this module's simulator give results alone, which is several times as fast.
pub fn skip_checks() {
    IS_QUICK.store(true, Ordering::Relaxed);
}

/// The device for arrays in this place.
pub fn open(py: Python, place: Place) -> PyResult<Device> {
    if let Place::Cuda(ordinal) = place {
        let known = GPUS.get(ordinal as usize);
        if let Some(device) = known.and_then(OnceLock::get) {
            return Ok(device.clone());
        }
        let device = py.detach(|| Device::gpu(ordinal)).map_err(raise)?;
        return Ok(known.map_or(&device, |known| known.get_or_init(|| device.clone())).clone());
    }
    let (mut simulator, process) = (simulator(), std::process::id());
    std::mem::forget(simulator.take_if(|(maker, _)| *maker != process));
    if let Some((_, device)) = &*simulator {
        return Ok(device.clone());
    }
    Ok(simulator.insert((process, simulate()?)).1.clone())
}

/// The same for a resident kernel. It has a simulator of its own, so that no other call's race or Ctrl-C ends it.
pub fn open_own(py: Python, place: Place) -> PyResult<Device> {
    if place == Place::Cpu { simulate() } else { open(py, place) }
}

fn simulate() -> PyResult<Device> {
    let settings = Simulator::from_env().map_err(raise)?;
    Device::simulate(if IS_QUICK.load(Ordering::Relaxed) { settings.quick() } else { settings })
        .map_err(raise)
}

/// Has later calls get a new simulator if this is one. A race or a deadlock ends one for good.
pub fn replace(device: &Device) {
    drop(simulator().take_if(|(_, current)| current == device));
}
