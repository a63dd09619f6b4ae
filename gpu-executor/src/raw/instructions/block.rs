//! Barriers between warps.
//!
//! # Safety
//!
//! Every warp that a barrier is for must reach it. The executor uses the same barriers: a warpgroup's belongs to the task
//! that is running there, and the block's may be used only in a kernel's body.

use crate::raw::arch;

/// Whether the kernel runs with the instructions of sm_80. ptxas folds it.
///
/// There TMA's loads of tensors become `cp.async`, `wgmma` becomes `mma.sync`, and each block of a cluster is alone.
/// [`tma::load_bytes`](super::tma::load_bytes) has no stand-in, so call it only if this is false.
#[inline]
pub fn is_portable() -> bool {
    arch::is_portable()
}

instructions! {
    /// `barrier.sync` for all warps of the block.
    #[doc(alias = "__syncthreads")]
    fn sync() = arch::sync_block;
    /// `barrier.sync` for the four warps of this warpgroup.
    fn sync_warpgroup() = arch::sync_warpgroup;
    /// `barrier.red.and`: the same, and tells whether `value` holds in all four.
    fn all_warps(value: bool) -> bool = arch::all_warps;
}
