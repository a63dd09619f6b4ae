//! What instructions and kernels fix at compile time.

use gpu_executor_abi::Format;

/// What an MMA instruction fixes at compile time.
pub trait Multiply {
    /// Of both operands: any but `F32`. With `I8`, the accumulator holds the bits of `i32`s.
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

/// Calls a macro with each number of columns that an MMA can have, a lane's values of them, and their runs of 8 and of 16.
macro_rules! for_widths {
    ($implement:ident) => {
        $implement! {
            8 4 1 0; 16 8 2 1; 24 12 3 1; 32 16 4 2; 40 20 5 2; 48 24 6 3; 56 28 7 3; 64 32 8 4;
            72 36 9 4; 80 40 10 5; 88 44 11 5; 96 48 12 6; 104 52 13 6; 112 56 14 7; 120 60 15 7; 128 64 16 8;
            136 68 17 8; 144 72 18 9; 152 76 19 9; 160 80 20 10; 168 84 21 10; 176 88 22 11; 184 92 23 11; 192 96 24 12;
            200 100 25 12; 208 104 26 13; 216 108 27 13; 224 112 28 14; 232 116 29 14; 240 120 30 15; 248 124 31 15; 256 128 32 16;
        }
    };
}
pub(crate) use for_widths;

/// Which 32 bytes of the operands' rows an MMA takes, and the descriptors of the product's first. The portable path finds its
/// addresses from these, so that ptxas sees what all of a product's have in common.
#[derive(Clone, Copy)]
pub struct Step {
    /// Counts runs of 32 bytes.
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
