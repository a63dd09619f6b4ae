//! Counts by which blocks tell each other that something is ready.

use crate::raw::Words;
use crate::raw::arch::{self, Lanes};
use crate::raw::probe::{self, Kind};
use crate::task::queue::AtLeast;
use crate::task::{group, wait};
use crate::{Atomics, Group, Message, Task, Warp};

/// Counts in global memory. From a `CountersBuffer` they are zero whenever the kernel starts, and from a `Buffer<u32>`
/// they start as that holds them.
///
/// Blocks that wait for each other must all be running, so the grid has at most one for each SM.
#[derive(Clone, Copy, Message)]
#[message(whole)]
pub struct Counters(Words);

impl Counters {
    /// How many there are.
    pub fn len(self) -> u32 {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// One of them.
    ///
    /// # Panics
    ///
    /// If there is no such counter.
    pub fn at(self, index: u32) -> Counter {
        Counter(self.0.slice(index, 1))
    }

    /// [`Counter::add`] for each lane's index and amount. One that is outside is left out.
    pub fn add_each(self, _: Warp, items: Lanes<Option<(u32, u32)>>) {
        arch::sync_warp();
        arch::per_lane(|lane| {
            let (index, amount) = items.at(lane).unwrap_or((u32::MAX, 0));
            self.0.add_release_if(true, index, amount)
        });
    }

    /// All of them as plain numbers, for counts that lanes raise. Lowering one that a task awaits can hang that.
    pub fn atomics(self) -> Atomics<u32> {
        Atomics::over(self.0)
    }
}

/// A count that tasks of any block raise and await. It may wrap, but a wait must be for less than 2^31 ahead.
///
/// Whatever a task wrote to [`Atomics`] or [`Totals`](crate::Totals), or had seen, before it raised the count is visible
/// to a task that has awaited a count which includes that.
#[derive(Clone, Copy, Message)]
#[message(whole)]
pub struct Counter(Words);

impl Counter {
    /// Raises the count, once for the task.
    pub fn add<G: Group>(self, _: G, amount: u32) {
        probe::hold(Kind::Signalled, self.0.offset(0), 0);
        group::lead(G::WARPS, || {
            arch::sync_warp();
            self.0.add_release_if(arch::first_lane(), 0, amount);
        });
    }

    /// Waits until the count is `count` or more. Cancelling it has no effect.
    pub fn reached<G: Group>(self, _: G, count: u32) -> impl Task<Output = ()> {
        wait::until::<G, _, _>(
            || Kind::Count,
            AtLeast::<false> { words: self.0, index: 0, value: count },
            drop,
        )
    }
}
