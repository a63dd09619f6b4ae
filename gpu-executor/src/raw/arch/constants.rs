//! What instructions and kernels fix at compile time.

use gpu_executor_abi::Format;

/// What an MMA instruction fixes at compile time.
pub trait Multiply {
    /// Of both operands: `F16` or `Bf16`.
    const FORMAT: Format;
    /// Whether A lies column-major in shared memory.
    const A_TRANSPOSED: bool;
    /// The same for B, whose rows are the columns of the result.
    const B_TRANSPOSED: bool;
    /// Whether the sums are zero, so that it need not read them, nor anything write them first.
    const IS_FIRST: bool;
    /// Whether, on the portable path, a warp sums a quadrant of the tile in place of its 16 rows. Warps 0 and 2 have the
    /// left ones. The first half of a warp's sums are then its upper 16 rows, and the second half the lower.
    const IN_QUADRANTS: bool = false;
}

/// Which 16 columns of a product an MMA takes, and the descriptors of the product's first. The portable path finds its
/// addresses from these, so that ptxas sees what all of a product's have in common.
#[derive(Clone, Copy)]
pub struct Step {
    /// Counts runs of 16 columns.
    pub index: u32,
    /// Of A and of B.
    pub first: [u64; 2],
}

/// What a kernel fixes at compile time.
pub trait Resources {
    const THREADS: u32;
    const SHARED_BYTES: u32;
    /// How many of its warps are in warpgroups, which come first.
    const GROUPED_WARPS: u32;
    const PAIRED: bool;

    /// What every warp does after its role, or early, by a panic or an abort. All warps of a task do so together.
    fn end();
    /// What follows that, even if it has panicked. It must not panic itself.
    fn finish();
}

/// The registers of each lane of some warps.
pub trait Budget {
    const AT_LAUNCH: u32;
    /// What they change to, or 0.
    const REGISTERS: u32;
}
