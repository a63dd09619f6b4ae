//! What the macros and `gpu-host` share with device code. No part of the public interface.

#[cfg(not(target_arch = "nvptx64"))]
pub use std::vec::Vec;

#[cfg(target_arch = "nvptx64")]
pub use crate::raw::arch::declare_argument;
pub use crate::raw::arch::panic_with;
#[cfg(not(target_arch = "nvptx64"))]
pub use crate::raw::form::{Form, Leaf};
pub use crate::raw::header::Launch;
pub use gpu_executor_abi::Parameter;

pub use crate::memory::output::CutOutput;
pub use crate::raw::message::{Destructor, NoDestructor, fingerprint, parameter, plain};
pub use crate::task::entry::{Launched, Parameters, enter};
pub use crate::task::fmt::log::println;
pub use crate::task::fmt::printable::Printable;
pub use crate::task::forms::{AwaitAnyFuture, Forms, InPlace, MarkAnyFuture, Marked};
#[cfg(not(target_arch = "nvptx64"))]
pub use crate::task::kernel::{Built, Generic, Image, Ptx};
pub use crate::task::lanes::instruction;
pub use crate::task::plain::{Borrowed, Pointer, enter_threads, thread_shared_bytes};
pub use crate::task::plan::{Instance, shared_bytes};
pub use crate::task::requests::layout::{Header, Rings, slot};
pub use crate::task::role::role;
pub use crate::task::spawn::backlog_words;

#[cfg(not(target_arch = "nvptx64"))]
pub mod shape {
    pub use crate::task::shape::{Axis, Declared, Kind, Shaped, Term};
}

/// A file of this crate, by which reports tell its lines from a kernel's.
pub const FILE: &str = file!();
