//! The settings of a simulated GPU, and those that the environment gives either kind.

use crate::{Error, Result};

/// The settings of a simulated GPU.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Simulator {
    /// Fixes how warps interleave and when copies land.
    pub seed: u64,
    /// How many blocks run at once.
    pub processors: u32,
    /// How much device memory there is.
    pub memory_bytes: u64,
    /// Whether to look for races, and for spins that seem endless. Deadlocks are always found.
    pub checks: bool,
    /// Whether warps lose the CPU at random, and copies land late. Otherwise a warp runs on until it waits.
    pub shuffles: bool,
    /// Whether kernels take the [portable path](crate::Device::is_portable).
    pub portable: bool,
    /// The most shared memory that a block can have.
    pub shared_bytes: u32,
}

impl Simulator {
    /// A Hopper with four SMs and 16 GiB, with all checks.
    pub fn seeded(seed: u64) -> Self {
        Self {
            seed,
            processors: 4,
            memory_bytes: 16 << 30,
            checks: true,
            shuffles: true,
            portable: false,
            shared_bytes: 227 << 10,
        }
    }

    /// The same for results alone, with no checks and no shuffling. That is several times as fast.
    #[must_use]
    pub fn quick(self) -> Self {
        Self { checks: false, shuffles: false, ..self }
    }

    /// The defaults, changed by `GPU_EXECUTOR_SEED`, `GPU_EXECUTOR_SIM_MEMORY` (in bytes), `GPU_EXECUTOR_CHECKS` (0
    /// turns the checks off), `GPU_EXECUTOR_PORTABLE` (1 turns that on) and `GPU_EXECUTOR_SHARED_KIB`.
    pub fn from_env() -> Result<Self> {
        let number = |name| variable(name, "a whole number", |text| text.parse::<u64>().ok());
        let defaults = Self::seeded(number("GPU_EXECUTOR_SEED")?.unwrap_or(0));
        Ok(Self {
            memory_bytes: number("GPU_EXECUTOR_SIM_MEMORY")?.unwrap_or(defaults.memory_bytes),
            checks: number("GPU_EXECUTOR_CHECKS")? != Some(0),
            portable: wants_portable()?,
            shared_bytes: defaults.shared_bytes.min(shared_limit()?),
            ..defaults
        })
    }
}

pub fn wants_portable() -> Result<bool> {
    let parse = |text: &str| ["0", "1"].contains(&text).then_some(text == "1");
    Ok(variable("GPU_EXECUTOR_PORTABLE", "0 or 1", parse)?.unwrap_or(false))
}

pub fn shared_limit() -> Result<u32> {
    let bytes = |text: &str| Some(text.parse::<u32>().ok()?.saturating_mul(1024));
    Ok(variable("GPU_EXECUTOR_SHARED_KIB", "a whole number", bytes)?.unwrap_or(u32::MAX))
}

/// The value of an environment variable, if it is set.
pub fn variable<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let parse = |text: std::ffi::OsString| {
        let bad = || Error::Invalid(format!("{name} is `{}`, and must be {expected}", text.display()));
        text.to_str().and_then(parse).ok_or_else(bad)
    };
    std::env::var_os(name).map(parse).transpose()
}
