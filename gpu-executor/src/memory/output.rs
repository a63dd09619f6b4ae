//! Matrices that a kernel writes. Each tile is handed out once.

use core::marker::PhantomData;

use gpu_executor_abi::Cutting;

use super::{Cut, GlobalTile, Matrix, Pairing, TileIndex, TileOrder, Uncut};
use crate::raw::message::fingerprint;
use crate::raw::{RawMatrix, arch, header};
use crate::task::Owned;
use crate::{Element, Group, Message, Scalar, Share, Warpgroup};

/// A matrix that this kernel writes.
///
/// `C` says how it is [`Cut`] into [`pieces`](Self::pieces), each of which one task owns. Without one, the kernel's body
/// [`deal`](Self::deal)s it in the tensor cores' tiles.
pub struct Output<T: Scalar, C: Cut = Uncut> {
    pub(crate) matrix: Matrix<T>,
    pub(super) cut: C,
}

/// What the host supplies for an [`Output`] with any cut: the instances of a kernel can differ in that.
pub struct CutOutput<T>(PhantomData<T>);

// SAFETY: the words are those of its fields.
unsafe impl<T: Scalar, C: Cut> Message for Output<T, C> {
    type Wire = C::Supplied<Output<T>, CutOutput<T>>;
    const WORDS: u32 = <(Matrix<T>, C)>::WORDS;
    const COPY: bool = false;
    const FINGERPRINT: u64 = fingerprint("Output", &[<(Matrix<T>, C)>::FINGERPRINT]);
    const CUTTING: Option<Cutting> = C::PIECES;

    fn encode(&self, put: &mut impl FnMut(u32)) {
        self.matrix.encode(put);
        self.cut.encode(put);
    }

    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self { matrix: Matrix::decode(next), cut: C::decode(next) } }
    }

    unsafe fn arrive(&self, is_late: bool) {
        // SAFETY: the caller's promise.
        unsafe { self.matrix.arrive(is_late) };
    }
}

impl<T: Scalar, C: Cut> Output<T, C> {
    /// How many rows it has.
    pub fn rows(&self) -> u32 {
        self.matrix.raw.rows
    }

    /// How many columns it has.
    pub fn columns(&self) -> u32 {
        self.matrix.raw.columns
    }
}

impl<T: Element> Output<T> {
    /// A static tile scheduler: cuts the matrix into tiles of `64 * PARTS` rows and `N` columns, and deals them to the blocks.
    ///
    /// Share `i` gets rows `64 * i..64 * (i + 1)` of each of its block's tiles. The order is for roles
    /// that only need to know which tiles those are, such as a loader.
    ///
    /// # Panics
    ///
    /// In a role. Only the kernel's body is sure to make the same cut in every block.
    #[track_caller]
    #[doc(alias("scheduler"))]
    pub fn deal<G: Group, const N: u32, const PARTS: usize>(self) -> Dealt<T, N, G, PARTS> {
        self.deal_by(|order| order)
    }

    /// The same [in pairs](TileOrder::in_pairs).
    #[track_caller]
    pub fn deal_pairs<G: Group, const N: u32, const PARTS: usize>(
        self,
        pairing: Pairing,
    ) -> Dealt<T, N, G, PARTS> {
        self.deal_by(|order| order.in_pairs(pairing))
    }

    /// Gives it up, for a cut of your own on [`raw`](crate::raw). Each element must get at most one writer.
    ///
    /// # Panics
    ///
    /// In a role, as [`deal`](Self::deal) does.
    #[track_caller]
    pub fn into_raw(self) -> RawMatrix {
        header::deal_in_body();
        self.matrix.raw
    }

    #[track_caller]
    fn deal_by<G: Group, const N: u32, const PARTS: usize>(
        self,
        change: impl FnOnce(TileOrder) -> TileOrder,
    ) -> Dealt<T, N, G, PARTS> {
        header::deal_in_body();
        let (matrix, parts) = (self.matrix, PARTS as u32);
        let order = change(TileOrder::new(matrix.rows().div_ceil(64 * parts), matrix.columns().div_ceil(N)));
        let share =
            |part| OutputTiles { matrix, order, next: 0, part: part as u32, parts, group: PhantomData };
        (order, core::array::from_fn(|part| Share::new(share(part))))
    }
}

type Dealt<T, const N: u32, G, const PARTS: usize> = (TileOrder, [Share<OutputTiles<T, N, G>>; PARTS]);

/// One role's tiles of an [`Output`].
pub struct OutputTiles<T, const N: u32, G = Warpgroup> {
    matrix: Matrix<T>,
    order: TileOrder,
    next: u32,
    part: u32,
    parts: u32,
    group: PhantomData<G>,
}

impl<T, const N: u32, G> OutputTiles<T, N, G> {
    /// Which 64 rows of each of the block's tiles are this role's.
    pub fn part(&self) -> u32 {
        self.part
    }
}

// SAFETY: it has nothing to give until it is opened.
unsafe impl<T, const N: u32, G: Group> Owned for OutputTiles<T, N, G> {
    type Group = G;

    unsafe fn open(&mut self, _: Self::Group) {
        self.next = arch::block();
    }
}

impl<T: Element, const N: u32, G: Group> Iterator for OutputTiles<T, N, G> {
    type Item = OutputTile<T, N, G>;

    fn next(&mut self) -> Option<Self::Item> {
        let TileIndex { row, column } = self.order.step(&mut self.next)?;
        Some(OutputTile { place: self.matrix.tile(row * self.parts + self.part, column), group: PhantomData })
    }
}

/// The right to write 64 x `N` elements. What falls outside the matrix is not written.
pub struct OutputTile<T, const N: u32, G = Warpgroup> {
    pub(crate) place: GlobalTile<T, 64, N>,
    group: PhantomData<G>,
}

impl<T: Element, const N: u32, G: Group> OutputTile<T, N, G> {
    /// Its place among the matrix's tiles of 64 x `N`.
    pub fn index(&self) -> TileIndex {
        TileIndex { row: self.place.row / 64, column: self.place.column / N }
    }
}
