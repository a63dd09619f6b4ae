//! The run queue of a warp, which is its reactor too.
//!
//! A task becomes ready in one of two ways:
//!
//! - **A wake** sets its ready byte in shared memory. A waker cannot leave its warp, so program order
//!   is all the ordering that a wake needs. A task that wakes itself in its own poll needs only a register.
//! - **A watch** comes true. A library future that is pending lends a lane its condition: a barrier's
//!   phase, a word of memory, or a deadline. Whoever makes it true need not know who waits, so any
//!   number of tasks, on any warp or block, can wait for the same thing and no wake can be lost.
//!
//! In one scan, lane `i` takes task `i`'s byte and tests its own watch, and one reduction gives the
//! ready tasks. Each is polled once in a round, so none can starve another. The first warp of a
//! warpgroup scans for all four.
//!
//! A queue with urgent tasks scans after every poll instead. Ready urgent tasks then take turns with one
//! other task at a time, and those others go round.

mod backoff;
mod condition;
mod round;
mod waker;
mod watch;

use core::task::{Context, Poll};

pub use backoff::{Backoff, abort_at_times, abort_together};
pub use condition::{AtLeast, Condition, Deadline, Differs, Never, Phase};
pub use round::Round;
use waker::Polling;
pub use watch::{Watch, has_reached};

use crate::raw::probe;

/// Runs tasks until none is left. `live` are those there at first, and `poll_all` polls the ready ones.
#[inline]
pub fn run(warps: u32, live: u32, urgent: u32, mut poll_all: impl FnMut(&mut Round)) {
    let mut round = Round::first(live, urgent);
    loop {
        poll_all(&mut round);
        if !round.next(warps) {
            return;
        }
    }
}

/// Runs one task to its end.
#[inline]
#[track_caller]
pub fn run_one<T>(warps: u32, mut poll: impl FnMut(&mut Context) -> Poll<T>) -> T {
    let mut round = Round::first(1, 0);
    round.has_one = true;
    loop {
        if let Poll::Ready(value) = round.with_context(0, &mut poll) {
            return value;
        }
        probe::pending();
        round.suspend(0);
        round.next(warps);
        probe::resume(0);
    }
}

/// Has the task that is being polled woken when `condition` holds.
#[inline]
pub fn watch<C: Condition>(context: &Context, condition: C) {
    // With somebody else's waker, or with no lane free, the future is simply polled again.
    if C::POSSIBLE
        && !(C::WATCHED
            && Polling::of(context)
                .is_some_and(|polling| polling.watches.add(polling.task, condition.watch())))
    {
        wake(context);
    }
}

/// Whether the task that is being polled has its warps to itself.
#[inline]
pub fn is_alone(context: &Context) -> bool {
    Polling::of(context).is_some_and(|polling| polling.is_alone)
}

/// Wakes the task that is being polled. Where that is ours, LLVM sees no call through a table.
#[inline]
pub fn wake(context: &Context) {
    match Polling::of(context) {
        Some(polling) => polling.wake(),
        None => context.waker().wake_by_ref(),
    }
}
