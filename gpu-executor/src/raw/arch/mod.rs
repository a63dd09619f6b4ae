//! The only place that knows an instruction. `gpu` and `sim` have one interface, and everything above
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

mod constants;
#[cfg(target_arch = "nvptx64")]
mod gpu;
#[cfg(not(target_arch = "nvptx64"))]
mod sim;

pub(crate) use constants::for_widths;
pub use constants::{Budget, Multiply, Resources, Step};
#[cfg(target_arch = "nvptx64")]
pub use gpu::*;
pub use gpu_executor_abi::{
    Among, BOX_BYTES, BOX_ROWS, BOX_WIDTH, ByteFloat, Coordinate, Corner, Format, LANES, Rough, Update, Word,
    swizzle,
};
#[cfg(not(target_arch = "nvptx64"))]
pub use sim::*;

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
