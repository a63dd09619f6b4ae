//! `cp.async`: copies from global to shared memory, which each lane starts for itself.
//!
//! # Safety
//!
//! Nothing may touch the destination until the copy has been waited for: by [`wait`], or by a stage's
//! [`Filling`](crate::pipe::Filling::expect_cp_async). No task may write the source meanwhile.

use crate::raw::arch::copy;

instructions! {
    /// `cp.async.cg`: starts to copy 16 bytes. With `bytes`, only so many are read, and the rest are zero. Called by a lane.
    fn load(to: u32, address: u64, bytes: Option<u32>) = copy::load_unit;
    /// `cp.async.wait_all`: waits for the copies that this warp's lanes have started.
    fn wait() = copy::wait_units;
    /// `cp.async.mbarrier.arrive`: holds a barrier's phase open until those have landed.
    fn hold(barrier: u32) = copy::hold_for_units;
}
