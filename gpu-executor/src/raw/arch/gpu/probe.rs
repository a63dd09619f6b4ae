//! Probes, which are comments until `gpu-executor-ptx` makes stores of them.

use gpu_executor_abi::probe::Record;

unsafe extern "C" {
    #[link_name = "llvm.nvvm.activemask"]
    safe fn active_mask() -> u32;
}

/// Keeps LLVM from copying the code here into the branches that lead to it. ptxas drops it.
#[inline(always)]
pub fn stay_joined() {
    active_mask();
}

#[inline(always)]
pub fn probe<const SLOT: u32, const LOGGED: bool>(record: Record) {
    // SAFETY: it is a comment. What may replace it writes only the host's own tables and log.
    unsafe {
        core::arch::asm!(
            "// gpu-executor-probe {} {} {} {} {} {}",
            const SLOT, const LOGGED as u32,
            in(reg64) record.text, in(reg64) record.object, in(reg32) record.tag, in(reg32) record.value,
            options(nostack, nomem)
        );
    }
}

/// Tells the simulator where the next accesses come from.
#[inline(always)]
pub fn note_caller() {}

/// While this is on, a deadline does not end the warp: others depend on what it is in the middle of.
#[inline(always)]
pub fn protect<const ON: bool>() {
    // SAFETY: it is a comment.
    unsafe { core::arch::asm!("// gpu-executor-protect {}", const ON as u32, options(nostack, nomem)) };
}

/// The same for all that is left of the kernel. If another warp of the task is leaving, this one leaves with it.
#[inline(always)]
pub fn protect_to_end() {
    protect::<true>();
    ptx!("// gpu-executor-end");
}

/// The slot for the running task's next detail. Unless probes are live it is anything, and only a probe may use it.
#[inline(always)]
pub fn depth() -> u32 {
    let depth;
    // SAFETY: it is a comment, so its output is whatever the register holds.
    unsafe { core::arch::asm!("// gpu-executor-depth {}", out(reg32) depth, options(nostack, nomem)) };
    depth
}
