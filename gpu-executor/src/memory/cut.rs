//! How an output is cut into pieces, and who gets which.
//!
//! The cut is a part of the output's type, so it is the same in every block.

use core::marker::PhantomData;

use gpu_executor_abi::{Cutting, Taking};

use crate::raw::{Words, arch, header};
use crate::{Message, Plain};

/// How an [`Output`](crate::Output) is cut: [`ByRows`], [`ByTiles`], and either of those as [`Contiguous`], [`Claimed`] or [`Indexed`].
#[diagnostic::on_unimplemented(message = "`{Self}` is no way to cut an output")]
pub trait Cut: Message + Sealed {
    #[doc(hidden)]
    const PIECES: Option<Cutting>;
    /// What the host supplies, where `Whole` is for an output with no pieces.
    #[doc(hidden)]
    type Supplied<Whole: 'static, InPieces: 'static>: 'static;
}

pub trait Sealed {}

/// A [`Cut`] that deals pieces of `ROWS` x `N`.
#[diagnostic::on_unimplemented(
    message = "an output that is cut as `{Self}` gives no `pieces`",
    note = "name a cut in its type, as in `Output<T, ByRows<N>>`; one that is `Claimed` has `claim`, and one that is `Indexed` has `pick`"
)]
pub trait Dealt<const ROWS: u32, const N: u32>: Cut {
    const IS_CONTIGUOUS: bool = false;

    fn block(&self) -> u32;
}

/// The cut of an output that the kernel's body [deals](crate::Output::deal) to the tensor cores' roles.
#[derive(Clone, Copy, Plain)]
pub struct Uncut;

/// Pieces of `ROWS` whole rows, dealt to the blocks in turn. A register tile holds `N` columns of them at a time.
#[derive(Message)]
pub struct ByRows<const N: u32, const ROWS: u32 = 1>(Holder);

/// Pieces of `ROWS` x `N`, dealt to the blocks in turn, row after row. With one row, they are runs of a vector.
#[derive(Message)]
pub struct ByTiles<const ROWS: u32, const N: u32>(Holder);

/// The pieces of `C`, of which each block gets a [`share`](crate::Group::share) that follow one another.
#[derive(Message)]
pub struct Contiguous<C: Cut>(C);

/// The pieces of `C`, in their order, each to whichever block [claims](crate::Output::claim) it first.
///
/// A piece can wait for an earlier one, since a block that is running has that already.
#[derive(Message)]
pub struct Claimed<C: Cut>(pub(crate) Words, PhantomData<C>);

/// The pieces of `C`, each to the block that [picks](crate::Output::pick) it by its index.
#[derive(Message)]
pub struct Indexed<C: Cut>(
    /// A bit for each, which is set once it has been picked.
    pub(crate) Words,
    PhantomData<C>,
);

impl Sealed for Uncut {}

impl Cut for Uncut {
    const PIECES: Option<Cutting> = None;
    type Supplied<Whole: 'static, InPieces: 'static> = Whole;
}

macro_rules! cuts {
    ($([$($generics:tt)*] $type:ty: $cutting:expr;)*) => {$(
        impl<$($generics)*> Sealed for $type {}

        impl<$($generics)*> Cut for $type {
            const PIECES: Option<Cutting> = Some($cutting);
            type Supplied<Whole: 'static, InPieces: 'static> = InPieces;
        }
    )*};
}

cuts! {
    [const N: u32, const ROWS: u32] ByRows<N, ROWS>: Cutting { rows: ROWS, columns: None, taking: Taking::Dealt };
    [const ROWS: u32, const N: u32] ByTiles<ROWS, N>: Cutting { rows: ROWS, columns: Some(N), taking: Taking::Dealt };
    [C: Cut] Contiguous<C>: C::PIECES.expect("`Contiguous` takes `ByRows` or `ByTiles`");
    [C: Cut] Claimed<C>: Cutting { taking: Taking::Claimed, ..C::PIECES.expect("`Claimed` takes `ByRows` or `ByTiles`") };
    [C: Cut] Indexed<C>: Cutting { taking: Taking::Indexed, ..C::PIECES.expect("`Indexed` takes `ByRows` or `ByTiles`") };
}

impl<const N: u32, const ROWS: u32> Dealt<ROWS, N> for ByRows<N, ROWS> {
    fn block(&self) -> u32 {
        self.0.block()
    }
}

impl<const ROWS: u32, const N: u32> Dealt<ROWS, N> for ByTiles<ROWS, N> {
    fn block(&self) -> u32 {
        self.0.block()
    }
}

impl<const ROWS: u32, const N: u32, C: Dealt<ROWS, N>> Dealt<ROWS, N> for Contiguous<C> {
    const IS_CONTIGUOUS: bool = true;

    fn block(&self) -> u32 {
        self.0.block()
    }
}

/// The block whose argument this was. An output that is sent to another block takes its pieces along.
pub struct Holder(u32);

impl Holder {
    fn block(&self) -> u32 {
        if self.0 == Cutting::ANY_BLOCK { arch::block() } else { self.0 }
    }
}

// SAFETY: its first word names the same block wherever it can be decoded. Only a role can send it.
unsafe impl Message for Holder {
    type Wire = Self;
    const WORDS: u32 = Cutting::WORDS;
    const COPY: bool = false;

    fn encode(&self, put: &mut impl FnMut(u32)) {
        // The kernel's body must not learn its block, or it could deal another output differently in each.
        [if header::is_in_role() { self.block() } else { self.0 }, 0, 0].into_iter().for_each(put);
    }

    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
        Self([next(), next(), next()][0])
    }
}
