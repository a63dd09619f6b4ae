//! Tells what tasks do, for the report of a hang and for timelines.
//!
//! On the GPU a probe is a comment in the PTX, which ptxas drops with all that was worked out for it. A launch with a
//! deadline or a trace gets a copy of the kernel in which `gpu-executor-ptx` has made stores of them. So a probe's
//! arguments must have no effect, and be at hand anyway: one that was kept across an await would cost every build.

use core::panic::Location;
use core::task::Poll;

pub use gpu_executor_abi::probe::Kind;

use gpu_executor_abi::probe::{Record, slot};

use crate::raw::arch::{self, probe};

/// A task of type `T` is added to the queue. `job` is the state word of its record, if anybody waits for it.
#[inline(always)]
pub fn start<T>(task: u32, job: u32) {
    probe::<{ slot::NAME }, true>(Record::new(
        Kind::Start,
        core::any::type_name::<T>(),
        0,
        (job.into(), task),
    ));
}

/// The running task has ended.
#[inline(always)]
pub fn finish() {
    probe::<{ slot::SUSPEND }, true>(Record::new(Kind::Finish, "", 0, (0, 0)));
}

#[inline(always)]
pub fn resume(task: u32) {
    probe::<{ slot::RESUME }, true>(Record::new(Kind::Resume, "", 0, (0, task)));
}

/// The running task is pending. `woken` is not zero if it is ready again.
#[inline(always)]
pub fn suspend(woken: u32) {
    probe::<{ slot::SUSPEND }, true>(Record::new(Kind::Suspend, "", 0, (0, woken)));
}

/// What the running task is about to be pending on.
#[inline(always)]
#[track_caller]
pub fn wait(kind: Kind, subject: (u64, u32)) {
    probe::<{ slot::DETAIL }, true>(at_caller(kind, subject));
}

/// The same, for a wait in place. A log needs no second record to say that it has begun.
#[inline(always)]
#[track_caller]
pub fn block(kind: Kind, subject: (u64, u32)) {
    wait(kind, subject);
    probe::<{ slot::SUSPEND }, false>(Record::new(Kind::Suspend, "", 0, (0, 0)));
}

/// The caller's await is pending, on a future that may not say so itself.
#[inline(always)]
#[track_caller]
pub fn pending() {
    probe::<{ slot::DETAIL }, false>(at_caller(Kind::Await, (0, 0)));
}

/// Follows the poll of a future that may wait for several things, or for none that says so.
pub struct Polling(u32);

impl Polling {
    #[inline(always)]
    pub fn begin() -> Self {
        Self(arch::depth())
    }

    #[inline(always)]
    #[track_caller]
    pub fn end<T>(self, poll: Poll<T>) -> Poll<T> {
        match poll {
            Poll::Pending => pending(),
            Poll::Ready(_) => probe::<{ slot::REWIND }, true>(Record::new(Kind::Over, "", 0, (0, self.0))),
        }
        poll
    }
}

/// The running task has done something that others may wait for, or taken something that they may need.
#[inline(always)]
pub fn hold(kind: Kind, object: impl Into<u64>, value: u32) {
    probe::<{ slot::HOLD }, false>(Record::new(kind, "", 0, (object.into(), value)));
}

/// The role has taken or dropped a share, or has ended.
#[inline(always)]
pub fn role(kind: Kind, share: u32) {
    probe::<{ slot::ROLE }, false>(Record::new(kind, "", 0, (share.into(), 0)));
}

/// [`hold`] for the stage with this barrier, which a timeline needs too.
#[inline(always)]
pub fn pass(kind: Kind, barrier: u32, bytes: u32) {
    probe::<{ slot::HOLD }, true>(Record::new(kind, "", 0, (barrier.into(), bytes)));
}

#[inline(always)]
pub fn store(kind: Kind, bytes: u32) {
    probe::<{ slot::NONE }, true>(Record::new(kind, "", 0, (0, bytes)));
}

#[inline(always)]
#[track_caller]
fn at_caller(kind: Kind, subject: (u64, u32)) -> Record {
    let at = Location::caller();
    Record::new(kind, at.file(), at.line(), subject)
}
