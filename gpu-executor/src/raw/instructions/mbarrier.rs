//! `mbarrier`: 8 bytes of shared memory that count arrivals, and the bytes of TMA's copies.
//!
//! # Safety
//!
//! A barrier is initialized once, in [`Shared::init`](crate::task::Shared::init). No phase may get more arrivals than that
//! said, and none may end before all who wait for the one before it have seen that end.

use crate::raw::arch::mbarrier;

instructions! {
    /// `mbarrier.init`: each phase ends with so many arrivals.
    fn init(barrier: u32, arrivals: u32) = mbarrier::init;
    /// `mbarrier.arrive`, once for the warp. It releases all its lanes' reads and writes.
    fn arrive(barrier: u32) = mbarrier::arrive;
    /// `mbarrier.arrive.expect_tx`: the same, and holds the phase open until TMA has delivered `bytes`.
    fn arrive_expect(barrier: u32, bytes: u32) = mbarrier::arrive_expect;
    /// `mbarrier.test_wait.parity`: whether the phase of this parity is over. If so, it acquires. Called by a lane.
    fn test_wait(barrier: u32, parity: u32) -> bool = mbarrier::test_wait;
    /// `mbarrier.try_wait.parity`: the same for a warp, which sleeps for a while if the phase is not over.
    fn try_wait(barrier: u32, parity: u32) -> bool = mbarrier::try_wait;
}
