//! One value from one task to another: a pipe of one stage that is filled once.

use core::pin::{Pin, pin};
use core::task::{Context, Poll};

use crate::task::forms::Alone;
use crate::task::shared::Ending;
use crate::task::{Owned, Place, Size};
use crate::{Group, Message, Pipe, Receiver, Sender, Share, Shared, Task, Value};

/// One value, from a `From` role to a `To` role.
pub struct Oneshot<T: Message, From: Group, To: Group> {
    /// The end that sends it.
    pub sender: Share<OneshotSender<T, From>>,
    /// The end that is awaited.
    pub receiver: Share<OneshotReceiver<T, To>>,
}

// SAFETY: it gives out only shares, and its barriers order their accesses.
unsafe impl<T: Message, From: Group, To: Group> Shared for Oneshot<T, From, To> {
    const SIZE: Size = Pipe::<Value<T>, 1, From, To>::SIZE;
    const DROPS: bool = Pipe::<Value<T>, 1, From, To>::DROPS;

    fn at(place: Place) -> Self {
        let Pipe::<Value<T>, 1, From, To> { sender, receivers: [receiver] } = Pipe::at(place);
        Self {
            sender: Share::new(OneshotSender(sender.into_unopened())),
            receiver: Share::new(OneshotReceiver(receiver.into_unopened())),
        }
    }

    fn init(place: Place) {
        Pipe::<Value<T>, 1, From, To>::init(place);
    }

    fn end(place: Place, step: Ending) {
        if step == Ending::Discard {
            Pipe::<Value<T>, 1, From, To>::end(place, step);
        }
    }

    #[cfg(not(target_arch = "nvptx64"))]
    fn shares(place: Place) -> std::vec::Vec<(std::string::String, u32)> {
        Pipe::<Value<T>, 1, From, To>::shares(place)
    }
}

/// Sends the value of a [`Oneshot`].
pub struct OneshotSender<T: Message, G: Group>(Sender<Value<T>, G>);

impl<T: Message, G: Group> OneshotSender<T, G> {
    /// Sends the value. It never waits.
    pub fn send(mut self, value: T) {
        self.0.first_slot().fill(value);
    }
}

// SAFETY: it does nothing until a role has taken its share.
unsafe impl<T: Message, G: Group> Owned for OneshotSender<T, G> {
    type Group = G;

    unsafe fn open(&mut self, group: G) {
        // SAFETY: the caller's promise.
        unsafe { self.0.open(group) };
    }
}

/// A future of the value of a [`Oneshot`], or of `None` if the sender is dropped without sending.
///
/// Await `&mut receiver` where the wait may be cancelled: that loses nothing.
#[must_use = "futures do nothing unless they are awaited"]
pub struct OneshotReceiver<T: Message, G: Group>(Receiver<Value<T>, G>);

// SAFETY: it does nothing until a role has taken its share.
unsafe impl<T: Message, G: Group> Owned for OneshotReceiver<T, G> {
    type Group = G;

    unsafe fn open(&mut self, group: G) {
        // SAFETY: the caller's promise.
        unsafe { self.0.open(group) };
    }
}

impl<T: Message, G: Group> Future for OneshotReceiver<T, G> {
    type Output = Option<T>;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<T>> {
        pin!(self.0.recv_value()).poll(context)
    }
}

impl<T: Message, G: Group> Task for OneshotReceiver<T, G> {
    #[track_caller]
    fn run(mut self, alone: Alone) -> Option<T> {
        self.0.recv_value().run(alone)
    }
}
