//! Continuous batching, as a small server in the last block.
//!
//! [`accept`](Scheduler::accept) spawns a task for each request. That [waits for its pages](Scheduler::serve), joins the [`Batcher`], and streams
//! its tokens until it ends or is interrupted. The batcher picks who is in each step.
//!
//! When a stay ends, the tasks pause their requests, and the batcher ends its step and saves its lines. The next stay starts with a step at
//! once, and the tasks are spawned again while that runs.

use gpu_executor::future::{Either, select};
use gpu_executor::heapless::{Deque, Vec};
use gpu_executor::sync::{Channel, Event, Mutex, Permit, Semaphore, TryRecvError};
use gpu_executor::{
    Atomics, Counter, Counters, Group, Job, Lanes, Message, Reply, Request, Requests, Slice, Spawner, Warp,
};

use super::books::{Books, Generation, LINES, Ledger, PAGE, Progress, SEATS, STEP};
use super::model::Model;
use super::sampler::{FAILED, Sampler, winner};
use super::step::{BATCH, Entry, Kind, Meeting, Signal, crew};

/// How many run at once. The host holds back further requests.
pub const SEQUENCES: u32 = 64;
/// A prefill has at most so many pages while sequences wait for their next token.
const PAGES_BETWEEN_TOKENS: u32 = 8;

/// What a sequence tells the batcher, with its seat.
#[derive(Clone, Copy, Message)]
pub enum Command {
    Prefill(u32),
    Decode(u32),
    Leave(u32),
}

/// Where requests come in, and the workers that they go to.
type Door = (Requests<Generation, u32>, [Spawner<Sequence>; 3]);

pub type Signals = (Channel<Command, SEQUENCES>, Mutex<Ledger>, [Semaphore<0>; 4], Event);

#[derive(Clone, Copy)]
pub struct Scheduler {
    books: Books,
    /// How many tokens each seat has.
    lengths: Counters,
    commands: Channel<Command, SEQUENCES>,
    ledger: Mutex<Ledger>,
    free_pages: Semaphore<0>,
    free_seats: Semaphore<0>,
    /// Counts the tasks that have got in line for pages.
    lined_up: Semaphore<0>,
    /// Counts those that have ended.
    ended: Semaphore<0>,
    /// Set once the books are known to be in order.
    opened: Event,
}

/// A request in hand.
#[derive(Message)]
pub struct Sequence {
    reply: Reply<u32>,
    seat: u32,
    /// The position of the next token to send, or 0 while it has no pages.
    next: u32,
    /// Whether it is this stay's first to ask for pages.
    is_first: bool,
    prompt: Slice<u32>,
    logits: Atomics<f32>,
}

impl Job for Sequence {
    type Output = ();
}

impl Scheduler {
    pub fn new(books: Books, lengths: Counters, (commands, ledger, semaphores, opened): Signals) -> Self {
        let [free_pages, free_seats, lined_up, ended] = semaphores;
        Self { books, lengths, commands, ledger, free_pages, free_seats, lined_up, ended, opened }
    }

    /// Takes requests until the stay ends. Those of the last stay come first. Only one of the workers' warps has them.
    pub async fn accept(self, warp: Warp, own: Option<Door>) {
        let Some((mut requests, workers)) = own.filter(|_| is_last_block(warp)) else { return };
        // With none of those, nothing in the books counts. So an abort leaves nothing to mend.
        let mut resumed = requests.resumed();
        let ledger = if resumed == 0 { Batcher::forget(warp, self.books) } else { self.books.ledger(warp) };
        *self.ledger.lock(warp).await = ledger;
        self.free_pages.add_permits(warp, self.books.free_pages(ledger));
        self.free_seats.add_permits(warp, SEATS - ledger.seats().count_ones());
        self.opened.set(warp);

        let (mut unclaimed, mut spawned, mut is_first) = (ledger.seats(), 0, true);
        loop {
            // These were cancelled between the stays.
            while resumed == 0 && unclaimed != 0 {
                _ = self.commands.send(warp, Command::Leave(unclaimed.trailing_zeros())).await;
                unclaimed &= unclaimed - 1;
            }
            let Some(Request { body, reply, .. }) = requests.recv().await else { break };
            let (seat, next) = if resumed > 0 {
                let progress = reply.progress(warp);
                (resumed, unclaimed) = (resumed - 1, unclaimed & !(1 << (progress % SEATS)));
                (progress % SEATS, progress / SEATS)
            } else if body.prompt.is_empty() {
                reply.send(warp, self.books.free_pages(*self.ledger.lock(warp).await));
                continue;
            } else {
                self.free_seats.acquire(warp, 1).await.forget();
                (self.books.seat(warp, &mut *self.ledger.lock(warp).await, &body), 0)
            };
            let sequence = Sequence { reply, seat, next, is_first, prompt: body.prompt, logits: body.logits };
            workers[seat as usize % workers.len()].spawn(sequence).await.detach();
            spawned += 1;
            if next == 0 {
                // First come, first served, whichever worker is quicker.
                self.lined_up.acquire(warp, 1).await.forget();
                is_first = false;
            }
        }
        self.ended.acquire(warp, spawned).await.forget();
        self.commands.close(warp);
    }

    /// One sequence, for one stay.
    #[allow(clippy::manual_async_fn, reason = "an `async fn` would keep its arguments twice")]
    pub fn serve(self, warp: Warp, mut sequence: Sequence) -> impl Future<Output = ()> {
        async move {
            let last_token = 'work: {
                if sequence.next == 0 {
                    let count = self.books.progress_of(warp, sequence.seat).limit.div_ceil(PAGE);
                    // However short the stays are, each admits one.
                    let has_pages = sequence.is_first
                        && self.free_pages.try_acquire(warp, count).map(Permit::forget).is_some();
                    self.lined_up.add_permits(warp, 1);
                    if !has_pages {
                        match select(sequence.reply.interrupted(warp), self.free_pages.acquire(warp, count))
                            .await
                        {
                            Either::First(()) => break 'work None,
                            Either::Second(pages) => pages.forget(),
                        }
                    }
                    {
                        let mut ledger = self.ledger.lock(warp).await;
                        self.books.assign(warp, &mut ledger, sequence.seat, count);
                    }
                    self.books.write_prompt(warp, sequence.seat, sequence.prompt);
                    sequence.next = sequence.prompt.len();
                    self.lengths.atomics().swap(warp, sequence.seat, sequence.next);
                    let join = if prefilled(sequence.next) > 0 {
                        Command::Prefill(sequence.seat)
                    } else {
                        Command::Decode(sequence.seat)
                    };
                    _ = self.commands.send(warp, join).await;
                }
                while let Either::First(()) =
                    select(self.token_ready(warp, &sequence), sequence.reply.interrupted(warp)).await
                {
                    let token = self.books.token(warp, sequence.seat, sequence.next);
                    sequence.next += 1;
                    if self.books.ends(warp, sequence.seat, token, sequence.next) || token == FAILED {
                        self.books.copy_logits(warp, sequence.seat, sequence.logits);
                        break 'work Some(token);
                    }
                    sequence.reply.push(warp, token).await;
                }
                None
            };
            if let Some(seat) = sequence.answer(warp, last_token) {
                _ = self.commands.send(warp, Command::Leave(seat)).await;
            }
            self.ended.add_permits(warp, 1);
        }
    }

    /// Publishes steps until the stay ends: at least one if there is work, and no prefill without its tail. Only one of the workers' warps has a batcher.
    #[allow(clippy::manual_async_fn, reason = "as above")]
    pub fn batch(self, warp: Warp, mut batcher: Option<Batcher>) -> impl Future<Output = ()> {
        async move {
            let Some(batcher) = batcher.as_mut().filter(|_| is_last_block(warp)) else { return };
            self.opened.wait(warp).await;
            batcher.restore(warp);
            let mut has_stepped = false;
            loop {
                let command = match self.commands.try_recv(warp) {
                    Ok(command) => Some(command),
                    Err(TryRecvError::Empty) if batcher.is_idle() => self.commands.recv(warp).await,
                    Err(TryRecvError::Closed) if batcher.is_idle() || has_stepped && !batcher.owes_tail() => {
                        None
                    }
                    Err(_) => {
                        batcher.step(warp).await;
                        batcher.take_tokens(warp, self.lengths);
                        has_stepped = true;
                        continue;
                    }
                };
                match command {
                    Some(Command::Prefill(seat)) => _ = batcher.prompts.push_back(seat as u8),
                    Some(Command::Decode(seat)) => _ = batcher.decoding.push_front(seat as u8),
                    Some(Command::Leave(seat)) => {
                        batcher.prompts.retain(|&other| other != seat as u8);
                        batcher.decoding.retain(|&other| other != seat as u8);
                        batcher.batch.retain(|&other| other != seat as u8);
                        let pages = self.books.release(warp, &mut *self.ledger.lock(warp).await, seat);
                        self.free_pages.add_permits(warp, pages);
                        self.free_seats.add_permits(warp, 1);
                    }
                    None => break,
                }
            }
            self.books.save_ledger(warp, *self.ledger.lock(warp).await);
            batcher.finish(warp);
        }
    }

    fn token_ready(self, warp: Warp, sequence: &Sequence) -> impl Future<Output = ()> + use<> {
        self.lengths.at(sequence.seat).reached(warp, sequence.next + 1)
    }
}

impl Sequence {
    /// Ends the request or pauses it. Gives its seat if that is no longer needed.
    fn answer(self, warp: Warp, last_token: Option<u32>) -> Option<u32> {
        let Self { reply, seat, next, .. } = self;
        match last_token {
            Some(FAILED) => {
                reply.fail(warp, "a logit is NaN: the weights hold one, or the values overflowed")
            }
            Some(token) => reply.send(warp, token),
            None if reply.is_cancelled(warp) => reply.end(warp),
            None => {
                reply.pause(warp, next * SEATS + seat);
                return None;
            }
        }
        Some(seat)
    }
}

fn is_last_block(warp: Warp) -> bool {
    warp.block() + 1 == warp.blocks()
}

/// How many of a prompt's tokens go through a prefill. A last one that would have a page to itself is decoded instead.
fn prefilled(prompt: u32) -> u32 {
    prompt - u32::from(prompt % PAGE == 1)
}

type Line = Deque<u8, { SEATS as usize }>;

/// Picks the steps. Prompts go in the order in which they came, and decodes take turns with them and with each other.
pub struct Batcher {
    books: Books,
    ballots: Atomics<u64>,
    /// The most pages of a prefill.
    room: u32,
    prompts: Line,
    decoding: Line,
    /// The seats of the last decode or the next. After a prefill, those of its tail.
    batch: Vec<u8, { BATCH as usize }>,
    /// For each of those, its progress and the place of its next token.
    ahead: Lanes<(Progress, u32)>,
    /// That of the last step.
    kind: Kind,
    published: Counter,
    done: Meeting,
}

impl Batcher {
    pub fn new(warp: Warp, model: &Model) -> Self {
        Self {
            books: model.books,
            ballots: model.workspace.ballots,
            room: (model.workspace.residual.rows() / PAGE).min(BATCH),
            prompts: Line::new(),
            decoding: Line::new(),
            batch: Vec::new(),
            ahead: warp.splat(Default::default()),
            kind: Kind::Decode,
            published: model.signal(Signal::Published),
            done: Meeting::new(model.signal(Signal::Done)),
        }
    }

    fn is_idle(&self) -> bool {
        self.prompts.is_empty() && !self.has_decodes()
    }

    fn has_decodes(&self) -> bool {
        !(self.decoding.is_empty() && self.batch.is_empty())
    }

    fn owes_tail(&self) -> bool {
        self.kind == Kind::Prefill && !self.batch.is_empty()
    }

    /// Publishes a step, and gives its end.
    fn step(&mut self, warp: Warp) -> impl Future<Output = ()> + use<> {
        let entries = self.pick(warp);
        self.publish(warp, entries);
        self.done.expect(crew(warp));
        self.done.wait(warp)
    }

    /// Gives each entry of the next step, but for its page.
    fn pick(&mut self, warp: Warp) -> Lanes<Option<Entry>> {
        self.kind = match self.kind {
            _ if self.owes_tail() => Kind::Tail,
            _ if self.prompts.is_empty() => Kind::Decode,
            Kind::Prefill | Kind::Tail if self.has_decodes() => Kind::Decode,
            _ => Kind::Prefill,
        };
        if self.kind == Kind::Prefill {
            self.requeue(u32::MAX);
            return self.pick_pages(
                warp,
                if self.has_decodes() { self.room.min(PAGES_BETWEEN_TOKENS) } else { self.room },
            );
        }
        while self.kind == Kind::Decode
            && !self.batch.is_full()
            && let Some(seat) = self.decoding.pop_front()
        {
            _ = self.batch.push(seat);
        }
        let seats = self.seats(warp);
        let progress = self.books.progress(seats);
        self.ahead = progress.map(|progress| (progress, 0));
        seats.zip(progress).map(|(seat, Progress { cached, token, .. })| {
            Some(Entry { seat: seat?, position: cached, page: 0, tokens: token })
        })
    }

    fn pick_pages(&mut self, warp: Warp, room: u32) -> Lanes<Option<Entry>> {
        let (books, mut entries, mut count) = (self.books, warp.splat(None), 0);
        while count < room
            && let Some(seat) = self.prompts.front().map(|&seat| u32::from(seat))
        {
            let mut progress @ Progress { cached, prompt, .. } = books.progress_of(warp, seat);
            let end = prefilled(prompt).min(cached + (room - count) * PAGE);
            entries = warp.lanes().zip(entries).map(move |(lane, earlier)| {
                let position = lane
                    .checked_sub(count)
                    .map(|page| cached + page * PAGE)
                    .filter(|&position| position < end);
                earlier.or(position.map(|position| Entry {
                    seat,
                    position,
                    page: 0,
                    tokens: PAGE.min(end - position),
                }))
            });
            progress.cached = end.min(prompt - 1);
            if end == prompt {
                progress.token = count * PAGE + progress.cached - cached;
                self.prompts.pop_front();
                _ = self.batch.push(seat as u8);
            } else if end == prefilled(prompt) {
                self.prompts.pop_front();
                _ = self.decoding.push_front(seat as u8);
            }
            books.set_progress(warp.lanes().map(|lane| (lane == 0).then_some((seat, progress))));
            count += (end - cached).div_ceil(PAGE);
        }
        entries
    }

    fn publish(&mut self, warp: Warp, entries: Lanes<Option<Entry>>) {
        let (books, is_prefill) = (self.books, self.kind == Kind::Prefill);
        let samplers = books.samplers(self.seats(warp));
        let [pages, next_pages] = [0, u32::from(!is_prefill)].map(|ahead| {
            books.pages(
                entries.map(move |entry| entry.map(|entry| (entry.seat, (entry.position + ahead) / PAGE))),
            )
        });
        books.words.scatter_fours(warp.lanes().zip(entries.zip(pages)).map(|(lane, (entry, page))| {
            let Entry { seat, position, tokens, .. } = entry.unwrap_or_default();
            Some((STEP / 4 + 1 + lane, [seat, position, page, tokens]))
        }));
        let count = warp.ballot(entries.map(|entry| entry.is_some())).count_ones();
        books.write(
            warp,
            STEP,
            [count, self.kind as u32, warp.any(samplers.map(Sampler::has_filters)).into()],
        );
        self.ballots.scatter(warp.lanes().map(|lane| Some((lane, 0))));
        self.published.add(warp, 1);
        self.ahead = self
            .ahead
            .zip(next_pages)
            .map(|((progress, _), page)| (progress, books.extents.token(page, progress.cached + 1)));
    }

    /// Hands each sequence of the batch its token. Those that can go on stay, unless others wait.
    fn take_tokens(&mut self, warp: Warp, lengths: Counters) {
        if self.kind == Kind::Prefill {
            return;
        }
        let tokens = self.ballots.gather(warp.lanes().map(Some)).map(winner);
        let results =
            self.seats(warp).zip(self.ahead.zip(tokens)).map(|(seat, ((progress, place), token))| {
                Some((seat?, place, Progress { cached: progress.cached + 1, token, ..progress }))
            });
        self.books.write_tokens(
            results.map(|result| result.map(|(seat, place, progress)| (seat, place, progress.token))),
        );
        self.books.set_progress(results.map(|result| result.map(|(seat, _, progress)| (seat, progress))));
        lengths.add_each(warp, results.map(|result| result.map(|(seat, ..)| (seat, 1))));
        let goes_on = |(.., Progress { cached, token, limit, .. }): (u32, u32, Progress)| {
            cached + 1 < limit && token != FAILED
        };
        let going_on = warp.ballot(results.map(|result| result.is_some_and(goes_on)));
        // Most steps have the batch of the last.
        if !self.decoding.is_empty() || going_on.count_ones() as usize != self.batch.len() {
            self.requeue(going_on);
        }
    }

    /// Empties the batch. Those of its `lanes` go to the end of the line.
    fn requeue(&mut self, lanes: u32) {
        for (lane, &seat) in self.batch.iter().enumerate() {
            if lanes >> lane & 1 != 0 {
                _ = self.decoding.push_back(seat);
            }
        }
        self.batch.clear();
    }

    fn seats(&self, warp: Warp) -> Lanes<Option<u32>> {
        let batch = self.batch.as_slice();
        warp.lanes().map(|lane| batch.get(lane as usize).map(|&seat| seat.into()))
    }

    /// Empties the lines in the books, and gives the ledger that goes with that.
    fn forget(warp: Warp, books: Books) -> Ledger {
        books.write(warp, LINES, [0; 3]);
        Ledger::default()
    }

    /// Saves the lines, and tells the blocks to leave by a step with no entries.
    fn finish(&mut self, warp: Warp) {
        let books = self.books;
        self.requeue(u32::MAX);
        books.write(warp, LINES, [self.prompts.len() as u32, self.decoding.len() as u32, self.kind as u32]);
        for (at, &seat) in (LINES + 4..).zip(self.prompts.iter().chain(&self.decoding)) {
            books.write(warp, at, [seat.into()]);
        }
        books.write(warp, STEP, [0]);
        self.published.add(warp, 1);
    }

    fn restore(&mut self, warp: Warp) {
        let books = self.books;
        let [prompts, decoding, kind, _] = books.four(warp, LINES);
        for first in (0..prompts + decoding).step_by(Warp::LANES as usize) {
            let seats = books.words.gather(warp.lanes().map(|lane| Some(LINES + 4 + first + lane)));
            for at in first..(prompts + decoding).min(first + Warp::LANES) {
                let line = if at < prompts { &mut self.prompts } else { &mut self.decoding };
                _ = line.push_back(warp.broadcast(seats, at) as u8);
            }
        }
        self.kind = Kind::from_word(kind);
    }
}
