//! How a simulated kernel can fail.

use crate::WarpState;

/// Why a simulated kernel did not finish.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Failure {
    /// A warp panicked.
    Panic { file: String, line: u32, message: String, block: u32, warp: u32 },
    /// Every warp waits, and nothing is on its way.
    Deadlock,
    /// The same, but for those that spin. Holds the tables of a while before.
    Spinning(Vec<WarpState>),
    /// The race checks found this.
    Race(String),
    /// A thread has leaked an output of which it took references. They last for ever, and so must that memory.
    Leaked,
    /// Anything else, in words.
    Other(String),
}
