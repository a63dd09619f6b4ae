//! Copies from a stage to global memory.

use gpu_executor_macros::task;

use crate::memory::store::store_box;
use crate::raw::arch::{Corner, copy};
use crate::raw::probe::{self, Kind};
use crate::task::group;
use crate::{Contents, Element, GlobalTile, Group, OutputTile, Stage, Tile, yield_now};

impl<T: Element, const N: u32, G: Group> OutputTile<T, N, G> {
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

/// Keeps a stage until TMA has read it.
pub(crate) struct BeingStored<S: Contents>(pub Option<Stage<S>>);

impl<S: Contents> Drop for BeingStored<S> {
    fn drop(&mut self) {
        copy::wait_stores_read::<0>();
        probe::store(Kind::Stored, 0);
    }
}
