//! The thread that finds work finished when no future is looking, and sleeps while there is none.
//!
//! Nobody reports a completion: the device only changes memory. So a future that has stopped looking leaves a
//! probe here, which is tried until it succeeds, and no wake can be lost while the reactor runs. What needs
//! care is that it does run. Whoever adds work calls [`Reactor::poke`] afterwards, and the reactor goes to
//! sleep only after a whole round that found nothing and during which nobody did.

use std::task::Waker;
use std::time::{Duration, Instant};

use crate::sync::{Arc, Condvar, Mutex, lock, sleep};

/// The shortest and longest pause between rounds while a future waits. In between it is a part of the time
/// since the last began to, so a long wait ends a few percent late and takes little CPU.
pub const URGENT: Duration = Duration::from_micros(10);
pub const RELAXED: Duration = Duration::from_millis(1);
const PART: u32 = 32;

/// `T` is what it watches. It holds that only while there is work, and must not be dropped until then.
pub struct Reactor<T> {
    state: Mutex<State<T>>,
    bell: Condvar,
}

struct State<T> {
    watched: Option<T>,
    poked: bool,
    /// Set by a poke that cannot wait for the next round.
    hurry: bool,
    /// Whether the next round is far off.
    dozing: bool,
    stopped: bool,
    parked: Vec<Arc<Parked>>,
}

/// A future that has stopped looking for itself.
pub struct Parked {
    probe: Box<dyn Fn() -> bool + Send + Sync>,
    /// `None` once it has been woken, or no longer cares.
    pub waker: Mutex<Option<Waker>>,
}

impl<T: Clone> Reactor<T> {
    pub fn new() -> Self {
        let state = State {
            watched: None,
            poked: false,
            hurry: false,
            dozing: true,
            stopped: false,
            parked: Vec::new(),
        };
        Self { state: Mutex::new(state), bell: Condvar::new() }
    }

    /// Says that there is new work to watch. With `hurry`, somebody is waiting for it.
    pub fn poke(&self, watched: &T, hurry: bool) {
        let mut state = lock(&self.state);
        state.watched.get_or_insert_with(|| watched.clone());
        (state.poked, state.hurry) = (true, state.hurry || hurry);
        if std::mem::take(&mut state.dozing) || hurry {
            drop(state);
            self.bell.notify_one();
        }
    }

    /// Has `waker` woken once `probe` succeeds. It must go on succeeding until the future has seen that too.
    pub fn park(
        &self,
        watched: &T,
        probe: impl Fn() -> bool + Send + Sync + 'static,
        waker: Waker,
    ) -> Arc<Parked> {
        let parked = Arc::new(Parked { probe: Box::new(probe), waker: Mutex::new(Some(waker)) });
        lock(&self.state).parked.push(parked.clone());
        self.poke(watched, true);
        parked
    }

    pub fn stop(&self) {
        lock(&self.state).stopped = true;
        self.bell.notify_one();
    }

    /// Runs until [`stop`](Self::stop). Each `round` moves the work on, and gives the longest pause before
    /// the next, or `None` if there is no work. It is told whether there was a poke since the last.
    pub fn run(&self, mut round: impl FnMut(&T, bool) -> Option<Duration>) {
        let (mut parked, mut hurried) = (Vec::new(), Instant::now());
        let mut state = lock(&self.state);
        while !state.stopped {
            let Some(watched) = state.watched.clone() else {
                state.dozing = true;
                state = sleep(&self.bell, state, None);
                continue;
            };
            let (poked, hurry) = (std::mem::take(&mut state.poked), std::mem::take(&mut state.hurry));
            parked.append(&mut state.parked);
            drop(state);

            let pause = round(&watched, poked);
            parked.retain(|parked| parked.still_waits());
            hurried = if hurry { Instant::now() } else { hurried };
            let urgent = parked.first().map(|_| (hurried.elapsed() / PART).clamp(URGENT, RELAXED));
            let pause = pause.into_iter().chain(urgent).min();
            drop(watched);

            state = lock(&self.state);
            if pause.is_none() && !state.poked {
                // Dropping it may stop this reactor, which takes the lock.
                let watched = state.watched.take();
                state.dozing = true;
                drop(state);
                drop(watched);
                state = lock(&self.state);
            } else if !state.hurry && pause.is_some_and(|pause| !pause.is_zero()) {
                let pause = pause.map(|pause| if state.poked { pause.min(RELAXED) } else { pause });
                state.dozing = pause > Some(RELAXED);
                state = sleep(&self.bell, state, pause);
            }
        }
    }
}

impl Parked {
    fn still_waits(&self) -> bool {
        if !(self.probe)() {
            return lock(&self.waker).is_some();
        }
        let waker = lock(&self.waker).take();
        waker.into_iter().for_each(Waker::wake);
        false
    }
}
