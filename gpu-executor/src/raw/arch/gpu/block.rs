//! Where a warp is, and the barriers between warps.

use crate::Message;
use crate::raw::arch::{Budget, Resources};

// LLVM knows that these are convergent, which it does not know of inline assembly.
unsafe extern "C" {
    #[link_name = "llvm.nvvm.barrier.cta.sync.aligned.count"]
    safe fn barrier_sync(id: u32, threads: u32);
    #[link_name = "llvm.nvvm.barrier.cta.sync.aligned.all"]
    safe fn barrier_sync_all(id: u32);
    #[link_name = "llvm.nvvm.barrier.cta.red.and.aligned.count"]
    safe fn barrier_and(id: u32, threads: u32, value: bool) -> bool;
}

/// This warp's index in its block. Pass it through `uniform` before branching on it.
#[inline]
pub fn warp() -> u32 {
    let thread: u32 = pure!(reg32, "mov.u32 {out}, %tid.x;");
    thread / 32
}

#[inline]
pub fn block() -> u32 {
    pure!(reg32, "mov.u32 {out}, %ctaid.x;")
}

#[inline]
pub fn blocks() -> u32 {
    pure!(reg32, "mov.u32 {out}, %nctaid.x;")
}

/// The SM that runs this block. Numbers may be left out, and all are below `%nsmid`.
#[inline]
pub fn processor() -> u32 {
    let index;
    ptx!("mov.u32 {}, %smid;", out(reg32) index);
    super::uniform(index)
}

/// Whether this warp has failed, and only runs its destructors. On the GPU it runs none.
#[inline]
pub fn unwinding() -> bool {
    false
}

#[inline]
pub fn sync_block() {
    barrier_sync_all(0);
}

#[inline]
pub fn sync_warpgroup() {
    barrier_sync(1 + warp() / 4, 128);
}

/// Waits for the warpgroup, and tells whether `value` holds in all four warps.
#[inline]
pub fn all_warps(value: bool) -> bool {
    barrier_and(1 + warp() / 4, 128, value)
}

/// Ends one fruitless round of a wait, sleeping for about `nanoseconds`.
#[inline]
pub fn idle(nanoseconds: u32) {
    if nanoseconds > 0 {
        ptx!("nanosleep.u32 {};", in(reg32) nanoseconds);
    }
}

/// Says that the coming `idle` waits for something outside the kernel.
#[inline]
pub fn expect_outside_if(_condition: bool) {}

/// Waits until the kernel before this one on its stream has ended. Until then global memory is out of bounds.
#[inline]
pub fn follow_earlier() {
    ptx!("griddepcontrol.wait;");
}

/// Once every block has called this or ended, the next kernel may get as far as [`follow_earlier`].
#[inline]
pub fn admit_later() {
    ptx!("griddepcontrol.launch_dependents;");
}

/// Ends this warp, through its kernel's [`end`](Resources::end). All warps of its task call it.
#[inline]
pub fn leave() -> ! {
    ptx!("// gpu-executor-end");
    // SAFETY: the build puts a call there. A thread may end at any point: nothing that it owns is pinned for another.
    unsafe { core::arch::asm!("// gpu-executor-leave", options(noreturn, nostack)) }
}

/// The same after its role. With a second copy of the block's last barrier, ptxas spills, or even crashes, where it doubts
/// that a warp is converged. LLVM is not told that this never returns, since it would take all that leads here for cold.
#[inline(always)]
#[allow(clippy::extra_unused_type_parameters, reason = "the simulator's twin uses it")]
pub fn end<R: Resources>() {
    ptx!("// gpu-executor-leave");
}

/// From here to [`rejoin`], some of a task's lanes may panic while others do not.
#[inline(always)]
pub fn part() {
    // SAFETY: it is a comment.
    unsafe { core::arch::asm!("// gpu-executor-part", options(nostack, nomem)) };
}

/// Where the build finds that they can, it has all lanes of the task vote here, and leave if one has.
#[inline(always)]
pub fn rejoin() {
    // SAFETY: it is a comment. What may replace it only votes, and leaves.
    unsafe { core::arch::asm!("// gpu-executor-rejoin", options(nostack, nomem)) };
}

/// Leaves a note for the build. That writes the launch bounds, which rustc cannot state, and tells the host's build.
#[inline(always)]
pub fn declare<R: Resources>() {
    ptx!("// gpu-executor-kernel {} {} {} {} {} {}",
        const R::THREADS, const R::SHARED_BYTES, const R::GROUPED_WARPS, const R::PAIRED as u32, sym exit::<R>,
        sym finish::<R>);
}

/// The same for what one of the kernel's arguments is made of.
#[inline(always)]
pub fn declare_argument<T: Message>() {
    ptx!("// gpu-executor-argument {}", const T::FINGERPRINT);
}

#[inline(never)]
#[cold]
fn exit<R: Resources>() -> ! {
    R::end();
    finish::<R>()
}

#[inline(never)]
#[cold]
fn finish<R: Resources>() -> ! {
    R::finish();
    // SAFETY: no copy or multiply of this warp's is left.
    unsafe { core::arch::asm!("exit;", options(noreturn, nostack)) }
}

/// All four warps of a warpgroup call it. To raise their budget, they wait until others have lowered theirs.
#[inline]
pub fn set_registers<B: Budget>() {
    if const { B::REGISTERS > B::AT_LAUNCH } {
        ptx!("setmaxnreg.inc.sync.aligned.u32 {};", const B::REGISTERS);
    } else if const { B::REGISTERS > 0 } {
        ptx!("setmaxnreg.dec.sync.aligned.u32 {};", const B::REGISTERS);
    }
}

/// Whether the kernel runs with the instructions of sm_80. The host changes the marked number, and ptxas folds it.
#[inline]
pub fn is_portable() -> bool {
    let value: u32;
    ptx!("mov.u32 {}, 0; // gpu-executor-portable", out(reg32) value);
    value != 0
}
