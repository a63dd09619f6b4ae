//! Two tasks that take turns.
//!
//! It is a ring of one stage that holds nothing. The first side has its turn while the stage is free, and the second while
//! that is full.

use core::marker::PhantomData;

use super::ring::{End, Position, Ring};
use crate::raw::arch::mbarrier;
use crate::raw::probe::Kind;
use crate::task::{Owned, Place, Size, wait};
use crate::{Group, Share, Shared, Task, Warpgroup};

/// Ping-pong: has two roles do some part of their work by turns.
///
/// Two warpgroups that start their products so fall out of step, and the tensor cores work for one while the other
/// does something else.
#[doc(alias("ping-pong", "pingpong"))]
pub struct Turns<G: Group = Warpgroup> {
    /// The first of them starts.
    pub sides: [Share<Side<G>>; 2],
}

impl<G: Group> Turns<G> {
    fn ring(place: Place) -> Ring {
        Ring::new(place.plus(Ring::cursors(1)), 1)
    }
}

// SAFETY: it gives out only shares, and its barriers order their accesses.
unsafe impl<G: Group> Shared for Turns<G> {
    const SIZE: Size = Ring::cursors(1).plus(Ring::size(1));

    fn at(place: Place) -> Self {
        let side =
            |index| Side { end: Self::ring(place).end(index), is_first: index == 0, group: PhantomData };
        Self { sides: [Share::new(side(0)), Share::new(side(1))] }
    }

    fn init(place: Place) {
        Self::ring(place).init(G::WARPS, G::WARPS, 1);
    }

    #[cfg(not(target_arch = "nvptx64"))]
    fn shares(place: Place) -> std::vec::Vec<(std::string::String, u32)> {
        (0..2).map(|side| (std::format!("side {side}"), Self::ring(place).end(side).cursor)).collect()
    }
}

/// One side of [`Turns`]. Once it is dropped, every turn is the other's.
pub struct Side<G: Group = Warpgroup> {
    end: End,
    is_first: bool,
    group: PhantomData<G>,
}

impl<G: Group> Side<G> {
    /// Waits for its turn. Cancelling it loses nothing.
    pub fn turn(&mut self) -> impl Task<Output = Turn<'_>> {
        wait::either::<G, _, _, _, _>(
            || Kind::Turn,
            (self.end, self.end.position(), self.is_first),
            |(end, at, is_first)| if is_first { end.ring.emptied(at) } else { end.ring.filled(at) },
            |(end, at, is_first), is_given| {
                let barrier = if is_first { end.ring.full(at) } else { end.ring.empty(at) };
                Turn { end, at, barrier: is_given.then_some(barrier), side: PhantomData }
            },
        )
    }
}

// SAFETY: it does nothing until a role has taken its share.
unsafe impl<G: Group> Owned for Side<G> {
    type Group = G;

    unsafe fn open(&mut self, _: Self::Group) {
        self.end.open(G::WARPS);
    }
}

impl<G: Group> Drop for Side<G> {
    fn drop(&mut self) {
        match self.is_first {
            true => self.end.ring.drop_sender(self.end.close(), false),
            false => self.end.ring.drop_receiver(self.end.close(), false),
        }
    }
}

/// Dropping it gives the other side its turn.
#[must_use = "the turn ends when this is dropped"]
pub struct Turn<'a> {
    end: End,
    at: Position,
    /// The other side's, unless that is gone.
    barrier: Option<u32>,
    side: PhantomData<&'a mut *const ()>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let Some(barrier) = self.barrier {
            self.end.advance(self.at);
            mbarrier::arrive(barrier);
        }
    }
}
