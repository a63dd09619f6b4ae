//! The memory of the requests that a kernel may keep from stay to stay.

use std::sync::{Arc, Mutex};

use crate::runtime::call::Call;
use crate::runtime::{Access, Allocation};
use crate::sync::lock;

#[derive(Default)]
pub struct Kept(Mutex<Vec<Memory>>);

struct Memory {
    call: Arc<Call>,
    accesses: Vec<Access>,
    /// Those of its payloads. Each stay is lent all chunks that anybody holds.
    chunks: Vec<Arc<Allocation>>,
}

impl Kept {
    /// For a request that has been sent. If it has `accesses`, no stay may have begun since.
    pub fn add(&self, call: &Arc<Call>, accesses: Vec<Access>, chunks: Vec<Arc<Allocation>>) {
        lock(&self.0).push(Memory { call: call.clone(), accesses, chunks });
    }

    /// Lets go of that of the requests which have ended. That can call the driver.
    pub fn prune(&self) {
        let mut all = lock(&self.0);
        // It has let go when the lock is next had. A free calls the driver, so that comes after.
        let unused: Vec<_> = all
            .extract_if(.., |memory| memory.call.is_done())
            .flat_map(|ended| ended.accesses.into_iter().map(|access| access.allocation).chain(ended.chunks))
            .filter_map(Arc::into_inner)
            .collect();
        drop((all, unused));
    }

    /// What the next stay must be lent.
    pub fn accesses(&self) -> Vec<Access> {
        let all = lock(&self.0);
        all.iter()
            .filter(|memory| !memory.call.is_done())
            .flat_map(|memory| memory.accesses.clone())
            .collect()
    }

    /// A request that has not ended, and cannot share a stay with these accesses. Its caller may have been forgotten.
    pub fn conflict(&self, accesses: &[Access]) -> Option<Arc<Call>> {
        let conflicts = |own: &Access| {
            accesses
                .iter()
                .any(|other| Arc::ptr_eq(&own.allocation, &other.allocation) && (own.writes || other.writes))
        };
        let all = lock(&self.0);
        let memory =
            all.iter().find(|memory| !memory.call.is_done() && memory.accesses.iter().any(conflicts))?;
        Some(memory.call.clone())
    }

    /// A request that has not ended.
    pub fn unfinished(&self) -> Option<Arc<Call>> {
        lock(&self.0).iter().find(|memory| !memory.call.is_done()).map(|memory| memory.call.clone())
    }
}
