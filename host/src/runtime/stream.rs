//! How far a stream has come, and the memory that it may still touch.
//!
//! Commands are numbered. After the last of a chain the stream writes that number to mapped memory, so looking
//! whether work has ended is a load, and no call of the driver.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, Weak};

use super::{Audience, Outcome};
use crate::driver::{Command, Heap, Memory, Place, RawStream};
use crate::sync::lock;
use crate::{Error, Result};

pub struct StreamState {
    pub raw: Box<dyn RawStream>,
    /// That number, and then the one of the last command with a deadline that it has come to.
    reached: Memory,
    /// The last number given out, and the last that the stream has been told to write. They change only
    /// under the device's [`Order`](super::Order), which alone calls what changes them.
    issued: AtomicU64,
    signalled: AtomicU64,
    /// It has failed, and will do nothing more.
    stopped: AtomicBool,
    /// Whether another library has been given its handle.
    pub is_shared: AtomicBool,
    /// The commands that it has not been seen to finish.
    held: Mutex<VecDeque<Held>>,
    /// If a user can ask: what has failed since the last time.
    failures: Option<Mutex<Failures>>,
}

/// Memory that a command uses.
pub trait Hold: Send + Sync {
    /// Gives it up. If that was the last reference, dropping the result frees it.
    fn release(self: Arc<Self>) -> Option<Box<dyn Send>>;
}

struct Held {
    number: u64,
    allocations: Vec<Arc<dyn Hold>>,
    outcome: Arc<Outcome>,
}

/// The first error, and all who would hear of theirs through it.
type Failures = (Option<(Error, Arc<Audience>)>, Vec<Weak<Audience>>);

/// A point in a stream.
#[derive(Clone)]
pub struct Mark {
    pub stream: Arc<StreamState>,
    number: u64,
}

impl StreamState {
    pub fn new(heap: &Arc<Heap>, is_users: bool) -> Result<Arc<Self>> {
        let mut reached = heap.allocate(16, Place::Mapped)?;
        reached.clear();
        Ok(Arc::new(Self {
            raw: heap.driver.stream()?,
            reached,
            issued: AtomicU64::new(0),
            signalled: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
            is_shared: AtomicBool::new(false),
            failures: is_users.then(Mutex::default),
            held: Mutex::default(),
        }))
    }

    /// The point after all that it has been given.
    pub fn tail(self: &Arc<Self>) -> Mark {
        Mark { stream: self.clone(), number: self.issued.load(Relaxed) }
    }

    pub(super) fn advance(self: &Arc<Self>, allocations: Vec<Arc<dyn Hold>>, outcome: &Arc<Outcome>) -> Mark {
        let number = self.issued.fetch_add(1, Relaxed) + 1;
        lock(&self.held).push_back(Held { number, allocations, outcome: outcome.clone() });
        Mark { stream: self.clone(), number }
    }

    /// Has it tell when it reaches its tail.
    pub(super) fn signal(&self) -> Result<()> {
        let value = self.issued.load(Relaxed);
        self.signalled.store(value, Relaxed);
        // SAFETY: the runtime keeps this state until the word has been written.
        unsafe { self.raw.enqueue(Command::Signal { address: self.reached.address(), value }) }
    }

    /// Whether a signal is still to come.
    pub(super) fn is_busy(&self) -> bool {
        !self.has_reached(self.signalled.load(Relaxed))
    }

    pub(super) fn stop(&self) {
        self.stopped.store(true, Release);
    }

    /// The ends and outcomes of the commands that it has not been seen to finish.
    pub(super) fn unfinished(self: &Arc<Self>) -> Vec<(Mark, Arc<Outcome>)> {
        let held = lock(&self.held);
        let unfinished = held.iter().filter(|held| !self.has_reached(held.number));
        unfinished
            .map(|held| (Mark { stream: self.clone(), number: held.number }, held.outcome.clone()))
            .collect()
    }

    /// Fails if a command that has ended since the last call has.
    pub fn check(&self) -> Result<()> {
        self.retire();
        let failures = self.failures.as_ref().map(|failures| std::mem::take(&mut *lock(failures)));
        let Some((Some((error, _first)), audiences)) = failures else { return Ok(()) };
        audiences.iter().filter_map(Weak::upgrade).for_each(|audience| audience.hear());
        Err(error)
    }

    /// Lets go of what it has finished with.
    pub fn retire(&self) {
        let (mut held, mut unused) = (lock(&self.held), Vec::new());
        while let Some(Held { allocations, outcome, .. }) =
            held.pop_front_if(|held| self.has_reached(held.number))
        {
            if let Some((error, failures)) = outcome.settle().zip(self.failures.as_ref()) {
                let (first, audiences) = &mut *lock(failures);
                first.get_or_insert_with(|| (error, outcome.audience.clone()));
                audiences.retain(|audience| audience.strong_count() > 0);
                audiences.push(Arc::downgrade(&outcome.audience));
            }
            // It has let go when the lock is next had. A free calls the driver, so that comes after.
            unused.extend(allocations.into_iter().filter_map(Hold::release));
        }
        drop((held, unused));
    }

    fn has_reached(&self, number: u64) -> bool {
        self.reached.pair(0).load(Acquire) >= number || self.stopped.load(Acquire)
    }
}

impl Mark {
    pub fn is_done(&self) -> bool {
        self.stream.has_reached(self.number)
    }

    /// Whether it will be seen to be done with nothing more asked of the stream.
    pub fn is_signalled(&self) -> bool {
        self.stream.signalled.load(Relaxed) >= self.number
    }

    /// Has the stream tell when it comes to the command that ends here. A signal of this mark must follow.
    pub(super) fn signal_start(&self) -> Result<()> {
        let address = self.stream.reached.range(8, 8);
        // SAFETY: the runtime keeps this state until the later signal has been written.
        unsafe { self.stream.raw.enqueue(Command::Signal { address, value: self.number }) }
    }

    pub fn has_started(&self) -> bool {
        self.stream.reached.pair(2).load(Acquire) >= self.number
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.is_on(&other.stream) && self.number == other.number
    }

    pub fn is_on(&self, stream: &Arc<StreamState>) -> bool {
        Arc::ptr_eq(&self.stream, stream)
    }
}
