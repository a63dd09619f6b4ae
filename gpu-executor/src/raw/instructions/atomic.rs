//! Relaxed atomics, in global or shared memory. A lane calls these.
//!
//! # Safety
//!
//! An address is one of global memory, or comes from [`shared::generic`](super::shared::generic). Every access that races with
//! the update must be atomic too, and of the same size and a scope that holds both.

use crate::raw::arch::atomic;
pub use crate::raw::arch::{Among, Update, Word};

instructions! {
    /// `atom.relaxed`. If `condition`, it updates a word and gives what that was.
    /// A float has no minimum or maximum.
    fn update(condition: bool, among: Among, word: Word, update: Update, address: u64, value: u64) -> u64 = atomic::update_if;
}
