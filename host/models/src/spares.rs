//! Buffers that are kept from one use to the next.

use std::sync::{Mutex, MutexGuard, PoisonError};

use gpu_host::{DeviceOp, is_issued, value};

/// The most memory that one kind of them keeps.
const MAX_BYTES: usize = 1 << 30;
/// So many take turns, or as many as have these bytes.
const TURNS: (usize, usize) = (64, 16 << 20);

/// Each with its size in bytes, from the oldest to the newest.
pub struct Spares<T>(Mutex<Vec<(T, usize)>>);

impl<T> Spares<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// The newest that fits.
    pub fn take(&self, fits: impl Fn(&T) -> bool) -> Option<T> {
        let mut spares = self.lock();
        let index = spares.iter().rposition(|(spare, _)| fits(spare))?;
        Some(spares.remove(index).0)
    }

    /// Does `work` with one that fits, or with a `new` one, and keeps what that yields with its size. One that is kept may
    /// still be in use, for which the work then waits. On another library's stream nothing could tell, so it gets its own.
    pub fn lend<'a>(
        &'a self,
        fits: impl Fn(&T) -> bool + Send + 'a,
        new: DeviceOp<'a, T>,
        work: impl FnOnce(DeviceOp<'a, T>) -> DeviceOp<'a, (T, usize)> + Send + 'a,
    ) -> DeviceOp<'a, ()>
    where
        T: Send,
    {
        is_issued().and_then(move |is_issued| match is_issued {
            true => work(new).map(drop),
            false => work(self.take(fits).map_or(new, value)).map(|(spare, bytes)| self.keep(spare, bytes)),
        })
    }

    /// The oldest that fits, but none until enough do to take turns.
    pub fn take_in_turn(&self, fits: impl Fn(&T) -> bool) -> Option<T> {
        let mut spares = self.lock();
        let sizes = spares.iter().filter(|(spare, _)| fits(spare)).map(|(_, bytes)| bytes);
        let is_enough = sizes.clone().count() >= TURNS.0 || sizes.sum::<usize>() >= TURNS.1;
        let index = spares.iter().position(|(spare, _)| is_enough && fits(spare))?;
        Some(spares.remove(index).0)
    }

    /// Keeps it, if need be in place of the oldest.
    pub fn keep(&self, spare: T, bytes: usize) {
        let mut spares = self.lock();
        spares.push((spare, bytes));
        while spares.iter().map(|(_, bytes)| bytes).sum::<usize>() > MAX_BYTES {
            spares.remove(0);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(T, usize)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The rows of buffers for a batch: up to an eighth more, so that batches of about one size can share them.
pub fn capacity(rows: usize) -> usize {
    rows.next_multiple_of(1 << rows.max(8).ilog2().saturating_sub(3))
}
