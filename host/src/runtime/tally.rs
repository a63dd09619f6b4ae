//! A count of things under way, which is right however they end.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
pub struct Tally(AtomicU64);

/// One of them.
pub struct Counted<'a>(&'a Tally);

impl Tally {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub fn enter(&self) -> Counted<'_> {
        self.0.fetch_add(1, Ordering::SeqCst);
        Counted(self)
    }

    pub fn count(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::SeqCst);
    }
}
