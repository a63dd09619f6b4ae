//! The threads of a plain kernel.

use crate::raw::arch::Coordinate;

/// Runs `f` on each thread of the block.
#[inline(always)]
pub fn each(f: impl Fn()) {
    f();
}

/// Waits for the block's threads, and tells whether all have come. Those that have ended are not waited for.
#[inline]
pub fn sync() -> bool {
    let count: u32;
    ptx!("{{ .reg .pred p; setp.eq.u32 p, 0, 0; barrier.red.popc.u32 {}, 0, p; }}", out(reg32) count);
    count
        == coordinate(Coordinate::Threads, 0)
            * coordinate(Coordinate::Threads, 1)
            * coordinate(Coordinate::Threads, 2)
}

/// Leaves a note for the build, which refuses it in a kernel with roles.
#[inline]
pub fn only_in_plain_kernels() {
    ptx!("// gpu-executor-thread");
}

#[inline]
pub fn coordinate(which: Coordinate, axis: usize) -> u32 {
    match (which, axis) {
        (Coordinate::Thread, 0) => pure!(reg32, "mov.u32 {out}, %tid.x;"),
        (Coordinate::Thread, 1) => pure!(reg32, "mov.u32 {out}, %tid.y;"),
        (Coordinate::Thread, _) => pure!(reg32, "mov.u32 {out}, %tid.z;"),
        (Coordinate::Block, 0) => pure!(reg32, "mov.u32 {out}, %ctaid.x;"),
        (Coordinate::Block, 1) => pure!(reg32, "mov.u32 {out}, %ctaid.y;"),
        (Coordinate::Block, _) => pure!(reg32, "mov.u32 {out}, %ctaid.z;"),
        (Coordinate::Threads, 0) => pure!(reg32, "mov.u32 {out}, %ntid.x;"),
        (Coordinate::Threads, 1) => pure!(reg32, "mov.u32 {out}, %ntid.y;"),
        (Coordinate::Threads, _) => pure!(reg32, "mov.u32 {out}, %ntid.z;"),
        (Coordinate::Blocks, 0) => pure!(reg32, "mov.u32 {out}, %nctaid.x;"),
        (Coordinate::Blocks, 1) => pure!(reg32, "mov.u32 {out}, %nctaid.y;"),
        (Coordinate::Blocks, _) => pure!(reg32, "mov.u32 {out}, %nctaid.z;"),
    }
}

/// The block's number in the grid, with x running fastest.
#[inline]
pub fn block_number() -> u32 {
    number(Coordinate::Block, Coordinate::Blocks)
}

#[inline]
pub fn number_in_block() -> u32 {
    number(Coordinate::Thread, Coordinate::Threads)
}

#[inline]
fn number(index: Coordinate, size: Coordinate) -> u32 {
    (coordinate(index, 2) * coordinate(size, 1) + coordinate(index, 1)) * coordinate(size, 0)
        + coordinate(index, 0)
}
