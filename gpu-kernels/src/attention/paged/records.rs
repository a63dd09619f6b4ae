//! What the blocks of decode attention leave: a row for each stint and head.
//!
//! It has the weighted sum of the values, which is not yet divided, and then two **notes**: the peak of the scores, and the sum of the
//! weights. After all those each sequence has a row, whose notes are its first and its last share.

use gpu_executor::Plain;

/// The columns that the notes take.
pub const NOTES: u32 = 8;

/// How many there are of each.
#[derive(Clone, Copy, Debug, Plain)]
#[allow(missing_docs)]
pub struct Records {
    pub heads: u32,
    pub sequences: u32,
    pub shares: u32,
}

impl Records {
    /// The rows that they take.
    pub fn rows(self) -> u32 {
        self.of_sequence(self.sequences)
    }

    /// From one stint to the next, the sequence rises or the share, so no two have one row.
    pub(super) fn of_stint(self, head: u32, sequence: u32, share: u32) -> u32 {
        head * (self.sequences + self.shares) + sequence + share
    }

    pub(super) fn of_sequence(self, sequence: u32) -> u32 {
        self.of_stint(self.heads, sequence, 0)
    }
}
