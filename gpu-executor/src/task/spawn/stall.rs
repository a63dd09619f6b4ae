//! Notices that a pool can never go on: that all its tasks wait for jobs that cannot start, or for room.
//!
//! A worker is stuck if each of its tasks waits for the pool alone, which includes having none. One that has been
//! stuck for a tick calls the roll, by a count that wakes every worker. A worker answers only if it was stuck at the
//! call before too, and has polled no slot since. So if all have answered one call, no slot of the pool was polled
//! from that call until its answer, and each had seen all that happened before.
//!
//! A task outside the pool could still help, by joining or aborting. It gets a few ticks to do so.

use super::inboxes::{Inboxes, PerWorker};
use crate::fmt;
use crate::raw::arch::{self, clock, shared};
use crate::task::group;
use crate::task::queue::{Condition, Deadline, Round};

const TICK_NS: u64 = 200_000_000;
const CALLS: u32 = 4;
/// It has called and found nothing wrong, or is not stuck. It looks again once a slot has been polled.
const ASLEEP: u32 = CALLS + 1;

pub struct Stall {
    next_tick: u64,
    ticks: u32,
    last_call: u32,
    /// The calls in a row at which it was stuck.
    stuck_calls: u32,
}

impl Stall {
    pub fn new() -> Self {
        Self { next_tick: 0, ticks: ASLEEP, last_call: 0, stuck_calls: 0 }
    }

    /// Notes that a slot has been polled, and tells whether [`look`](Self::look) is now due.
    #[inline]
    pub fn stir(&mut self) -> bool {
        self.stuck_calls = 0;
        core::mem::take(&mut self.ticks) == ASLEEP
    }

    /// Called when the intake, which is `task`, has nothing to start. `tasks` are those in the worker's `slots`.
    #[inline]
    pub fn look(
        &mut self,
        inboxes: Inboxes,
        worker: u32,
        (tasks, slots): (u32, u32),
        round: &mut Round,
        task: u32,
    ) {
        let call = group::read(inboxes.roll_calls());
        let ticks = self.ticks < ASLEEP && Deadline::<true>(self.next_tick).holds();
        if call != self.last_call || ticks {
            let is_stuck = tasks & !round.waiting_only_for(inboxes.words()) == 0;
            if core::mem::replace(&mut self.last_call, call) != call {
                self.stuck_calls = if is_stuck { self.stuck_calls + 1 } else { 0 };
                if self.stuck_calls >= 2 {
                    shared::store_once(
                        inboxes.word(PerWorker::Answer, worker),
                        call << 1 | u32::from(tasks != 0),
                    );
                }
            }
            if ticks {
                self.tick(inboxes, is_stuck, slots);
            }
        }
        if self.ticks < ASLEEP {
            round.watch(task, Deadline::<true>(self.next_tick));
        }
    }

    fn tick(&mut self, inboxes: Inboxes, is_stuck: bool, slots: u32) {
        let is_first = self.next_tick == 0;
        self.next_tick = group::uniform_wide(clock::nanoseconds()) + TICK_NS;
        if is_first {
            return;
        }
        self.ticks = if is_stuck { self.ticks + 1 } else { ASLEEP };
        if self.ticks <= CALLS {
            shared::add_once(inboxes.roll_calls(), 1);
            return inboxes.notify_all();
        }
        let answers = arch::per_lane(|lane| {
            shared::load_relaxed_if(true, inboxes.word(PerWorker::Answer, lane.index() % inboxes.workers()))
        });
        let all_stuck = arch::ballot(arch::per_lane(|lane| answers.at(lane) >> 1 != self.last_call)) == 0;
        fmt::assert!(
            !is_stuck || !all_stuck || arch::reduce_or(answers) & 1 == 0,
            "a pool is stuck: every job waits for one that cannot start, or for room to spawn. The limits are \
             {slots} slots and {} places for each worker: raise them, or detach the children",
            inboxes.places()
        );
    }
}
