//! Clusters of two blocks, each of which can reach the other's shared memory: its partner's.
//!
//! On the portable path each block is alone, and these instructions are left out.

use super::copy::hinted;
use super::shared::absolute;
use super::{block, is_portable, sync_block, sync_warp};

#[inline]
fn in_partner(offset: u32) -> u32 {
    pure!(reg32, "mapa.shared::cluster.u32 {out}, {}, {};", in(reg32) absolute(offset), in(reg32) (block() % 2) ^ 1)
}

/// Waits until both blocks have set up their barriers.
#[inline]
pub fn start() {
    ptx!("fence.mbarrier_init.release.cluster;");
    sync_block();
    ptx!("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
}

/// Waits for every warp of both blocks that has not exited.
#[inline]
pub fn sync() {
    if is_portable() {
        sync_block();
    }
    ptx!("barrier.cluster.arrive; barrier.cluster.wait;");
}

/// Arrives at the partner's barrier once for the warp, after all its lanes' reads and writes.
#[inline]
pub fn arrive(barrier: u32) {
    sync_warp();
    elected!("mbarrier.arrive.shared::cluster.b64 _, [{}];", in(reg32) in_partner(barrier));
}

/// [`arrive`], and holds the phase open until copies have delivered `bytes` there.
#[inline]
pub fn arrive_expect(barrier: u32, bytes: u32) {
    sync_warp();
    elected!("mbarrier.arrive.expect_tx.shared::cluster.b64 _, [{}], {};",
        in(reg32) in_partner(barrier), in(reg32) bytes);
}

/// Sets bits of a word of the partner's. It orders nothing.
#[inline]
pub fn or(word: u32, bits: u32) {
    elected!("red.relaxed.cluster.shared::cluster.or.b32 [{}], {};", in(reg32) in_partner(word), in(reg32) bits);
}

/// [`copy::load`](super::copy::load) to the same place in both blocks, with one read of global memory.
///
/// # Safety
///
/// As for that.
#[inline]
pub unsafe fn load(to: u32, map: u64, (row, column): (u32, u32), is_reused: Option<bool>, barrier: u32) {
    hinted!(is_reused, "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster",
        " [{}], [{}, {{{}, {}}}], [{}], {}",
        in(reg32) absolute(to), in(reg64) map, in(reg32) column, in(reg32) row, in(reg32) absolute(barrier),
        in(reg16) 3u16);
}
