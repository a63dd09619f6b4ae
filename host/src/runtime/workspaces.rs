//! Memory that operations use one after another.

use std::sync::{Arc, Mutex};

use super::allocation::{Access, Allocation};
use super::stream::StreamState;
use crate::Result;
use crate::sync::lock;

const MAX_BYTES: usize = 1 << 30;
const MAX_COUNT: usize = 16;

/// An allocation, and what its one user holds.
type Leased = (Arc<Allocation>, Arc<()>);

/// From the oldest to the newest.
#[derive(Default)]
pub struct Workspaces(Mutex<Vec<Leased>>);

impl Workspaces {
    /// The smallest that is free for work on `stream`, or else a `new` one.
    pub fn lease(
        &self,
        bytes: usize,
        stream: &Arc<StreamState>,
        new: impl FnOnce() -> Result<Arc<Allocation>>,
    ) -> Result<Leased> {
        let size = |(allocation, _): &Leased| allocation.memory.bytes();
        let is_free = |(allocation, lease): &Leased| {
            let access = allocation.access(true);
            Arc::strong_count(lease) == 1 && access.conflicts().iter().all(|end| end.is_on(stream))
        };
        {
            let mut kept = lock(&self.0);
            if let Some(found) =
                kept.iter().filter(|one| size(one) >= bytes && is_free(one)).min_by_key(|one| size(one))
            {
                found.0.forget_writer();
                return Ok(found.clone());
            }
            // The new one can do the work of these.
            kept.retain(|one| !is_free(one));
        }
        let (leased, mut kept) = ((new()?, Arc::new(())), lock(&self.0));
        kept.push(leased.clone());
        while kept.len() > MAX_COUNT || kept.iter().map(size).sum::<usize>() > MAX_BYTES {
            kept.remove(0);
        }
        Ok(leased)
    }

    /// Never leases these again. A graph that has captured them may use them at any time.
    pub fn forget(&self, accesses: &[Access]) {
        lock(&self.0).retain(|(own, _)| !accesses.iter().any(|access| Arc::ptr_eq(own, &access.allocation)));
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}
