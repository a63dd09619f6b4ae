//! Waiting for the device: a future looks for itself at first, and then leaves it to the reactor.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::{Duration, Instant};

use super::reactor::Parked;
use super::{Mark, Runtime, Tally};
use crate::Result;
use crate::resident::Call;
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

/// Something to wait for.
#[derive(Clone)]
pub enum End {
    Mark(Mark),
    Call(Arc<Call>),
    /// The end of a call, or an item of its stream.
    News(Arc<Call>),
    Load(Arc<OnceLock<Result<()>>>),
    Zero(Arc<Tally>),
}

impl End {
    pub fn is_done(&self) -> bool {
        match self {
            Self::Mark(mark) => mark.is_done(),
            Self::Call(call) => call.is_done(),
            Self::News(call) => call.has_news(),
            Self::Load(outcome) => outcome.get().is_some(),
            Self::Zero(tally) => tally.count() == 0,
        }
    }
}

impl Runtime {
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
