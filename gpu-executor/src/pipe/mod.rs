//! Pipes: rings of stages in shared memory, filled by one task and read by one or several.

mod paired;
mod partner;
mod receiver;
mod ring;
mod sender;
mod turns;
mod value;

pub use paired::Paired;
use partner::Partner;
pub use receiver::{Receiver, Stage};
use ring::Ring;
pub use sender::{Fill, Filling, Sender, Slot, Source};
pub use turns::{Side, Turn, Turns};
pub use value::Value;

use crate::shared::{Ending, Place, Resource, Size};
use crate::{Group, Share, arch};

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

/// What a stage can hold: a [`Tile`](crate::Tile), [`Gathered`](crate::Gathered), [`Halo`](crate::Halo), [`Row`](crate::Row),
/// [`Strip`](crate::strip::Strip), [`Parcel`](crate::Parcel) or [`Value`], a tuple of these, or any of that [`Paired`].
pub trait Contents: Layout {}

impl<T: Layout> Contents for T {}

#[diagnostic::on_unimplemented(
    message = "a stage cannot hold `{Self}`",
    note = "use `Tile`, `Halo`, `Row`, `Strip`, `Value` or a tuple"
)]
pub trait Layout: 'static {
    const SIZE: Size;
    /// Whether several receivers may each have it.
    const COPY: bool;
    const PAIRED: bool = false;
    /// Whether lanes may have copied to it with no fence for the tensor cores, which each receiver must then supply.
    const UNFENCED: bool = false;
    /// Whether it holds a value with a destructor.
    const DROPS: bool = false;

    fn at(place: Place) -> Self;

    /// Drops such values.
    ///
    /// # Safety
    ///
    /// It must be filled, and nobody may take its values before or after. All warps of the task must call it.
    unsafe fn discard(&self) {}
}

impl<S: Contents, const STAGES: u32, From: Group, To: Group, const RECEIVERS: usize> Resource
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

macro_rules! tuple {
    ($($type:ident $index:tt)*) => {
        impl<$($type: Layout),*> Layout for ($($type,)*) {
            const SIZE: Size = Size::ZERO $(.plus($type::SIZE))*;
            const COPY: bool = true $(&& $type::COPY)*;
            const PAIRED: bool = false $(|| $type::PAIRED)*;
            const UNFENCED: bool = false $(|| $type::UNFENCED)*;
            const DROPS: bool = false $(|| $type::DROPS)*;

            fn at(mut place: Place) -> Self {
                ($($type::at(place.advance($type::SIZE)),)*)
            }

            unsafe fn discard(&self) {
                // SAFETY: the caller's promise.
                unsafe { $(self.$index.discard();)* }
            }
        }
    };
}

crate::message::for_tuples!(tuple);
