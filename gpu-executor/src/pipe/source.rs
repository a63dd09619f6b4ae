//! What fills a stage.

use super::partner::mix;
use crate::raw::arch::copy;

/// What a `G` can fill a stage of `S` from.
///
/// | Stage | Source |
/// |---|---|
/// | [`Tile`](crate::Tile) | a [`GlobalTile`](crate::GlobalTile) or [`TensorTile`](crate::TensorTile), or an array of either that lie one below the other, by a warp; a [`RegisterTile`](crate::RegisterTile), by a warpgroup |
/// | [`Gathered`](crate::Gathered) | a [`PickedTile`](crate::PickedTile) or [`GlobalTile`](crate::GlobalTile), or an array of tiles, by a warp |
/// | [`Halo`](crate::Halo) | a [`GlobalTile`](crate::GlobalTile), by a warp |
/// | [`Row`](crate::Row) | a [`Run`](crate::Run) of a slice, by a warp |
/// | [`Strip`](crate::strip::Strip) | a [`GlobalStrip`](crate::strip::GlobalStrip), by a warp |
/// | [`SharedArray`](crate::SharedArray) | its [`Items`](crate::memory::Items) |
/// | [`Value<T>`](super::Value) | a `T` |
/// | A tuple | a tuple of sources |
/// | [`Paired<S>`](super::Paired) | what fills an `S` |
///
/// # Safety
///
/// It must write all that the stage's readers will read, and nothing outside the stage. Every copy that it starts must be
/// told to the [`Filling`], and only a [`Warp`](crate::Warp) may start one.
#[diagnostic::on_unimplemented(message = "a `{G}` cannot fill a stage of `{S}` from `{Self}`")]
pub unsafe trait Source<S, G> {
    /// Writes the stage, or starts copies to it. All warps of the sending task call it, and arrive at its barrier afterwards.
    fn fill_stage(self, contents: &S, filling: &mut Filling);
}

/// The barrier that a stage's copies report to, and how many bytes they will bring.
pub struct Filling {
    pub(crate) barrier: u32,
    /// Whether there can be any. Unlike their number, the compiler knows this.
    pub(crate) may_copy: bool,
    pub(crate) bytes: u32,
    /// Whether the receivers supply the fence that the lanes' copies need.
    pub(crate) is_unfenced: bool,
    /// Those of the copies that it counts in another way.
    pub(crate) unit_bytes: u32,
    /// In a paired pipe, those that go to the other block.
    pub(crate) partner_bytes: Option<u32>,
    pub(super) trail: u32,
}

impl Filling {
    /// The offset of the stage's `mbarrier`, for TMA's copies.
    #[inline]
    pub fn barrier(&self) -> u32 {
        self.barrier
    }

    /// Holds the stage back until TMA has delivered so many more bytes to [`barrier`](Self::barrier).
    #[inline]
    pub fn expect_tma(&mut self, bytes: u32) {
        (self.may_copy, self.bytes) = (true, self.bytes + bytes);
    }

    /// Holds it back until each `cp.async` that the lanes have started has landed. `bytes` is only for timelines.
    #[inline]
    pub fn expect_cp_async(&mut self, bytes: u32) {
        copy::hold_for_units(self.barrier);
        self.unit_bytes += bytes;
    }

    /// Notes what tells a tile that both blocks of a cluster load from every other.
    #[inline]
    pub(crate) fn note_shared(&mut self, tile: [u32; 4]) {
        self.trail = tile.into_iter().fold(self.trail, mix);
    }
}

macro_rules! tuple {
    ($($stage:ident $source:ident $index:tt)*) => {
        // SAFETY: it writes all that will be read, and tells `filling` of its copies.
        unsafe impl<G, $($stage, $source: Source<$stage, G>),*> Source<($($stage,)*), G> for ($($source,)*) {
            fn fill_stage(self, contents: &($($stage,)*), filling: &mut Filling) {
                $(self.$index.fill_stage(&contents.$index, filling);)*
            }
        }
    };
}

tuple!(S0 F0 0 S1 F1 1);
tuple!(S0 F0 0 S1 F1 1 S2 F2 2);
tuple!(S0 F0 0 S1 F1 1 S2 F2 2 S3 F3 3);
