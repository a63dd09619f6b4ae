//! Work that goes to whichever block is ready for it.

use core::marker::PhantomData;

use crate::raw::Words;
use crate::raw::arch::Update;
use crate::task::group;
use crate::{Group, Message};

/// A dynamic tile scheduler: numbers from zero on, each of which one task of the grid draws. The host passes a `CountersBuffer`.
///
/// They start again only with the kernel, so they serve one sequence of [runs](Claims).
#[derive(Clone, Copy, Message)]
#[message(whole)]
#[doc(alias("scheduler"))]
pub struct Tickets(pub(crate) Words);

impl Tickets {
    /// Starts to claim items of work by them.
    pub fn claims<G: Group>(self, _: G) -> Claims<G> {
        Claims { words: self.0, held: None, passed: 0, group: PhantomData }
    }
}

/// One task's way through **runs** of items, whose lengths the kernel may work out as it goes.
///
/// Every task that draws the same [`Tickets`] must name the same lengths, in the same order. Each item then goes to exactly
/// one, and items are claimed in order: one can wait for the result of an earlier one. To have all the roles of a block follow,
/// let one claim, and send them each item through a pipe.
pub struct Claims<G> {
    words: Words,
    /// A ticket that lay past the last run.
    held: Option<u32>,
    /// The items of all earlier runs.
    passed: u32,
    group: PhantomData<G>,
}

impl<G: Group> Claims<G> {
    /// Claims an item of the present run, which has `len`, and gives its index in that. If none is left, the next
    /// call is about the next run.
    pub fn next_of(&mut self, len: u32) -> Option<u32> {
        let draw = || group::decide(G::WARPS, || self.words.update(0, Update::Add, 1));
        let ticket = self.held.take().unwrap_or_else(draw);
        let index = ticket.wrapping_sub(self.passed);
        if index >= len {
            (self.held, self.passed) = (Some(ticket), self.passed.wrapping_add(len));
        }
        (index < len).then_some(index)
    }
}
