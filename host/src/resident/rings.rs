//! The host's end of a resident kernel's rings, one for each block. This knows no driver, and loom checks it.
//!
//! A slot is **free**, then **reserved** by a caller, and then **sent**, when only
//! the device writes to it. Whoever sees the outcome collects it into the [`Call`], which frees the slot.
//!
//! The rings are **open** from just before a launch until the word to leave has been written behind the last
//! request. A request is sent to all its blocks, or the word to all blocks, under the locks of all those rings,
//! taken in order. So each request is either ahead of that word in every ring, and is served in this stay, or
//! finds the rings closed and is not sent.
//!
//! Where the kernel schedules for itself, a request that it pauses stays sent. It is written again when the ring next opens.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use gpu_executor::abi::{Header, Rings as Layout, slot};
use gpu_executor_abi::render;

use crate::Error;
use crate::runtime::call::{Call, Outcome};
use crate::sync::{Arc, AtomicBool, AtomicU8, AtomicU32, AtomicU64, Mutex, lock};

/// Numbers start just below the wrap, so that every run crosses it.
const FIRST: u32 = u32::MAX - 4;
/// Slots that only teams take, so that they are not starved by calls that need room on one block alone.
const FOR_TEAMS: u32 = 1;
/// The host holds at least so many items of a stream while the kernel leaves, so that a slow reader does not keep it.
const ITEMS_WHILE_LEAVING: usize = 1 << 16;

/// Memory that the device sees too.
pub trait Mapped {
    fn word(&self, index: u32) -> &AtomicU32;
    fn pair(&self, index: u32) -> &AtomicU64;
}

pub struct Rings<M> {
    pub memory: M,
    pub layout: Layout,
    kernel: &'static str,
    /// How many items of a stream the host holds.
    items: usize,
    rings: Vec<Apart<Mutex<Ring>>>,
    /// How many slots of each ring are not free. Each changes under its ring's lock.
    loads: Vec<AtomicU8>,
    /// It changes under the locks of all rings.
    open: AtomicBool,
}

/// On cache lines of its own.
#[repr(align(128))]
pub struct Apart<T>(pub T);

#[derive(Default)]
struct Ring {
    /// The number of the next request.
    head: u32,
    /// A bit for each slot that is not free.
    busy: u128,
    /// The call in each slot that is sent, and whether this block leads its team.
    sent: Vec<Option<(Arc<Call>, bool)>>,
    /// The slot and the words of each request that would be resumed, the oldest first.
    bodies: Vec<(u32, Vec<u32>)>,
    /// A bit for each of those that waits for it.
    paused: u128,
    /// The tag and length of the last answer that came to each slot with no fence. Past that the tags are zero.
    quick: Vec<(u32, u32)>,
    counts: Counts,
}

impl Ring {
    fn new(slots: usize) -> Self {
        Self { head: FIRST, sent: vec![None; slots], quick: vec![(0, 0); slots], ..Self::default() }
    }

    fn next_tag(&self, slot: u32) -> u32 {
        self.quick[slot as usize].0 % 2 + 1
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub sent: u64,
    pub cancelled: u64,
    pub in_flight: u64,
}

#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub body: &'a [u32],
    pub progress: u32,
    /// Whether the kernel can write memory while it serves this, which the answer must then come after.
    pub writes: bool,
}

/// A slot on each block of a team.
pub struct Seats {
    /// The block that leads it.
    pub first: u32,
    slots: Vec<u32>,
}

impl Seats {
    /// Blocks, with their slots.
    fn iter(&self) -> impl Iterator<Item = (u32, u32)> {
        (self.first..).zip(self.slots.iter().copied())
    }
}

impl<M: Mapped> Rings<M> {
    /// `memory` must be zero.
    pub fn new(memory: M, layout: Layout, blocks: u32, kernel: &'static str) -> Self {
        let rings = Self {
            memory,
            layout,
            kernel,
            items: slot::ITEMS as usize,
            rings: (0..blocks).map(|_| Apart(Mutex::new(Ring::new(layout.slots() as usize)))).collect(),
            loads: (0..blocks).map(|_| AtomicU8::new(0)).collect(),
            open: AtomicBool::new(false),
        };
        // Zero would pass for the tag of the request numbered -1.
        (0..blocks).for_each(|block| rings.tag(block, u32::MAX, 1 << 31, [].into_iter()));
        rings
    }

    /// With room for so many unread items of a stream, in its slot and with its call.
    pub fn holding(self, unread: usize) -> Self {
        Self { items: unread.saturating_sub(slot::ITEMS as usize).max(self.items), ..self }
    }

    pub fn blocks(&self) -> u32 {
        self.rings.len() as u32
    }

    pub fn is_open(&self) -> bool {
        self.open.load(Relaxed)
    }

    /// Whether it sends paused requests again by itself.
    pub fn resumes(&self) -> bool {
        self.layout.scheduled > 0
    }

    /// Whether any waits for that.
    pub fn has_paused(&self) -> bool {
        self.resumes() && lock(&self.rings[0].0).paused != 0
    }

    /// The slots that calls to one block can take.
    fn single_slots(&self) -> u32 {
        self.layout.slots() - if self.resumes() { 0 } else { FOR_TEAMS }
    }

    /// How many slots are not free.
    pub fn load(&self) -> u32 {
        self.loads.iter().map(|load| u32::from(load.load(Relaxed))).sum()
    }

    /// How many more calls to one block there is room for.
    pub fn room(&self) -> u32 {
        self.loads.iter().map(|load| self.single_slots().saturating_sub(load.load(Relaxed).into())).sum()
    }

    pub fn counts(&self) -> Counts {
        self.rings.iter().map(|ring| lock(&ring.0).counts).fold(Counts::default(), |all, one| Counts {
            sent: all.sent + one.sent,
            cancelled: all.cancelled + one.cancelled,
            in_flight: all.in_flight + one.in_flight,
        })
    }

    /// Takes a slot on each of the least loaded run of `size` blocks, if all have one. Of equal runs it takes
    /// the first from `home` on, so that threads keep out of each other's way.
    pub fn reserve(&self, size: u32, home: u32) -> Option<Seats> {
        let teams = self.blocks() / size;
        let mut best = (u32::MAX, 0);
        for first in (home % teams..teams).chain(0..home % teams).map(|team| team * size) {
            let load = self.loads[first as usize..][..size as usize]
                .iter()
                .map(|load| u32::from(load.load(Relaxed)))
                .sum();
            // Among busy blocks, one request less is not worth meeting other threads at the same ring.
            best = if load == 0 || load + 1 < best.0 { (load, first) } else { best };
            if load == 0 {
                break;
            }
        }
        let most = if size == 1 { self.single_slots() } else { self.layout.slots() };
        if size == 1 && best.0 >= most {
            best.1 = (0..teams).min_by_key(|&block| self.loads[block as usize].load(Relaxed)).unwrap_or(0);
        }
        let mut seats = Seats { first: best.1, slots: Vec::with_capacity(size as usize) };
        for block in best.1..best.1 + size {
            let mut ring = lock(&self.rings[block as usize].0);
            if ring.busy.count_ones() >= most {
                drop(ring);
                self.release(&seats);
                return None;
            }
            let slot = ring.busy.trailing_ones();
            self.set_busy(block, &mut ring, slot, true);
            seats.slots.push(slot);
        }
        for (block, slot) in seats.iter() {
            self.clear(block, slot);
        }
        Some(seats)
    }

    /// Gives back seats that were not sent.
    pub fn release(&self, seats: &Seats) {
        for (block, slot) in seats.iter() {
            self.set_busy(block, &mut lock(&self.rings[block as usize].0), slot, false);
        }
    }

    /// Sends a request, unless the rings are closed.
    pub fn send(&self, seats: &Seats, call: &Arc<Call>, Message { body, progress, writes }: Message) -> bool {
        let mut rings: Vec<_> = seats.iter().map(|(block, _)| lock(&self.rings[block as usize].0)).collect();
        if !self.is_open() {
            return false;
        }
        for (rank, ((block, slot), ring)) in (0..).zip(seats.iter().zip(&mut rings)) {
            let (size, tag) = (seats.slots.len() as u32, if writes { 0 } else { ring.next_tag(slot) });
            self.memory.word(self.slot(block, slot) + slot::PROGRESS).store(progress, Relaxed);
            self.write(block, ring, Header { slot, rank, size, tag }.pack(), body);
            ring.sent[slot as usize] = Some((call.clone(), rank == 0));
            ring.bodies.extend(self.resumes().then(|| (slot, body.to_vec())));
        }
        rings[0].counts.sent += 1;
        rings[0].counts.in_flight += 1;
        true
    }

    /// Has every block start at its ring's head, with the requests that were paused. Only while the kernel is away.
    pub fn open(&self) {
        let mut rings = self.lock_all();
        for (block, ring) in (0..).zip(&mut rings) {
            let bodies = std::mem::take(&mut ring.bodies);
            self.word(block, Layout::CURSOR).store(ring.head, Relaxed);
            self.word(block, Layout::HEAD).store(ring.head, Relaxed);
            self.word(block, Layout::RESUMED).store(bodies.len() as u32, Relaxed);
            for &(slot, ref body) in &bodies {
                self.clear(block, slot);
                self.write(block, ring, Header { slot, rank: 0, size: 1, tag: 0 }.pack(), body);
            }
            ring.counts.sent += bodies.len() as u64;
            (ring.bodies, ring.paused) = (bodies, 0);
        }
        self.open.store(true, Relaxed);
    }

    /// Tells every block to leave, after the requests that it has been sent. With `hurry`, it asks those to pause.
    pub fn close(&self, hurry: bool) {
        let mut rings = self.lock_all();
        let was_open = self.open.swap(false, Relaxed);
        for (block, ring) in (0..).zip(&mut rings) {
            if was_open {
                self.write(block, ring, 0, &[]);
            }
            for slot in (0..self.layout.slots()).filter(|&slot| hurry && ring.sent[slot as usize].is_some()) {
                self.notify(block, slot, slot::LEAVING);
            }
        }
    }

    /// Tells the blocks that nobody waits for `call`.
    pub fn cancel(&self, seats: &Seats, call: &Arc<Call>) {
        for (block, slot) in seats.iter() {
            let mut ring = lock(&self.rings[block as usize].0);
            ring.counts.cancelled += u64::from(block == seats.first);
            if ring.sent[slot as usize].as_ref().is_some_and(|(sent, _)| Arc::ptr_eq(sent, call)) {
                self.notify(block, slot, slot::CANCELLED);
                if ring.paused & 1 << slot != 0 {
                    self.finish(block, &mut ring, slot, || Outcome::Ended);
                }
            }
        }
    }

    /// Collects whatever is new in these seats. Gives how many slots that freed.
    pub fn collect(&self, seats: &Seats) -> u32 {
        let news = seats.iter().filter(|&(block, slot)| self.has_news(block, slot));
        news.map(|(block, slot)| self.collect_slot(block, &mut lock(&self.rings[block as usize].0), slot))
            .sum()
    }

    /// The same for all slots.
    pub fn collect_all(&self) {
        for block in (0..self.blocks()).filter(|&block| self.loads[block as usize].load(Relaxed) > 0) {
            let mut ring = lock(&self.rings[block as usize].0);
            (0..self.layout.slots()).for_each(|slot| _ = self.collect_slot(block, &mut ring, slot));
        }
    }

    /// Closes the rings of a kernel that has ended, and fails what it has not answered. If it `has_left` as it should, what it has paused is kept.
    pub fn abandon(&self, error: &Error, has_left: bool) {
        let mut rings = self.lock_all();
        self.open.store(false, Relaxed);
        for (block, ring) in (0..).zip(&mut rings) {
            for slot in 0..self.layout.slots() {
                self.collect_slot(block, ring, slot);
                if ring.sent[slot as usize].is_some() && !(has_left && ring.paused & 1 << slot != 0) {
                    // It may have been stopped in the middle of an answer.
                    self.clear_quick(block, slot, 0..slot::QUICK_LEN);
                    self.finish(block, ring, slot, || Outcome::Failed(error.clone()));
                }
            }
        }
    }

    fn has_news(&self, block: u32, slot: u32) -> bool {
        let word = |index| self.memory.word(self.slot(block, slot) + index).load(Relaxed);
        word(slot::OUTCOME) != 0 || word(slot::PUSHED) != word(slot::TAKEN)
    }

    fn collect_slot(&self, block: u32, ring: &mut Ring, slot: u32) -> u32 {
        let Some((call, leads)) = &ring.sent[slot as usize] else { return 0 };
        let (layout, start) = (self.layout, self.slot(block, slot));
        let word = |index| self.memory.word(start + index);
        let words = |first: u32, len: u32| (first..first + len).map(move |index| word(index).load(Relaxed));

        // The outcome first, so that all items before it are seen.
        let outcome = word(slot::OUTCOME).load(Acquire);
        let (pushed, taken) = (word(slot::PUSHED).load(Acquire), word(slot::TAKEN).load(Relaxed));
        if pushed != taken {
            let mut count = pushed.wrapping_sub(taken);
            if *leads && call.keeps_items && word(slot::NOTICE).load(Relaxed) != slot::CANCELLED {
                let item =
                    |index| words(layout.item(taken.wrapping_add(index)), layout.answer_len()).collect();
                let limit = self.items.max(ITEMS_WHILE_LEAVING);
                let most = match outcome {
                    0 if self.is_open() => self.items,
                    0 if !self.resumes() => limit,
                    _ => usize::MAX,
                };
                count = call.offer((0..count).map(item), most) as u32;
                // It goes on unpolled, so nothing else would bound what the host holds.
                if self.resumes() && matches!(outcome, 0 | slot::PAUSED) && call.items_held() > limit {
                    let reason = format!(
                        "over {limit} items of its stream were left unread: see `Serving::unread_items`"
                    );
                    call.fail(Error::Failed { kernel: self.kernel, reason });
                    self.notify(block, slot, slot::CANCELLED);
                }
            }
            word(slot::TAKEN).store(taken.wrapping_add(count), Release);
        }
        if outcome == 0 {
            return 0;
        }

        if let Some(len) = outcome.checked_sub(slot::QUICK) {
            let (tag, mut answer) = (ring.next_tag(slot), Vec::with_capacity(len as usize));
            let pairs = (0..len).map(|index| self.memory.pair(start + layout.quick(index)).load(Acquire));
            answer.extend(pairs.take_while(|pair| pair >> 32 == u64::from(tag)).map(|pair| pair as u32));
            if answer.len() < len as usize {
                return 0;
            }
            let (_, longer) = std::mem::replace(&mut ring.quick[slot as usize], (tag, len));
            self.clear_quick(block, slot, len..longer);
            self.finish(block, ring, slot, || Outcome::Answered(answer));
            return 1;
        }
        let first = word(slot::BODY).load(Relaxed);
        if outcome == slot::PAUSED && self.resumes() && word(slot::NOTICE).load(Relaxed) != slot::CANCELLED {
            word(slot::PROGRESS).store(first, Relaxed);
            word(slot::OUTCOME).store(0, Relaxed);
            ring.paused |= 1 << slot;
            return 0;
        }
        self.finish(block, ring, slot, || match outcome {
            slot::ANSWERED => {
                let payload = words(layout.answer_payload(), first.div_ceil(4).min(layout.payload));
                Outcome::Answered(words(slot::BODY, layout.answer_len()).chain(payload).collect())
            }
            slot::ENDED => Outcome::Ended,
            slot::PAUSED => Outcome::Paused(first),
            slot::FAILED => {
                let reason = render::text(&mut words(slot::BODY, slot::REASON_LEN));
                Outcome::Failed(Error::Failed { kernel: self.kernel, reason })
            }
            _ => Outcome::Failed(Error::Unanswered(self.kernel)),
        });
        1
    }

    fn finish(&self, block: u32, ring: &mut Ring, slot: u32, outcome: impl FnOnce() -> Outcome) {
        if let Some((call, leads)) = ring.sent[slot as usize].take() {
            let outcome = outcome();
            self.set_busy(block, ring, slot, false);
            ring.bodies.retain(|body| body.0 != slot);
            ring.paused &= !(1 << slot);
            ring.counts.in_flight -= u64::from(leads);
            call.finish(leads, outcome);
        }
    }

    /// Readies a slot that the device does not have.
    fn clear(&self, block: u32, slot: u32) {
        for word in [slot::NOTICE, slot::TAKEN, slot::OUTCOME, slot::PUSHED] {
            self.memory.word(self.slot(block, slot) + word).store(0, Relaxed);
        }
    }

    fn clear_quick(&self, block: u32, slot: u32, words: Range<u32>) {
        words.for_each(|index| {
            self.memory.pair(self.slot(block, slot) + self.layout.quick(index)).store(0, Relaxed)
        });
    }

    fn set_busy(&self, block: u32, ring: &mut Ring, slot: u32, busy: bool) {
        ring.busy = ring.busy & !(1 << slot) | u128::from(busy) << slot;
        self.loads[block as usize].store(ring.busy.count_ones() as u8, Relaxed);
    }

    /// Only under the ring's lock.
    fn notify(&self, block: u32, slot: u32, notice: u32) {
        let word = self.memory.word(self.slot(block, slot) + slot::NOTICE);
        word.store(word.load(Relaxed).max(notice), Release);
    }

    fn write(&self, block: u32, ring: &mut Ring, header: u32, body: &[u32]) {
        let (number, mut words) = (ring.head, [header].into_iter().chain(body.iter().copied()));
        for (index, word) in (0..).zip(words.clone()).skip(Layout::TAGGED as usize) {
            self.word(block, self.layout.entry(number) + Layout::in_entry(index)).store(word, Relaxed);
        }
        ring.head = number.wrapping_add(1);
        self.tag(block, number, ring.head, &mut words);
        self.word(block, Layout::HEAD).store(ring.head, Release);
    }

    fn tag(&self, block: u32, number: u32, tag: u32, words: impl Iterator<Item = u32>) {
        let entry = block * self.layout.words() + self.layout.entry(number);
        for (index, word) in (0..Layout::TAGGED).zip(words.chain(std::iter::repeat(0))) {
            let pair = u64::from(tag) << 32 | u64::from(word);
            self.memory.pair(entry + Layout::in_entry(index)).store(pair, Release);
        }
    }

    fn lock_all(&self) -> Vec<impl std::ops::DerefMut<Target = Ring>> {
        self.rings.iter().map(|ring| lock(&ring.0)).collect()
    }

    fn slot(&self, block: u32, slot: u32) -> u32 {
        block * self.layout.words() + self.layout.slot(slot)
    }

    fn word(&self, block: u32, index: u32) -> &AtomicU32 {
        self.memory.word(block * self.layout.words() + index)
    }
}
