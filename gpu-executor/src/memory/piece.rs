//! The pieces of an output, each of which one task owns.

use super::cut::Dealt;
use super::region::Cover;
use super::{Claimed, Deal, Indexed, Matrix, Output, Region};
use crate::raw::arch::{self, Lanes, Update, global};
use crate::task::group;
use crate::{Group, Scalar, fmt};

/// The right to read and write a [`Region`] of an [`Output`]. What falls outside that is neither read nor written.
pub struct Piece<T, const ROWS: u32, const N: u32, G> {
    pub(crate) matrix: Matrix<T>,
    region: Region<ROWS, N, G>,
}

impl<T: Scalar, const ROWS: u32, const N: u32, G: Group> Piece<T, ROWS, N, G> {
    /// Where it lies. Load the same region of each input.
    pub fn region(&self) -> Region<ROWS, N, G> {
        self.region
    }

    /// Its whole rows as pieces of `N` columns, from left to right. Any other piece is its one chunk.
    pub fn chunks(&self) -> impl Iterator<Item = Self> + use<T, ROWS, N, G> {
        // These never leave the task, in which each element stays with one lane.
        let matrix = self.matrix;
        self.region.chunks(matrix.raw.columns).map(move |region| Self { matrix, region })
    }

    /// Reads the element at each lane's row and column, counted from its own corner. What lies outside it reads as zero.
    #[track_caller]
    pub fn gather(&self, places: Lanes<(u32, u32)>) -> Lanes<T> {
        let part = self.region.unbounded_of::<T>(self.matrix.raw);
        arch::note_caller();
        group::apart(G::WARPS, || {
            arch::per_lane(|lane| {
                let (inside, address) = part.locate::<T>(places.at(lane).0, places.at(lane).1);
                // SAFETY: the piece is this task's, whose lanes meet before and after.
                T::from_raw(unsafe { global::load_bits_if(inside, address, size_of::<T>()) })
            })
        })
    }

    /// Writes each lane's value at its row and column, if that is inside. Of lanes with one place, any may win.
    #[track_caller]
    pub fn scatter(&self, items: Lanes<Option<(u32, u32, T)>>) {
        let part = self.region.unbounded_of::<T>(self.matrix.raw);
        arch::note_caller();
        group::apart(G::WARPS, || {
            // ptxas branches around a store that may be left out.
            arch::each_lane(|lane| {
                let (row, column, value) = items.at(lane).unwrap_or((u32::MAX, 0, T::zeroed()));
                let (inside, address) = part.locate::<T>(row, column);
                // SAFETY: the piece is this task's, whose lanes meet before and after.
                unsafe { global::store_bits_if(inside, address, size_of::<T>(), value.to_raw()) };
            })
        });
    }
}

impl<T: Scalar, C: super::Cut> Output<T, C> {
    /// The pieces that this block is dealt. Outputs of as many pieces are dealt alike, so these can be [zipped](Deal::zip).
    pub fn pieces<const ROWS: u32, const N: u32, G: Group>(
        self,
        group: G,
    ) -> Deal<impl Fn(u32) -> Piece<T, ROWS, N, G>>
    where
        C: Dealt<ROWS, N>,
    {
        let Self { matrix, cut } = self;
        Cover::of(matrix.raw, by_whole_rows::<C>()).deal(
            group,
            (cut.block(), C::IS_CONTIGUOUS),
            move |region| Piece { matrix, region },
        )
    }
}

impl<T: Scalar, C: super::Cut> Output<T, Claimed<C>> {
    /// Claims one piece after another, until none is left. Which ones it gets is chance, so the pieces of a further output are
    /// [`pick`](Output::pick)ed to match.
    pub fn claim<const ROWS: u32, const N: u32, G: Group>(
        self,
        group: G,
    ) -> Claims<impl Iterator<Item = Piece<T, ROWS, N, G>>>
    where
        C: Dealt<ROWS, N>,
    {
        let (matrix, next, cover) =
            (self.matrix, self.cut.0, Cover::of(self.matrix.raw, by_whole_rows::<C>()));
        let draw = move || group::decide(G::WARPS, || next.update(0, Update::Add, 1));
        // Each block draws once past the end, and the host has left room for that.
        let tickets = core::iter::repeat_with(draw).take_while(move |&ticket| ticket < cover.count);
        Claims(tickets.map(move |ticket| Piece { matrix, region: cover.region(group, ticket) }))
    }
}

/// The pieces that a task [claims](Output::claim).
pub struct Claims<I>(I);

impl<I> Claims<I> {
    /// Does not compile. Other pieces would not match these, and some of both would never be written.
    pub fn zip(self, _: impl Zippable) -> core::iter::Empty<(I::Item, I::Item)>
    where
        I: Iterator,
    {
        core::iter::empty()
    }
}

#[diagnostic::on_unimplemented(
    message = "claimed pieces cannot be zipped: cut the other output as `Indexed`, and `pick` its pieces"
)]
pub trait Zippable {}

impl<I: Iterator> Iterator for Claims<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.0.next()
    }
}

impl<T: Scalar, C: super::Cut> Output<T, Indexed<C>> {
    /// The piece with this index, counted row after row. A negative index gives `None`.
    ///
    /// # Panics
    ///
    /// If there is no such piece, or it has been picked before in this launch.
    #[track_caller]
    pub fn pick<const ROWS: u32, const N: u32, G: Group>(
        &self,
        group: G,
        index: impl Into<i64>,
    ) -> Option<Piece<T, ROWS, N, G>>
    where
        C: Dealt<ROWS, N>,
    {
        let (index, cover) =
            (u64::try_from(index.into()).ok()?, Cover::of(self.matrix.raw, by_whole_rows::<C>()));
        fmt::assert!(
            index < cover.count.into(),
            "index {index} is outside an output of {} pieces",
            cover.count
        );
        let bit = 1 << (index % 32);
        let picked = group::decide(G::WARPS, || self.cut.0.update((index / 32) as u32, Update::Or, bit));
        fmt::assert!(
            picked & bit == 0,
            "the index {index} is repeated: each piece of an output has one writer"
        );
        Some(Piece { matrix: self.matrix, region: cover.region(group, index as u32) })
    }
}

fn by_whole_rows<C: super::Cut>() -> bool {
    const { matches!(C::PIECES, Some(gpu_executor_abi::Cutting { columns: None, .. })) }
}
