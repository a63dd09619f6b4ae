//! A flag that any number of tasks can wait for.
//!
//! Its word counts up, and is odd while it is set. A waiter thus sees that it was set even after a reset.

use crate::raw::arch::shared;
use crate::raw::probe::{self, Kind};
use crate::task::queue::Differs;
use crate::task::{Place, Size, group, wait};
use crate::{Group, Shared, Task};

/// A flag that any number of tasks can wait for. It starts clear.
#[derive(Clone, Copy)]
pub struct Event(u32);

// SAFETY: it keeps to its words, which it changes only for a task, and in order.
unsafe impl Shared for Event {
    const SIZE: Size = Size::words(4);

    fn at(place: Place) -> Self {
        Self(place.words)
    }

    fn init(place: Place) {
        place.zero(Self::SIZE);
    }
}

impl Event {
    /// Sets it, which ends every wait.
    pub fn set<G: Group>(self, _: G) {
        probe::hold(Kind::Signalled, self.0, 0);
        group::lead(G::WARPS, || shared::or_once(self.0, 1));
    }

    /// Clears it. Waits that began before it was set still end.
    pub fn reset<G: Group>(self, _: G) {
        group::lead(G::WARPS, || {
            let count = group::read(self.0);
            if count % 2 == 1 {
                shared::compare_swap_once(self.0, count, count.wrapping_add(1));
            }
        });
    }

    /// Whether it is set.
    pub fn is_set<G: Group>(self, _: G) -> bool {
        group::decide(G::WARPS, || group::read(self.0)) % 2 == 1
    }

    /// Waits until it is set, or has been since this call. Cancelling it has no effect.
    pub fn wait<G: Group>(self, _: G) -> impl Task<Output = ()> {
        let clear = group::decide(G::WARPS, || group::read(self.0)) & !1;
        wait::until::<G, _, _>(|| Kind::Event, Differs::from(self.0, clear), drop)
    }
}
