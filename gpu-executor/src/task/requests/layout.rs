//! Where things lie in the mapped host memory of one block of a resident kernel. Offsets count words.
//!
//! Requests go in order through a ring of **entries**, which the host alone writes. Each names the **slot**
//! through which it is answered, so answers can come in any order. There are fewer slots than entries, so an
//! entry has always been read before its turn comes again.

use super::Answer;
use crate::Message;

/// The memory of one block: three words, then the entries, then the slots.
#[derive(Clone, Copy, Debug)]
pub struct Rings {
    /// If the kernel schedules for itself, how many requests it takes at once. Only its last block then has a ring. Otherwise 0.
    pub scheduled: u32,
    entry_len: u32,
    answer_len: u32,
    /// The room for an answer's payload.
    pub payload: u32,
}

/// Things that are written at different times do not share a cache line.
const LINE: u32 = 16;
/// The bus moves up to this much at once.
const BURST: u32 = 32;

impl Rings {
    pub const MAX_SLOTS: u32 = 128;
    /// The number of the first request of this stay.
    pub const CURSOR: u32 = 0;
    /// The number of the next request that the host will write.
    pub const HEAD: u32 = 1;
    /// How many of this stay's first requests were paused in the last.
    pub const RESUMED: u32 = 2;
    /// An entry's first words each share 64 bits with the request's number plus one, and are written last.
    /// So one trip over the bus both finds a request and, if it is short, fetches it.
    pub const TAGGED: u32 = LINE / 2;

    pub const fn of<Q: Message, A: Answer>(payload: u32, scheduled: u32) -> Self {
        Self {
            scheduled,
            entry_len: (Self::TAGGED + 1 + Q::WORDS).next_multiple_of(LINE),
            answer_len: A::WORDS,
            payload: if A::PAYLOAD { payload.next_multiple_of(BURST) } else { 0 },
        }
    }

    pub const fn slots(self) -> u32 {
        if self.scheduled == 0 { 16 } else { self.scheduled }
    }

    const fn entries(self) -> u32 {
        2 << (self.slots() | 1).ilog2()
    }

    pub const fn words(self) -> u32 {
        self.slot(self.slots())
    }

    /// The entry of a request. Its first word is a [`Header`], and the rest are the request's.
    pub const fn entry(self, number: u32) -> u32 {
        BURST + (number & (self.entries() - 1)) * self.entry_len
    }

    /// Where a word lies in its entry.
    pub const fn in_entry(index: u32) -> u32 {
        if index < Self::TAGGED { index * 2 } else { index + Self::TAGGED }
    }

    pub const fn slot(self, slot: u32) -> u32 {
        BURST + self.entries() * self.entry_len + slot * self.slot_len()
    }

    /// In a slot: where a streamed item lies.
    pub const fn item(self, number: u32) -> u32 {
        self.items() + number % slot::ITEMS * self.answer_len
    }

    /// Where a word of a `QUICK` answer lies.
    pub const fn quick(self, index: u32) -> u32 {
        (self.items() + slot::ITEMS * self.answer_len).next_multiple_of(BURST) + index * 2
    }

    pub const fn answer_payload(self) -> u32 {
        self.quick(slot::QUICK_LEN)
    }

    pub const fn slot_len(self) -> u32 {
        self.answer_payload() + self.payload
    }

    pub const fn answer_len(self) -> u32 {
        self.answer_len
    }

    const fn items(self) -> u32 {
        slot::BODY + if self.answer_len > slot::REASON_LEN { self.answer_len } else { slot::REASON_LEN }
    }
}

/// An entry's first word. Zero says to leave.
#[derive(Clone, Copy)]
pub struct Header {
    pub slot: u32,
    pub rank: u32,
    pub size: u32,
    /// The tag of a `QUICK` answer: 1 or 2, and not that of the slot's last. It is 0 if the kernel has been given
    /// memory that it can write, since the answer must then come after that.
    pub tag: u32,
}

impl Header {
    pub const fn pack(self) -> u32 {
        self.slot | self.tag << 8 | self.rank << 10 | self.size << 20
    }

    pub const fn unpack(word: u32) -> Self {
        Self { slot: word & 0xff, tag: word >> 8 & 3, rank: word >> 10 & 0x3ff, size: word >> 20 }
    }
}

/// The words of a slot. The host sets the first five before it sends a request.
pub mod slot {
    /// From the host: 0, then perhaps `LEAVING`, then perhaps `CANCELLED`.
    pub const NOTICE: u32 = 0;
    /// From the host: how many items it has read.
    pub const TAKEN: u32 = 1;
    /// From the host: where the request was last paused.
    pub const PROGRESS: u32 = 2;
    /// From the device, as the last thing that it does with the slot: one of the outcomes below.
    pub const OUTCOME: u32 = 3;
    /// From the device: how many items it has written.
    pub const PUSHED: u32 = 4;
    pub const BODY: u32 = 5;

    pub const ITEMS: u32 = 8;
    pub const REASON_LEN: u32 = 33;
    pub const QUICK_LEN: u32 = 128;

    pub const LEAVING: u32 = 1;
    pub const CANCELLED: u32 = 2;

    /// The body is the answer. That of a payload is its length in bytes.
    pub const ANSWERED: u32 = 1;
    pub const ENDED: u32 = 2;
    /// The body is a text.
    pub const FAILED: u32 = 3;
    /// The body is the progress.
    pub const PAUSED: u32 = 4;
    pub const DROPPED: u32 = 5;
    /// Plus a number of words: an answer and its payload, which are sent with no fence, since one takes a
    /// microsecond. So they may come later than this. Each shares 64 bits with the request's [`tag`](super::Header::tag).
    pub const QUICK: u32 = 6;
}
