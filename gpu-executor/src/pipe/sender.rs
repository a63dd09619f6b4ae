//! The end of a pipe that fills stages.

use core::marker::PhantomData;

use super::Contents;
use super::partner::{Partner, mix};
use super::ring::{End, Position};
use crate::pipe::Filling;
use crate::raw::arch::{self, mbarrier, pair};
use crate::raw::probe::{self, Kind};
use crate::task::{Owned, group, wait};
use crate::{Group, Source, Task};

/// The end of a [`Pipe`](super::Pipe) that fills stages. Dropping it closes the pipe, after the stages
/// that were already filled.
pub struct Sender<S: Contents, G: Group> {
    end: End,
    kinds: PhantomData<(S, G)>,
}

impl<S: Contents, G: Group> Sender<S, G> {
    pub(super) fn new(end: End) -> Self {
        Self { end, kinds: PhantomData }
    }

    /// Waits for a free stage. Gives `None` if there never will be one, since a receiver is gone.
    ///
    /// Cancelling it loses nothing, and neither does dropping the slot: the stage stays free.
    pub fn reserve(&mut self) -> impl Task<Output = Option<Slot<'_, S, G>>> {
        self.reserve_then(|slot| slot)
    }

    /// Waits until all but the last `pending` stages that it has filled have landed. Cancelling it has no effect.
    ///
    /// Copies queue up on their way from memory, and the block's other loads wait behind them. Where the latency of
    /// those counts, a loader does well to keep no more under way than it takes to fill the bus.
    pub fn landed(&mut self, pending: u32) -> impl Task<Output = ()> {
        let ring = self.end.ring;
        // What is a whole lap behind must land before the next stage is free, anyway.
        let at = ring.before(self.end.position(), pending.min(ring.stages() - 1) + 1);
        wait::either::<G, _, _, _, _>(|| Kind::Landing, (ring, at), |(ring, at)| ring.filled(at), |_, _| ())
    }

    /// The stage that is free before anything has been sent.
    pub(crate) fn first_slot(&mut self) -> Slot<'_, S, G> {
        Slot { end: self.end, at: self.end.position(), sender: PhantomData }
    }

    pub(super) fn reserve_then<'a, T>(
        &'a mut self,
        then: impl FnOnce(Slot<'a, S, G>) -> T,
    ) -> impl Task<Output = Option<T>> {
        wait::either::<G, _, _, _, _>(
            || Kind::Room,
            (self.end, self.end.position()),
            |(end, at)| end.ring.emptied(at),
            |(end, at), free| free.then(|| then(Slot { end, at, sender: PhantomData })),
        )
    }
}

// SAFETY: it does nothing until a role has taken its share.
unsafe impl<S: Contents, G: Group> Owned for Sender<S, G> {
    type Group = G;

    unsafe fn open(&mut self, _: Self::Group) {
        self.end.open(G::WARPS);
        if S::PAIRED && group::leads(G::WARPS) {
            Partner::of(self.end.ring).open();
        }
    }
}

impl<S: Contents, G: Group> Drop for Sender<S, G> {
    fn drop(&mut self) {
        self.end.ring.drop_sender(self.end.close(), S::PAIRED);
    }
}

/// A free stage.
#[must_use = "nothing is sent until the slot is filled"]
pub struct Slot<'a, S: Contents, G: Group> {
    end: End,
    at: Position,
    sender: PhantomData<&'a mut Sender<S, G>>,
}

impl<S: Contents, G: Group> Slot<'_, S, G> {
    /// Fills the stage and sends it. Copies go on in the background: receivers get it when they land.
    pub fn fill(self, source: impl Source<S, G>) {
        let Self { end, at, .. } = self;
        // Only a warp fills a stage by copies.
        let partner = (S::PAIRED && G::WARPS == 1).then(|| Partner::of(end.ring));
        if partner.is_some() {
            // A multicast that no barrier is told of would keep both blocks from draining.
            arch::protect::<true>();
        }
        let mut filling = Filling {
            barrier: end.ring.full(at),
            may_copy: false,
            bytes: 0,
            is_unfenced: S::UNFENCED,
            unit_bytes: 0,
            partner_bytes: S::PAIRED.then_some(0),
            trail: partner.map_or(0, |partner| mix(partner.trail(), 0)),
        };
        source.fill_stage(&end.ring.contents(at), &mut filling);
        end.advance(at);
        probe::pass(Kind::Filled, filling.barrier, filling.bytes + filling.unit_bytes);
        if filling.may_copy {
            mbarrier::arrive_expect(filling.barrier, filling.bytes);
        } else {
            mbarrier::arrive(filling.barrier);
        }
        if let Some(bytes) = filling.partner_bytes {
            pair::arrive_expect(filling.barrier, bytes);
        }
        if let Some(partner) = partner {
            partner.set_trail(filling.trail);
            arch::protect::<false>();
        }
    }
}
