//! The barriers of a pipe, and its ends' positions among them.
//!
//! Each stage has two barriers. `full` flips when the sender's warps have arrived and its copies have
//! landed. `empty` flips when every warp of every receiver has let the stage go. Neither can flip twice
//! without the other, so no waiter falls two phases behind, which parity could not tell.
//!
//! An end that is dropped sets the bit of its position in a word that the other end watches. A receiver
//! that reaches the sender's last position will never see that stage full. A sender that reaches a
//! receiver's last position, one lap later, will never see it empty. So exactly one of "the barrier
//! flips" and "the bit is set" ever comes true, and a drop never has to wait for a free stage.
//!
//! Each warp keeps its end's position in shared memory. A future thus needs no pointer to the end that it
//! borrows, which would send its task's whole state machine from registers to local memory.

use super::Contents;
use crate::raw::arch::{self, mbarrier, pair, shared};
use crate::raw::probe::{self, Kind};
use crate::task::queue::{Condition, Differs, Phase};
use crate::task::{Place, Size};

/// Its place and its number of stages, in one word: a waiting task keeps it in a register.
#[derive(Clone, Copy)]
pub struct Ring(u32);

/// The next stage that an end will use, and the parity of its lap.
#[derive(Clone, Copy)]
pub struct Position(pub(super) u32);

impl Position {
    fn new(stage: u32, lap: u32) -> Self {
        Self(stage * 2 + lap)
    }

    fn stage(self) -> u32 {
        self.0 / 2
    }

    fn lap(self) -> u32 {
        self.0 % 2
    }
}

/// One warp's view of a sender or receiver.
#[derive(Clone, Copy)]
pub struct End {
    pub ring: Ring,
    /// Where its position is kept.
    pub cursor: u32,
}

impl End {
    /// Moves from the first warp's word to this warp's, among the `warps` that own the end.
    pub fn open(&mut self, warps: u32) {
        if warps > 1 {
            self.cursor += arch::uniform(arch::warp()) % warps * 4;
        }
        probe::role(Kind::Took, self.cursor);
    }

    /// Gives its last position.
    pub fn close(self) -> Position {
        probe::role(Kind::Dropped, self.cursor);
        self.position()
    }

    /// All lanes store the same position, and a vote always lies between a load and the next store.
    pub fn position(self) -> Position {
        Position(shared::load(self.cursor))
    }

    pub fn advance(self, from: Position) {
        shared::store(self.cursor, self.ring.after(from).0);
    }
}

impl Ring {
    /// A position is one bit of a word.
    pub const MAX_STAGES: u32 = 16;
    const SENDER_GONE: u32 = 0;
    const RECEIVERS_GONE: u32 = 4;
    const PARTNER: u32 = 16;
    const BARRIERS: u32 = 32;

    /// Without the stages' contents.
    pub const fn size(stages: u32) -> Size {
        Size::words(Self::BARRIERS + stages * 16)
    }

    /// The positions of the sender and the receivers, which lie just before the ring.
    pub const fn cursors(receivers: u32) -> Size {
        Size::words((1 + receivers) * 16)
    }

    pub fn new(place: Place, stages: u32) -> Self {
        Self((place.words / 16) << 16 | (place.tiles / 1024) << 8 | stages)
    }

    fn place(self) -> Place {
        Place { words: (self.0 >> 16) * 16, tiles: (self.0 >> 8 & 0xff) * 1024 }
    }

    pub fn stages(self) -> u32 {
        self.0 & 0xff
    }

    /// The sender is end 0.
    pub fn end(self, index: u32) -> End {
        End { ring: self, cursor: self.place().words - (index + 1) * 16 }
    }

    pub fn init(self, sender_warps: u32, receiver_warps: u32, receivers: u32) {
        let first = Place { words: self.end(receivers).cursor, tiles: 0 };
        first.zero(Self::cursors(receivers).plus(Size::words(Self::BARRIERS)));
        for stage in 0..self.stages() {
            mbarrier::init(self.full(Position::new(stage, 0)), sender_warps);
            mbarrier::init(self.empty(Position::new(stage, 0)), receiver_warps * receivers);
        }
    }

    /// The four words of a [`Partner`](super::Partner).
    pub fn partner_words(self) -> u32 {
        self.place().words + Self::PARTNER
    }

    /// Calls `f` with each stage that has been filled, and that the first receiver has not had.
    pub fn each_unreceived(self, mut f: impl FnMut(Position)) {
        let [sent, mut at] = [0, 1].map(|end| Position(arch::uniform(self.end(end).position().0)));
        while at.0 != sent.0 {
            f(at);
            at = self.after(at);
        }
    }

    /// Waits for the last fill of each stage to land, once the sender has stopped. In a pair, the partner's has stopped at
    /// `partner`.
    #[inline]
    pub fn drain(self, partner: Option<Position>) {
        let sent = self.end(0).position();
        let partner = partner.unwrap_or(sent);
        // The next kernel waits for this, so the usual case takes one test: a receiver has seen every fill land.
        if arch::agreed((sent.0 == self.end(1).position().0) & (sent.0 == partner.0)) {
            return;
        }
        for stage in 0..arch::opaque(self.stages()) {
            let last_lap = |end: Position| end.lap() ^ u32::from(stage >= end.stage());
            let mut last = Phase { barrier: self.full(Position::new(stage, 0)), parity: last_lap(sent) };
            if arch::agreed(last.parity != last_lap(partner)) {
                // Only one of the two has filled it, so this warp arrives for the other.
                last.parity = Phase { parity: 0, ..last }.holds().into();
                mbarrier::arrive(last.barrier);
            }
            while !last.holds_soon() {
                arch::idle(0);
            }
        }
    }

    pub fn contents<S: Contents>(self, at: Position) -> S {
        // `Size::times` would check for overflow at each stage, just ahead of its multiplies.
        let earlier = Size { words: S::SIZE.words * at.stage(), tiles: S::SIZE.tiles * at.stage() };
        S::at(self.place().plus(Self::size(self.stages())).plus(earlier))
    }

    pub fn full(self, at: Position) -> u32 {
        self.place().words + Self::BARRIERS + at.stage() * 16
    }

    pub fn empty(self, at: Position) -> u32 {
        self.full(at) + 8
    }

    /// That the stage is full, and that it never will be.
    pub fn filled(self, at: Position) -> (Phase, Differs) {
        (Phase { barrier: self.full(at), parity: at.lap() }, self.gone(Self::SENDER_GONE, at))
    }

    /// That the stage has been let go since the last lap, and that it never will be.
    pub fn emptied(self, at: Position) -> (Phase, Differs) {
        // A new barrier counts the phase before its first as over, so the first lap does not wait.
        let earlier = Position(at.0 ^ 1);
        (Phase { barrier: self.empty(at), parity: earlier.lap() }, self.gone(Self::RECEIVERS_GONE, earlier))
    }

    fn after(self, at: Position) -> Position {
        Position(if at.stage() + 1 == self.stages() { at.lap() ^ 1 } else { at.0 + 2 })
    }

    /// The position that lies `count` stages before this one.
    pub fn before(self, at: Position, count: u32) -> Position {
        match at.stage().checked_sub(count) {
            Some(stage) => Position::new(stage, at.lap()),
            None => Position::new(at.stage() + self.stages() - count, at.lap() ^ 1),
        }
    }

    pub fn drop_sender(self, at: Position, paired: bool) {
        self.mark_gone(Self::SENDER_GONE, at, paired);
    }

    pub fn drop_receiver(self, at: Position, paired: bool) {
        self.mark_gone(Self::RECEIVERS_GONE, at, paired);
    }

    fn mark_gone(self, word: u32, at: Position, paired: bool) {
        shared::or_once(self.place().words + word, 1 << at.0);
        if paired {
            pair::or(self.place().words + word, 1 << at.0);
        }
    }

    fn gone(self, word: u32, at: Position) -> Differs {
        Differs::any(self.place().words + word, 1 << at.0)
    }
}
