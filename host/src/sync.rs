//! Locks and threads. The protocols that loom checks take theirs from here, so that it can swap them.

pub use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
pub use std::sync::{Arc, Condvar, Mutex};
use std::sync::{MutexGuard, PoisonError};
use std::time::Duration;

use crate::{Error, Result};

/// No lock in this crate is held across other people's code, so a poisoned one guards sound data.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Unlocks until `bell` rings, or at most for `limit`.
pub fn sleep<'a, T>(bell: &Condvar, guard: MutexGuard<'a, T>, limit: Option<Duration>) -> MutexGuard<'a, T> {
    match limit {
        None => bell.wait(guard).unwrap_or_else(PoisonError::into_inner),
        Some(limit) => bell.wait_timeout(guard, limit).unwrap_or_else(PoisonError::into_inner).0,
    }
}

pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = std::thread::Builder::new().name(name.into()).spawn(run);
    started.map(drop).map_err(|error| Error::Driver { call: "starting a thread", reason: error.to_string() })
}
