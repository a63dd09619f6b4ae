//! The instructions of sm_90a.

/// One or more instructions that neither read nor write Rust's memory.
macro_rules! ptx {
    ($($body:tt)*) => {
        // SAFETY: the operands are registers, and shared memory holds no Rust value. A wrapper that
        // takes a global address is itself `unsafe`, and passes on its caller's promise.
        unsafe { core::arch::asm!($($body)*, options(nostack)) }
    };
}

/// An instruction that only computes, and that LLVM may therefore move or drop.
macro_rules! pure {
    ($class:ident, $($body:tt)*) => {{
        let value;
        // SAFETY: the instruction reads and writes registers only.
        unsafe { core::arch::asm!($($body)*, out = out($class) value, options(pure, nomem, nostack)) };
        value
    }};
}

/// An instruction that one lane executes for its warp. Always the same lane.
macro_rules! elected {
    ($instruction:expr, $($operands:tt)*) => {
        ptx!(concat!("{{ .reg .pred p; elect.sync _|p, -1; @p ", $instruction, " }}"), $($operands)*)
    };
}

pub mod array;
pub mod atomic;
mod block;
pub mod clock;
pub mod copy;
pub mod float;
pub mod global;
mod lanes;
pub mod mbarrier;
pub mod mma;
pub mod pair;
mod panic;
mod probe;
pub mod shared;
pub mod thread;
pub mod wgmma;

pub use block::*;
pub use lanes::*;
pub use panic::panic_with;
pub use probe::{depth, note_caller, probe, protect, protect_to_end, stay_joined};
