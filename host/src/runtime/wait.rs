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

/// For this long, and this many polls, a future looks for itself between other tasks. A wake from another
/// thread would take longer than most requests do.
const LOOKING: (Duration, u32) = (Duration::from_micros(100), 4);
/// For this long it keeps the thread within one poll, if no other wait has used the thread since its last.
const SPIN: Duration = Duration::from_micros(20);
/// After so many such waits in a row, only one in so many begins by yielding, to see whether it is still alone.
/// A yield has tokio wake another worker. It is prime, so that it falls on every call of a repeated `join`.
const STREAK: u32 = 17;

thread_local! {
    /// Tells which wait last yielded on this thread.
    static LAST: Cell<usize> = const { Cell::new(0) };
    /// How many waits in a row have had this thread to themselves, and were short.
    static ALONE: Cell<u32> = const { Cell::new(0) };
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
            let name = (&raw const start).addr();
            let (was_last, streak) = (LAST.replace(name) == name, ALONE.get());
            let is_alone = match polls {
                0 => streak > STREAK && !streak.is_multiple_of(STREAK),
                _ => was_last && parked.0.is_none(),
            };
            let is_short = polls == 0 || (polls == 1 && is_alone);
            ALONE.set(if is_short { streak } else { 0 });
            let spin = is_alone.then(|| Instant::now() + SPIN);
            loop {
                if is_over() {
                    ALONE.set(ALONE.get().wrapping_add((is_alone && is_short).into()));
                    return Poll::Ready(());
                }
                if spin.is_none_or(|until| Instant::now() > until) {
                    break;
                }
                std::hint::spin_loop();
            }
            polls += 1;
            if polls <= LOOKING.1 || start.elapsed() < LOOKING.0 {
                context.waker().wake_by_ref();
            } else if !parked.renew(context.waker()) {
                let (runtime, end) = (self.clone(), end.clone());
                let probe = move || end.is_done() || runtime.fault.get().is_some();
                parked.0 = Some(self.reactor.park(self, probe, context.waker().clone()));
            }
            Poll::Pending
        })
        .await;
        self.control.drain_log();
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
