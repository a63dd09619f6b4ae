//! Answering a request: at once or item by item, with a failure, or in a later stay.

use core::marker::PhantomData;
use core::mem::ManuallyDrop;

use super::layout::{Rings, slot};
use super::{Answer, Payload};
use crate::abi::Words;
use crate::arch::{self, Lanes};
use crate::fmt::record;
use crate::probe::Kind;
use crate::queue::AtLeast;
use crate::tile::Pair;
use crate::{
    Columns, Group, Message, Plain, RegisterTile, Scalar, Task, Warp, Warpgroup, Width, group, header,
    message, wait,
};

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
    const RINGS: Rings = Rings::of::<(), A>(0);

    pub(super) fn new(slot: Words, tag: u32) -> Self {
        Self { slot, pushed: 0, tag, kind: PhantomData }
    }

    /// Fails this request alone. The host gets `Error::Failed` with the first 128 bytes of `reason`.
    pub fn fail<G: Group>(self, _: G, reason: &str) {
        let (words, mut index) = (self.slot.slice(slot::BODY, slot::REASON_LEN), 0);
        record::write_text(reason, &mut |word| {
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
    fn is_quick(&self, words: u32) -> bool {
        self.tag != 0 && words <= slot::QUICK_LEN
    }

    /// Called by a lane, once for each word of such an answer.
    fn put_quick(&self, condition: bool, index: u32, word: u32) {
        self.slot.post_pair_if(
            condition,
            Self::RINGS.quick(index),
            u64::from(self.tag) << 32 | u64::from(word),
        );
    }

    fn finish_quick<G: Group>(self, words: u32) {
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

    fn payload(&self) -> Words {
        let start = Self::RINGS.answer_payload();
        self.slot.slice(start, self.slot.len() - start)
    }
}

impl Reply<Payload<f32>> {
    /// Answers with the first `rows` x `columns` of a tile, row after row.
    pub fn send_tile<const N: u32>(self, group: Warpgroup, tile: RegisterTile<N>, rows: u32, columns: u32)
    where
        Columns<N>: Width,
    {
        let (payload, rows, columns) = (self.payload(), rows.min(64), columns.min(N));
        let len = rows * columns;
        if self.is_quick(1 + len) && len <= self.capacity() {
            tile.each_block(|block| {
                if block.column() < columns {
                    block.each_pair(|Pair { row, column, .. }, [a, b]| {
                        let index = 1 + row * columns + column;
                        self.put_quick((row < rows) & (column < columns), index, a.to_bits());
                        self.put_quick((row < rows) & (column + 1 < columns), index + 1, b.to_bits());
                    });
                }
            });
            self.put_quick(group::leads(4) & arch::first_lane(), 0, len * 4);
            return self.finish_quick::<Warpgroup>(1 + len);
        }
        tile.each_block(|block| match columns % 2 {
            _ if block.column() >= columns => {}
            // Each store is a trip over the bus, so pairs go together where they are aligned.
            0 => block.each_pair(|Pair { row, column, .. }, [a, b]| {
                let both = u64::from(b.to_bits()) << 32 | u64::from(a.to_bits());
                payload.store_scalar_if(
                    (row < rows) & (column < columns),
                    (row * columns + column) / 2,
                    both,
                );
            }),
            _ => block.each_pair(|Pair { row, column, .. }, [a, b]| {
                payload.store_scalar_if((row < rows) & (column < columns), row * columns + column, a);
                payload.store_scalar_if((row < rows) & (column + 1 < columns), row * columns + column + 1, b);
            }),
        });
        self.send(group, len);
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
