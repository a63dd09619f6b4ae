//! A pool's shared memory: an inbox of records for each worker. All of this is called by one warp.
//!
//! A record holds a job and later its result. Its state word says who may touch it:
//!
//! | State | Owner | Next |
//! |---|---|---|
//! | 0 | Nobody | A spawner swaps in `USED`, writes the job, and publishes it |
//! | `QUEUED` | Nobody | A worker swaps that flag out and reads the job. Or its handle aborts it. |
//! | `USED` alone | The worker | It writes the result and sets `DONE` |
//! | `DONE` | The handle | It reads the result and frees the record |
//!
//! A handle that is dropped sets `DETACHED`, and whoever sets the second of that and `DONE` frees the record. A
//! job that is detached before it starts gives its record up at the start. A record has at most one handle, and is
//! not reused while that lives, so results need no generation.
//!
//! Lane `i` looks at record `i`, so one vote finds a free record and one reduction the best job.

use core::mem::needs_drop;
use core::ops::Range;

use super::Job;
use crate::Message;
use crate::raw::arch::{self, LANES, shared};
use crate::task::queue::Differs;
use crate::task::{Place, Size, group, transfer};

const USED: u32 = 1;
pub const QUEUED: u32 = 2;
pub const DONE: u32 = 4;
pub const DETACHED: u32 = 8;
/// Only its own worker may start it.
pub const PINNED: u32 = 16;
/// Its handle has asked for it to end.
pub const ABORT: u32 = 32;
/// With `DONE`: it has no result.
pub const ABORTED: u32 = 64;
/// Above the flags, a state holds how many ancestors the job has.
const DEPTH_SHIFT: u32 = 8;
pub const MAX_DEPTH: u32 = 0xffff;

/// Counts the spawners and the queued jobs. Its top bit says that the block has a claim on the backlog.
const OPEN: u32 = 0;
const CLAIMED: u32 = 1 << 31;
/// A bit for each inbox that may hold a job that is not pinned.
const STOCK: u32 = 4;
const ROLL_CALLS: u32 = 8;
const FIXED_BYTES: u32 = 16;

/// The words that each worker has.
#[derive(Clone, Copy)]
pub enum PerWorker {
    /// Counts the news for it: a pinned job, an abort, a full inbox, a roll call, the pool's end.
    Mail,
    /// Counts the records of its inbox that have been freed.
    Freed,
    /// Its answer to a roll call.
    Answer,
}

/// The place, the workers and the places of an inbox, in one word: every spawner and handle keeps it.
#[derive(Clone, Copy)]
pub struct Inboxes(u32);

/// The worker times 65536, plus the record's number in the pool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Record(pub u32);

impl Record {
    pub const NONE: Self = Self(u32::MAX);

    fn worker(self) -> u32 {
        self.0 >> 16
    }

    fn number(self) -> u32 {
        self.0 & 0xffff
    }
}

/// A record that has been taken from its queue, with the state that it had.
#[derive(Clone, Copy)]
pub struct Taken {
    pub record: Record,
    pub state: u32,
}

impl Taken {
    pub fn depth(self) -> u32 {
        self.state >> DEPTH_SHIFT
    }
}

/// Which job to take. Those that rank the same are taken in turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prefer {
    /// Children before their uncles, which keeps a tree of jobs as small as its depth.
    Deepest,
    /// The one that is likely to bring the most work.
    Shallowest,
    Any,
}

/// Which jobs may be taken: those whose state has just `wanted` of the `flags`.
#[derive(Clone, Copy)]
pub struct Filter {
    flags: u32,
    wanted: u32,
}

impl Filter {
    pub const FREE: Self = Self { flags: USED, wanted: 0 };
    pub const DONE: Self = Self { flags: DONE, wanted: DONE };
    pub const OWN: Self = Self { flags: QUEUED, wanted: QUEUED };
    pub const STEALABLE: Self = Self { flags: QUEUED | PINNED, wanted: QUEUED };
    /// Nobody in this block waits for these, so they can go to another.
    pub const PORTABLE: Self = Self { flags: QUEUED | PINNED | DETACHED | ABORT, wanted: QUEUED | DETACHED };

    fn passes(self, state: u32) -> bool {
        state & self.flags == self.wanted
    }
}

impl Inboxes {
    pub const fn new(place: Place, workers: u32, places: u32) -> Self {
        Self((place.words / 16) << 16 | workers << 8 | places.ilog2())
    }

    const fn start(self) -> u32 {
        (self.0 >> 16) * 16
    }

    pub const fn workers(self) -> u32 {
        self.0 >> 8 & 0xff
    }

    pub const fn places(self) -> u32 {
        1 << (self.0 & 0xff)
    }

    const fn states(self) -> u32 {
        self.start() + FIXED_BYTES + self.workers() * 12
    }

    const fn bodies(self) -> u32 {
        self.states() + self.workers() * self.places() * 4
    }

    const fn body_bytes<J: Job>() -> u32 {
        4 * if J::WORDS > J::Output::WORDS { J::WORDS } else { J::Output::WORDS }
    }

    pub const fn size<J: Job>(self) -> Size {
        Size::words(self.bodies() - self.start() + self.workers() * self.places() * Self::body_bytes::<J>())
    }

    pub fn init(self, spawners: u32) {
        Place { words: self.start(), tiles: 0 }.zero(Size::words(self.bodies() - self.start()));
        shared::store_once(self.start() + OPEN, spawners | CLAIMED);
    }

    /// Every word that a task can wait on here.
    pub fn words(self) -> Range<u32> {
        self.start()..self.bodies()
    }

    pub fn word(self, which: PerWorker, worker: u32) -> u32 {
        self.start() + FIXED_BYTES + worker * 12 + which as u32 * 4
    }

    /// What stands in a report for a worker's share, and after those for a spawner's.
    pub fn share(self, index: u32) -> u32 {
        self.start() + index * 16
    }

    pub fn roll_calls(self) -> u32 {
        self.start() + ROLL_CALLS
    }

    pub fn state(self, record: Record) -> u32 {
        self.states() + record.number() * 4
    }

    pub fn body<J: Job>(self, record: Record) -> u32 {
        self.bodies() + record.number() * Self::body_bytes::<J>()
    }

    pub fn notify(self, worker: u32) {
        shared::add_once(self.word(PerWorker::Mail, worker), 1);
    }

    pub fn notify_all(self) {
        arch::sync_warp();
        arch::per_lane(|lane| {
            shared::add_if(lane.index() < self.workers(), self.word(PerWorker::Mail, lane.index()), 1)
        });
    }

    /// Counts one more spawner or queued job.
    pub fn retain(self) {
        shared::count_once(self.start() + OPEN);
    }

    pub fn release(self) {
        if shared::fetch_add_once(self.start() + OPEN, u32::MAX) & !CLAIMED == 1 {
            self.notify_all();
        }
    }

    /// Whether no job is queued here, and none can be.
    pub fn is_drained(self) -> bool {
        group::read(self.start() + OPEN) & !CLAIMED == 0
    }

    /// Gives the block a claim on the backlog, after a [`retain`](Self::retain). Tells whether it had one already.
    pub fn claim(self) -> bool {
        shared::fetch_or_once(self.start() + OPEN, CLAIMED) & CLAIMED != 0
    }

    /// Takes the block's claim away, if it has one and is drained.
    pub fn unclaim(self) -> bool {
        shared::compare_swap_once(self.start() + OPEN, CLAIMED, 0) == CLAIMED
    }

    pub fn stock(self) -> u32 {
        group::read(self.start() + STOCK)
    }

    pub fn stocked(self) -> Differs {
        Differs::any(self.start() + STOCK, u32::MAX)
    }

    /// Notes that an inbox seemed to have nothing to steal. A job that came meanwhile is seen, or sets the bit again.
    pub fn unstock(self, worker: u32) {
        shared::fetch_and_once(self.start() + STOCK, !(1 << worker));
        if self.count(worker, Filter::STEALABLE) > 0 {
            shared::or_once(self.start() + STOCK, 1 << worker);
        }
    }

    pub fn count(self, worker: u32, filter: Filter) -> u32 {
        self.rows().map(|first| self.passing(worker, first, filter).count_ones()).sum()
    }

    /// Takes a free record of an inbox, if there is one.
    pub fn reserve(self, worker: u32) -> Record {
        for first in self.rows() {
            while let free @ 1.. = self.passing(worker, first, Filter::FREE) {
                let record = self.record(worker, first + free.trailing_zeros());
                if shared::acquire_once(self.state(record), 0, USED) == 0 {
                    return record;
                }
            }
        }
        Record::NONE
    }

    /// Queues a record whose job has been written.
    pub fn publish(self, record: Record, flags: u32, depth: u32) {
        shared::release_once(self.state(record), USED | QUEUED | flags | depth << DEPTH_SHIFT);
        if flags & PINNED == 0 {
            shared::or_once(self.start() + STOCK, 1 << record.worker());
        } else {
            self.notify(record.worker());
        }
    }

    /// Takes a queued job. Among equals, the first from place `turn` on, which then moves past it.
    #[inline]
    pub fn take(self, worker: u32, filter: Filter, prefer: Prefer, turn: &mut u32) -> Option<Taken> {
        let last = self.places() - 1;
        loop {
            let mut best = arch::per_lane(|_| (0, 0));
            for first in self.rows() {
                best = arch::per_lane(|lane| {
                    let place = (first + lane.index()) & last;
                    let state = shared::load_relaxed_if(true, self.state(self.record(worker, place)));
                    let rank = match prefer {
                        Prefer::Deepest => state >> DEPTH_SHIFT,
                        Prefer::Shallowest => MAX_DEPTH - (state >> DEPTH_SHIFT),
                        Prefer::Any => 0,
                    };
                    let key = u32::from(filter.passes(state))
                        * ((rank + 1) << 8 | !place.wrapping_sub(*turn) & last);
                    core::hint::select_unpredictable(key > best.at(lane).0, (key, state), *best.at(lane))
                });
            }
            let key = arch::reduce_max(arch::per_lane(|lane| best.at(lane).0));
            if key == 0 {
                return None;
            }
            let place = turn.wrapping_add(!key) & last;
            let (record, state) =
                (self.record(worker, place), arch::broadcast(arch::per_lane(|lane| best.at(lane).1), place));
            if shared::acquire_once(self.state(record), state, state & !QUEUED) == state {
                *turn = place + 1;
                return Some(Taken { record, state });
            }
        }
    }

    /// Sets `DONE` or `DETACHED` for a task of so many `warps`, which all call it. If the record had the other, this drops
    /// its result and frees it.
    pub fn let_go<J: Job>(self, warps: u32, record: Record, flags: u32) {
        let set = || shared::fetch_or_once(self.state(record), flags);
        if const { !needs_drop::<J::Output>() } {
            return group::lead(warps, || {
                if set() & (DONE | DETACHED) != 0 {
                    self.free(record);
                }
            });
        }
        let earlier = group::decide(warps, set);
        if earlier & (DONE | DETACHED) != 0 {
            if (earlier | flags) & ABORTED == 0 {
                // SAFETY: the worker stored the result before it set `DONE`, and no handle is left to read it.
                unsafe { transfer::discard::<J::Output>(self.body::<J>(record)) };
            }
            group::lead(warps, || self.free(record));
        }
    }

    /// Drops the jobs that no worker has started. Called by a task, when all others have ended.
    pub fn discard_queued<J: Job>(self) {
        for record in (0..self.workers() * self.places()).map(Record) {
            if group::read(self.state(record)) & QUEUED != 0 {
                // SAFETY: a spawner stored the job before it queued the record, and no worker is left to take it.
                unsafe { transfer::discard::<J>(self.body::<J>(record)) };
            }
        }
    }

    pub fn free(self, record: Record) {
        shared::release_once(self.state(record), 0);
        shared::add_once(self.word(PerWorker::Freed, record.worker()), 1);
    }

    fn record(self, worker: u32, place: u32) -> Record {
        Record(worker << 16 | (worker * self.places() + place))
    }

    /// The first place of each run of 32.
    fn rows(self) -> impl Iterator<Item = u32> {
        (0..self.places().div_ceil(LANES)).map(|row| row * LANES)
    }

    fn passing(self, worker: u32, first: u32, filter: Filter) -> u32 {
        let state =
            |place| shared::load_relaxed_if(true, self.state(self.record(worker, place % self.places())));
        let lanes = u32::MAX >> LANES.saturating_sub(self.places());
        arch::ballot(arch::per_lane(|lane| filter.passes(state(first + lane.index())))) & lanes
    }
}
