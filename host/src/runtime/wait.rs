//! Waiting for the device: a future looks for itself at first, and then leaves it to the reactor.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::reactor::Parked;
use super::{Access, End, Mark, Runtime, StreamState};
use crate::Result;
use crate::driver::Memory;
use crate::sync::lock;

/// For this long a future looks for itself, since a wake from another thread would take longer than most requests
/// do. Among other waits it goes on for this many polls: the thread is busy anyway.
const LOOKING: (Duration, u32) = (Duration::from_micros(100), 32);
/// For this long it keeps the thread within one poll, if no other wait has used the thread since its last.
const SPIN: Duration = Duration::from_micros(20);
/// A yield has tokio wake another worker. So after the first number of such waits in a row, only one in the second
/// begins by yielding, to see whether it is still alone. That is prime, so it falls on each call of a repeated `join`.
const STREAK: (u32, u32) = (8, 61);

thread_local! {
    /// Tells which wait last yielded on this thread.
    static LAST: Cell<usize> = const { Cell::new(0) };
    /// How many waits in a row have had this thread to themselves, and were short.
    static ALONE: Cell<u32> = const { Cell::new(0) };
}

/// What one poll does.
#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Yield,
    LookOnce,
    Spin,
}

impl Manner {
    /// For a wait that has been polled so often before. `name` tells it from others that are under way.
    fn of_poll(name: usize, polls: u32) -> Self {
        let (was_last, streak) = (LAST.replace(name) == name, ALONE.get());
        if polls > 1 || (polls == 1 && !was_last) {
            ALONE.set(0);
        }
        match polls {
            0 if streak % STREAK.1 == STREAK.1 - 1 => Self::Yield,
            0 if streak > STREAK.0 => Self::Spin,
            1.. if was_last => Self::Spin,
            _ => Self::LookOnce,
        }
    }
}

impl Runtime {
    /// Sees to it that `mark` is seen when it is reached.
    pub fn signal(self: &Arc<Self>, mark: &Mark) -> Result<()> {
        if mark.is_signalled() { Ok(()) } else { self.order().signal(self, &mark.stream) }
    }

    /// Waits until all that has been given to any stream has ended. Resident kernels leave.
    pub async fn finish(self: &Arc<Self>) -> Result<()> {
        let tails: Vec<_> = self.alone(|| self.streams().iter().map(StreamState::tail).collect());
        for tail in tails {
            self.wait(&End::Mark(tail)).await?;
        }
        Ok(())
    }

    /// Waits until `end` is done, or the device has failed.
    pub async fn wait(self: &Arc<Self>, end: &End) -> Result<()> {
        if let End::Mark(mark) = end {
            self.signal(mark)?;
        }
        self.watch(end, || ()).await;
        self.healthy()
    }

    /// The same, where `look` does what the reactor would to bring `end` about.
    pub async fn watch(self: &Arc<Self>, end: &End, look: impl Fn()) {
        let (start, mut polls, mut parked) = (Instant::now(), 0, Unpark(None));
        let is_over = || {
            look();
            end.is_done() || self.fault.get().is_some()
        };
        std::future::poll_fn(|context| {
            let manner = Manner::of_poll((&raw const start).addr(), polls);
            let spin = (manner == Manner::Spin && parked.0.is_none()).then(|| Instant::now() + SPIN);
            loop {
                if manner != Manner::Yield && is_over() {
                    ALONE.set(ALONE.get().wrapping_add(1));
                    return Poll::Ready(());
                }
                if spin.is_none_or(|until| Instant::now() > until) {
                    break;
                }
                std::hint::spin_loop();
            }
            polls += 1;
            if parked.0.is_none() && ((polls < LOOKING.1 && spin.is_none()) || start.elapsed() < LOOKING.0) {
                context.waker().wake_by_ref();
            } else if !parked.renew(context.waker()) {
                let (runtime, end) = (self.clone(), end.clone());
                let probe = move || end.is_done() || runtime.fault.get().is_some();
                parked.0 = Some(self.reactor.park(self, probe, context.waker().clone()));
            }
            Poll::Pending
        })
        .await;
        self.log.drain();
    }
}

impl Access {
    /// Waits for the earlier uses that conflict, and runs `f` before a new one can start.
    pub async fn on_host<T>(&self, runtime: &Arc<Runtime>, f: impl FnOnce(&Memory) -> T) -> Result<T> {
        loop {
            let earlier = {
                let uses = lock(&self.allocation.uses);
                let Some(earlier) = self.conflicts_among(&uses).next() else {
                    return runtime
                        .healthy()
                        .and_then(|()| self.check())
                        .map(|()| f(&self.allocation.memory));
                };
                earlier.clone()
            };
            runtime.recall(&earlier);
            runtime.wait(&End::Mark(earlier)).await?;
        }
    }
}

/// Tells the reactor when a future no longer cares.
struct Unpark(Option<Arc<Parked>>);

impl Unpark {
    /// Gives the reactor a new waker, if it still has the old one.
    fn renew(&self, waker: &std::task::Waker) -> bool {
        let Some(parked) = &self.0 else { return false };
        let mut waker = waker.clone();
        let renewed = lock(&parked.waker).as_mut().map(|old| std::mem::swap(old, &mut waker));
        renewed.is_some()
    }
}

impl Drop for Unpark {
    fn drop(&mut self) {
        drop(self.0.as_ref().and_then(|parked| lock(&parked.waker).take()));
    }
}
