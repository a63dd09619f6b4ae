//! The right to a spawned job's result.

use core::marker::PhantomData;
use core::pin::{Pin, pin};
use core::task::{Context, Poll};

use super::Job;
use super::inboxes::{ABORT, ABORTED, DETACHED, DONE, Inboxes, QUEUED, Record};
use crate::raw::arch::shared;
use crate::raw::probe::Kind;
use crate::task::forms::Alone;
use crate::task::queue::Differs;
use crate::task::{group, transfer, wait};
use crate::{Group, Task, Warp};

/// A future of a job's result. Dropping it detaches the job, which runs on.
///
/// Await `&mut handle` where the wait may be cancelled: that loses nothing. A job keeps its place in the inbox
/// until its handle has been awaited or dropped.
pub struct JoinHandle<J: Job, G: Group = Warp> {
    inboxes: Inboxes,
    /// None once the result has been taken.
    record: Record,
    kinds: PhantomData<(fn() -> J, G)>,
}

/// The job was [aborted](JoinHandle::abort) before it had a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aborted;

impl<J: Job, G: Group> JoinHandle<J, G> {
    pub(super) fn new(inboxes: Inboxes, record: Record) -> Self {
        Self { inboxes, record, kinds: PhantomData }
    }

    /// Lets the job run on with nobody waiting for it, as dropping the handle does.
    pub fn detach(self) {}

    /// Ends the job. One that has not started never does, and one that has is dropped at an await.
    ///
    /// The handle then gives [`Aborted`], or the result if the job got there first.
    pub fn abort(&self) {
        if self.record == Record::NONE {
            return;
        }
        let (inboxes, word) = (self.inboxes, self.inboxes.state(self.record));
        let unqueue = || {
            let state = shared::fetch_or_once(word, ABORT) | ABORT;
            let is_unqueued = state & QUEUED != 0
                && shared::compare_swap_once(word, state, state & !QUEUED | DONE | ABORTED) == state;
            if is_unqueued {
                inboxes.release()
            } else {
                inboxes.notify_all()
            }
            is_unqueued.into()
        };
        if group::decide(G::WARPS, unqueue) != 0 {
            // SAFETY: a spawner stored the job, no worker can take it now, and the record is this handle's.
            unsafe { transfer::discard::<J>(inboxes.body::<J>(self.record)) };
        }
    }

    /// Whether awaiting it would not wait.
    pub fn is_finished(&self) -> bool {
        self.record == Record::NONE
            || group::decide(G::WARPS, || group::read(self.inboxes.state(self.record))) & DONE != 0
    }

    fn finished(&self) -> impl Task<Output = ()> + use<J, G> {
        assert!(self.record != Record::NONE, "a `JoinHandle` was awaited again after it gave its result");
        wait::until::<G, _, _>(|| Kind::Job, Differs::any(self.inboxes.state(self.record), DONE), drop)
    }

    fn take(&mut self) -> Result<J::Output, Aborted> {
        let (inboxes, record) = (self.inboxes, core::mem::replace(&mut self.record, Record::NONE));
        let result = match group::read(inboxes.state(record)) & ABORTED {
            // SAFETY: the worker stored the result before it set `DONE`, and this handle reads it once.
            0 => Ok(unsafe { transfer::load(inboxes.body::<J>(record)) }),
            _ => Err(Aborted),
        };
        group::lead(G::WARPS, || inboxes.free(record));
        result
    }
}

impl<J: Job, G: Group> Unpin for JoinHandle<J, G> {}

impl<J: Job, G: Group> Future for JoinHandle<J, G> {
    type Output = Result<J::Output, Aborted>;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        pin!(self.finished()).poll(context).map(|()| self.take())
    }
}

impl<J: Job, G: Group> Task for JoinHandle<J, G> {
    #[track_caller]
    fn run(mut self, alone: Alone) -> Self::Output {
        self.finished().run(alone);
        self.take()
    }
}

impl<J: Job, G: Group> Drop for JoinHandle<J, G> {
    fn drop(&mut self) {
        if self.record != Record::NONE {
            self.inboxes.let_go::<J>(G::WARPS, self.record, DETACHED);
        }
    }
}
