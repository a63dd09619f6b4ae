//! The callers who wait for room in the rings, in the order in which they came.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_channel::oneshot;

use crate::sync::lock;

/// A turn is only a hint: it holds no slot, so a caller who is never polled again holds nobody up.
#[derive(Default)]
pub struct Line {
    len: AtomicUsize,
    turns: Mutex<VecDeque<oneshot::Sender<()>>>,
}

impl Line {
    pub fn is_empty(&self) -> bool {
        self.len.load(Ordering::Relaxed) == 0
    }

    /// Joins at the back, or at the front after a turn that found no room. Tells whether it was empty.
    pub fn join(&self, at_front: bool) -> (oneshot::Receiver<()>, bool) {
        let ((sender, turn), mut turns) = (oneshot::channel(), lock(&self.turns));
        let place = if at_front { 0 } else { turns.len() };
        turns.insert(place, sender);
        (turn, self.len.swap(turns.len(), Ordering::Relaxed) == 0)
    }

    /// Gives a turn to the first `count` who still wait.
    pub fn advance(&self, mut count: u32) {
        while count > 0 && !self.is_empty() {
            let next = {
                let mut turns = lock(&self.turns);
                self.len.store(turns.len().saturating_sub(1), Ordering::Relaxed);
                turns.pop_front()
            };
            count -= u32::from(next.is_some_and(|turn| turn.send(()).is_ok()));
        }
    }
}
