//! The wakers of a run queue.
//!
//! A poll borrows a waker that points at the queue itself, through which a library future lends its
//! condition to a lane. That waker cannot outlive the poll, since a `Context` only lends it. Its clone
//! is another kind: the address of the task's ready byte, which lasts as long as the kernel. So an old
//! waker can at worst cause one needless poll.

use core::cell::Cell;
use core::mem::ManuallyDrop;
use core::task::{Context, RawWaker, RawWakerVTable, Waker};

use super::watch::Watches;
use crate::raw::arch::{self, shared};
use crate::raw::header;

static BORROWED: RawWakerVTable = RawWakerVTable::new(
    // SAFETY: the data of a waker with this table is a live `Polling`.
    |polling| owned(unsafe { Polling::at(polling) }.ready_byte()),
    |_| {},
    // SAFETY: as above.
    |polling| unsafe { Polling::at(polling) }.wake(),
    |_| {},
);

static OWNED: RawWakerVTable = RawWakerVTable::new(|byte| owned(byte.addr() as u32), wake, wake, |_| {});

fn owned(byte: u32) -> RawWaker {
    RawWaker::new(core::ptr::without_provenance(byte as usize), &OWNED)
}

fn wake(byte: *const ()) {
    shared::set_byte(byte.addr() as u32);
}

/// A poll in progress.
pub struct Polling<'a> {
    pub watches: &'a Watches,
    /// The tasks that are ready for a later round.
    pub waiting: &'a Cell<u32>,
    pub task: u32,
    /// Whether no other task waits for these warps.
    pub is_alone: bool,
}

impl<'a> Polling<'a> {
    #[inline]
    pub fn wake(&self) {
        self.waiting.set(self.waiting.get() | 1 << self.task);
    }

    #[inline]
    pub fn with_context<T>(&self, f: impl FnOnce(&mut Context) -> T) -> T {
        // SAFETY: the waker is only lent, for less long than `self`, and its clones do not point here.
        let waker = ManuallyDrop::new(unsafe { Waker::new(core::ptr::from_ref(self).cast(), &BORROWED) });
        f(&mut Context::from_waker(&waker))
    }

    /// The poll that this context belongs to, unless a combinator has put its own waker in between.
    #[inline]
    pub fn of(context: &Context<'a>) -> Option<&'a Self> {
        let waker = context.waker();
        // SAFETY: the data of a waker with this table is a `Polling` that outlives the context.
        core::ptr::eq(waker.vtable(), &BORROWED).then(|| unsafe { Self::at(waker.data()) })
    }

    #[inline]
    unsafe fn at(data: *const ()) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { &*data.cast() }
    }

    #[inline]
    fn ready_byte(&self) -> u32 {
        header::ready_bytes(arch::warp()) + self.task
    }
}
