//! Which tasks of a queue are polled next. Sets of tasks are masks, with bit `i` for task `i`.

use core::cell::Cell;
use core::ops::Range;
use core::task::Context;

use super::Condition;
use super::backoff::{self, Backoff};
use super::waker::Polling;
use super::watch::Watches;
use crate::raw::arch::{self, shared};
use crate::raw::{header, probe};
use crate::task::group;

/// A read of host memory stalls the warp for over a microsecond. So a scan makes one only after this
/// many fruitless scans, when the warp has little to lose...
const THOROUGH_AFTER_IDLE_SCANS: u32 = 16;
/// ...or once in this many rounds, so that busy tasks cannot starve one that waits for the host.
const THOROUGH_EVERY_ROUNDS: u32 = 256;

/// One pass over the tasks whose turn it is.
pub struct Round {
    watches: Watches,
    live: u32,
    urgent: u32,
    /// To be polled in this round.
    due: u32,
    /// Ready, but for a later one.
    waiting: Cell<u32>,
    /// The last task that had a turn, among those that are not urgent.
    last: u32,
    count: u32,
    /// Whether it can never have a second task.
    pub(super) has_one: bool,
}

impl Round {
    #[inline]
    pub(super) fn first(live: u32, urgent: u32) -> Self {
        let due = if urgent == 0 { live } else { urgent & live };
        Self {
            watches: Watches::new(),
            live,
            urgent,
            due,
            waiting: Cell::new(live & !due),
            last: 0,
            count: 0,
            has_one: false,
        }
    }

    pub fn live(&self) -> u32 {
        self.live
    }

    pub fn due(&self) -> u32 {
        self.due
    }

    /// Whether no task but this one is ready.
    pub fn is_alone(&self, task: u32) -> bool {
        (self.due | self.waiting.get()) & self.live & !(1 << task) == 0
    }

    pub fn has_urgent(&self) -> bool {
        self.urgent != 0
    }

    /// Adds a task, to be polled in this round.
    pub fn start(&mut self, task: u32) {
        self.live |= 1 << task;
        self.due |= 1 << task;
    }

    pub fn end(&mut self, task: u32) {
        probe::finish();
        self.live &= !(1 << task);
    }

    /// Notes that a task's poll was pending.
    #[inline]
    pub fn suspend(&self, task: u32) {
        probe::suspend(self.waiting.get() & 1 << task);
    }

    /// Has a task polled in a later round.
    pub fn wake(&mut self, task: u32) {
        *self.waiting.get_mut() |= 1 << task;
    }

    /// The same, once `condition` holds.
    #[inline]
    pub fn watch(&mut self, task: u32, condition: impl Condition) {
        if !self.watches.add(task, condition.watch()) {
            self.wake(task);
        }
    }

    /// The tasks that wait for these words of shared memory, and for nothing else.
    pub fn waiting_only_for(&self, words: Range<u32>) -> u32 {
        self.watches.waiting_only_for(words)
    }

    #[inline]
    pub fn with_context<T>(&self, task: u32, poll: impl FnOnce(&mut Context) -> T) -> T {
        Polling { watches: &self.watches, waiting: &self.waiting, task, is_alone: self.has_one }
            .with_context(poll)
    }

    /// Waits until a task is ready. Gives false if none is left.
    #[inline]
    pub(super) fn next(&mut self, warps: u32) -> bool {
        self.count = self.count.wrapping_add(1);
        let waiting = self.waiting.get() & self.live;
        // Where tasks only yield, one branch stands for all those of a full scan.
        let ready = if (waiting != 0) & self.watches.is_empty() & !backoff::looks_for_abort(self.count) {
            waiting | group::decide(warps, take_woken) & self.live
        } else if self.live == 0 {
            return false;
        } else {
            let ready = group::decide(warps, || self.scan_until_ready());
            if ready == 0 {
                arch::leave();
            }
            // A task that is polled again says again what it waits for.
            self.watches.cancel(ready | !self.live);
            ready
        };
        self.due = if self.urgent == 0 { ready } else { self.take_turns(ready) };
        self.waiting.set(ready & !self.due);
        true
    }

    #[inline]
    fn take_turns(&mut self, ready: u32) -> u32 {
        let (urgent, others) = (ready & self.urgent, ready & !self.urgent);
        if urgent != 0 && (others == 0 || self.due & self.urgent == 0) {
            return urgent;
        }
        let later = others & self.last.wrapping_neg() & !self.last;
        let next = if later == 0 { others } else { later };
        self.last = next & next.wrapping_neg();
        self.last
    }

    /// Gives no task at all if the kernel is to abort.
    #[inline]
    fn scan_until_ready(&self) -> u32 {
        // Tasks that keep waking themselves never reach the slow path of a wait.
        if backoff::aborting(self.count) {
            return 0;
        }
        let mut backoff = Backoff::default();
        loop {
            let woken = take_woken();
            let thorough = backoff.rounds() >= THOROUGH_AFTER_IDLE_SCANS
                || self.count.is_multiple_of(THOROUGH_EVERY_ROUNDS);
            let ready = (self.waiting.get() | woken | self.watches.fired(thorough)) & self.live;
            if ready != 0 || backoff.snooze(false, false) {
                return ready;
            }
        }
    }
}

/// Clears the ready bytes, and gives the tasks whose bytes were set.
#[inline]
fn take_woken() -> u32 {
    let bytes = header::ready_bytes(arch::warp());
    arch::sync_warp();
    arch::ballot(arch::per_lane(|lane| shared::take_byte(bytes + lane.index())))
}
