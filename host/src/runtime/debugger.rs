//! The deadline and the trace, as launches and requests see them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gpu_executor::abi::Image;
use gpu_executor_abi::probe::Probes;

use super::{Access, End, HostSpan, Recording};
use crate::sync::lock;

/// What a device has been asked to look out for.
#[derive(Default)]
pub struct Debugger {
    /// Whether there is a deadline or a trace. Otherwise a launch or a request looks at nothing else here.
    is_on: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub deadline: Option<Duration>,
    /// The address of the tables, and how many numbers of SMs they are for.
    pub tables: (u64, u32),
    pub has_watchdog: bool,
    pub watched: Vec<Watched>,
    pub log: Option<Arc<Recording>>,
    /// Records name a kernel by its index here.
    pub kernels: Vec<Image>,
}

impl Debugger {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Ordering::Relaxed)
    }

    /// The kernel with the probes that are wanted now. Adds the log that they write to `accesses`.
    pub fn equip(&self, mut image: Image, accesses: &mut Vec<Access>) -> Image {
        if !self.is_on() {
            return image;
        }
        let state = &mut *lock(&self.state);
        let known = state.kernels.iter().position(|known| known.identity() == image.identity());
        let kernel = known.unwrap_or_else(|| {
            state.kernels.push(image);
            state.kernels.len() - 1
        });
        let (tables, processors) = state.deadline.map_or((0, 0), |_| state.tables);
        image.probes = Probes { tables, processors, kernel: kernel as u32, ..Probes::default() };
        if let Some(log) = &state.log {
            accesses.push(log.lend(&mut image.probes));
        }
        image
    }

    pub fn change<T>(&self, f: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = f(&mut state);
        self.is_on.store(state.deadline.is_some() || state.log.is_some(), Ordering::Relaxed);
        result
    }

    pub fn kernels(&self) -> Vec<Image> {
        lock(&self.state).kernels.clone()
    }

    pub fn has_deadline(&self) -> bool {
        self.is_on() && lock(&self.state).deadline.is_some()
    }

    /// Holds work to the deadline, if there is one, for as long as `progress` gives the same number.
    pub fn watch(&self, kernel: &'static str, end: End, progress: impl Fn() -> Option<u64> + Send + 'static) {
        let mut state = lock(&self.state);
        if state.deadline.is_some() {
            state.watched.push(Watched { kernel, end, progress: Box::new(progress), since: None });
        }
    }

    /// Notes for the trace, if there is one, that the host starts to do `what` with a kernel, or with none.
    #[inline]
    pub fn span(&self, what: &'static str, kernel: &'static str) -> Option<HostSpan> {
        let log = self.is_on().then(|| lock(&self.state).log.clone())??;
        Some(HostSpan::new(log, what, kernel))
    }
}

/// Work that must end in time.
pub struct Watched {
    pub kernel: &'static str,
    pub end: End,
    /// `None` while its time is not running. Each new value starts that afresh.
    progress: Box<dyn Fn() -> Option<u64> + Send>,
    pub since: Option<(u64, Instant)>,
}

impl Watched {
    pub fn is_overdue(&mut self, deadline: Duration) -> bool {
        self.since = match ((self.progress)(), self.since) {
            (Some(now), Some((then, since))) if now == then => Some((then, since)),
            (progress, _) => progress.map(|now| (now, Instant::now())),
        };
        self.since.is_some_and(|(_, since)| since.elapsed() >= deadline)
    }
}
