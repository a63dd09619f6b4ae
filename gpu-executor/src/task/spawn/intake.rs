//! The task of a worker that finds jobs for its slots.
//!
//! It looks in its own inbox, then in the backlog, and if the warp has nothing else to do, in the inboxes of others.

use core::hint::select_unpredictable;

use super::backlog::Link;
use super::inboxes::{ABORT, ABORTED, DETACHED, DONE, Filter, Inboxes, PerWorker, Prefer, Record, Taken};
use super::stall::Stall;
use super::{Backlog, Job, Spawner};
use crate::raw::arch::{self, Lanes, shared};
use crate::raw::probe::{self, Kind};
use crate::task::queue::{Differs, Round};
use crate::task::{group, transfer};

/// Once in this many polls it takes jobs in turn, and steals though busy, so that no job waits for ever.
const SWEEP_EVERY: u32 = 64;

pub struct Intake<J, const SLOTS: usize> {
    inboxes: Inboxes,
    worker: u32,
    /// The slots that hold a task.
    busy: u32,
    /// In lane `i`, the record for the result of slot `i`, if anybody wants it.
    records: Lanes<u32>,
    mail: u32,
    /// Whether a pinned job may be waiting.
    has_news: bool,
    turn: u32,
    polls: u32,
    stall: Stall,
    link: Option<Link<J>>,
}

impl<J: Job, const SLOTS: usize> Intake<J, SLOTS> {
    pub const ALL: u32 = u32::MAX >> (32 - SLOTS);

    pub fn new(inboxes: Inboxes, worker: u32, backlog: Option<Backlog<J>>) -> Self {
        let records = arch::per_lane(|_| Record::NONE.0);
        let (stall, link) = (Stall::new(), backlog.map(Link::new));
        Self { inboxes, worker, busy: 0, records, mail: 0, has_news: false, turn: 0, polls: 0, stall, link }
    }

    /// Gives the slots whose jobs are to be aborted. Whatever happens after this is mail for the next poll.
    #[inline]
    pub fn read_mail(&mut self) -> u32 {
        let mail = group::read(self.inboxes.word(PerWorker::Mail, self.worker));
        if core::mem::replace(&mut self.mail, mail) == mail {
            return 0;
        }
        self.has_news = true;
        arch::ballot(arch::per_lane(|lane| {
            let record = Record(*self.records.at(lane));
            shared::load_relaxed_if(record != Record::NONE, self.inboxes.state(record)) & ABORT != 0
        }))
    }

    /// Gives a job to start as an `F`, with its slot. Otherwise it says what it waits for, or ends.
    #[inline]
    pub fn poll<F>(&mut self, round: &mut Round, task: u32) -> Option<(u32, Spawner<J>, J)> {
        probe::resume(task);
        self.polls = self.polls.wrapping_add(1);
        let has_room = self.busy != Self::ALL;
        if let Some(link) = &mut self.link {
            link.offer(self.inboxes, self.worker, has_room, round, task);
        }
        let found = if has_room { self.find(round.is_alone(task)) } else { None };
        let Some((record, depth, job)) = found else {
            self.wait(round, task, has_room);
            return None;
        };
        probe::suspend(1);
        let slot = self.busy.trailing_ones();
        self.busy |= 1 << slot;
        self.note(slot, record);
        probe::start::<F>(
            task + 1 + slot,
            if record == Record::NONE { 0 } else { self.inboxes.state(record) },
        );
        // The job's count in the pool passes to its spawner.
        Some((slot, Spawner::new(self.inboxes, self.worker, depth + 1), job))
    }

    /// Whether a job may be waiting in this worker's own inbox.
    pub fn has_own(&self) -> bool {
        self.has_own_in(self.inboxes.stock())
    }

    fn has_own_in(&self, stock: u32) -> bool {
        self.has_news || stock & 1 << self.worker != 0
    }

    /// Notes that a slot has been polled. Tells whether the intake should hear of it.
    pub fn stir(&mut self) -> bool {
        self.stall.stir()
    }

    /// Frees a slot whose job has ended, with a result unless it was aborted.
    #[inline]
    pub fn finish(&mut self, slot: u32, result: Option<J::Output>) {
        self.busy &= !(1 << slot);
        let record = Record(arch::broadcast(self.records, slot));
        if record != Record::NONE {
            self.note(slot, Record::NONE);
            let flags = if result.is_some() { DONE } else { DONE | ABORTED };
            result.into_iter().for_each(|result| transfer::store(self.inboxes.body::<J>(record), result));
            self.inboxes.let_go::<J>(1, record, flags);
        }
    }

    fn note(&mut self, slot: u32, record: Record) {
        let old = self.records;
        self.records =
            arch::per_lane(|lane| select_unpredictable(lane.index() == slot, record.0, *old.at(lane)));
    }

    #[inline]
    fn find(&mut self, is_idle: bool) -> Option<(Record, u32, J)> {
        let (inboxes, sweeps) = (self.inboxes, self.polls.is_multiple_of(SWEEP_EVERY));
        let (stock, may_steal) = (inboxes.stock(), is_idle || sweeps);
        let has_own = self.has_own_in(stock);
        if let Some(link) = &mut self.link
            && (sweeps || !has_own)
            && let Some((depth, job)) = link.receive(inboxes, may_steal && stock == 0 && !has_own)
        {
            return Some((Record::NONE, depth, job));
        }

        let (worker, filter, prefer) = if has_own {
            // Old jobs of a tree would each start a new branch, which a crowded inbox has no room for.
            let in_turn = sweeps && inboxes.count(self.worker, Filter::FREE) > inboxes.places() / 4 * 3;
            (self.worker, Filter::OWN, if in_turn { Prefer::Any } else { Prefer::Deepest })
        } else if stock != 0 && may_steal {
            // Tasks that wait here hold slots, and a deep job needs the fewest more.
            let victim = (self.worker + stock.rotate_right(self.worker).trailing_zeros()) % 32;
            (victim, Filter::STEALABLE, if self.busy == 0 { Prefer::Shallowest } else { Prefer::Deepest })
        } else {
            return None;
        };
        // Thieves start from different places, or all would race for one job.
        let mut turn = if has_own { self.turn } else { self.worker * inboxes.places() / inboxes.workers() };
        let taken = inboxes.take(worker, filter, prefer, &mut turn);
        self.turn = if has_own && taken.is_some() { turn } else { 0 };
        let Some(taken @ Taken { record, state }) = taken else {
            self.has_news = false;
            inboxes.unstock(worker);
            return None;
        };
        // SAFETY: a spawner stored the job before it queued the record, and only one worker takes that.
        let job = unsafe { transfer::load(inboxes.body::<J>(record)) };
        if state & ABORT != 0 {
            // Its handle lost the race to end it in the queue. The next poll ends it.
            inboxes.notify(self.worker);
        } else if state & DETACHED != 0 {
            inboxes.free(record);
            return Some((Record::NONE, taken.depth(), job));
        }
        Some((record, taken.depth(), job))
    }

    #[inline]
    fn wait(&mut self, round: &mut Round, task: u32, has_room: bool) {
        let inboxes = self.inboxes;
        if inboxes.is_drained() && self.link.as_ref().is_none_or(|link| link.rest(inboxes)) && self.busy == 0
        {
            return round.end(task);
        }
        round.watch(task, Differs::from(inboxes.word(PerWorker::Mail, self.worker), self.mail));
        if has_room {
            round.watch(task, inboxes.stocked());
        }
        if let Some(link) = &self.link {
            link.watch(round, task, has_room, self.busy == 0);
        }
        self.stall.look(inboxes, self.worker, (self.busy << task << 1, SLOTS as u32), round, task);
        probe::wait(Kind::Work, (inboxes.share(0).into(), has_room.into()));
        probe::suspend(0);
    }
}
