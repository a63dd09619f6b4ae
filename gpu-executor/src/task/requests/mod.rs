//! The device's side of a resident kernel: requests in, replies out.

mod answer;
#[allow(missing_docs)]
pub mod layout;
mod reply;

pub use answer::{Answer, Payload};
use layout::{Header, Rings};
pub use reply::Reply;

use core::marker::PhantomData;

use crate::raw::arch::{self, LANES, shared};
use crate::raw::probe::Kind;
use crate::raw::{Words, header, message};
use crate::task::queue::{AtLeast, Never};
use crate::task::{Owned, wait};
use crate::{Message, Plain, Share, Task, Warp};

/// The requests `Q` that the host sends to this block, each of which is answered with an `A`.
///
/// A kernel with a `#[requests]` parameter of type `Share<Requests<Q, A>>` is resident. A block has up to 15
/// requests at once, and may answer them in any order. Under the host's `Serving::scheduled` the last block gets all, and the others none.
pub struct Requests<Q, A> {
    rings: Words,
    /// The words of a payload.
    payload: u32,
    scheduled: u32,
    kinds: PhantomData<(Q, A, Warp)>,
}

/// One call from the host.
#[non_exhaustive]
pub struct Request<Q, A: Answer> {
    /// What the host sent. The memory that it names is the kernel's until that leaves.
    pub body: Q,
    /// The blocks that were sent it.
    pub team: Team,
    /// The way to answer.
    pub reply: Reply<A>,
}

/// The blocks that serve one request. All of them get their common requests in the same order.
#[derive(Clone, Copy, Debug, Plain)]
#[non_exhaustive]
pub struct Team {
    /// This block's index among them.
    pub rank: u32,
    /// How many they are.
    pub size: u32,
}

impl<Q: Message, A: Answer> Requests<Q, A> {
    /// Waits for the next request. Cancelling it loses nothing.
    ///
    /// Gives `None` when the kernel is to leave: answer or pause what is in hand, and return. The host starts
    /// the kernel again, from the top, when it has another request.
    pub fn recv(&mut self) -> impl Task<Output = Option<Request<Q, A>>> {
        let (rings, payload, scheduled) = (self.rings, self.payload, self.scheduled);
        wait::retry::<Warp, _, _, _>(
            || Kind::Request,
            move || Self::try_recv(rings, Rings::of::<Q, A>(payload, scheduled)),
        )
    }

    /// Under `Serving::scheduled`, how many requests of the last stay come first in this one, in their old order. They are all that it had
    /// [paused](Reply::pause), but for those that have been cancelled since. There are none after a stay that was aborted.
    pub fn resumed(&self) -> u32 {
        arch::uniform(self.rings.peek(Rings::RESUMED))
    }

    fn try_recv(rings: Words, layout: Rings) -> Result<Option<Request<Q, A>>, (AtLeast<true>, Never)> {
        if rings.len() == 0 {
            return Ok(None);
        }
        let number = shared::load(header::request_cursor());
        let (entry, next) = (layout.entry(number), number.wrapping_add(1));
        let pairs = arch::per_lane(|lane| rings.acquire_pair(entry + lane.index() % Rings::TAGGED * 2));
        if arch::ballot(arch::per_lane(|lane| (pairs.at(lane) >> 32) as u32 != next)) != 0 {
            return Err((AtLeast { words: rings, index: Rings::HEAD, value: next }, Never));
        }

        // Each trip over the bus takes a microsecond, so lanes fetch a word each and share them.
        let mut words = arch::per_lane(|lane| *pairs.at(lane) as u32);
        let mut read = |index: u32| {
            let Some(later) = index.checked_sub(Rings::TAGGED) else { return arch::broadcast(words, index) };
            if later.is_multiple_of(LANES) {
                let place = |lane: u32| entry + Rings::in_entry((index + lane).min(Q::WORDS));
                words = arch::per_lane(|lane| rings.peek(place(lane.index())));
            }
            arch::broadcast(words, later % LANES)
        };
        let Header { slot, rank, size, tag } = Header::unpack(read(0));
        if size == 0 {
            // The cursor stays, so every later call finds this entry again.
            return Ok(None);
        }
        shared::store(header::request_cursor(), next);
        // SAFETY: the host wrote a `Q` here, and keeps its memory until the kernel has left.
        let body: Q = unsafe { message::read(|word| read(1 + word)) };
        // SAFETY: a task's lanes are together.
        unsafe { body.arrive(true) };
        let reply = Reply::new(rings.slice(layout.slot(slot), layout.slot_len()), tag);
        Ok(Some(Request { body, team: Team { rank, size }, reply }))
    }
}

// SAFETY: it does nothing until a role has taken its share.
unsafe impl<Q: Message, A: Answer> Owned for Requests<Q, A> {
    type Group = Warp;

    unsafe fn open(&mut self, _: Self::Group) {
        let words = Rings::of::<Q, A>(self.payload, self.scheduled).words();
        self.rings = match self.scheduled {
            0 => self.rings.slice(arch::block() * words, words),
            _ => self.rings.slice(0, if arch::block() + 1 == arch::blocks() { words } else { 0 }),
        };
        shared::store(header::request_cursor(), arch::uniform(self.rings.peek(Rings::CURSOR)));
    }
}

// SAFETY: the host encodes the rings of all blocks and their two sizes, which an unopened share holds.
unsafe impl<Q: Message, A: Answer> Message for Share<Requests<Q, A>> {
    type Wire = Self;
    const WORDS: u32 = <(Words, u32, u32)>::WORDS;
    const COPY: bool = false;
    const FINGERPRINT: u64 = message::fingerprint("Requests", &[Q::FINGERPRINT, A::FINGERPRINT]);

    fn encode(&self, put: &mut impl FnMut(u32)) {
        let Requests { rings, payload, scheduled, .. } = *self.unopened();
        (rings, payload, scheduled).encode(put);
    }

    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
        const {
            assert!(
                Q::COPY,
                "a request goes to several blocks, so it cannot hold an `Output` or have a destructor"
            )
        };
        // SAFETY: the caller's promise.
        let (rings, payload, scheduled) = unsafe { Message::decode(next) };
        Self::new(Requests { rings, payload, scheduled, kinds: PhantomData })
    }
}
