//! What the probes of a launch keep.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use gpu_executor_abi::probe::Record;

/// The state of a warp that has begun and not ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WarpState {
    /// Its `Begin`.
    pub begin: Record,
    /// Its table.
    pub records: Vec<Record>,
}

/// The tables of one launch, which other threads can read while it runs.
#[derive(Default)]
pub struct Tables(Mutex<Vec<Option<WarpState>>>);

impl Tables {
    /// Those of the warps that have not ended.
    pub fn snapshot(&self) -> Vec<WarpState> {
        self.lock().iter().flatten().cloned().collect()
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Vec<Option<WarpState>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// When the clock of the simulator's logs was at zero.
pub fn epoch() -> Instant {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    *EPOCH
}

/// What a warp's probes keep, as they do in registers on a GPU.
#[derive(Default)]
pub struct Cursor {
    pub task: u32,
    pub detail: u32,
    pub role: u32,
    pub count: u64,
    /// Its first record in the log, and its next. Both are 0 until it has a chunk.
    pub first: u32,
    pub next: u32,
}
