//! Code for each lane, shuffles and votes.
//!
//! # Safety
//!
//! A closure for a lane may call only what a lane may, and must not change what it captures but through [`Lanes::at_mut`].
//! The simulator runs it 32 times, and a GPU once in each lane. A user's closure must be [`LaneSafe`](crate::LaneSafe).

use crate::Message;
use crate::raw::arch::{self, Lane, Lanes};

/// Hides a value from LLVM, which then neither unrolls a loop of that length nor hoists what is worked out from it.
#[inline]
pub fn opaque(value: u32) -> u32 {
    arch::opaque(value)
}

instructions! {
    /// This warp's index in its block. Pass it through [`uniform`] before branching on it. Safe code must not learn it, since
    /// all warps of a task, and of a kernel's body, must take one path.
    fn index() -> u32 = arch::warp;
    /// Runs `f` in each lane. It must not branch by lane, nor panic in some lanes only.
    fn per_lane[T](f: impl FnMut(Lane) -> T) -> Lanes<T> = arch::per_lane;
    /// Runs code that may do both, and converges the warp after it. All warps of the task call it, if it can panic.
    fn each_lane[T](f: impl FnMut(Lane) -> T) -> Lanes<T> = arch::each_lane;
    /// `bar.warp.sync`: orders the lanes' accesses to memory.
    fn sync() = arch::sync_warp;
    /// `shfl.sync.idx`: gives each lane the value in the lane that `sources` names, counted modulo 32.
    fn shuffle[T: Message + Copy](values: Lanes<T>, sources: Lanes<u32>) -> Lanes<T> = arch::shuffle;
    /// `shfl.sync.idx`: the value in one lane.
    fn broadcast[T: Message + Copy](values: Lanes<T>, lane: u32) -> T = arch::broadcast;
    /// `vote.sync.ballot`: a bit for each lane in which `values` is true.
    fn ballot(values: Lanes<bool>) -> u32 = arch::ballot;
    /// `redux.sync.or`.
    fn reduce_or(values: Lanes<u32>) -> u32 = arch::reduce_or;
    /// `redux.sync.max.u32`.
    fn reduce_max(values: Lanes<u32>) -> u32 = arch::reduce_max;
    /// Lane 0's `value`, where lanes may have read different ones.
    fn uniform(value: u32) -> u32 = arch::uniform;
    /// Whether every lane saw `value` hold, where they may have seen different things.
    fn agreed(value: bool) -> bool = arch::agreed;
}
