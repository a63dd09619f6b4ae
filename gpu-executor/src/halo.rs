//! Tiles with the elements around them, for stencils.
//!
//! TMA's boxes would bring 64 rows for each one of a halo, so the lanes copy these. Rows follow one another
//! with no swizzle, each with a margin of one unit on either side.

use core::hint::select_unpredictable;
use core::marker::PhantomData;

use gpu_executor::memory::GlobalTile;
use gpu_executor::pipe::{Contents, Filling, Source};
use gpu_executor::raw::{LANES, Lane, RawTile, copy, shared, warp};
use gpu_executor::task::{Place, Size};
use gpu_executor::{Columns, Float, LaneSafe, RegisterTile, Warp, Warpgroup, Width, unroll};

const UNIT_BYTES: u32 = 16;

/// A tile of 64 x `COLUMNS` in a stage, with enough around it for a window of `SIDE` x `SIDE` on each element.
///
/// `SIDE` is 3, 5, 7 or 9. Fill it from [`Matrix::tile`](gpu_executor::Matrix::tile). What lies outside the matrix is zero.
pub struct Halo<T, const COLUMNS: u32, const SIDE: usize> {
    address: u32,
    kinds: PhantomData<(T, *const ())>,
}

impl<T: Float, const COLUMNS: u32, const SIDE: usize> Halo<T, COLUMNS, SIDE>
where
    Columns<COLUMNS>: Width,
{
    const REACH: u32 = SIDE as u32 / 2;
    /// In elements.
    const MARGIN: u32 = UNIT_BYTES / T::BYTES;
    const ROW_BYTES: u32 = (COLUMNS + 2 * Self::MARGIN) * T::BYTES;
    const BYTES: u32 = (64 + 2 * Self::REACH) * Self::ROW_BYTES;

    /// Applies `f` to the window around each element of the tile. A window is an array of rows.
    pub fn map_windows(
        &self,
        group: Warpgroup,
        f: impl Fn([[f32; SIDE]; SIDE]) -> f32 + LaneSafe,
    ) -> RegisterTile<COLUMNS> {
        let address = self.address;
        let windows = move |top: u32, left: u32| -> [[[f32; SIDE]; SIDE]; 2] {
            // A lane's two neighbours have most of their windows in common, and it loads that as aligned pairs.
            let before = Self::REACH.next_multiple_of(2);
            let corner = address + top * Self::ROW_BYTES + (Self::MARGIN + left - before) * T::BYTES;
            let rows: [[[f32; 2]; 5]; SIDE] = unroll(|row| {
                unroll(|pair| match pair as u32 <= before {
                    // SAFETY: the window lies in the stage, which is borrowed.
                    true => unsafe {
                        load_pair::<T>(corner + row as u32 * Self::ROW_BYTES + pair as u32 * 2 * T::BYTES)
                    },
                    false => [0.0; 2],
                })
            });
            let first = (before - Self::REACH) as usize;
            unroll(|own| unroll(|row| unroll(|column| rows[row].as_flattened()[first + own + column])))
        };
        RegisterTile::from_pairs(group, windows, f)
    }

    /// The row and column of the matrix for a byte of the stage. Above the matrix and left of it they wrap around.
    #[inline]
    fn source(tile: RawTile, byte: u32) -> (u32, u32) {
        let (row, column) = (byte / Self::ROW_BYTES, byte % Self::ROW_BYTES / T::BYTES);
        ((tile.row + row).wrapping_sub(Self::REACH), (tile.column + column).wrapping_sub(Self::MARGIN))
    }

    fn load_by_units(&self, tile: RawTile) {
        for turn in 0..warp::opaque(Self::BYTES.div_ceil(LANES * UNIT_BYTES)) {
            let copy = |lane: Lane| {
                let byte = (turn * LANES + lane.index()) * UNIT_BYTES;
                let (row, column) = Self::source(tile, byte);
                let (is_inside, address) = tile.matrix.locate::<T>(row, column);
                let elements = tile.matrix.columns.wrapping_sub(column).min(Self::MARGIN);
                let bytes = select_unpredictable(is_inside, elements * T::BYTES, 0);
                if byte < Self::BYTES {
                    // SAFETY: only elements inside the matrix are read, from a multiple of 16 bytes on.
                    unsafe { copy::load(self.address + byte, address, Some(bytes)) };
                }
            };
            // SAFETY: the warp that fills the stage calls this.
            unsafe { warp::each_lane(copy) };
        }
    }

    fn load_by_words(&self, tile: RawTile) {
        // Loads come several at a time, so that their latencies overlap.
        const AT_ONCE: usize = 8;
        for turn in (0..warp::opaque(Self::BYTES.div_ceil(LANES * 4))).step_by(AT_ONCE) {
            let copy = |lane: Lane| {
                let byte =
                    |index: usize| (((turn + index as u32) * LANES + lane.index()) * 4).min(Self::BYTES - 4);
                let words: [u32; AT_ONCE] = unroll(|index| {
                    let (row, column) = Self::source(tile, byte(index));
                    // SAFETY: the surroundings of the tile may be read.
                    unsafe { tile.matrix.load_word::<T>(row, column) }
                });
                // SAFETY: the words are the stage's, and lanes that share one write the same.
                unroll::<_, AT_ONCE>(|index| unsafe {
                    shared::store(self.address + byte(index), words[index])
                });
            };
            // SAFETY: the warp that fills the stage calls this.
            unsafe { warp::per_lane(copy) };
        }
    }
}

/// Called by a lane.
///
/// # Safety
///
/// Both elements must lie in a stage that may be read.
#[inline]
unsafe fn load_pair<T: Float>(address: u32) -> [f32; 2] {
    // SAFETY: the caller's promise.
    let [first, second] = unsafe {
        if T::BYTES == 4 {
            shared::load_two(address)
        } else {
            let word = shared::load(address);
            [word, word >> 16]
        }
    };
    [T::from_word(first).widen(), T::from_word(second).widen()]
}

// SAFETY: it only reads its own bytes, and only while it is borrowed.
unsafe impl<T: Float, const COLUMNS: u32, const SIDE: usize> Contents for Halo<T, COLUMNS, SIDE>
where
    Columns<COLUMNS>: Width,
{
    const SIZE: Size = {
        assert!(matches!(SIDE, 3 | 5 | 7 | 9), "the side of a halo's window must be 3, 5, 7 or 9");
        Size::tiles(Self::BYTES)
    };
    const COPY: bool = true;

    fn at(place: Place) -> Self {
        Self { address: place.tiles, kinds: PhantomData }
    }
}

// SAFETY: it writes all that will be read, and tells `filling` of its copies.
unsafe impl<T: Float, const COLUMNS: u32, const SIDE: usize> Source<Halo<T, COLUMNS, SIDE>, Warp>
    for GlobalTile<T, 64, COLUMNS>
where
    Columns<COLUMNS>: Width,
{
    fn fill_stage(self, halo: &Halo<T, COLUMNS, SIDE>, filling: &mut Filling) {
        let tile = self.raw();
        assert!(
            tile.has_surroundings,
            "the halo reaches outside the part that was awaited, or its tile starts inside a unit of 16 bytes"
        );
        if tile.matrix.is_aligned::<T>() {
            halo.load_by_units(tile);
            filling.expect_cp_async(Halo::<T, COLUMNS, SIDE>::BYTES);
        } else {
            halo.load_by_words(tile);
        }
    }
}
