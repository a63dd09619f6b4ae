//! What has come back for one request. The rings put it here, so its slots are free whether or not anybody looks.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::Error;
use crate::sync::{AtomicU8, Mutex, lock};

/// How one block ended a request. Of a team's outcomes, the last kind in this order counts.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// An answer's words, and then its payload's.
    Answered(Vec<u32>),
    Ended,
    Paused(u32),
    Failed(Error),
}

pub struct Call {
    /// Whether its caller wants streamed items.
    pub keeps_items: bool,
    /// `DONE` and `ITEMS`, as of the last time that `state` was unlocked.
    news: AtomicU8,
    state: Mutex<State>,
}

const DONE: u8 = 1;
const ITEMS: u8 = 2;

struct State {
    unanswered: u32,
    outcome: Option<Outcome>,
    items: VecDeque<Vec<u32>>,
    offered: u64,
}

impl Call {
    pub fn new(size: u32, keeps_items: bool) -> Self {
        let state = State { unanswered: size, outcome: None, items: VecDeque::new(), offered: 0 };
        Self { keeps_items, news: AtomicU8::new(0), state: Mutex::new(state) }
    }

    /// Whether every block has finished with it.
    pub fn is_done(&self) -> bool {
        self.news.load(Acquire) & DONE != 0
    }

    pub fn has_news(&self) -> bool {
        self.news.load(Acquire) != 0
    }

    /// Notes one block's outcome. Only the answer of the block that `leads` is kept.
    pub fn finish(&self, leads: bool, outcome: Outcome) {
        self.update(|state| {
            state.unanswered -= 1;
            state.outcome = match (state.outcome.take(), outcome) {
                (Some(failed @ Outcome::Failed(_)), _) | (_, failed @ Outcome::Failed(_)) => Some(failed),
                (Some(Outcome::Paused(one)), Outcome::Paused(other)) => Some(Outcome::Paused(one.min(other))),
                (Some(paused @ Outcome::Paused(_)), _) | (_, paused @ Outcome::Paused(_)) => Some(paused),
                (earlier, outcome) => leads.then_some(outcome).or(earlier),
            };
        });
    }

    /// Has it end with this error, whatever its blocks answer.
    pub fn fail(&self, error: Error) {
        self.update(|state| state.outcome = Some(Outcome::Failed(error)));
    }

    /// Adds items until it holds `most`.
    pub fn offer(&self, items: impl Iterator<Item = Vec<u32>>, most: usize) -> usize {
        self.update(|state| {
            let before = state.items.len();
            state.items.extend(items.take(most.saturating_sub(before)));
            let added = state.items.len() - before;
            state.offered += added as u64;
            added
        })
    }

    pub fn items_held(&self) -> usize {
        lock(&self.state).items.len()
    }

    pub fn items_offered(&self) -> u64 {
        lock(&self.state).offered
    }

    /// The next item, and after the last of them the outcome.
    pub fn take(&self) -> Option<Result<Vec<u32>, Outcome>> {
        self.update(|state| {
            let is_done = state.unanswered == 0;
            state.items.pop_front().map(Ok).or_else(|| state.outcome.take_if(|_| is_done).map(Err))
        })
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        let (done, items) = (state.unanswered == 0, !state.items.is_empty());
        self.news.store((u8::from(done) * DONE) | (u8::from(items) * ITEMS), Release);
        result
    }
}
