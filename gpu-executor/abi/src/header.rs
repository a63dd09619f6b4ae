//! Offsets in the first bytes of shared memory, which the executor keeps for itself.

/// Where a kernel's shared memory starts on the GPU, after what the system reserves. ptxas would work the symbol's
/// address out afresh for most accesses, from a special register that is slow to read.
pub const START: u32 = 1024;

pub const GROUPED_WARPS: u32 = 20;
/// A byte for each warp, which is set once it has left the kernel's body.
pub const IN_ROLES: u32 = 32;
/// A word for each lane, at which it aims the atomic operations that it has no part in.
pub const SINK: u32 = 64;
/// Two words for live probes, through which functions find what those keep.
pub const PROBES: u32 = SINK + 128;
pub const QUEUES: u32 = PROBES + 16;
/// A ready byte for each of 32 tasks, a word through which a warpgroup agrees on them, one through
/// which it agrees to abort, one that the warp shows to the other three, and a byte that says that its role has finished.
pub const QUEUE_BYTES: u32 = 48;

pub const fn bytes(warps: u32) -> u32 {
    QUEUES + warps * QUEUE_BYTES
}
