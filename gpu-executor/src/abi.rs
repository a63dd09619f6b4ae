//! What the macros and `gpu-host` share with device code. No part of the public interface.

#[cfg(target_arch = "nvptx64")]
pub use crate::arch::declare_argument;
#[cfg(not(target_arch = "nvptx64"))]
pub use crate::arch::instrument::instrument;
#[cfg(not(target_arch = "nvptx64"))]
pub use crate::arch::portable::lower;
#[cfg(not(target_arch = "nvptx64"))]
pub use crate::arch::sim::{Failure, Lent, Options, Tables, WarpState, epoch};
pub use crate::arch::{BOX_ROWS, BOX_WIDTH, Words, panic_with};
pub use crate::entry::{Launched, Parameters, enter};
pub use crate::fmt::log::println;
pub use crate::fmt::record::Printable;
#[cfg(not(target_arch = "nvptx64"))]
pub use crate::fmt::render;
pub use crate::global::RawSlice;
#[cfg(not(target_arch = "nvptx64"))]
pub use crate::kernel::{GpuBuild, Image, Ptx};
pub use crate::lanes::instruction;
pub use crate::message::fingerprint;
pub use crate::plain::{Borrowed, PerThread, Pointer, enter_threads};
#[cfg(not(target_arch = "nvptx64"))]
pub use crate::probe::parts::{Part, task_name};
pub use crate::probe::record as probe;
pub use crate::requests::layout::{Header, Rings, slot};
pub use crate::spawn::backlog_words;
pub use crate::strip::patch_words;
pub use crate::task::{AwaitAnyFuture, Forms, InPlace, MarkAnyFuture, Marked};

/// A file of this crate, by which reports tell its lines from a kernel's.
pub const FILE: &str = file!();

/// What every kernel is given ahead of its arguments.
#[derive(Clone, Copy, crate::Message)]
pub struct Launch {
    /// The address of its [`control`] record.
    pub control: u64,
    /// That of a word of device memory which is zero, and which the first lane to panic sets.
    pub first_panic: u64,
}

/// Word offsets in a control record: mapped host memory through which a launch is ended early.
pub mod control {
    /// Set to one of the three below: by the host, or to the first by a panic.
    pub const ABORT: u32 = 0;
    /// Ends every wait, and in a kernel that has a deadline every loop that a whole warp is in.
    pub const END_WAITS: u32 = 1;
    /// The same because a deadline has passed. The simulator stops at once.
    pub const OVERDUE: u32 = 2;
    /// That was not enough: lanes that loop by themselves trap.
    pub const TRAP: u32 = 3;
    /// Set by the host if nobody will read the record, so that a panic must trap.
    pub const UNREAD: u32 = 1;
    /// Two words: the address of the device's [`log`](super::log).
    pub const LOG: u32 = 2;
    /// Set by the device once the panic's record is whole.
    pub const PANICKED: u32 = 4;
    /// The panic's line, block and warp, then its file as a text, then its message.
    pub const PANIC: u32 = 5;
    pub const LEN: u32 = 1024;
}

/// Word offsets in a device's log: mapped host memory through which all its kernels print.
pub mod log {
    /// Two words: the address of a word of device memory, which counts the ring's words that are spoken for.
    pub const CURSOR: u32 = 0;
    /// Counts those that the host has read, and set to zero again.
    pub const READ: u32 = 2;
    /// A ring of printed lines. Each is its length in words, which is written last, and then a message.
    pub const RING: u32 = 32;
    pub const RING_LEN: u32 = 1 << 16;
    pub const LEN: u32 = RING + RING_LEN;
}

/// The blocks of a launch along three axes, and the threads of each.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
}

/// A matrix as the copy engine knows it. The simulator reads this form, and the driver encodes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorMap {
    pub address: u64,
    pub stride_bytes: u64,
    pub rows: u32,
    pub columns: u32,
    pub element_bytes: u32,
    /// Of a tensor: how many such matrices it has along its first two axes, and the bytes from one to the next.
    pub planes: Option<[(u32, u64); 2]>,
}

/// The fields of a [`Matrix`](crate::Matrix).
#[derive(Clone, Copy, Debug, crate::Message)]
pub struct RawMatrix {
    pub address: u64,
    /// The address of its tensor map, or 0 where the copy engine cannot address it.
    pub map: u64,
    pub rows: u32,
    pub columns: u32,
    /// Elements from one row to the next.
    pub stride: u32,
}
