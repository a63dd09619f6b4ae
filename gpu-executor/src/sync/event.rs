//! A flag that any number of tasks can wait for.
//!
//! Its word counts up, and is odd while it is set. A waiter thus sees that it was set even after a reset.

use crate::arch::shared;
use crate::probe::{self, Kind};
use crate::queue::Differs;
use crate::shared::{Place, Resource, Size};
use crate::{Group, Task, group, wait};

/// A flag that any number of tasks can wait for. It starts clear.
#[derive(Clone, Copy)]
pub struct Event(u32);

impl Resource for Event {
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
