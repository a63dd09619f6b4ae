//! What instructions take, on the GPU and in the simulator.

/// Lanes in a warp.
pub const LANES: u32 = 32;

/// Unless a kernel asks for others, TMA moves boxes of this many rows, each [`BOX_WIDTH`] bytes wide.
pub const BOX_ROWS: u32 = 64;
/// See [`BOX_ROWS`].
pub const BOX_WIDTH: u32 = 128;
/// The size of a box.
pub const BOX_BYTES: u32 = BOX_ROWS * BOX_WIDTH;

/// Where a byte of a box's row lies, under the 128-byte swizzle of TMA and tensor cores.
#[inline]
pub const fn swizzle(row: u32, byte: u32) -> u32 {
    row * BOX_WIDTH + (byte ^ ((row % 8) * 16))
}

/// The first element of a TMA box, in the matrix or tensor of a tensor map.
#[derive(Clone, Copy)]
pub struct Corner {
    /// A tensor's map takes these too, and a matrix's does not.
    pub plane: Option<[u32; 2]>,
    /// From the top.
    pub row: u32,
    /// From the left.
    pub column: u32,
}

/// The number formats that instructions tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F32,
    F16,
    Bf16,
    E4M3,
    E5M2,
    I8,
}

impl Format {
    /// The size of a number.
    pub const fn bytes(self) -> u32 {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
            Self::E4M3 | Self::E5M2 | Self::I8 => 1,
        }
    }
}

/// What an atomic instruction does to a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Update {
    Load,
    Store,
    Swap,
    /// Swaps only if the word is this.
    SwapIf(u64),
    Add,
    Min,
    Max,
    And,
    Or,
}

/// Among whom an instruction is atomic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Among {
    Device,
    Block,
    /// The block too, for an address that is known to be in shared memory. That is several times as fast.
    SharedMemory,
}

/// The words that atomic instructions tell apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Word {
    U32,
    I32,
    F32,
    F16x2,
    Bf16x2,
    U64,
}

/// What the hardware works out roughly, in one instruction.
#[derive(Clone, Copy)]
pub enum Rough {
    Exp2,
    Log2,
    Sin,
    Cos,
    Tanh,
    Recip,
    Rsqrt,
}

/// Where a thread of a plain kernel is, and how large its launch is. Each has three axes.
#[derive(Clone, Copy)]
pub enum Coordinate {
    Thread,
    Block,
    Threads,
    Blocks,
}
