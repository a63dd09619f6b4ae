//! Barriers in shared memory that count arrivals and bytes.

use super::shared::absolute;
use super::{agreed, sync_warp};

#[inline]
pub fn init(barrier: u32, arrivals: u32) {
    elected!("mbarrier.init.shared::cta.b64 [{}], {};", in(reg32) absolute(barrier), in(reg32) arrivals);
}

/// Arrives once for the warp, after all its lanes' reads and writes.
#[inline]
pub fn arrive(barrier: u32) {
    sync_warp();
    elected!("mbarrier.arrive.shared::cta.b64 _, [{}];", in(reg32) absolute(barrier));
    // ptxas may branch around it. At the end of a loop it would then doubt that all the loop is converged.
    sync_warp();
}

/// [`arrive`], and holds the phase open until copies have delivered `bytes`.
#[inline]
pub fn arrive_expect(barrier: u32, bytes: u32) {
    sync_warp();
    elected!("mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {};", in(reg32) absolute(barrier), in(reg32) bytes);
}

/// Whether the phase of this parity is over. Called by a lane.
#[inline]
pub fn test_wait(barrier: u32, parity: u32) -> bool {
    let over: u32;
    ptx!("{{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [{}], {}; selp.u32 {}, 1, 0, p; }}",
        in(reg32) absolute(barrier), in(reg32) parity, out(reg32) over);
    over != 0
}

/// Gives false, and tests nothing, unless `condition`. It does not branch.
#[inline]
pub fn test_wait_if(condition: bool, barrier: u32, parity: u32) -> bool {
    let over: u32;
    ptx!("{{ .reg .pred p; setp.ne.u32 p, {}, 0; @p mbarrier.test_wait.parity.shared::cta.b64 p, [{}], {};
          selp.u32 {}, 1, 0, p; }}",
        in(reg32) u32::from(condition), in(reg32) absolute(barrier), in(reg32) parity, out(reg32) over);
    over != 0
}

/// [`test_wait`] for a warp, which the hardware suspends for a while if the phase is not over.
#[inline]
pub fn try_wait(barrier: u32, parity: u32) -> bool {
    let over: u32;
    ptx!("{{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [{}], {}; selp.u32 {}, 1, 0, p; }}",
        in(reg32) absolute(barrier), in(reg32) parity, out(reg32) over);
    agreed(over != 0)
}
