//! A value that one task at a time may change.

use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use super::{Permit, Semaphore};
use crate::task::{Place, Size, forms, group, transfer};
use crate::{Group, Message, Shared, Task};

/// A value that one task at a time may change, across awaits too. It starts as `T::default()`.
///
/// Tasks get it in the order in which they asked, as from a [`Semaphore`]. It can be a [`heapless`] collection, all of which
/// is copied at each lock and unlock.
pub struct Mutex<T> {
    turn: Semaphore<1>,
    address: u32,
    kind: PhantomData<T>,
}

impl<T> Clone for Mutex<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Mutex<T> {}

// SAFETY: it keeps to its words, which it changes only for a task, and in order.
unsafe impl<T: Message + Default> Shared for Mutex<T> {
    const SIZE: Size = {
        assert!(T::COPY, "the value of a mutex cannot hold an `Output` or have a destructor");
        Semaphore::<1>::SIZE.plus(Size::words(Option::<T>::WORDS * 4))
    };

    fn at(place: Place) -> Self {
        Self {
            turn: Semaphore::at(place),
            address: place.plus(Semaphore::<1>::SIZE).words,
            kind: PhantomData,
        }
    }

    fn init(place: Place) {
        Semaphore::<1>::init(place);
        // The first guard makes the value, since that may panic.
        transfer::store(Self::at(place).address, None::<T>);
    }
}

impl<T: Message + Default> Mutex<T> {
    /// Waits for the value. Cancelling it gives up its place in line.
    pub fn lock<G: Group>(self, group: G) -> impl Task<Output = MutexGuard<T, G>> {
        forms::map(self.turn.acquire(group, 1), move |turn| self.guard(turn))
    }

    /// Takes the value if nobody has it or waits for it.
    pub fn try_lock<G: Group>(self, group: G) -> Option<MutexGuard<T, G>> {
        self.turn.try_acquire(group, 1).map(|turn| self.guard(turn))
    }

    fn guard<G: Group>(self, turn: Permit<G>) -> MutexGuard<T, G> {
        // SAFETY: `init` stored an `Option<T>` here, and so has every guard since.
        let value: Option<T> = unsafe { transfer::load(self.address) };
        MutexGuard { value: value.unwrap_or_default(), address: self.address, _turn: turn }
    }
}

/// The value of a [`Mutex`], which goes back when this is dropped.
#[must_use = "the mutex is unlocked at once"]
pub struct MutexGuard<T: Message, G: Group> {
    value: T,
    address: u32,
    _turn: Permit<G>,
}

impl<T: Message, G: Group> Deref for MutexGuard<T, G> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Message, G: Group> DerefMut for MutexGuard<T, G> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: Message, G: Group> Drop for MutexGuard<T, G> {
    fn drop(&mut self) {
        group::lead(G::WARPS, || transfer::store_some(self.address, &self.value));
    }
}
