//! Pipes: rings of stages in shared memory, filled by one task and read by one or several.
//!
//! [`Contents`] is the trait for a kind of stage, and [`Source`] for what fills one. Both are open.

mod any;
mod array;
mod contents;
mod gather;
mod load;
pub(crate) mod oneshot;
mod paired;
mod partner;
mod receiver;
mod ring;
mod row;
mod sender;
mod source;
mod turns;
pub(crate) mod unload;
mod value;

pub use any::{AnyBits, AnyStage};
pub use contents::Contents;
pub use gather::{Gathered, Picked, PickedTile};
pub use paired::Paired;
use partner::Partner;
pub use receiver::{Receiver, Stage};
use ring::Ring;
pub use row::Row;
pub use sender::{Sender, Slot};
pub use source::{Filling, Source};
pub use turns::{Side, Turn, Turns};
pub use value::Value;

use crate::raw::arch;
use crate::task::shared::Ending;
use crate::task::{Place, Size};
use crate::{Group, Share, Shared};

/// A ring of `STAGES` stages that hold an `S` each, from a `From` role to `RECEIVERS` roles of kind `To`.
///
/// Every receiver gets every stage, in order, and a stage is free again once all have dropped it. The
/// pipe closes when the sender is dropped, or any receiver.
pub struct Pipe<S: Contents, const STAGES: u32, From: Group, To: Group, const RECEIVERS: usize = 1> {
    /// The end that fills stages.
    pub sender: Share<Sender<S, From>>,
    /// The ends that read them.
    pub receivers: [Share<Receiver<S, To>>; RECEIVERS],
}

// SAFETY: it gives out only shares, and its barriers order their accesses.
unsafe impl<S: Contents, const STAGES: u32, From: Group, To: Group, const RECEIVERS: usize> Shared
    for Pipe<S, STAGES, From, To, RECEIVERS>
{
    const SIZE: Size = {
        assert!(STAGES >= 1 && STAGES <= Ring::MAX_STAGES, "a pipe has 1 to 16 stages");
        assert!(RECEIVERS >= 1, "a pipe needs a receiver");
        assert!(RECEIVERS == 1 || S::COPY, "a value that cannot be copied can have only one receiver");
        Ring::cursors(RECEIVERS as u32).plus(Ring::size(STAGES)).plus(S::SIZE.times(STAGES))
    };
    const PAIRED: bool = S::PAIRED;
    const DROPS: bool = S::DROPS;

    fn at(place: Place) -> Self {
        let ring = Self::ring(place);
        Self {
            sender: Share::new(Sender::new(ring.end(0))),
            receivers: core::array::from_fn(|index| Share::new(Receiver::new(ring.end(1 + index as u32)))),
        }
    }

    fn init(place: Place) {
        let blocks = 1 + u32::from(S::PAIRED && !arch::is_portable());
        Self::ring(place).init(From::WARPS * blocks, To::WARPS * blocks, RECEIVERS as u32);
    }

    #[inline(always)]
    fn end(place: Place, step: Ending) {
        let (ring, is_paired) = (Self::ring(place), S::PAIRED && !arch::is_portable());
        match step {
            Ending::Tell if is_paired => Partner::of(ring).tell(),
            Ending::Check if is_paired => Partner::of(ring).check(),
            Ending::Discard if S::DROPS => {
                // SAFETY: the one receiver has not had these stages, and never will.
                ring.each_unreceived(|at| unsafe { ring.contents::<S>(at).discard() })
            }
            // A warpgroup fills stages with no copy.
            Ending::Drain if From::WARPS == 1 => ring.drain(is_paired.then(|| Partner::of(ring).position())),
            _ => {}
        }
    }

    #[cfg(not(target_arch = "nvptx64"))]
    fn shares(place: Place) -> std::vec::Vec<(std::string::String, u32)> {
        let name = |end| match end {
            0 => "the sender".into(),
            _ if RECEIVERS == 1 => "the receiver".into(),
            _ => std::format!("receiver {}", end - 1),
        };
        (0..=RECEIVERS as u32).map(|end| (name(end), Self::ring(place).end(end).cursor)).collect()
    }
}

impl<S: Contents, const STAGES: u32, From: Group, To: Group, const RECEIVERS: usize>
    Pipe<S, STAGES, From, To, RECEIVERS>
{
    fn ring(place: Place) -> Ring {
        Ring::new(place.plus(Ring::cursors(RECEIVERS as u32)), STAGES)
    }
}
