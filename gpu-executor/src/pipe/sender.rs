//! The end of a pipe that fills stages.

use core::marker::PhantomData;

use super::Contents;
use super::partner::{Partner, mix};
use super::ring::{End, Position};
use crate::arch::{mbarrier, pair};
use crate::group::Private;
use crate::probe::{self, Kind};
use crate::shared::Owned;
use crate::{Group, Task, group, wait};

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

impl<S: Contents, G: Group> Owned for Sender<S, G> {
    type Group = G;

    fn open(&mut self, _: Private) {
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
        let mut filling = Filling {
            barrier: end.ring.full(at),
            may_copy: false,
            bytes: 0,
            unit_bytes: 0,
            partner_bytes: S::PAIRED.then_some(0),
            trail: partner.map_or(0, |partner| mix(partner.trail(), 0)),
        };
        source.fill(&end.ring.contents(at), &mut filling);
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
        }
    }
}

/// What a `G` can fill a stage of `S` from.
///
/// | Stage | Source |
/// |---|---|
/// | [`Tile`](crate::Tile) | a [`GlobalTile`](crate::GlobalTile) or [`TensorTile`](crate::TensorTile), by a warp; a [`RegisterTile`](crate::RegisterTile), by a warpgroup |
/// | [`Gathered`](crate::Gathered) | a [`PickedTile`](crate::PickedTile) or [`GlobalTile`](crate::GlobalTile), by a warp |
/// | [`Halo`](crate::Halo) | a [`GlobalTile`](crate::GlobalTile), by a warp |
/// | [`Row`](crate::Row) | a [`Run`](crate::Run) of a slice, by a warp |
/// | [`Strip`](crate::strip::Strip) | a [`GlobalStrip`](crate::strip::GlobalStrip), by a warp |
/// | [`Value<T>`](super::Value) | a `T` |
/// | A tuple | a tuple of sources |
/// | [`Paired<S>`](super::Paired) | what fills an `S` |
pub trait Source<S, G>: Fill<S, G> {}

impl<S, G, T: Fill<S, G>> Source<S, G> for T {}

#[diagnostic::on_unimplemented(message = "a `{G}` cannot fill a stage of `{S}` from `{Self}`")]
pub trait Fill<S, G> {
    fn fill(self, contents: &S, filling: &mut Filling);
}

/// The barrier that a stage's copies report to, and how many bytes they will bring.
pub struct Filling {
    pub(crate) barrier: u32,
    /// Whether there can be any. Unlike their number, the compiler knows this.
    pub(crate) may_copy: bool,
    pub(crate) bytes: u32,
    /// Those of the copies that it counts in another way.
    pub(crate) unit_bytes: u32,
    /// In a paired pipe, those that go to the other block.
    pub(crate) partner_bytes: Option<u32>,
    trail: u32,
}

impl Filling {
    /// Notes what tells a tile that both blocks of a pair load from every other.
    #[inline]
    pub(crate) fn note_shared(&mut self, tile: [u32; 4]) {
        self.trail = tile.into_iter().fold(self.trail, mix);
    }
}

macro_rules! tuple {
    ($($stage:ident $source:ident $index:tt)*) => {
        impl<G, $($stage, $source: Fill<$stage, G>),*> Fill<($($stage,)*), G> for ($($source,)*) {
            fn fill(self, contents: &($($stage,)*), filling: &mut Filling) {
                $(self.$index.fill(&contents.$index, filling);)*
            }
        }
    };
}

tuple!(S0 F0 0 S1 F1 1);
tuple!(S0 F0 0 S1 F1 1 S2 F2 2);
tuple!(S0 F0 0 S1 F1 1 S2 F2 2 S3 F3 3);
