//! What each block of a cluster learns of the other's sender, when both have ended.
//!
//! The senders must fill as many stages, and share the same tiles. Comparing notes at every stage would stall them. So each
//! keeps a **trail**, a hash of all that it has shared, and the blocks compare those once. Until then a mismatch spoils
//! only the numbers of a launch that is going to fail.

use super::ring::{Position, Ring};
use crate::raw::arch::{self, pair, shared};

/// One more than the number of the warp that leads this block's sender, until that has told.
const OWNER: u32 = 0;
const TRAIL: u32 = 4;
/// What the other block has told. They stay zero if nobody takes its sender.
const TOLD_POSITION: u32 = 8;
const TOLD_TRAIL: u32 = 12;

/// Adds a word to a hash.
#[inline]
pub fn mix(hash: u32, word: u32) -> u32 {
    hash.wrapping_mul(0x9e37_79b1).wrapping_add(word)
}

#[derive(Clone, Copy)]
pub struct Partner {
    ring: Ring,
}

impl Partner {
    pub fn of(ring: Ring) -> Self {
        Self { ring }
    }

    /// Called by the warp that leads the sender.
    pub fn open(self) {
        shared::store_once(self.word(OWNER), arch::warp() + 1);
    }

    pub fn trail(self) -> u32 {
        shared::load(self.word(TRAIL))
    }

    pub fn set_trail(self, trail: u32) {
        shared::store(self.word(TRAIL), trail);
    }

    /// It does so once, since the partner may be gone by a second time.
    #[inline]
    pub fn tell(self) {
        if arch::agreed(shared::load_relaxed_if(true, self.word(OWNER)) == arch::warp() + 1) {
            shared::store_once(self.word(OWNER), 0);
            pair::or(self.word(TOLD_POSITION), self.ring.end(0).position().0);
            pair::or(self.word(TOLD_TRAIL), self.trail());
        }
    }

    #[inline]
    pub fn position(self) -> Position {
        Position(shared::load(self.word(TOLD_POSITION)))
    }

    #[inline]
    pub fn check(self) {
        let [_, trail, told_position, told_trail] = shared::load_four(self.word(OWNER));
        let are_level = self.ring.end(0).position().0 == told_position;
        if !arch::agreed(are_level & (trail == told_trail)) {
            assert!(arch::agreed(are_level), "the blocks of a cluster filled different numbers of stages");
            panic!(
                "the blocks of a cluster did not mark the same tiles with `shared_if`, in the same stages"
            );
        }
    }

    fn word(self, offset: u32) -> u32 {
        self.ring.partner_words() + offset
    }
}
