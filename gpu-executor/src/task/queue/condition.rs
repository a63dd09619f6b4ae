//! What a task can wait for.

use gpu_executor_abi::probe::Record;

use super::watch::{Watch, has_reached};
use crate::raw::Words;
use crate::raw::arch::{self, clock, mbarrier, shared};

/// Something that a task can wait for, and that its warp's run queue can watch meanwhile. Await it with
/// [`until`](crate::task::until).
///
/// # Safety
///
/// - [`holds`](Self::holds) must give the same in all lanes of a warp. Where a warpgroup waits, it must stay true until all
///   four warps have seen that.
/// - The memory that its [`Watch`] names must last until the kernel ends.
/// - Safe code must not get hold of a value, since the warps of a warpgroup can disagree on whether it holds yet.
pub unsafe trait Condition: Copy {
    /// What hang reports and timelines say after "waits for".
    const WHAT: &'static str = "a condition";
    /// Whether it can come true with no help from the kernel. The simulator then sees no deadlock in a wait for it.
    const OUTSIDE: bool = false;
    /// Whether it has a [`watch`](Self::watch). Otherwise its task is polled in every round.
    const WATCHED: bool = true;
    #[doc(hidden)]
    const POSSIBLE: bool = true;
    /// Whether [`holds_soon`](Self::holds_soon) sleeps.
    const SUSPENDS: bool = false;

    /// Whether it holds. If so, all that came before that must be visible to every lane. Called by a warp.
    fn holds(self) -> bool;

    /// The same, for a warp with nothing else to do.
    fn holds_soon(self) -> bool {
        self.holds()
    }

    /// What a lane looks at while other tasks run. It must have fired by the time that the condition holds, and may do so earlier.
    fn watch(self) -> Watch;

    /// An offset in the `#[shared]` parameter that it is about, by which reports name that.
    fn offset(self) -> u32 {
        0
    }

    /// The object and value by which a report knows it.
    #[doc(hidden)]
    fn subject(self) -> (u64, u32) {
        (Record::pack(Self::WHAT), self.offset())
    }
}

#[derive(Clone, Copy)]
pub struct Never;

// SAFETY: it holds in no lane.
unsafe impl Condition for Never {
    const POSSIBLE: bool = false;

    fn holds(self) -> bool {
        false
    }

    fn watch(self) -> Watch {
        Watch::NONE
    }

    fn subject(self) -> (u64, u32) {
        (0, 0)
    }
}

/// A barrier's phase of this parity is over.
#[derive(Clone, Copy)]
pub struct Phase {
    pub barrier: u32,
    pub parity: u32,
}

// SAFETY: the lanes vote, and no further phase ends until the waiter has acted.
unsafe impl Condition for Phase {
    const SUSPENDS: bool = true;

    #[inline]
    fn holds(self) -> bool {
        arch::agreed(mbarrier::test_wait(self.barrier, self.parity))
    }

    #[inline]
    fn holds_soon(self) -> bool {
        mbarrier::try_wait(self.barrier, self.parity)
    }

    #[inline]
    fn watch(self) -> Watch {
        Watch::phase(self.barrier, self.parity)
    }

    fn subject(self) -> (u64, u32) {
        (self.barrier.into(), self.parity)
    }
}

/// One of these `bits` of a word of shared memory is not as in `value`.
#[derive(Clone, Copy)]
pub struct Differs {
    pub word: u32,
    pub bits: u32,
    pub value: u32,
}

impl Differs {
    /// One of these bits is set.
    pub fn any(word: u32, bits: u32) -> Self {
        Self { word, bits, value: 0 }
    }

    /// The word is no longer `value`.
    pub fn from(word: u32, value: u32) -> Self {
        Self { word, bits: u32::MAX, value }
    }
}

// SAFETY: the lanes vote, and those who wait for a word that may change back have one warp decide.
unsafe impl Condition for Differs {
    #[inline]
    fn holds(self) -> bool {
        arch::agreed((shared::load_acquire(self.word) ^ self.value) & self.bits != 0)
    }

    #[inline]
    fn watch(self) -> Watch {
        Watch::differs(self.word, self.bits, self.value)
    }

    fn subject(self) -> (u64, u32) {
        (self.word.into(), self.value)
    }
}

/// A word that other blocks count up, or the `HOST` does, has reached this value.
#[derive(Clone, Copy)]
pub struct AtLeast<const HOST: bool> {
    pub words: Words,
    pub index: u32,
    pub value: u32,
}

// SAFETY: the lanes vote, and what it watches only grows.
unsafe impl<const HOST: bool> Condition for AtLeast<HOST> {
    const OUTSIDE: bool = HOST;

    #[inline]
    fn holds(self) -> bool {
        arch::agreed(has_reached(self.words.acquire(self.index), self.value))
    }

    #[inline]
    fn watch(self) -> Watch {
        Watch::at_least(self.words.slice(self.index, 1).offset(0), self.value, HOST)
    }

    fn subject(self) -> (u64, u32) {
        (self.words.offset(self.index), self.value)
    }
}

/// The GPU's clock has reached this many nanoseconds. A busy warp may be late to see a `PATIENT` one.
#[derive(Clone, Copy)]
pub struct Deadline<const PATIENT: bool>(pub u64);

// SAFETY: the lanes vote, and what it watches only grows.
unsafe impl<const PATIENT: bool> Condition for Deadline<PATIENT> {
    #[inline]
    fn holds(self) -> bool {
        arch::agreed(clock::reached_if(true, self.0))
    }

    #[inline]
    fn watch(self) -> Watch {
        Watch::deadline(self.0, PATIENT)
    }

    fn subject(self) -> (u64, u32) {
        (0, 0)
    }
}
