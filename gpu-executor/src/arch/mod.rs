//! The only place that knows an instruction. `ptx` and `sim` have one interface, and everything above
//! them is the same code on the GPU and in the simulator.
//!
//! A function here is called in one of two ways:
//!
//! - **By a warp**, with the same arguments in every lane. Its effect happens once, and its result is
//!   the same in every lane. This is the default.
//! - **By a lane**, inside [`per_lane`] or [`each_lane`]. The loads and stores of [`shared`] and
//!   [`global`], [`atomic`] and [`float`] are of this kind. A warp may call them too: all lanes then do the same.
//!
//! Shared memory is named by offsets from its start, never by Rust references, and all of them come from the
//! layout that a kernel's type fixes. So those functions are safe within this crate. Global addresses
//! come from the host, so those functions are `unsafe`.

#[cfg(target_arch = "nvptx64")]
mod ptx;
#[cfg(target_arch = "nvptx64")]
pub use ptx::*;

#[cfg(not(target_arch = "nvptx64"))]
pub mod sim;
#[cfg(not(target_arch = "nvptx64"))]
pub use sim::*;

#[cfg(not(target_arch = "nvptx64"))]
pub mod instrument;
#[cfg(not(target_arch = "nvptx64"))]
pub mod portable;
mod words;
pub use words::{WordAddress, Words};

/// Lanes in a warp.
pub const LANES: u32 = 32;

/// Where a kernel's shared memory starts on the GPU, after what the system reserves. ptxas would work the symbol's
/// address out afresh for most accesses, from a special register that is slow to read.
const SHARED_START: u32 = 1024;

/// The copy engine moves boxes of this many rows, each [`BOX_WIDTH`] bytes wide.
pub const BOX_ROWS: u32 = 64;
/// See [`BOX_ROWS`].
pub const BOX_WIDTH: u32 = 128;
/// The size of a box.
pub const BOX_BYTES: u32 = BOX_ROWS * BOX_WIDTH;

/// Where a byte of a box's row lies, under the 128-byte swizzle of the copy engine and tensor cores.
#[inline]
pub const fn swizzle(row: u32, byte: u32) -> u32 {
    row * BOX_WIDTH + (byte ^ ((row % 8) * 16))
}

/// The first element of a box, in the matrix or tensor of a tensor map.
#[derive(Clone, Copy)]
pub struct Corner {
    /// A tensor's map takes these too, and a matrix's does not.
    pub plane: Option<[u32; 2]>,
    pub row: u32,
    pub column: u32,
}

/// The number formats that instructions tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F32,
    F16,
    Bf16,
}

/// What an atomic instruction does to a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Update {
    Load,
    Store,
    Swap,
    /// Swaps only if the word is this.
    SwapIf(u64),
    Add,
    Min,
    Max,
    And,
    Or,
}

/// The words that atomic instructions tell apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Word {
    U32,
    I32,
    F32,
    U64,
}

/// What the hardware works out roughly, in one instruction.
#[derive(Clone, Copy)]
pub enum Rough {
    Exp2,
    Log2,
    Sin,
    Cos,
    Tanh,
    Recip,
    Rsqrt,
}

/// Where a thread of a plain kernel is, and how large its launch is. Each has three axes.
#[derive(Clone, Copy)]
pub enum Coordinate {
    Thread,
    Block,
    Threads,
    Blocks,
}

/// What a multiply instruction fixes at compile time.
pub trait Multiply {
    const FORMAT: Format;
    const A_TRANSPOSED: bool;
    const B_TRANSPOSED: bool;
    /// Whether the sums are zero, so that it need not read them, nor anything write them first.
    const IS_FIRST: bool;
    /// Whether, on the portable path, a warp sums a quadrant of the tile in place of its 16 rows. Warps 0 and 2 have the
    /// left ones. The first half of a warp's sums are then its upper 16 rows, and the second half the lower.
    const IN_QUADRANTS: bool = false;
}

/// Which 16 columns of a product a multiply takes, and the descriptors of the product's first. The portable path finds its
/// addresses from these, so that ptxas sees what all of a product's have in common.
#[derive(Clone, Copy)]
pub struct Step {
    pub index: u32,
    pub first: [u64; 2],
}

/// What a kernel fixes at compile time.
pub trait Resources {
    const THREADS: u32;
    const SHARED_BYTES: u32;
    /// How many of its warps are in warpgroups, which come first.
    const GROUPED_WARPS: u32;
    const PAIRED: bool;

    /// What every warp does last: after its role, or early, by a panic or an abort. All warps of a task do so together.
    fn end();
}

/// The registers of each lane of some warps.
pub trait Budget {
    const AT_LAUNCH: u32;
    /// What they change to, or 0.
    const REGISTERS: u32;
}

/// Runs code that may branch by lane, and converges the warp after it. If a lane panics, its whole task ends there.
///
/// The barrier also stops LLVM from copying later instructions into the arms of such a branch.
#[inline]
pub fn each_lane<T>(f: impl FnMut(Lane) -> T) -> Lanes<T> {
    part();
    let values = per_lane(f);
    rejoin();
    sync_warp();
    values
}
