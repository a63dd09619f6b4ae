//! Answering a request: at once or item by item, with a failure, or in a later stay.

use core::marker::PhantomData;
use core::mem::ManuallyDrop;

use gpu_executor_abi::text;

use super::layout::{Rings, slot};
use super::{Answer, Payload};
use crate::raw::arch::{self, Lanes};
use crate::raw::probe::Kind;
use crate::raw::{Words, header, message};
use crate::task::queue::AtLeast;
use crate::task::{group, wait};
use crate::{Group, Message, Plain, Scalar, Task, Warp};

/// The right to answer one request. It is a [`Message`], so any task of the block can be given it.
///
/// The host's call ends when every block of the team has answered, and gives the answer of rank 0. Dropping
/// this fails the call. When the host has an answer, it also sees all that the sender had written or awaited.
#[must_use = "the host is waiting for the answer"]
pub struct Reply<A: Answer> {
    slot: Words,
    pushed: u32,
    /// For an answer with no fence. It is 0 once there are earlier writes that the host must see.
    tag: u32,
    kind: PhantomData<A>,
}

impl<A: Answer> Reply<A> {
    const RINGS: Rings = Rings::of::<(), A>(0, 0);

    pub(super) fn new(slot: Words, tag: u32) -> Self {
        Self { slot, pushed: 0, tag, kind: PhantomData }
    }

    /// Fails this request alone. The host gets `Error::Failed` with the first 128 bytes of `reason`.
    pub fn fail<G: Group>(self, _: G, reason: &str) {
        let (words, mut index) = (self.slot.slice(slot::BODY, slot::REASON_LEN), 0);
        text::write_text(reason, &mut |word| {
            words.store(index, word);
            index += 1;
        });
        self.finish::<G>(slot::FAILED);
    }

    /// Whether the host has stopped waiting: its future or stream was dropped.
    pub fn is_cancelled(&self, group: impl Group) -> bool {
        self.read(group, slot::NOTICE) == slot::CANCELLED
    }

    /// Waits until the host has stopped waiting. To [`select`](crate::future::select) work against.
    pub fn cancelled<G: Group>(&self, _: G) -> impl Task<Output = ()> {
        wait::until::<G, _, _>(
            || Kind::Cancellation,
            reached(self.slot, slot::NOTICE, slot::CANCELLED),
            |_| (),
        )
    }

    /// Whether a long request should [`pause`](Self::pause): the kernel is to leave, or nobody waits for it.
    ///
    /// That can be so from the start of every stay, so make some progress first.
    pub fn should_pause(&self, group: impl Group) -> bool {
        self.read(group, slot::NOTICE) != 0
    }

    /// Waits until it [should pause](Self::should_pause). To [`select`](crate::future::select) work against.
    pub fn interrupted<G: Group>(&self, _: G) -> impl Task<Output = ()> {
        wait::until::<G, _, _>(|| Kind::Cancellation, reached(self.slot, slot::NOTICE, slot::LEAVING), |_| ())
    }

    /// Hands the request back, so that the kernel can leave. The host sends it again, with this `progress`.
    ///
    /// It comes as a new request: perhaps to other blocks, and with its exchanges unpublished. A team's goes to a
    /// whole team, with the least progress of those who paused.
    pub fn pause<G: Group>(self, _: G, progress: u32) {
        self.slot.store(slot::BODY, progress);
        self.finish::<G>(slot::PAUSED);
    }

    /// What this request was last paused with, or 0.
    pub fn progress(&self, group: impl Group) -> u32 {
        self.read(group, slot::PROGRESS)
    }

    fn read<G: Group>(&self, _: G, index: u32) -> u32 {
        group::decide(G::WARPS, || arch::uniform(self.slot.peek(index)))
    }

    fn finish<G: Group>(self, outcome: u32) {
        ManuallyDrop::new(self).give_up_slot(G::WARPS, outcome);
    }

    /// Whether an answer of this many words can go with no fence.
    pub(crate) fn is_quick(&self, words: u32) -> bool {
        self.tag != 0 && words <= slot::QUICK_LEN
    }

    /// Called by a lane, once for each word of such an answer.
    pub(crate) fn put_quick(&self, condition: bool, index: u32, word: u32) {
        self.slot.post_pair_if(
            condition,
            Self::RINGS.quick(index),
            u64::from(self.tag) << 32 | u64::from(word),
        );
    }

    pub(crate) fn finish_quick<G: Group>(self, words: u32) {
        let is_first = group::leads(G::WARPS) & arch::first_lane();
        ManuallyDrop::new(self).slot.post_if(is_first, slot::OUTCOME, slot::QUICK + words);
    }

    fn give_up_slot(&self, warps: u32, outcome: u32) {
        if warps > 1 {
            arch::sync_warpgroup();
        }
        if group::leads(warps) {
            self.slot.release(slot::OUTCOME, outcome);
        }
    }
}

impl<A: Plain> Reply<A> {
    /// Answers. After items that were [`push`](Self::push)ed, this is the last.
    pub fn send<G: Group>(self, _: G, answer: A) {
        if self.is_quick(<A as Message>::WORDS) {
            let is_first = group::leads(G::WARPS) & arch::first_lane();
            message::write(answer, |index, word| self.put_quick(is_first, index, word));
            return self.finish_quick::<G>(<A as Message>::WORDS);
        }
        message::write(answer, |index, word| self.slot.store(slot::BODY + index, word));
        self.finish::<G>(slot::ANSWERED);
    }

    /// Streams an item to the host, waiting while too many are unread. Gives `None` once the request is cancelled.
    ///
    /// Cancelling it drops the item unsent.
    pub fn push(&mut self, _: Warp, item: A) -> impl Task<Output = Option<()>> {
        let conditions = |(words, pushed): (Words, u32)| {
            let room = reached(words, slot::TAKEN, pushed.wrapping_sub(slot::ITEMS - 1));
            (reached(words, slot::NOTICE, slot::CANCELLED), room)
        };
        wait::either::<Warp, _, _, _, _>(
            || Kind::Reader,
            (self.slot, self.pushed),
            conditions,
            move |_, cancelled| {
                (!cancelled).then(|| {
                    message::write(item, |index, word| {
                        self.slot.store(Self::RINGS.item(self.pushed) + index, word)
                    });
                    (self.pushed, self.tag) = (self.pushed.wrapping_add(1), 0);
                    self.slot.release(slot::PUSHED, self.pushed);
                })
            },
        )
    }

    /// Ends a stream with no further item.
    pub fn end<G: Group>(self, _: G) {
        self.finish::<G>(slot::ENDED);
    }
}

impl<T: Scalar> Reply<Payload<T>> {
    /// The most elements that the answer can have.
    pub fn capacity(&self) -> u32 {
        self.payload().len() * 4 / size_of::<T>() as u32
    }

    /// Writes each lane's value, if it has one, at its index in the answer.
    pub fn scatter(&mut self, items: Lanes<Option<(u32, T)>>) {
        let payload = self.payload();
        self.tag = 0;
        arch::per_lane(|lane| {
            let (index, value) = items.at(lane).unwrap_or((u32::MAX, T::zeroed()));
            payload.store_scalar_if(true, index, value);
        });
    }

    /// Answers with the first `len` elements, or fails the request if that is more than the capacity.
    /// An element that was not written holds anything.
    pub fn send<G: Group>(self, group: G, len: u32) {
        if len > self.capacity() {
            return self.fail(group, "the answer is longer than `Serving::payload_bytes`");
        }
        self.slot.store(slot::BODY, len * size_of::<T>() as u32);
        self.finish::<G>(slot::ANSWERED);
    }

    pub(crate) fn payload(&self) -> Words {
        let start = Self::RINGS.answer_payload();
        self.slot.slice(start, self.slot.len() - start)
    }
}

fn reached(words: Words, index: u32, value: u32) -> AtLeast<true> {
    AtLeast { words, index, value }
}

impl<A: Answer> Drop for Reply<A> {
    #[inline]
    fn drop(&mut self) {
        // The host is to hear of the panic or the abort instead.
        if !arch::unwinding() {
            self.give_up_slot(header::task_warps(), slot::DROPPED);
        }
    }
}

// SAFETY: the words are those of its fields.
unsafe impl<A: Answer> Message for Reply<A> {
    type Wire = Self;
    const WORDS: u32 = <(Words, u32, u32)>::WORDS;
    const COPY: bool = false;

    fn encode(&self, put: &mut impl FnMut(u32)) {
        (self.slot, self.pushed, self.tag).encode(put);
    }

    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
        // SAFETY: the caller's promise.
        let (slot, pushed, tag) = unsafe { Message::decode(next) };
        Self { slot, pushed, tag, kind: PhantomData }
    }
}
