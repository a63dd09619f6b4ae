//! All that is known of the sequences. It lies in device memory, so that it outlasts a stay.
//!
//! A sequence has a **seat** from its arrival on: a record, a table of pages, its last logits, and a mark for each token that it has. Its tokens
//! lie with its pages.

use gpu_executor::heapless::Vec;
use gpu_executor::{Atomics, Group, Lanes, Message, Plain, Slice, Warp, unroll};

use super::sampler::{FAILED, Sampler};

/// The positions of a page.
pub const PAGE: u32 = 64;
/// More than there are sequences, since one that has ended keeps its seat until the step does.
pub const SEATS: u32 = 96;
/// At most so many tokens can end a generation.
pub const MAX_STOPS: usize = 32;

/// One request. With no prompt, it asks how many pages are free.
#[derive(Message)]
pub struct Generation {
    /// The tokens so far.
    pub prompt: Slice<u32>,
    /// The most that there are to be, with those.
    pub limit: u32,
    /// The tokens that end it.
    pub stops: Vec<u32, MAX_STOPS>,
    /// How to pick a token.
    pub sampler: Sampler,
    /// Room for the logits of its last token, rounded up to a multiple of 4, or none.
    pub logits: Atomics<f32>,
}

/// How much the books have room for.
#[derive(Clone, Copy, Debug, Plain)]
pub struct Extents {
    /// Those of the pool.
    pub pages: u32,
    /// The most of one sequence.
    pub pages_each: u32,
    /// The vocabulary, rounded up to a multiple of 16.
    pub logits: u32,
}

/// See the top of the file.
#[derive(Clone, Copy, Message)]
pub struct Books {
    /// [`Extents::words`] of them, which can hold anything at first.
    pub words: Atomics<u32>,
    /// See there.
    pub extents: Extents,
}

/// Where things start. First come the ledger and the batcher's lines, as the last stay left them, and the step.
const LEDGER: u32 = 0;
pub(super) const LINES: u32 = 8;
pub(super) const STEP: u32 = LINES + 4 + SEATS;
const RECORDS: u32 = STEP + 4 + 4 * Warp::LANES;
const SEEN: u32 = RECORDS + SEATS * RECORD;

/// The words of a record.
const PROGRESS: u32 = 0;
const SAMPLER: u32 = 4;
const HELD_PAGES: u32 = 11;
const STOPS: u32 = 12;
const RECORD: u32 = STOPS + MAX_STOPS as u32;

/// How far a sequence has come.
#[derive(Clone, Copy, Default, Plain)]
pub struct Progress {
    /// The positions that are in the cache.
    pub cached: u32,
    /// The one that its next decode takes in. Before a tail, that token's row in the prefill.
    pub token: u32,
    /// The length of its prompt.
    pub prompt: u32,
    /// As in [`Generation`].
    pub limit: u32,
}

/// What is in use. Its default has nothing.
#[derive(Clone, Copy, Default, Plain)]
pub struct Ledger {
    /// A bit for each.
    seats: [u32; 4],
    /// The pages from this one on have never been used.
    fresh: u32,
    /// How many have come back, and lie on a stack.
    returned: u32,
}

impl Ledger {
    pub fn seats(self) -> u128 {
        self.seats.into_iter().rev().fold(0, |all, word| all << 32 | u128::from(word))
    }

    fn toggle(&mut self, seat: u32) {
        self.seats =
            unroll(|word| self.seats[word] ^ 1u32.unbounded_shl(seat.wrapping_sub(word as u32 * 32)));
    }
}

impl Extents {
    /// The length of the books.
    pub fn words(self) -> u64 {
        let [pages, pages_each, logits] = [self.pages, self.pages_each, self.logits].map(u64::from);
        u64::from(SEEN) + u64::from(SEATS) * (2 * logits + pages_each) + pages * u64::from(1 + PAGE)
    }

    /// Where a seat's marks start, of which there is one for each logit.
    pub(super) fn seen(self, seat: u32) -> u32 {
        SEEN + seat * self.logits
    }

    pub(super) fn logits(self, seat: u32) -> u32 {
        self.seen(SEATS + seat)
    }

    fn table(self, seat: u32) -> u32 {
        self.logits(SEATS) + seat * self.pages_each
    }

    fn stack(self) -> u32 {
        self.table(SEATS)
    }

    /// Where the token at a position lies, if that is in this page.
    pub(super) fn token(self, page: u32, position: u32) -> u32 {
        self.stack() + self.pages + page * PAGE + position % PAGE
    }
}

fn record(seat: u32, field: u32) -> u32 {
    RECORDS + seat * RECORD + field
}

impl Books {
    /// The four words from each lane's index on, which is a multiple of 4.
    pub(super) fn fours(self, at: Lanes<Option<u32>>) -> Lanes<[u32; 4]> {
        self.words.gather_fours(at.map(|at| Some(at? / 4)))
    }

    /// The same for the whole warp.
    pub(super) fn four(self, warp: Warp, at: u32) -> [u32; 4] {
        warp.broadcast(self.fours(warp.splat(Some(at))), 0)
    }

    pub(super) fn write<const N: usize>(self, warp: Warp, at: u32, words: [u32; N]) {
        let own = move |lane| {
            (0..).zip(words).fold(None, |own, (index, word)| if index == lane { Some(word) } else { own })
        };
        self.words.scatter(warp.lanes().map(move |lane| Some((at + lane, own(lane)?))));
    }

    pub(super) fn ledger(self, warp: Warp) -> Ledger {
        let (seats, [fresh, returned, ..]) = (self.four(warp, LEDGER), self.four(warp, LEDGER + 4));
        Ledger { seats, fresh, returned }
    }

    pub(super) fn save_ledger(self, warp: Warp, Ledger { seats: [a, b, c, d], fresh, returned }: Ledger) {
        self.write(warp, LEDGER, [a, b, c, d, fresh, returned]);
    }

    pub(super) fn free_pages(self, ledger: Ledger) -> u32 {
        self.extents.pages - ledger.fresh + ledger.returned
    }

    /// Gives a request a seat, of which one must be free.
    pub(super) fn seat(self, warp: Warp, ledger: &mut Ledger, generation: &Generation) -> u32 {
        let (seat, Generation { prompt, limit, stops, sampler, .. }) =
            (ledger.seats().trailing_ones(), generation);
        ledger.toggle(seat);
        let Sampler { temperature, penalty, seed, top_k, top_p, min_p } = *sampler;
        let [temperature, penalty, top_p, min_p] = [temperature, penalty, top_p, min_p].map(f32::to_bits);
        self.write(warp, record(seat, PROGRESS), [0, prompt.at(prompt.len() - 1), prompt.len(), *limit]);
        self.write(
            warp,
            record(seat, SAMPLER),
            [temperature, penalty, seed as u32, (seed >> 32) as u32, top_k, top_p, min_p, 0],
        );
        let stop = |lane: u32| stops.get(lane as usize).map_or(FAILED, |stop| *stop);
        self.words.scatter(warp.lanes().map(|lane| Some((record(seat, STOPS + lane), stop(lane)))));
        let (seen, quads) =
            (self.extents.seen(seat) / 4, if sampler.penalty == 1.0 { 0 } else { self.extents.logits / 4 });
        for first in (0..quads).step_by(Warp::LANES as usize) {
            self.words.scatter_fours(
                warp.lanes().map(|lane| (first + lane < quads).then_some((seen + first + lane, [0; 4]))),
            );
        }
        seat
    }

    /// Gives a seat so many pages, which must be free.
    pub(super) fn assign(self, warp: Warp, ledger: &mut Ledger, seat: u32, count: u32) {
        let (Ledger { fresh, returned, .. }, extents) = (*ledger, self.extents);
        for first in (0..count).step_by(Warp::LANES as usize) {
            let numbers = warp.lanes().map(|lane| first + lane);
            let used = self.words.gather(
                numbers.map(|number| (number < returned).then(|| extents.stack() + returned - 1 - number)),
            );
            self.words.scatter(numbers.zip(used).map(|(number, used)| {
                let page = number.checked_sub(returned).map_or(used, |beyond| fresh + beyond);
                (number < count).then_some((extents.table(seat) + number, page))
            }));
        }
        (ledger.fresh, ledger.returned) =
            (fresh + count.saturating_sub(returned), returned.saturating_sub(count));
        self.write(warp, record(seat, HELD_PAGES), [count]);
    }

    /// Frees a seat, and gives how many pages it had.
    pub(super) fn release(self, warp: Warp, ledger: &mut Ledger, seat: u32) -> u32 {
        let (count, top) =
            (self.words.load(warp, record(seat, HELD_PAGES)), self.extents.stack() + ledger.returned);
        for first in (0..count).step_by(Warp::LANES as usize) {
            let numbers = warp.lanes().map(|lane| (first + lane < count).then_some(first + lane));
            let pages = self.pages(numbers.map(|number| Some((seat, number?))));
            self.words
                .scatter(numbers.zip(pages).map(|(number, page)| Some((top + count - 1 - number?, page))));
        }
        ledger.toggle(seat);
        ledger.returned += count;
        count
    }

    /// The page for each lane's seat and number in that.
    pub(super) fn pages(self, at: Lanes<Option<(u32, u32)>>) -> Lanes<u32> {
        self.words.gather(at.map(|at| at.map(|(seat, number)| self.extents.table(seat) + number)))
    }

    /// Copies a prompt to its pages, and marks its tokens.
    pub(super) fn write_prompt(self, warp: Warp, seat: u32, prompt: Slice<u32>) {
        // A trip over the bus takes as long for this many loads as for one.
        const AT_ONCE: usize = 8;
        for first in (0..prompt.len()).step_by(AT_ONCE * Warp::LANES as usize) {
            let positions =
                |turn: usize| warp.lanes().map(move |lane| first + turn as u32 * Warp::LANES + lane);
            let tokens: [_; AT_ONCE] = unroll(|turn| prompt.gather(positions(turn)));
            let starts = warp.lanes().map(|lane| first + lane * Warp::LANES);
            let pages =
                self.pages(starts.map(|start| (start < prompt.len()).then_some((seat, start / PAGE))));
            for (turn, tokens) in tokens.into_iter().enumerate() {
                let page = warp.broadcast(pages, turn as u32);
                self.write_tokens(positions(turn).zip(tokens).map(|(position, token)| {
                    (position < prompt.len()).then_some((seat, self.extents.token(page, position), token))
                }));
            }
        }
    }

    /// For each lane's seat, [place](Extents::token) and token.
    pub(super) fn write_tokens(self, items: Lanes<Option<(u32, u32, u32)>>) {
        self.words.scatter(items.map(|item| item.map(|(_, place, token)| (place, token))));
        let marks = items.map(|item| item.filter(|&(.., token)| token != FAILED));
        self.words
            .scatter(marks.map(|item| item.map(|(seat, _, token)| (self.extents.seen(seat) + token, 1))));
    }

    pub(super) fn token(self, warp: Warp, seat: u32, position: u32) -> u32 {
        let page = self.words.load(warp, self.extents.table(seat) + position / PAGE);
        self.words.load(warp, self.extents.token(page, position))
    }

    /// Whether a sequence ends with this token, which makes it so long.
    pub(super) fn ends(self, warp: Warp, seat: u32, token: u32, length: u32) -> bool {
        let stops = self.words.gather(warp.lanes().map(|lane| Some(record(seat, STOPS + lane))));
        (length == self.progress_of(warp, seat).limit) | warp.any(stops.map(|stop| stop == token))
    }

    pub(super) fn copy_logits(self, warp: Warp, seat: u32, to: Atomics<f32>) {
        let (from, quads) = (self.extents.logits(seat), to.len().min(self.extents.logits) / 4);
        for first in (0..quads).step_by(Warp::LANES as usize) {
            let quads = warp.lanes().map(|lane| (first + lane < quads).then_some(first + lane));
            let logits = self.fours(quads.map(|quad| Some(from + 4 * quad?)));
            to.scatter_fours(quads.zip(logits).map(|(quad, bits)| Some((quad?, bits.map(f32::from_bits)))));
        }
    }

    pub(super) fn progress(self, seats: Lanes<Option<u32>>) -> Lanes<Progress> {
        let words = self.fours(seats.map(|seat| Some(record(seat?, PROGRESS))));
        words.map(|[cached, token, prompt, limit]| Progress { cached, token, prompt, limit })
    }

    pub(super) fn progress_of(self, warp: Warp, seat: u32) -> Progress {
        warp.broadcast(self.progress(warp.splat(Some(seat))), 0)
    }

    pub(super) fn set_progress(self, items: Lanes<Option<(u32, Progress)>>) {
        self.words.scatter_fours(items.map(|item| {
            let (seat, Progress { cached, token, prompt, limit }) = item?;
            Some((record(seat, PROGRESS) / 4, [cached, token, prompt, limit]))
        }));
    }

    pub(super) fn samplers(self, seats: Lanes<Option<u32>>) -> Lanes<Sampler> {
        let [first, second] =
            [0, 4].map(|word| self.fours(seats.map(move |seat| Some(record(seat?, SAMPLER + word)))));
        first.zip(second).map(|([temperature, penalty, low, high], [top_k, top_p, min_p, _])| {
            let [temperature, penalty, top_p, min_p] =
                [temperature, penalty, top_p, min_p].map(f32::from_bits);
            Sampler {
                temperature,
                penalty,
                seed: u64::from(high) << 32 | u64::from(low),
                top_k,
                top_p,
                min_p,
            }
        })
    }
}
