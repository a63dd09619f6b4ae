//! Whether a command's results can be trusted.
//!
//! A panic fails its own launch, but commands that use what it wrote may be queued already, or come later. So each has the
//! outcomes that it depends on: that of its operation's last step, and those of its buffers' last writers. A writer stops
//! counting once its own operation has given somebody the error, who then knows what those buffers hold.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crate::driver::Control;
use crate::sync::lock;
use crate::{Error, Panic};

/// Whoever is to hear how an operation has gone.
#[derive(Default)]
pub struct Audience {
    has_heard: AtomicBool,
    panic: OnceLock<Panic>,
}

impl Audience {
    /// Notes that it has been given an error.
    pub fn hear(&self) {
        self.has_heard.store(true, Ordering::Release);
    }

    fn has_heard(&self) -> bool {
        self.has_heard.load(Ordering::Acquire)
    }
}

impl Drop for Audience {
    fn drop(&mut self) {
        if let Some(panic) = self.panic.get().filter(|_| !self.has_heard()) {
            // With standard error closed there is nobody to tell.
            let _ = writeln!(std::io::stderr(), "in an operation that nobody awaited, {panic}");
        }
    }
}

pub struct Outcome {
    pub audience: Arc<Audience>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// That of its kernels, and the outcomes that it depends on, until it is settled.
    control: Option<Arc<Control>>,
    earlier: Vec<Arc<Outcome>>,
    error: Option<Error>,
}

impl Outcome {
    pub fn new(
        audience: &Arc<Audience>,
        control: Option<Arc<Control>>,
        earlier: Vec<Arc<Self>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            audience: audience.clone(),
            state: Mutex::new(State { control, earlier, error: None }),
        })
    }

    /// Whether a later operation that uses its results could have to fail for it.
    pub fn is_in_doubt(&self) -> bool {
        let state = lock(&self.state);
        !self.audience.has_heard() && (!state.is_settled() || state.error.is_some())
    }

    /// That of its kernels, unless it is settled.
    pub fn control(&self) -> Option<Arc<Control>> {
        lock(&self.state).control.clone()
    }

    /// Why it has failed, if it has. Its command must have ended, and so those that it depends on have.
    pub fn settle(&self) -> Option<Error> {
        // Not by recursion: they can form a chain of any length.
        let mut pending = Vec::from_iter(self.try_settle());
        while let Some(last) = pending.last() {
            match last.try_settle() {
                Some(earlier) => pending.push(earlier),
                None if pending.len() == 1 => pending = Vec::from_iter(self.try_settle()),
                None => _ = pending.pop(),
            }
        }
        lock(&self.state).error.clone()
    }

    /// Settles it, or gives an earlier one that must be settled first. Locks are taken from later to earlier.
    fn try_settle(&self) -> Option<Arc<Self>> {
        let mut state = lock(&self.state);
        while let Some(earlier) = state.earlier.pop() {
            let found = lock(&earlier.state);
            if !found.is_settled() {
                state.earlier.push(earlier.clone());
                return Some(earlier.clone());
            }
            state.error = found.error.clone().or(state.error.take());
        }
        // What it has made of spoiled inputs is only a symptom.
        if let Some(own) =
            state.control.take().and_then(|control| control.failure()).filter(|_| state.error.is_none())
        {
            if let Error::Panic(panic) = &own {
                self.audience.panic.get_or_init(|| panic.clone());
            }
            state.error = Some(own);
        }
        None
    }
}

impl State {
    fn is_settled(&self) -> bool {
        self.control.is_none() && self.earlier.is_empty()
    }
}
