//! Views of up to four dimensions that a kernel writes. Each tile goes to the block that claims it.

use super::{Tensor, TileIndex};
use crate::raw::Words;
use crate::raw::arch::Update;
use crate::task::group;
use crate::{Element, Group, Message};

/// A [`Tensor`] that this kernel writes. It is an argument of the kernel, and cannot come in a request.
#[derive(Message)]
#[message(owned)]
pub struct TensorOutput<T: Element> {
    tensor: Tensor<T>,
    /// The next ticket, and a word that is zero until the first block says how it cuts the planes.
    words: Words,
}

impl<T: Element> TensorOutput<T> {
    /// Cuts each plane into tiles of `64 * PARTS` rows and `N` columns. Each is claimed once, by whichever task of the
    /// grid asks first, so blocks end together even where tiles differ in cost.
    ///
    /// They come in bands of a few planes, whose inputs can stay in L2, and in each from the last row to the first.
    ///
    /// # Panics
    ///
    /// If another block has named other `N` or `PARTS`.
    #[track_caller]
    pub fn claim<G: Group, const N: u32, const PARTS: usize>(
        self,
        group: G,
    ) -> impl Iterator<Item = [ClaimedTile<T, N>; PARTS]> {
        /// A band has so many tiles for each block: enough that its last ones can even out its first.
        const DEPTH: u32 = 3;
        const {
            assert!(
                matches!(N, 1..=0xffff) && matches!(PARTS, 1..=0xffff),
                "a tile has 1 to 65535 columns and parts"
            )
        };
        let (Self { tensor, words }, parts) = (self, PARTS as u32);
        let own = N << 16 | parts;
        let first = group::decide(G::WARPS, || words.update(1, Update::SwapIf(0), own));
        assert!(first == 0 || first == own, "two blocks cut one output into different tiles");
        let ([outer, inner], rows, columns) =
            (tensor.planes(), tensor.rows().div_ceil(64 * parts), tensor.columns().div_ceil(N));
        let band = (DEPTH * group.blocks()).div_ceil((rows * columns).max(1)).max(1);
        let count = outer * inner * rows * columns;
        let tickets =
            core::iter::repeat_with(move || group::decide(G::WARPS, || words.update(0, Update::Add, 1)));
        tickets.take_while(move |&index| index < count).map(move |index| {
            // Counted from the end, so that the last band is a whole one.
            let (number, column) =
                ((count - 1 - index) / columns.max(1), (count - 1 - index) % columns.max(1));
            let first = number / (band * rows).max(1) * band;
            let (within, width) = (number - first * rows, (outer * inner - first).min(band).max(1));
            let (plane, row) = (first + within % width, within / width);
            let plane = [plane / inner.max(1), plane % inner.max(1)];
            core::array::from_fn(|part| ClaimedTile {
                tensor,
                plane,
                index: TileIndex { row: row * parts + part as u32, column },
            })
        })
    }
}

/// The right to write 64 x `N` elements of a [`TensorOutput`]. What falls outside its plane is not written.
///
/// The loader that has claimed it sends it to the warpgroup that computes it.
#[derive(Message)]
#[message(owned)]
pub struct ClaimedTile<T: Element, const N: u32> {
    pub(crate) tensor: Tensor<T>,
    pub(crate) plane: [u32; 2],
    pub(crate) index: TileIndex,
}

impl<T: Element, const N: u32> ClaimedTile<T, N> {
    /// Its plane.
    pub fn plane(&self) -> [u32; 2] {
        self.plane
    }

    /// Its place among that plane's tiles of 64 x `N`.
    pub fn index(&self) -> TileIndex {
        self.index
    }
}
