//! Views of up to four dimensions that a kernel writes. Each tile goes to the block that claims it.

use core::ops::Range;

use super::{Slice, Tensor, TileIndex};
use crate::raw::arch::{self, Update};
use crate::raw::{RawSlice, Words};
use crate::task::group;
use crate::{Element, Group, Message, fmt};

/// A band has so many tiles for each block: enough that its last ones can even out its first.
const BAND_DEPTH: u32 = 3;

/// A [`Tensor`] that this kernel writes. It is an argument of the kernel, and cannot come in a request.
#[derive(Message)]
#[message(owned)]
pub struct TensorOutput<T: Element> {
    tensor: Tensor<T>,
    /// The next ticket, and four words that are zero until the first block says how it cuts the planes.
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
        self.claim_in_runs(group, Slice::over(RawSlice { address: 0, rows: 0, columns: 0 }))
    }

    /// The same where the rows are **runs** that share no tile, such as sequences of different lengths. Run `i` is the rows
    /// `starts[i]..starts[i + 1]` of every plane. With no `starts` at all, one run has every row.
    ///
    /// # Panics
    ///
    /// If they fall, or pass the last row, or another block has named another slice.
    #[track_caller]
    pub fn claim_in_runs<G: Group, const N: u32, const PARTS: usize>(
        self,
        group: G,
        starts: Slice<u32>,
    ) -> impl Iterator<Item = [ClaimedTile<T, N>; PARTS]> {
        const {
            assert!(
                matches!(N, 1..=0xffff) && matches!(PARTS, 1..=0xffff),
                "a tile has 1 to 65535 columns and parts"
            )
        };
        let (Self { tensor, words }, parts) = (self, PARTS as u32);
        agree::<G>(words, N << 16 | parts, starts.raw);
        let rows_of = move |run: u32| {
            if starts.is_empty() {
                return (run == 0).then_some((0, tensor.rows()));
            }
            let [first, end] = [run, run + 1].map(|index| starts.raw.load::<u32>(index));
            (run + 1 < starts.len()).then(|| {
                fmt::assert!(
                    first <= end && end <= tensor.rows(),
                    "a run cannot have the rows {first}..{end} of {}: the starts must rise, and lie inside",
                    tensor.rows()
                );
                (first, end)
            })
        };
        let ([outer, inner], columns, mut run, mut passed) =
            (tensor.planes(), tensor.columns().div_ceil(N), 0, 0);
        core::iter::from_fn(move || {
            let ticket = group::decide(G::WARPS, || words.update(0, Update::Add, 1));
            // Each block looks at every run up to its own, so none has a tile unless all before it rise.
            loop {
                let (first, end) = rows_of(run)?;
                let tiles = [outer * inner, (end - first).div_ceil(64 * parts), columns];
                let count = (tiles[0] * tiles[1]).saturating_mul(columns);
                if ticket - passed < count {
                    // Counted from the end, so that the last band is a whole one.
                    let [plane, row, column] = in_bands(count - 1 - (ticket - passed), tiles, group.blocks());
                    return Some(core::array::from_fn(|part| ClaimedTile {
                        tensor,
                        plane: [plane / inner.max(1), plane % inner.max(1)],
                        index: TileIndex { row: row * parts + part as u32, column },
                        run: [run, first, end],
                    }));
                }
                (run, passed) = (run + 1, passed + count);
            }
        })
        // Or tickets could be drawn until their count wraps.
        .fuse()
    }
}

/// Panics unless every block so far has named the same.
#[track_caller]
fn agree<G: Group>(words: Words, sides: u32, starts: RawSlice) {
    let (low, high, len) =
        (starts.address as u32 | 1, (starts.address >> 32) as u32 + 1, starts.len().saturating_add(1));
    let differ = group::decide(G::WARPS, || {
        arch::ballot(arch::each_lane(|lane| {
            let index = lane.index();
            let own = if index < 2 { [sides, len] } else { [low, high] };
            let own = if index % 2 == 0 { own[0] } else { own[1] };
            let first = words.update_if(index < 4, 1 + index, Update::SwapIf(0), own);
            (first != 0) & (first != own)
        }))
    });
    assert!(differ == 0, "two blocks cut one output into different tiles");
}

/// The plane, row and column of a tile by its `number`, among so many of each.
fn in_bands(number: u32, [planes, rows, columns]: [u32; 3], blocks: u32) -> [u32; 3] {
    let band = (BAND_DEPTH * blocks).div_ceil((rows * columns).max(1)).max(1);
    let (number, column) = (number / columns.max(1), number % columns.max(1));
    let first = number / (band * rows).max(1) * band;
    let (within, width) = (number - first * rows, (planes - first).min(band).max(1));
    [first + within % width, within / width, column]
}

/// The right to write 64 x `N` elements of a [`TensorOutput`]. What falls outside its plane or its run is not written.
///
/// The loader that has claimed it sends it to the warpgroup that computes it.
#[derive(Message)]
#[message(owned)]
pub struct ClaimedTile<T: Element, const N: u32> {
    pub(crate) tensor: Tensor<T>,
    pub(crate) plane: [u32; 2],
    pub(crate) index: TileIndex,
    /// Its number, its first row, and the one past its last.
    run: [u32; 3],
}

impl<T: Element, const N: u32> ClaimedTile<T, N> {
    /// Its plane.
    pub fn plane(&self) -> [u32; 2] {
        self.plane
    }

    /// The number of its run, and the rows of that.
    pub fn run(&self) -> (u32, Range<u32>) {
        (self.run[0], self.run[1]..self.run[2])
    }

    /// Its place among the tiles of 64 x `N` of that run, in its plane.
    pub fn index(&self) -> TileIndex {
        self.index
    }
}
