//! How far a stream has come, and the memory that it may still touch.
//!
//! Commands are numbered. After the last of a chain the stream writes that number to mapped memory, so looking
//! whether work has ended is a load, and no call of the driver.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use super::{Access, Allocation, Order};
use crate::Result;
use crate::driver::{Command, Heap, Memory, Place, RawStream};
use crate::sync::lock;

pub struct StreamState {
    pub raw: Box<dyn RawStream>,
    /// That number, and then the one of the last command with a deadline that it has come to.
    reached: Memory,
    /// The last number given out, and the last that the stream has been told to write. They change only
    /// under the device's [`Order`].
    issued: AtomicU64,
    signalled: AtomicU64,
    /// It has failed, and will do nothing more.
    stopped: AtomicBool,
    /// It had work at an abort, since it was last asked.
    aborted: AtomicBool,
    held: Mutex<VecDeque<(u64, Arc<Allocation>)>>,
}

/// A point in a stream.
#[derive(Clone)]
pub struct Mark {
    pub stream: Arc<StreamState>,
    number: u64,
}

impl StreamState {
    pub fn new(heap: &Arc<Heap>) -> Result<Arc<Self>> {
        let mut reached = heap.allocate(16, Place::Mapped)?;
        reached.clear();
        Ok(Arc::new(Self {
            raw: heap.driver.stream()?,
            reached,
            issued: AtomicU64::new(0),
            signalled: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
            aborted: AtomicBool::new(false),
            held: Mutex::default(),
        }))
    }

    /// Runs a command on a stream of its own, and blocks until it has ended.
    ///
    /// # Safety
    ///
    /// As for [`RawStream::enqueue`].
    pub(super) unsafe fn run_now(heap: &Arc<Heap>, command: Command) -> Result<()> {
        let stream = Self::new(heap)?;
        // SAFETY: the caller's promise, and the signal is waited for.
        unsafe {
            stream.raw.enqueue(command)?;
            stream.raw.enqueue(Command::Signal { address: stream.reached.address(), value: 1 })?;
        }
        while !stream.has_reached(1) {
            stream.raw.failure().map_or(Ok(()), Err)?;
            std::thread::yield_now();
        }
        Ok(())
    }

    /// The point after all that it has been given.
    pub fn tail(self: &Arc<Self>) -> Mark {
        Mark { stream: self.clone(), number: self.issued.load(Relaxed) }
    }

    /// The point after a command that is about to be given, until which it holds what that accesses.
    pub fn advance(self: &Arc<Self>, _: &mut Order, accesses: &[Access]) -> Mark {
        let number = self.issued.fetch_add(1, Relaxed) + 1;
        lock(&self.held).extend(accesses.iter().map(|access| (number, access.allocation.clone())));
        Mark { stream: self.clone(), number }
    }

    /// Has it tell when it reaches its tail.
    pub(super) fn signal(&self, _: &mut Order) -> Result<()> {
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

    /// Called before the kernels are told.
    pub(super) fn note_abort(self: &Arc<Self>) {
        self.aborted.fetch_or(!self.tail().is_done(), Release);
    }

    pub fn take_abort(&self) -> bool {
        self.aborted.swap(false, Acquire)
    }

    /// Lets go of what it has finished with.
    pub fn retire(&self) {
        let mut held = lock(&self.held);
        let finished = std::iter::from_fn(|| held.pop_front_if(|(number, _)| self.has_reached(*number)));
        // It has let go when the lock is next had. A free calls the driver, so that comes after.
        let unused: Vec<_> = finished.filter_map(|(_, allocation)| Arc::into_inner(allocation)).collect();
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
    pub(super) fn is_signalled(&self) -> bool {
        self.stream.signalled.load(Relaxed) >= self.number
    }

    /// Has the stream tell when it comes to the command that ends here. A signal of this mark must follow.
    pub(super) fn signal_start(&self, _: &mut Order) -> Result<()> {
        let address = self.stream.reached.range(8, 8);
        // SAFETY: the runtime keeps this state until the later signal has been written.
        unsafe { self.stream.raw.enqueue(Command::Signal { address, value: self.number }) }
    }

    pub fn has_started(&self) -> bool {
        self.stream.reached.pair(2).load(Acquire) >= self.number
    }

    pub fn is_on(&self, stream: &Arc<StreamState>) -> bool {
        Arc::ptr_eq(&self.stream, stream)
    }
}
