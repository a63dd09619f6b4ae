//! What a probe writes, and where. The device writes these, and `gpu-host` reads them.
//!
//! A **table** holds the present state of one warp, for the report of a hang. A **log** holds all that happened, for
//! a timeline: warps take chunks of it, and the first record of each chunk says whose it is.

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a record tells.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind {
            $($(#[$doc])* $name,)*
        }

        impl Kind {
            const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

kinds! {
    Nothing,
    /// A warp starts. The text tells its launch, the object its block and kernel, and the value its index.
    Begin,
    /// It exits, or in a table, its role has ended.
    End,
    /// A later chunk of the warp whose first chunk starts at the record `value`.
    Chunk,

    /// Task `value` is added. The text is its type, and the object a job's record.
    Start,
    Finish,
    /// Task `value` runs.
    Resume,
    /// It has stopped. The value is not zero if it woke itself.
    Suspend,
    /// It is pending in this await.
    Await,
    /// An await is over, and so are the waits from slot `value` on: the arms of a `select` that lost.
    Over,

    // What it waits for. Object and value are the subject of the condition.
    Stage,
    Room,
    Landing,
    Turn,
    Permit,
    Event,
    Barrier,
    Item,
    Space,
    Job,
    Inbox,
    Work,
    Count,
    Tiles,
    Time,
    Request,
    Cancellation,
    Reader,
    /// A condition of the user's. The object is its description, as a text, and the value an offset in shared memory.
    Other,

    // What it has done to the object.
    Took,
    Dropped,
    /// The value is the bytes that copies will bring.
    Filled,
    Received,
    Released,
    Acquired,
    Gave,
    Drew,
    Signalled,
    Claimed,
    Published,

    /// A store of `value` bytes that nobody waits for.
    Store,
    /// One that is followed by `Stored`.
    Storing,
    Stored,
}

impl Kind {
    pub fn is_wait(self) -> bool {
        (Self::Stage..=Self::Other).contains(&self)
    }
}

/// Where in its table a record goes.
pub mod slot {
    /// A task's slots, from `PER_TASK` times its number on.
    pub const NAME: u32 = 0;
    pub const RESUME: u32 = 1;
    pub const SUSPEND: u32 = 2;
    /// The rest are filled in turn after each `RESUME`.
    pub const DETAIL: u32 = 3;
    pub const PER_TASK: u32 = 8;
    /// As many again follow those of the tasks, and are picked by [`hold`].
    pub const HOLD: u32 = 32 * PER_TASK;
    /// The last are filled in turn, by the shares that its role takes and drops, and then by the role's end.
    pub const ROLE: u32 = 2 * HOLD;
    pub const COUNT: u32 = ROLE + 64;
    /// The detail whose slot is the value is wiped, and is the next to be filled.
    pub const REWIND: u32 = NONE - 1;
    pub const NONE: u32 = u32::MAX;
    pub const SPREAD: u32 = 67;

    pub const fn hold(object: u64, task: u32) -> u32 {
        HOLD + ((object as u32 >> 4).wrapping_add(task * SPREAD)) % HOLD
    }
}

/// Stands for the task while a role is being set up.
pub const NO_TASK: u32 = 32;
/// Records in a chunk of the log.
pub const CHUNK: u32 = 64;
/// Tables for each SM of a GPU. The `Begin` or `End` of each comes first, and then the tables.
pub const TABLES_PER_PROCESSOR: u32 = 64;

/// Which probes of a launch are live, and where they write.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Probes {
    /// The address of the tables, or 0.
    pub tables: u64,
    /// The address of the log, or 0. Its first word counts the chunks that have been asked for, and its first chunk
    /// holds nothing else. The one after the last takes all that does not fit.
    pub log: u64,
    /// The number of that one.
    pub chunks: u32,
    /// Blocks from this one on are not logged.
    pub blocks: u32,
    /// The host's number for the kernel.
    pub kernel: u32,
    pub processors: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Record {
    /// In a log, nanoseconds. In a table, only larger than that of the warp's earlier records.
    pub time: u64,
    /// The address of a file's or type's name, and its length from bit 48 on.
    pub text: u64,
    pub object: u64,
    /// The kind, the task from bit `TASK` on, and the line from `LINE` on.
    pub tag: u32,
    pub value: u32,
}

impl Record {
    pub const BYTES: u32 = 32;
    pub const TASK: u32 = 6;
    pub const LINE: u32 = 12;

    /// The probe fills in the time and the task.
    #[inline(always)]
    pub fn new(kind: Kind, text: &'static str, line: u32, (object, value): (u64, u32)) -> Self {
        Self { time: 0, text: Self::pack(text), object, tag: kind as u32 | line << Self::LINE, value }
    }

    /// A text as a record holds it.
    #[inline(always)]
    pub fn pack(text: &'static str) -> u64 {
        let address = if text.is_empty() { 0 } else { text.as_ptr().expose_provenance() as u64 };
        address | (text.len().min(0xffff) as u64) << 48
    }

    pub fn kind(self) -> Kind {
        Kind::ALL.get(self.tag as usize % (1 << Self::TASK)).copied().unwrap_or(Kind::Nothing)
    }

    pub fn task(self) -> u32 {
        (self.tag % (1 << Self::LINE)) >> Self::TASK
    }

    pub fn line(self) -> u32 {
        self.tag >> Self::LINE
    }

    /// The address and length of its text.
    pub fn text(self) -> (u64, usize) {
        (self.text % (1 << 48), (self.text >> 48) as usize)
    }

    /// Of a `Begin`.
    pub fn block_and_kernel(self) -> (u32, u32) {
        (self.object as u32, (self.object >> 32) as u32)
    }
}
