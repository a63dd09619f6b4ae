//! The conditions that a warp's tasks wait for, one in the registers of each lane.

use core::cell::Cell;
use core::hint::select_unpredictable;
use core::ops::Range;

use crate::raw::arch::{self, Lanes, clock, global, mbarrier, shared};

const PHASE: u32 = 1;
const SHARED_WORD: u32 = 2;
const DEVICE_WORD: u32 = 3;
const HOST_WORD: u32 = 4;
const CLOCK: u32 = 5;
/// A deadline that is in no hurry.
const PATIENCE: u32 = 6;

/// What a lane tests for a waiting task, in each scan of the run queue. It orders nothing: the task looks at its
/// [`Condition`](super::Condition) again.
// It has no padding, which LLVM would copy through local memory.
#[derive(Clone, Copy)]
pub struct Watch {
    address: u64,
    value: u32,
    /// Its kind, plus 8 times the task that waits. Zero for no watch.
    tag: u32,
}

impl Watch {
    /// For a condition that is not watched.
    pub const NONE: Self = Self { address: 0, value: 0, tag: 0 };

    /// The phase of this parity is over, of the `mbarrier` at an offset in shared memory.
    pub fn phase(barrier: u32, parity: u32) -> Self {
        Self { address: barrier.into(), value: parity, tag: PHASE }
    }

    /// One of these `bits` of a word of shared memory is not as in `value`.
    pub fn differs(word: u32, bits: u32, value: u32) -> Self {
        Self { address: u64::from(bits) << 32 | u64::from(word), value, tag: SHARED_WORD }
    }

    /// The word at an address of global memory, which counts up and may wrap, has reached `value`. One that the `host` writes
    /// is read less often.
    pub fn at_least(address: u64, value: u32, host: bool) -> Self {
        Self { address, value, tag: if host { HOST_WORD } else { DEVICE_WORD } }
    }

    /// The GPU's clock has reached this time. A busy warp may be late to see a `patient` one.
    pub fn deadline(nanoseconds: u64, patient: bool) -> Self {
        Self { address: nanoseconds, value: 0, tag: if patient { PATIENCE } else { CLOCK } }
    }

    fn kind(self) -> u32 {
        self.tag % 8
    }

    fn task_bit(self) -> u32 {
        1 << (self.tag / 8)
    }

    /// Called by a lane, and all take one path. It orders nothing: the task checks again when it is polled.
    #[inline]
    fn holds(self, thorough: bool, is_far: bool) -> bool {
        let (kind, near, bits) = (self.kind(), self.address as u32, (self.address >> 32) as u32);
        let word = shared::load_relaxed_if(kind == SHARED_WORD, near);
        let holds = mbarrier::test_wait_if(kind == PHASE, near, self.value)
            | ((kind == SHARED_WORD) & ((word ^ self.value) & bits != 0));
        if !is_far {
            return holds;
        }
        let global = (kind == DEVICE_WORD) | ((kind == HOST_WORD) & thorough);
        // SAFETY: a `Condition` answers for the address in its watch.
        let far = unsafe { global::load_relaxed_if(global, self.address) };
        arch::expect_outside_if(kind == HOST_WORD);
        clock::expect_if(kind == PATIENCE, self.address);
        holds
            | (global & has_reached(far, self.value))
            | clock::reached_if((kind == CLOCK) | ((kind == PATIENCE) & thorough), self.address)
    }
}

/// Whether a count, which may wrap, is at `value` or past it.
#[inline]
pub fn has_reached(count: u32, value: u32) -> bool {
    count.wrapping_sub(value) as i32 >= 0
}

pub struct Watches {
    lanes: Cell<Lanes<Watch>>,
    /// The lanes that hold one.
    used: Cell<u32>,
    /// Whether any was ever for more than shared memory. Where none can be, a scan is half as long.
    is_far: Cell<bool>,
}

impl Watches {
    #[inline]
    pub fn new() -> Self {
        Self {
            lanes: Cell::new(arch::per_lane(|_| Watch::NONE)),
            used: Cell::new(0),
            is_far: Cell::new(false),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.used.get() == 0
    }

    /// Gives a watch to a free lane, if there is one.
    #[inline]
    pub fn add(&self, task: u32, watch: Watch) -> bool {
        let (used, old) = (self.used.get(), self.lanes.get());
        let free = !used & used.wrapping_add(1);
        self.is_far.set(self.is_far.get() | (watch.tag > SHARED_WORD));
        let watch = Watch { tag: watch.tag + task * 8, ..watch };
        self.lanes.set(arch::per_lane(|lane| {
            let (takes, old) = (free == 1 << lane.index(), old.at(lane));
            Watch {
                address: select_unpredictable(takes, watch.address, old.address),
                value: select_unpredictable(takes, watch.value, old.value),
                tag: select_unpredictable(takes, watch.tag, old.tag),
            }
        }));
        self.used.set(used | free);
        free != 0
    }

    /// Frees the lanes that watch for these tasks.
    #[inline]
    pub fn cancel(&self, tasks: u32) {
        if !self.is_empty() {
            let mut lanes = self.lanes.get();
            self.used.set(arch::ballot(arch::per_lane(|lane| {
                let watch = lanes.at_mut(lane);
                watch.tag = select_unpredictable(watch.task_bit() & tasks == 0, watch.tag, 0);
                watch.tag != 0
            })));
            self.lanes.set(lanes);
        }
    }

    /// The tasks for which a watch holds. What is slow to read, or can wait, is read only if `thorough`.
    #[inline]
    pub fn fired(&self, thorough: bool) -> u32 {
        if self.is_empty() { 0 } else { self.tasks_with(|watch| watch.holds(thorough, self.is_far.get())) }
    }

    /// The tasks that wait for these words of shared memory, and for nothing else.
    #[inline]
    pub fn waiting_only_for(&self, words: Range<u32>) -> u32 {
        let inside = |watch: Watch| {
            let word = watch.address as u32;
            (watch.kind() == SHARED_WORD) & (word >= words.start) & (word < words.end)
        };
        self.tasks_with(inside)
            & !self.tasks_with(|watch| (watch.tag != 0) & (watch.kind() != PATIENCE) & !inside(watch))
    }

    #[inline]
    fn tasks_with(&self, test: impl Fn(Watch) -> bool) -> u32 {
        let lanes = self.lanes.get();
        arch::reduce_or(arch::per_lane(|lane| u32::from(test(*lanes.at(lane))) * lanes.at(lane).task_bit()))
    }
}
