//! Matrices that a kernel writes. Each tile is handed out once.

use core::marker::PhantomData;

use gpu_executor_abi::Cutting;

use super::{AnyOrder, Cut, EitherOrder, GlobalTile, Matrix, Pairing, RowMajor, TileIndex, TileOrder, Uncut};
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
        self.deal_by(Pairing::Apart, RowMajor)
    }

    /// The same [in pairs](TileOrder::in_pairs).
    #[track_caller]
    pub fn deal_pairs<G: Group, const N: u32, const PARTS: usize>(
        self,
        pairing: Pairing,
    ) -> Dealt<T, N, G, PARTS> {
        self.deal_by(pairing, RowMajor)
    }

    /// The same for the matrix that lies in its memory in this `order`: itself, or its transpose. A product can so have either
    /// operand on the side whose tiles are any multiple of 8.
    #[track_caller]
    pub fn deal_in_order<const N: u32, const PARTS: usize>(
        self,
        pairing: Pairing,
        order: EitherOrder,
    ) -> Dealt<T, N, Warpgroup, PARTS, EitherOrder> {
        self.deal_by(pairing, order)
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
    fn deal_by<G: Group, const N: u32, const PARTS: usize, O: AnyOrder>(
        self,
        pairing: Pairing,
        lying: O,
    ) -> Dealt<T, N, G, PARTS, O> {
        header::deal_in_body();
        let (matrix, parts) = (self.matrix, PARTS as u32);
        let (rows, columns) = if lying.is_column_major() {
            (matrix.columns(), matrix.rows())
        } else {
            (matrix.rows(), matrix.columns())
        };
        let order = TileOrder::new(rows.div_ceil(64 * parts), columns.div_ceil(N)).in_pairs(pairing);
        let share = |part| OutputTiles {
            matrix,
            lying,
            order,
            next: 0,
            part: part as u32,
            parts,
            group: PhantomData,
        };
        (order, core::array::from_fn(|part| Share::new(share(part))))
    }
}

type Dealt<T, const N: u32, G, const PARTS: usize, O = RowMajor> =
    (TileOrder, [Share<OutputTiles<T, N, G, O>>; PARTS]);

/// One role's tiles of an [`Output`].
pub struct OutputTiles<T, const N: u32, G = Warpgroup, O = RowMajor> {
    matrix: Matrix<T>,
    lying: O,
    order: TileOrder,
    next: u32,
    part: u32,
    parts: u32,
    group: PhantomData<G>,
}

impl<T, const N: u32, G, O> OutputTiles<T, N, G, O> {
    /// Which 64 rows of each of the block's tiles are this role's.
    pub fn part(&self) -> u32 {
        self.part
    }
}

// SAFETY: it has nothing to give until it is opened.
unsafe impl<T, const N: u32, G: Group, O> Owned for OutputTiles<T, N, G, O> {
    type Group = G;

    unsafe fn open(&mut self, _: Self::Group) {
        self.next = arch::block();
    }
}

impl<T: Element, const N: u32, G: Group, O: AnyOrder> Iterator for OutputTiles<T, N, G, O> {
    type Item = OutputTile<T, N, G, O>;

    fn next(&mut self) -> Option<Self::Item> {
        let TileIndex { row, column } = self.order.step(&mut self.next)?;
        Some(OutputTile {
            place: self.matrix.tile(row * self.parts + self.part, column),
            order: self.lying,
            group: PhantomData,
        })
    }
}

/// The right to write 64 x `N` elements. What falls outside the matrix is not written.
pub struct OutputTile<T, const N: u32, G = Warpgroup, O = RowMajor> {
    /// Its matrix is as it lies in memory, and its corner in the one that was dealt.
    pub(crate) place: GlobalTile<T, 64, N>,
    pub(crate) order: O,
    group: PhantomData<G>,
}

impl<T: Element, const N: u32, G: Group, O> OutputTile<T, N, G, O> {
    /// Its place among the matrix's tiles of 64 x `N`.
    pub fn index(&self) -> TileIndex {
        TileIndex { row: self.place.row / 64, column: self.place.column / N }
    }
}
