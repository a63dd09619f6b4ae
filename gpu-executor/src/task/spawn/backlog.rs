//! A queue of jobs in global memory, through which the pools of all blocks share their work.
//!
//! An idle worker draws a ticket from `HEAD` and then watches only that ticket's entry, so idle workers do not
//! fight over one word, and `HEAD - TAIL` tells busy ones how many are waiting. An entry's first word is its lap's
//! first ticket while it is free, and one more while it holds a job.
//!
//! A block has a claim while its pool is not drained, and each job in the backlog is one too, which passes to the
//! block that takes it. `CLAIMS` counts them from the grid's first, and whoever gives up the last sets `ENDED`.

use core::marker::PhantomData;

use super::Job;
use super::inboxes::{DETACHED, Filter, Inboxes, Prefer};
use crate::Message;
use crate::raw::arch::{self, Update, clock};
use crate::raw::{Words, message};
use crate::task::queue::{AtLeast, Condition, Round, has_reached};
use crate::task::transfer;

const HEAD: u32 = 0;
const TAIL: u32 = 32;
const CLAIMS: u32 = 64;
const ENDED: u32 = 96;
const ENTRIES: u32 = 128;

/// A look at the backlog takes a trip to L2, so a busy worker makes one only after this many cycles.
const OFFER_EVERY: u32 = 8192;

/// The words of a backlog for this many jobs, which all start as zero.
pub const fn backlog_words<J: Job>(capacity: u32) -> u64 {
    ENTRIES as u64 + capacity as u64 * (2 + J::WORDS as u64)
}

/// A queue through which the workers of all blocks [share](super::Worker::sharing) jobs. It serves one pool in
/// one launch, whose grid has at most one block for each SM.
#[derive(Message)]
#[message(whole)]
pub struct Backlog<J> {
    words: Words,
    /// A power of two, and at least 2.
    capacity: u32,
    kind: PhantomData<fn(J) -> J>,
}

impl<J> Clone for Backlog<J> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<J> Copy for Backlog<J> {}

impl<J: Job> Backlog<J> {
    fn entry(self, ticket: u32) -> u32 {
        ENTRIES + (ticket & (self.capacity - 1)) * (2 + J::WORDS)
    }

    fn lap(self, ticket: u32) -> u32 {
        ticket & !(self.capacity - 1)
    }

    /// That a ticket's entry is free, or with `holds_job`, that its job has come.
    fn turn(self, ticket: u32, holds_job: bool) -> AtLeast<false> {
        AtLeast {
            words: self.words,
            index: self.entry(ticket),
            value: self.lap(ticket) + u32::from(holds_job),
        }
    }

    fn ended(self) -> AtLeast<false> {
        AtLeast { words: self.words, index: ENDED, value: 1 }
    }

    fn read(self, index: u32) -> u32 {
        arch::uniform(self.words.peek(index))
    }

    /// Takes the next entry to fill. If the backlog is full, gives the ticket whose entry is not free yet.
    fn reserve(self) -> Result<u32, u32> {
        let mut ticket = self.read(TAIL);
        while self.turn(ticket, false).holds() {
            match self.words.update(TAIL, Update::SwapIf(ticket.into()), ticket.wrapping_add(1)) {
                found if found == ticket => return Ok(ticket),
                found => ticket = found,
            }
        }
        Err(ticket)
    }

    fn give_up_claim(self) {
        if self.words.update_release(CLAIMS, Update::Add, u32::MAX).wrapping_add(arch::blocks()) == 1 {
            self.words.release(ENDED, 1);
        }
    }
}

/// One worker's dealings with the backlog.
pub struct Link<J> {
    backlog: Backlog<J>,
    ticket: Option<u32>,
    /// The cycle of the last look that found nobody waiting.
    last_offer: u32,
}

impl<J: Job> Link<J> {
    pub fn new(backlog: Backlog<J>) -> Self {
        Self { backlog, ticket: None, last_offer: cycle().wrapping_sub(OFFER_EVERY) }
    }

    /// Moves jobs from a worker's inbox to the backlog, if others wait for some or the inbox is full.
    #[inline]
    pub fn offer(&mut self, inboxes: Inboxes, worker: u32, keeps_one: bool, round: &mut Round, task: u32) {
        let backlog = self.backlog;
        let spare = inboxes.count(worker, Filter::PORTABLE).saturating_sub(keeps_one.into());
        let is_full = spare > 0 && inboxes.count(worker, Filter::FREE) == 0;
        if !is_full && (spare == 0 || cycle().wrapping_sub(self.last_offer) < OFFER_EVERY) {
            return;
        }
        let [head, tail] = [HEAD, TAIL].map(|index| backlog.words.peek(index)).map(arch::uniform);
        let waiting = if has_reached(head, tail) { head.wrapping_sub(tail) } else { 0 };
        if waiting == 0 {
            self.last_offer = cycle();
        }
        for _ in 0..waiting.max(if is_full { inboxes.places().div_ceil(2) } else { 0 }).min(spare) {
            let Some(taken) = inboxes.take(worker, Filter::PORTABLE, Prefer::Shallowest, &mut 0) else {
                return;
            };
            let ticket = match backlog.reserve() {
                Ok(ticket) => ticket,
                Err(blocked) => {
                    inboxes.publish(taken.record, DETACHED, taken.depth());
                    return round.watch(task, backlog.turn(blocked, false));
                }
            };
            backlog.words.update(CLAIMS, Update::Add, 1);
            let entry = backlog.entry(ticket);
            // SAFETY: a spawner stored the job before it queued the record, and only one worker takes that.
            let job: J = unsafe { transfer::load(inboxes.body::<J>(taken.record)) };
            message::write((taken.depth(), job), |index, word| backlog.words.store(entry + 1 + index, word));
            backlog.words.update_release(entry, Update::Store, backlog.lap(ticket) + 1);
            inboxes.free(taken.record);
            inboxes.release();
        }
    }

    /// The job for this worker's ticket, with its depth, if it has come. With `asks`, draws a ticket if need be.
    #[inline]
    pub fn receive(&mut self, inboxes: Inboxes, asks: bool) -> Option<(u32, J)> {
        let backlog = self.backlog;
        if self.ticket.is_none() && asks {
            self.ticket = Some(backlog.words.update(HEAD, Update::Add, 1));
        }
        let ticket = self.ticket.take_if(|ticket| backlog.turn(*ticket, true).holds())?;
        let entry = backlog.entry(ticket);
        // SAFETY: a worker wrote these before it marked the entry, and only this ticket reads them.
        let (depth, job): (u32, J) = unsafe { message::read(|word| backlog.read(entry + 1 + word)) };
        // SAFETY: a worker's lanes are together.
        unsafe { job.arrive(true) };
        backlog.words.update_release(
            entry,
            Update::Store,
            backlog.lap(ticket).wrapping_add(backlog.capacity),
        );
        inboxes.retain();
        if inboxes.claim() {
            backlog.give_up_claim();
        }
        Some((depth, job))
    }

    /// Called when the block's pool is drained. Tells whether every block's is.
    #[inline]
    pub fn rest(&self, inboxes: Inboxes) -> bool {
        if inboxes.unclaim() {
            self.backlog.give_up_claim();
        }
        self.backlog.ended().holds()
    }

    #[inline]
    pub fn watch(&self, round: &mut Round, task: u32, has_room: bool, is_empty: bool) {
        match self.ticket {
            Some(ticket) if has_room => round.watch(task, self.backlog.turn(ticket, true)),
            // It is to draw a ticket once the warp is idle.
            None if has_room => round.wake(task),
            _ => {}
        }
        if is_empty {
            round.watch(task, self.backlog.ended());
        }
    }
}

fn cycle() -> u32 {
    arch::uniform(clock::cycles() as u32)
}
