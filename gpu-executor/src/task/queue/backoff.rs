//! The slow path of every wait: sleep a little, and look for an abort.

use gpu_executor_abi::control;

use crate::raw::arch::{self, shared};
use crate::raw::header;
use crate::task::group;

const SPINS: u32 = 64;
const LONGEST_SLEEP_NS: u32 = 256;
/// The abort flag lies in host memory, too far to read often.
const ABORT_EVERY: u32 = 2048;
/// The same where the portable path cannot suspend a wait. If a whole grid of idle warps read it more often, they would hold
/// up every read of host memory for milliseconds.
const ABORT_EVERY_UNSUSPENDED: u32 = 16 * ABORT_EVERY;

#[derive(Default)]
pub struct Backoff {
    rounds: u32,
}

impl Backoff {
    pub fn rounds(&self) -> u32 {
        self.rounds
    }

    /// Ends a fruitless round. `suspends` says that Hopper slept in it, and `outside` that it looked at
    /// something that changes with no help from the kernel. Tells whether the launch has been aborted.
    #[inline]
    #[must_use]
    pub fn snooze(&mut self, suspends: bool, outside: bool) -> bool {
        self.rounds = self.rounds.wrapping_add(1);
        arch::expect_outside_if(outside);
        let slept = suspends && !arch::is_portable();
        arch::idle(if slept { 0 } else { self.rounds.saturating_sub(SPINS).min(LONGEST_SLEEP_NS) });
        (slept == suspends || self.rounds.is_multiple_of(ABORT_EVERY_UNSUSPENDED)) && aborting(self.rounds)
    }
}

/// Now and then, looks whether the launch has been aborted, by the host or by a panic.
#[inline]
pub fn aborting(round: u32) -> bool {
    looks_for_abort(round) && arch::agreed(header::control().peek(control::ABORT) != 0)
}

#[inline]
pub fn looks_for_abort(round: u32) -> bool {
    round.is_multiple_of(ABORT_EVERY)
}

/// Looks for an abort if `nanoseconds` falls in one microsecond of 64. A loop of short sleeps has no wait that is
/// long enough to do that, and nowhere to count them.
#[inline]
pub fn abort_at_times(warps: u32, nanoseconds: u64) {
    if (nanoseconds >> 10).is_multiple_of(64) && aborting(0) {
        abort_together(warps);
    }
}

/// Ends the `warps` of this task, each of which is waiting by itself. Returns if they do not all come.
///
/// The others may have seen the wait end, and would hang at their next barrier without this warp.
#[inline]
pub fn abort_together(warps: u32) {
    const PATIENCE_MS: u32 = 100;
    if warps == 1 {
        arch::leave();
    }
    let willing = header::abort_count(arch::warp());
    shared::add_once(willing, 1);
    let mut waited = 0;
    loop {
        let count = group::read(willing);
        if count == warps {
            arch::leave();
        }
        if waited >= PATIENCE_MS && shared::compare_swap_once(willing, count, count - 1) == count {
            return;
        }
        arch::expect_outside_if(true);
        arch::idle(1_000_000);
        waited += 1;
    }
}
