//! A queue of values between any number of tasks.

use core::marker::PhantomData;

use super::monitor::Monitor;
use crate::raw::probe::{self, Kind};
use crate::task::queue::{Differs, Never};
use crate::task::shared::Ending;
use crate::task::{Place, Size, group, transfer, wait};
use crate::{Group, Message, Shared, Task};

/// The place of the oldest value, how many there are, and whether the channel is closed.
type State = Monitor<3>;

/// A queue of up to `CAPACITY` values, which any task may send to or receive from. Each value is received once,
/// and in order.
///
/// Between one sender and fixed receivers, a [`Pipe`](crate::Pipe) of [`Value`](crate::Value)s is faster.
pub struct Channel<T, const CAPACITY: u32> {
    state: State,
    kind: PhantomData<fn(T) -> T>,
}

/// The channel is closed. Holds the value that was not sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Closed<T>(pub T);

/// Why [`Channel::try_send`] did not send this value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrySendError<T> {
    /// There is no room now.
    Full(T),
    /// The channel is closed.
    Closed(T),
}

/// Why [`Channel::try_recv`] gave no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TryRecvError {
    /// There is none now.
    Empty,
    /// There will never be another.
    Closed,
}

impl<T, const CAPACITY: u32> Clone for Channel<T, CAPACITY> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const CAPACITY: u32> Copy for Channel<T, CAPACITY> {}

// SAFETY: it keeps to its words, which it changes only for a task, and in order.
unsafe impl<T: Message, const CAPACITY: u32> Shared for Channel<T, CAPACITY> {
    const SIZE: Size = {
        assert!(CAPACITY >= 1, "a channel has room for at least one value");
        State::SIZE.plus(Size::words(CAPACITY * T::WORDS * 4))
    };
    const DROPS: bool = core::mem::needs_drop::<T>();

    fn at(place: Place) -> Self {
        Self { state: State::at(place), kind: PhantomData }
    }

    fn init(place: Place) {
        State::at(place).init([0; 3]);
    }

    fn end(place: Place, step: Ending) {
        if Self::DROPS && step == Ending::Discard {
            let channel = Self::at(place);
            let [oldest, len] = [0, 1].map(|field| group::read(channel.state.field(field)));
            // SAFETY: `push` stored these, and no task is left to receive them.
            (oldest..oldest + len).for_each(|at| unsafe { transfer::discard::<T>(channel.address(at)) });
        }
    }
}

impl<T: Message, const CAPACITY: u32> Channel<T, CAPACITY> {
    /// Waits for room, and sends a value.
    ///
    /// Cancelling it sends nothing. To keep a value that cannot be copied, await [`room`](Self::room) and then
    /// [`try_send`](Self::try_send).
    pub fn send<G: Group>(self, _: G, value: T) -> impl Task<Output = Result<(), Closed<T>>> {
        let mut unsent = Some(value);
        wait::retry::<G, _, _, _>(
            || Kind::Space,
            move || match self.push::<G>(unsent.take().expect("a finished future was awaited")) {
                (Ok(()), _) => Ok(Ok(())),
                (Err(TrySendError::Closed(value)), _) => Ok(Err(Closed(value))),
                (Err(TrySendError::Full(value)), change) => {
                    unsent = Some(value);
                    Err((change, Never))
                }
            },
        )
    }

    /// Sends a value if there is room.
    pub fn try_send<G: Group>(self, _: G, value: T) -> Result<(), TrySendError<T>> {
        self.push::<G>(value).0
    }

    /// Waits until there is room or the channel is closed. Another task may take the room. Cancelling it has no effect.
    pub fn room<G: Group>(self, _: G) -> impl Task<Output = ()> {
        wait::retry::<G, _, _, _>(
            || Kind::Space,
            move || {
                let (is_full, change) =
                    self.state.update::<G, _>(|[_, len, closed]| *len == CAPACITY && *closed == 0);
                if is_full { Err((change, Never)) } else { Ok(()) }
            },
        )
    }

    /// Waits for a value. Gives `None` once the channel is closed and empty. Cancelling it loses nothing.
    pub fn recv<G: Group>(self, _: G) -> impl Task<Output = Option<T>> {
        wait::retry::<G, _, _, _>(
            || Kind::Item,
            move || match self.pop::<G>() {
                (Err(TryRecvError::Empty), change) => Err((change, Never)),
                (received, _) => Ok(received.ok()),
            },
        )
    }

    /// Receives a value if there is one.
    pub fn try_recv<G: Group>(self, _: G) -> Result<T, TryRecvError> {
        self.pop::<G>().0
    }

    /// Refuses all further values. Those that were sent can still be received.
    pub fn close<G: Group>(self, _: G) {
        self.state.update::<G, _>(|[.., closed]| *closed = 1);
    }

    fn push<G: Group>(self, value: T) -> (Result<(), TrySendError<T>>, Differs) {
        self.state.update::<G, _>(|[oldest, len, closed]| {
            if *closed != 0 {
                return Err(TrySendError::Closed(value));
            }
            if *len == CAPACITY {
                return Err(TrySendError::Full(value));
            }
            transfer::give(G::WARPS, value, |value| transfer::store(self.address(*oldest + *len), value));
            *len += 1;
            probe::hold(Kind::Gave, self.state.field(0), 0);
            Ok(())
        })
    }

    fn pop<G: Group>(self) -> (Result<T, TryRecvError>, Differs) {
        self.state.update::<G, _>(|[oldest, len, closed]| {
            if *len == 0 {
                return Err(if *closed == 0 { TryRecvError::Empty } else { TryRecvError::Closed });
            }
            // SAFETY: `push` stored a `T` here, and the channel now forgets it.
            let value = unsafe { transfer::load(self.address(*oldest)) };
            (*oldest, *len) = ((*oldest + 1) % CAPACITY, *len - 1);
            probe::hold(Kind::Drew, self.state.field(0), 0);
            Ok(value)
        })
    }

    fn address(self, place: u32) -> u32 {
        self.state.end() + place % CAPACITY * T::WORDS * 4
    }
}
