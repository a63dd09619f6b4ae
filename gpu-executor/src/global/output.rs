//! Matrices that a kernel writes. Each tile is handed out once.

use core::marker::PhantomData;

use super::store::store_box;
use super::{GlobalTile, Matrix, Pairing, Staging, TileIndex, TileOrder};
use crate::arch::{self, Corner, copy};
use crate::group::Private;
use crate::probe::{self, Kind};
use crate::shared::Owned;
use crate::{
    Columns, Contents, Element, Float, Group, Message, RegisterTile, Share, Stage, Task, Tile, Warpgroup,
    Width, group, header, task, yield_now,
};

/// A matrix that this kernel writes.
#[derive(Message)]
#[message(owned)]
pub struct Output<T: Element> {
    pub(crate) matrix: Matrix<T>,
}

impl<T: Element> Output<T> {
    /// How many rows it has.
    pub fn rows(&self) -> u32 {
        self.matrix.rows()
    }

    /// How many columns it has.
    pub fn columns(&self) -> u32 {
        self.matrix.columns()
    }

    /// Cuts the matrix into tiles of `64 * PARTS` rows and `N` columns, and deals them to the blocks.
    ///
    /// Share `i` gets rows `64 * i..64 * (i + 1)` of each of its block's tiles. The order is for roles
    /// that only need to know which tiles those are, such as a loader.
    ///
    /// # Panics
    ///
    /// In a role. Only the kernel's body is sure to make the same cut in every block.
    #[track_caller]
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

impl<T, const N: u32, G: Group> Owned for OutputTiles<T, N, G> {
    type Group = G;

    fn open(&mut self, _: Private) {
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
    pub(super) place: GlobalTile<T, 64, N>,
    group: PhantomData<G>,
}

impl<T: Element, const N: u32, G: Group> OutputTile<T, N, G> {
    /// Its place among the matrix's tiles of 64 x `N`.
    pub fn index(&self) -> TileIndex {
        TileIndex { row: self.place.row / 64, column: self.place.column / N }
    }

    /// Writes a stage here, and lets the stage go once it has been read.
    ///
    /// Other tasks of the warp run meanwhile. Cancelling it after its first poll does not stop the copy.
    #[task]
    pub async fn copy_from(self, stage: Stage<Tile<T, 64, N>>) {
        let (GlobalTile { matrix, row: top, column: left, .. }, leads) = (self.place, group::leads(G::WARPS));
        if T::BYTES == 4 {
            // Such a stage may have come by `cp.async`, which its sender did not wait for and so could not fence.
            copy::fence_shared();
        }
        stage.view().each_box(|from, row, column| {
            store_box(
                matrix,
                from,
                Corner { plane: None, row: top + row, column: left + column },
                G::WARPS,
                leads,
            )
        });
        copy::commit_stores();
        probe::store(Kind::Storing, 64 * N * T::BYTES);
        let _reading = BeingStored(Some(stage));
        yield_now().await;
    }
}

/// Keeps a stage until the copy engine has read it.
pub(super) struct BeingStored<S: Contents>(pub Option<Stage<S>>);

impl<S: Contents> Drop for BeingStored<S> {
    fn drop(&mut self) {
        copy::wait_stores_read::<0>();
        probe::store(Kind::Stored, 0);
    }
}

impl<T: Float, const N: u32> OutputTile<T, N>
where
    Columns<N>: Width,
{
    /// What the tile holds now.
    pub fn current(&self) -> impl crate::Fragment<N> {
        self.place
    }

    /// Rounds `values` to `T` and writes them here. The copy goes on in the background, and is done
    /// when the kernel is. The await never suspends; cancelling it writes nothing.
    pub fn store<const BOXES: u32>(
        self,
        staging: &mut Staging<BOXES>,
        values: RegisterTile<N>,
    ) -> impl Task<Output = ()> {
        let staging = staging.lend();
        task::at_once(move |_| {
            staging.store(self.place, None, values);
            probe::store(Kind::Store, 64 * N * T::BYTES);
        })
    }
}
