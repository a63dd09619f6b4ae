//! Stages that hold one value, which makes a pipe a channel.

use core::marker::PhantomData;

use super::{Contents, Filling, Receiver, Sender, Source};
use crate::raw::arch::shared;
use crate::raw::message;
use crate::task::{Place, Size, transfer};
use crate::{Group, Message, Task};

/// A [`Message`] in a stage.
pub struct Value<T> {
    address: u32,
    kind: PhantomData<(T, *const ())>,
}

impl<T: Message> Value<T> {
    /// Reads the value. Fields that are not used cost nothing, so a task with a large value does well to
    /// keep the stage, and read what it needs when it needs it.
    pub fn get(&self) -> T
    where
        T: Copy,
    {
        self.read()
    }

    fn read(&self) -> T {
        // SAFETY: a `Value` is reachable only through a stage, which was filled with an encoded `T`.
        unsafe { transfer::load(self.address) }
    }
}

// SAFETY: it keeps to its words, and is neither `Copy` nor `Clone`.
unsafe impl<T: Message> Contents for Value<T> {
    const SIZE: Size = Size::words(T::WORDS * 4);
    const COPY: bool = T::COPY;
    const DROPS: bool = core::mem::needs_drop::<T>();

    fn at(place: Place) -> Self {
        Self { address: place.words, kind: PhantomData }
    }

    unsafe fn discard(&self) {
        // SAFETY: the caller's promise.
        unsafe { transfer::discard::<T>(self.address) }
    }
}

// SAFETY: it writes every word of the value.
unsafe impl<T: Message, G: Group> Source<Value<T>, G> for T {
    fn fill_stage(self, contents: &Value<T>, _: &mut Filling) {
        // By all lanes. ptxas would branch around a long run of stores by one, and doubt that the warp is converged.
        let store = |index: u32, word| shared::store(contents.address + index * 4, word);
        transfer::give(G::WARPS, self, |value| message::write(value, store));
    }
}

impl<T: Message, G: Group> Sender<Value<T>, G> {
    /// Waits for room and sends a value. Gives `None`, and drops the value, if a receiver is gone.
    ///
    /// Cancelling it drops the value unsent. To keep it, [`reserve`](Self::reserve) first.
    pub fn send(&mut self, value: T) -> impl Task<Output = Option<()>> {
        self.reserve_then(move |slot| slot.fill(value))
    }
}

impl<T: Message, G: Group> Receiver<Value<T>, G> {
    /// Waits for the next value, and frees its stage. Cancelling it loses nothing.
    pub fn recv_value(&mut self) -> impl Task<Output = Option<T>> {
        self.recv_then(|stage| {
            let value = stage.read();
            stage.vacate();
            value
        })
    }
}
