//! The clocks. A lane calls these.
//!
//! # Safety
//!
//! Lanes may see different times, which a task must not branch on.

use crate::raw::arch::clock;

instructions! {
    /// `%globaltimer`: one clock for the whole GPU.
    fn nanoseconds() -> u64 = clock::nanoseconds;
    /// `%clock64`: the SM's own.
    fn cycles() -> u64 = clock::cycles;
    /// Whether [`nanoseconds`] has reached `deadline`. The simulator then knows that a wait for it will end.
    fn has_reached(deadline: u64) -> bool = |deadline| clock::reached_if(true, deadline);
}
