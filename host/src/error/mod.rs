//! What can go wrong.

mod hang;

pub use hang::{Cause, GRAPH, Hang, HungTask, in_code, numbers};

use std::fmt;
use std::sync::Arc;

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. After a [`Fault`](Self::Fault), [`Race`](Self::Race) or deadlock the device stays unusable, and a
/// real one for the rest of the process.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No GPU can be used, for the reason given.
    #[error("cannot use a GPU: {0}")]
    Unavailable(String),
    /// An allocation failed.
    #[error("out of {memory} memory: {needed} more bytes are needed{}", free_note(*.free))]
    OutOfMemory {
        /// `"GPU"` or `"host"`.
        memory: &'static str,
        /// The size of the allocation.
        needed: u64,
        /// How much was free, if that is known.
        free: Option<u64>,
    },
    /// A call's arguments do not fit together.
    #[error("{0}")]
    Invalid(String),
    /// Device code panicked: in this operation or resident kernel, or in one whose results it used.
    #[error("{0}")]
    Panic(Panic),
    /// A kernel could not go on, or missed its deadline.
    #[error("{0}")]
    Hang(Arc<Hang>),
    /// The simulator's race checks found a fault.
    #[error("race in `{kernel}` (GPU_EXECUTOR_SEED={seed} replays this): {report}")]
    Race {
        /// The kernel's name.
        kernel: &'static str,
        /// The simulator's seed.
        seed: u64,
        /// What memory it is about, and a line for each access.
        report: String,
    },
    /// A kernel failed in another way.
    #[error("the device failed: {0}")]
    Fault(String),
    /// The driver refused a call.
    #[error("{call} failed: {reason}")]
    Driver {
        /// The driver's function.
        call: &'static str,
        /// The driver's words.
        reason: String,
    },
    /// [`Device::abort`](crate::Device::abort) was called while this was running.
    #[error("the kernel was aborted")]
    Aborted,
    /// A resident kernel failed this request, with `Reply::fail`. It goes on serving.
    #[error("the kernel `{kernel}` failed the request: {reason}")]
    Failed {
        /// The kernel's name.
        kernel: &'static str,
        /// The kernel's words.
        reason: String,
    },
    /// A resident kernel dropped this request's `Reply`, or ended without taking it.
    #[error("the kernel `{0}` did not answer the request: does a task drop its `Reply`, or return early?")]
    Unanswered(&'static str),
    /// The call began after [`Resident::shutdown`](crate::Resident::shutdown).
    #[error("the kernel `{0}` has been shut down")]
    ShutDown(&'static str),
}

/// The message, since this is what `unwrap` prints, and a `main` that returns the error.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

fn free_note(free: Option<u64>) -> String {
    free.map(|free| format!(", and {free} are free")).unwrap_or_default()
}

/// Where device code panicked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Panic {
    /// The source file.
    pub file: String,
    /// The line in it.
    pub line: u32,
    /// The block's index in the grid.
    pub block: u32,
    /// The warp's index in its block.
    pub warp: u32,
    /// The message. One with arguments reaches the host only from the macros of `gpu_executor::fmt`.
    pub message: String,
    /// The simulator's seed, if it happened there.
    pub seed: Option<u64>,
}

impl fmt::Display for Panic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, line, block, warp, message, seed } = self;
        write!(formatter, "the kernel panicked at {file}:{line}, in block {block}, warp {warp}")?;
        seed.iter().try_for_each(|seed| write!(formatter, " (GPU_EXECUTOR_SEED={seed} replays this)"))?;
        if message.is_empty() { Ok(()) } else { write!(formatter, ": {message}") }
    }
}

pub(crate) fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(message.into()))
}
