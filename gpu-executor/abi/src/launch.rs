//! What a launch is given beside its arguments.

/// Word offsets in a control record: mapped host memory through which a launch is ended early.
pub mod control {
    /// Set to one of the three below: by the host, or to the first by a panic.
    pub const ABORT: u32 = 0;
    /// Ends every wait, and in a kernel that has a deadline every loop that a whole warp is in.
    pub const END_WAITS: u32 = 1;
    /// The same because a deadline has passed. The simulator stops at once.
    pub const OVERDUE: u32 = 2;
    /// That was not enough: lanes that loop by themselves trap.
    pub const TRAP: u32 = 3;
    /// Set by the host if nobody will read the record, so that a panic must trap.
    pub const UNREAD: u32 = 1;
    /// Two words: the address of the device's [`log`](super::log).
    pub const LOG: u32 = 2;
    /// Set by the device once the panic's record is whole.
    pub const PANICKED: u32 = 4;
    /// The panic's line, block and warp, then its file as a text, then its message.
    pub const PANIC: u32 = 5;
    pub const LEN: u32 = 1024;
}

/// Word offsets in a device's log: mapped host memory through which all its kernels print.
pub mod log {
    /// Two words: the address of a word of device memory, which counts the ring's words that are spoken for.
    pub const CURSOR: u32 = 0;
    /// Counts those that the host has read, and set to zero again.
    pub const READ: u32 = 2;
    /// A ring of printed lines. Each is its length in words, which is written last, and then a message.
    pub const RING: u32 = 32;
    pub const RING_LEN: u32 = 1 << 16;
    pub const LEN: u32 = RING + RING_LEN;
}

/// The blocks of a launch along three axes, and the threads of each.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
}

/// A matrix as TMA knows it. The simulator reads this form, and the driver encodes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorMap {
    pub address: u64,
    pub stride_bytes: u64,
    pub rows: u32,
    pub columns: u32,
    pub element_bytes: u32,
    /// The height of what one copy moves.
    pub box_rows: u32,
    /// Of a tensor: how many such matrices it has along its first two axes, and the bytes from one to the next.
    pub planes: Option<[(u32, u64); 2]>,
}

impl TensorMap {
    /// Set in the word that names a map whose boxes have the height that a kernel has asked for, in place of the usual one.
    pub const AS_ASKED: u64 = 2;
}

/// What the host must know of one argument of an instance, to finish its words.
#[derive(Clone, Copy)]
pub struct Parameter {
    pub words: u32,
    pub cutting: Option<Cutting>,
    /// Of its tensor map.
    pub box_rows: u32,
}

/// How an output is cut into pieces. Its words are those of its matrix, and then [`WORDS`](Self::WORDS) more.
#[derive(Clone, Copy)]
pub struct Cutting {
    pub rows: u32,
    /// `None` for whole rows.
    pub columns: Option<u32>,
    pub taking: Taking,
}

/// How a piece comes to its block, and so what those words are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Taking {
    /// [`Cutting::ANY_BLOCK`], and zeros.
    Dealt,
    /// The address and length of one word that is zero: the next ticket.
    Claimed,
    /// Those of a bit for each piece, which is zero until that has been picked.
    Indexed,
}

impl Cutting {
    pub const WORDS: u32 = 3;
    pub const ANY_BLOCK: u32 = u32::MAX;
    /// Every block steps past the last, which must not wrap.
    pub const MAX_PIECES: u32 = 1 << 31;
}
