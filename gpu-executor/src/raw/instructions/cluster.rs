//! Clusters of two blocks, which a [`Paired`](crate::pipe::Paired) stage makes of a kernel's. Each is the other's partner.
//!
//! # Safety
//!
//! The kernel must be paired, and [`is_portable`](super::block::is_portable) false. The rules of [`mbarrier`](super::mbarrier) and
//! [`tma`](super::tma) hold in both blocks.

use crate::raw::arch::pair;

instructions! {
    /// `barrier.cluster`: waits for every warp of both blocks. It may be used only in a kernel's body.
    fn sync() = pair::sync;
    /// `mbarrier.arrive` at the partner's barrier.
    fn arrive(barrier: u32) = pair::arrive;
    /// `mbarrier.arrive.expect_tx` at the partner's barrier.
    fn arrive_expect(barrier: u32, bytes: u32) = pair::arrive_expect;
    /// [`tma::load`](super::tma::load) of a matrix's box, multicast to the same offsets in both blocks.
    fn multicast(to: u32, map: u64, row: u32, column: u32, barrier: u32) =
        |to, map, row, column, barrier| pair::load(to, map, (row, column), None, barrier);
}
