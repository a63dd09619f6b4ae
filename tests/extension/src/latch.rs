//! A latch, as in C++: it opens for good once it has been counted down.

use gpu_executor::raw::{shared, warp};
use gpu_executor::task::{Condition, Place, Shared, Size, Watch, until};
use gpu_executor::{Group, Task, Warp};

/// Opens after `COUNT` calls of [`count_down`](Self::count_down).
#[derive(Clone, Copy)]
pub struct Latch<const COUNT: u32> {
    count: u32,
    open: u32,
}

// SAFETY: it keeps to its two words, and touches them only for a task, and atomically.
unsafe impl<const COUNT: u32> Shared for Latch<COUNT> {
    const SIZE: Size = Size::words(8);

    fn at(place: Place) -> Self {
        Self { count: place.words, open: place.words + 4 }
    }

    fn init(place: Place) {
        // SAFETY: one warp runs this, before any role starts.
        unsafe { shared::store_two(place.words, [0, u32::from(COUNT == 0)]) };
    }
}

impl<const COUNT: u32> Latch<COUNT> {
    /// Whoever waits will see all that this task has done so far.
    pub fn count_down(self, _: Warp) {
        // SAFETY: a `Warp` proves that all lanes are here, and the words are the latch's.
        unsafe {
            if shared::fetch_add(self.count, 1).wrapping_add(1) == COUNT {
                shared::store_release(self.open, 1);
            }
        }
    }

    /// Waits until it is open.
    pub fn wait(self, group: impl Group) -> impl Task<Output = ()> {
        until(group, Open(self.open))
    }
}

#[derive(Clone, Copy)]
struct Open(u32);

// SAFETY: the lanes vote, a latch stays open, and the type is private.
unsafe impl Condition for Open {
    const WHAT: &'static str = "the opening";

    fn holds(self) -> bool {
        // SAFETY: a warp calls this, and the word is the latch's.
        unsafe { warp::agreed(shared::load_acquire(self.0) != 0) }
    }

    fn watch(self) -> Watch {
        Watch::differs(self.0, 1, 0)
    }

    fn offset(self) -> u32 {
        self.0
    }
}
