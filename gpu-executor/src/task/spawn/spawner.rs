//! The right to queue jobs in a pool.

use core::marker::PhantomData;
use core::mem::ManuallyDrop;

use super::inboxes::{DETACHED, Filter, Inboxes, MAX_DEPTH, PINNED, PerWorker, Record};
use super::{Job, JoinHandle};
use crate::raw::arch::{self, Lanes};
use crate::raw::probe::{self, Kind};
use crate::task::queue::{Deadline, Differs};
use crate::task::take::{Private, Shares};
use crate::task::{group, transfer, wait};
use crate::time::{Duration, Instant};
use crate::{Group, LaneValue, Task, Warp, fmt};

/// How long a spawn waits for an inbox that holds nothing but results.
const PATIENCE: Duration = Duration::from_secs(2);

/// Queues jobs in a [`Pool`](super::Pool), which stays open while any spawner lives.
///
/// Jobs go to the inbox of the spawner's own worker, and any idle worker may steal them from there.
pub struct Spawner<J: Job, G: Group = Warp> {
    target: Target,
    kinds: PhantomData<(J, G)>,
}

/// Where a spawner's jobs go. Futures keep a copy, and not a pointer to the spawner.
#[derive(Clone, Copy)]
struct Target {
    inboxes: Inboxes,
    /// The jobs' depth times 256, plus `PINNED` times 2, plus the worker.
    rest: u32,
}

impl Target {
    const PINS: u32 = PINNED * 2;

    fn worker(self) -> u32 {
        self.rest % 32
    }

    /// Queues a job that `Inboxes::reserve` has found room for.
    fn queue<J: Job, G: Group>(self, record: Record, job: J, flags: u32) {
        // The warps that do not store their copy must not drop it.
        let job = ManuallyDrop::new(job);
        group::lead(G::WARPS, || {
            transfer::store(self.inboxes.body::<J>(record), ManuallyDrop::into_inner(job));
            self.inboxes.retain();
            self.inboxes.publish(record, flags | ((self.rest & Self::PINS) / 2), self.rest >> 8);
        });
    }

    /// Queues the job of each lane in `mask`, and takes that lane out, for as long as there is `room`.
    fn queue_lanes<J: Job + LaneValue, E>(
        self,
        mask: &mut u32,
        jobs: Lanes<J>,
        mut room: impl FnMut() -> Result<Record, E>,
    ) -> Result<(), E> {
        while *mask != 0 {
            self.queue::<J, Warp>(room()?, arch::broadcast(jobs, mask.trailing_zeros()), DETACHED);
            *mask &= *mask - 1;
        }
        Ok(())
    }

    fn reserve<G: Group>(self) -> Option<Record> {
        let record = Record(group::decide(G::WARPS, || self.inboxes.reserve(self.worker()).0));
        (record != Record::NONE).then_some(record)
    }

    /// Finds room, or says what to wait for.
    #[inline]
    fn room<G: Group>(self, patience: &mut Patience) -> Result<Record, (Differs, Deadline<true>)> {
        if let Some(record) = self.reserve::<G>() {
            return Ok(record);
        }
        let (inboxes, worker) = (self.inboxes, self.worker());
        let word = inboxes.word(PerWorker::Freed, worker);
        let (freed, now) = (group::decide(G::WARPS, || group::read(word)), G::handle(Private(())).now());
        if patience.freed != Some(freed) || now >= patience.end {
            let holds_results = || inboxes.count(worker, Filter::DONE) == inboxes.places();
            fmt::assert!(
                patience.freed != Some(freed) || group::decide(G::WARPS, || holds_results().into()) == 0,
                "a spawn waits for room, but all {} places of the inbox hold results that nobody joins: await \
                 or drop some handles first, or give the pool more PLACES",
                inboxes.places()
            );
            *patience = Patience { freed: Some(freed), end: now + PATIENCE };
            // The worker may be able to move jobs to the backlog.
            group::lead(G::WARPS, || inboxes.notify(worker));
        }
        // A record that was freed before the count was read makes the wait end at once.
        let has_room = group::decide(G::WARPS, || inboxes.count(worker, Filter::FREE)) > 0;
        Err((Differs::from(word, freed.wrapping_sub(has_room.into())), Deadline(patience.end.0)))
    }
}

/// How long a spawn will still wait, unless the count of freed records changes.
struct Patience {
    freed: Option<u32>,
    end: Instant,
}

impl Patience {
    const NEW: Self = Self { freed: None, end: Instant(0) };
}

/// The inbox is full. Holds the job that was not spawned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Full<J>(pub J);

impl<J: Job, G: Group> Spawner<J, G> {
    /// Takes over one of the pool's counts.
    pub(super) fn new(inboxes: Inboxes, worker: u32, depth: u32) -> Self {
        Self { target: Target { inboxes, rest: depth.min(MAX_DEPTH) << 8 | worker }, kinds: PhantomData }
    }

    pub(super) fn inboxes(&self) -> Inboxes {
        self.target.inboxes
    }

    /// How many workers the pool has.
    pub fn workers(&self) -> u32 {
        self.target.inboxes.workers()
    }

    /// The worker whose inbox this spawner fills. In a job, that is the worker that runs it.
    pub fn worker(&self) -> u32 {
        self.target.worker()
    }

    /// A spawner whose jobs only this worker runs. `spawner.pinned(spawner.worker())` keeps them on a job's own warp.
    ///
    /// # Panics
    ///
    /// If the pool has no such worker.
    #[track_caller]
    pub fn pinned(&self, worker: u32) -> Self {
        fmt::assert!(worker < self.workers(), "there is no worker {worker} in a pool of {}", self.workers());
        let mut pinned = self.clone();
        pinned.target.rest = self.target.rest & !0xff | Target::PINS | worker;
        pinned
    }

    /// Waits for room in the inbox, and queues a job. Dropping the handle detaches it.
    ///
    /// Cancelling it spawns nothing. To keep a job that cannot be copied, use [`try_spawn`](Self::try_spawn).
    ///
    /// # Panics
    ///
    /// If every place holds a result, and none is joined for two seconds.
    pub fn spawn(&self, job: J) -> impl Task<Output = JoinHandle<J, G>> {
        let (target, mut job, mut patience) = (self.target, Some(job), Patience::NEW);
        wait::retry::<G, _, _, _>(
            || Kind::Inbox,
            move || {
                let record = target.room::<G>(&mut patience)?;
                target.queue::<J, G>(record, job.take().expect("a finished future was awaited"), 0);
                Ok(JoinHandle::new(target.inboxes, record))
            },
        )
    }

    /// Queues a job if there is room.
    pub fn try_spawn(&self, job: J) -> Result<JoinHandle<J, G>, Full<J>> {
        let Some(record) = self.target.reserve::<G>() else { return Err(Full(job)) };
        self.target.queue::<J, G>(record, job, 0);
        Ok(JoinHandle::new(self.target.inboxes, record))
    }
}

impl<J: Job + LaneValue> Spawner<J> {
    /// Queues the job of each lane in `mask`, detached and from the lowest lane up, waiting for room as it goes.
    ///
    /// Cancelling it leaves the rest unspawned. To know which, use [`try_spawn_lanes`](Self::try_spawn_lanes).
    pub fn spawn_lanes(&self, mut mask: u32, jobs: Lanes<J>) -> impl Task<Output = ()> {
        let (target, mut patience) = (self.target, Patience::NEW);
        wait::retry::<Warp, _, _, _>(
            || Kind::Inbox,
            move || target.queue_lanes(&mut mask, jobs, || target.room::<Warp>(&mut patience)),
        )
    }

    /// The same as far as there is room. The error is the mask of the lanes whose jobs were not spawned.
    pub fn try_spawn_lanes(&self, mut mask: u32, jobs: Lanes<J>) -> Result<(), Full<u32>> {
        let room = || self.target.reserve::<Warp>().ok_or(());
        self.target.queue_lanes(&mut mask, jobs, room).map_err(|()| Full(mask))
    }
}

impl<J: Job, G: Group> Clone for Spawner<J, G> {
    fn clone(&self) -> Self {
        group::lead(G::WARPS, || self.target.inboxes.retain());
        Self { ..*self }
    }
}

impl<J: Job, G: Group> Drop for Spawner<J, G> {
    fn drop(&mut self) {
        group::lead(G::WARPS, || self.target.inboxes.release());
    }
}

/// A [`Spawner`] that a role of either kind can [`take`](Group::take).
#[must_use = "give it to a role, or the pool will never end"]
pub struct SpawnerShare<J> {
    inboxes: Inboxes,
    index: u32,
    kind: PhantomData<J>,
}

impl<J> SpawnerShare<J> {
    pub(super) fn new(inboxes: Inboxes, index: u32) -> Self {
        Self { inboxes, index, kind: PhantomData }
    }
}

impl<J: Job, G: Group> Shares<G> for SpawnerShare<J> {
    type Taken = Spawner<J, G>;

    fn take(self, _: Private) -> Spawner<J, G> {
        let workers = self.inboxes.workers();
        probe::role(Kind::Took, self.inboxes.share(workers + self.index));
        Spawner::new(self.inboxes, self.index % workers, 0)
    }
}
