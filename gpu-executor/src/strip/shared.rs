//! Strips in shared memory, and the matrices that they come from.

use core::hint::select_unpredictable;
use core::marker::PhantomData;

use seq_macro::seq;

use gpu_executor::pipe::{AnyBits, Contents, Filling, Source};
use gpu_executor::raw::{LANES, Lane, Lanes, RawMatrix, block, copy, shared, tma, warp};
use gpu_executor::task::{Place, Size};
use gpu_executor::{Float, Matrix, Message, Warp};

use super::lanes;
use super::steps::{PATCH_SIDE, STEP_COLUMNS, STRIP_COLUMNS, STRIP_ROWS, lane_place};

/// From row to row. Padding would spare the banks, but a copy to a place that is not aligned to 128 bytes is 7% slower.
const PITCH: u32 = STRIP_COLUMNS * 2;

/// A matrix of `bf16` or `f16` that no task writes, and that is read in strips. The host passes it as a [`Matrix`].
///
/// It needs no tensor map, so a long list of them costs a kernel nothing at its start.
#[derive(Clone, Copy)]
pub struct StripMatrix<T>(Matrix<T>);

impl<T: Float> StripMatrix<T> {
    /// For a warp that reads a matrix in strips as well as in tiles.
    pub fn new(_: Warp, matrix: Matrix<T>) -> Self {
        let strips = Self(matrix);
        // SAFETY: a warp calls this. The matrix may have come in a request.
        unsafe { strips.arrive(true) };
        strips
    }

    /// How many rows it has.
    pub fn rows(self) -> u32 {
        self.0.rows()
    }

    /// How many columns it has.
    pub fn columns(self) -> u32 {
        self.0.columns()
    }

    /// One of its strips. The indices count strips, and whatever lies outside reads as zero.
    pub fn strip(self, row: u32, column: u32) -> GlobalStrip<T> {
        GlobalStrip {
            matrix: self.0,
            top: row.saturating_mul(STRIP_ROWS),
            left: column.saturating_mul(STRIP_COLUMNS),
            is_reused: false,
        }
    }
}

// SAFETY: the words are those of its one field.
unsafe impl<T: Float> Message for StripMatrix<T> {
    type Wire = Matrix<T>;
    const WORDS: u32 = RawMatrix::WORDS;
    const COPY: bool = true;
    const FINGERPRINT: u64 = Matrix::<T>::FINGERPRINT;

    fn encode(&self, put: &mut impl FnMut(u32)) {
        self.0.encode(put);
    }

    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Matrix::decode(next) })
    }

    unsafe fn arrive(&self, is_late: bool) {
        if is_late {
            // SAFETY: a warp calls this.
            unsafe { tma::fence_global() };
        }
    }
}

/// A strip of a [`StripMatrix`]: a [`Source`](gpu_executor::Source) for a stage.
#[derive(Clone, Copy)]
pub struct GlobalStrip<T> {
    matrix: Matrix<T>,
    top: u32,
    left: u32,
    is_reused: bool,
}

impl<T> GlobalStrip<T> {
    /// Says that other blocks read it too. Any other strip is the first thing to leave L2.
    pub fn reused(self) -> Self {
        Self { is_reused: true, ..self }
    }
}

/// 8 x 2048 elements of `bf16` or `f16` in a stage. Only those inside their matrix are copied.
pub struct Strip<T> {
    address: u32,
    /// Where the numbers of rows and columns that were copied are. Four zeros follow.
    size: u32,
    kind: PhantomData<(T, *const ())>,
}

// SAFETY: it only reads its own bytes, and only while it is borrowed.
unsafe impl<T: Float> Contents for Strip<T> {
    const SIZE: Size = {
        assert!(T::BYTES == 2, "a strip holds `bf16` or `f16`");
        Size::tiles(STRIP_ROWS * PITCH).plus(Size::words(16))
    };
    const COPY: bool = true;

    fn at(place: Place) -> Self {
        Self { address: place.tiles, size: place.words, kind: PhantomData }
    }
}

// SAFETY: whatever its words say was copied, a lane reads only the strip's own bytes.
unsafe impl<T: Float> AnyBits for Strip<T> {}

/// One row of a strip, from some column on.
#[derive(Clone, Copy)]
pub(super) struct Line {
    first: u32,
    /// How many of its elements were copied.
    len: u32,
    zeros: u32,
}

/// What was copied to a strip.
#[derive(Clone, Copy)]
pub(super) struct Copied {
    address: u32,
    zeros: u32,
    rows: u32,
    pub columns: u32,
}

impl<T> Strip<T> {
    #[inline]
    pub(super) fn copied(&self) -> Copied {
        // SAFETY: the source wrote these words, and the stage is borrowed.
        let [rows, columns] = unsafe { shared::load_two(self.size) };
        Copied { address: self.address, zeros: self.size + 8, rows, columns }
    }
}

impl Copied {
    #[inline]
    pub fn is_whole(self) -> bool {
        lanes::agreed((self.rows == STRIP_ROWS) & (self.columns == STRIP_COLUMNS))
    }

    /// Each lane's row, as the second operand of a product.
    #[inline]
    pub fn lines(self) -> Lines {
        Lines::new(|lane, column| self.line(lane_place(lane).0, column))
    }

    /// A `row` past the strip's has only zeros.
    #[inline]
    pub fn line(self, row: u32, column: u32) -> Line {
        let len = select_unpredictable(row < self.rows, self.columns.saturating_sub(column), 0);
        Line { first: self.address + row % STRIP_ROWS * PITCH + column * 2, len, zeros: self.zeros }
    }
}

impl Line {
    #[inline]
    pub fn or(self, other: Self) -> Self {
        let pick = |own, other| select_unpredictable(self.len > 0, own, other);
        Self { first: pick(self.first, other.first), len: pick(self.len, other.len), ..self }
    }
}

/// What each lane reads of one row at each of the four turns of a step.
pub(super) struct Lines {
    pub firsts: [Lanes<u32>; 4],
    lens: [Lanes<u32>; 4],
    zeros: Lanes<u32>,
}

impl Lines {
    /// `line` gives a lane's row from some column on.
    #[inline]
    pub fn new(line: impl Fn(Lane, u32) -> Line) -> Self {
        let line = |lane, turn| line(lane, lane_place(lane).1 + shared::quarter(lane, turn) * PATCH_SIDE);
        Self {
            firsts: seq!(TURN in 0..4 { [#(lanes::per_lane(|lane| line(lane, TURN).first),)*] }),
            lens: seq!(TURN in 0..4 { [#(lanes::per_lane(|lane| line(lane, TURN).len),)*] }),
            zeros: lanes::per_lane(|lane| line(lane, 0).zeros),
        }
    }

    /// The lanes' words for each MMA of a step.
    #[inline]
    pub fn load(&self, step: usize) -> [Lanes<[u32; 2]>; 4] {
        // SAFETY: each lane reads what was copied, or the zeros.
        unsafe { shared::load_quarters(&self.addresses(step, 0, |_| true), 0) }
    }

    /// With a `shift` of so many bytes, where a lane `has_row`. Otherwise they are those of the zeros.
    #[inline]
    fn addresses(&self, step: usize, shift: u32, has_row: impl Fn(Lane) -> bool) -> [Lanes<u32>; 4] {
        let column = step as u32 * STEP_COLUMNS;
        seq!(TURN in 0..4 { [#(lanes::per_lane(|lane| {
            let (first, len) = (self.firsts[TURN].at(lane), *self.lens[TURN].at(lane));
            select_unpredictable((column < len) & has_row(lane), first.wrapping_add(shift) + column * 2, *self.zeros.at(lane))
        }),)*] })
    }
}

/// Two strips, which are read by the lines of one to save registers.
pub(super) struct Both {
    strips: [Copied; 2],
    lines: Lines,
    /// Those that both have.
    pub columns: u32,
}

impl Both {
    #[inline]
    pub fn new(strips @ [upper, lower]: [Copied; 2]) -> Self {
        let columns = upper.columns.min(lower.columns);
        Self { strips, lines: Copied { rows: STRIP_ROWS, columns, ..upper }.lines(), columns }
    }

    #[inline]
    pub fn load(&self, step: usize) -> [[Lanes<[u32; 2]>; 4]; 2] {
        let load = |Copied { address, rows, .. }| {
            let shift = address.wrapping_sub(self.strips[0].address);
            // SAFETY: each lane reads a row and columns that were copied to this strip, or the zeros.
            unsafe {
                shared::load_quarters(&self.lines.addresses(step, shift, |lane| lane_place(lane).0 < rows), 0)
            }
        };
        [load(self.strips[0]), load(self.strips[1])]
    }
}

// SAFETY: it writes all that will be read, and tells `filling` of its copies.
unsafe impl<T: Float> Source<Strip<T>, Warp> for GlobalStrip<T> {
    fn fill_stage(self, strip: &Strip<T>, filling: &mut Filling) {
        let Self { matrix, top, left, is_reused } = self;
        let rows = matrix.rows().saturating_sub(top).min(STRIP_ROWS);
        let columns = matrix.columns().saturating_sub(left).min(STRIP_COLUMNS);
        let (start, stride) = (matrix.raw().locate::<T>(top, left).1, u64::from(matrix.raw().stride) * 2);
        let is_aligned = (start | if rows > 1 { stride } else { 0 }).is_multiple_of(16);
        let copied = if is_aligned { columns / 8 * 8 } else { 0 };
        filling.expect_tma(0);
        if block::is_portable() {
            // SAFETY: these elements are inside the matrix, and aligned.
            unsafe { load_by_units(strip.address, (start, stride), rows, copied * 2) };
            filling.expect_cp_async(rows * copied * 2);
        } else if (rows == STRIP_ROWS) & (copied > 0) {
            filling.expect_tma(rows * copied * 2);
            // SAFETY: as above.
            unsafe {
                tma::load_eight_rows::<PITCH>(
                    strip.address,
                    start,
                    stride,
                    copied * 2,
                    is_reused,
                    filling.barrier(),
                )
            };
        } else if copied > 0 {
            filling.expect_tma(rows * copied * 2);
            for row in 0..warp::opaque(rows) {
                let from = start + u64::from(row) * stride;
                // SAFETY: as above.
                unsafe {
                    tma::load_bytes(
                        strip.address + row * PITCH,
                        from,
                        copied * 2,
                        is_reused,
                        filling.barrier(),
                    )
                };
            }
        }
        if copied < columns {
            self.load_by_lanes(strip.address, copied..columns.next_multiple_of(8));
        }
        // SAFETY: these are the stage's words, which every lane sets alike.
        unsafe { shared::store_four(strip.size, [rows, columns, 0, 0]) };
    }
}

impl<T: Float> GlobalStrip<T> {
    /// For the columns that TMA cannot address. Each lane moves one word of each row at a time.
    fn load_by_lanes(self, to: u32, columns: core::ops::Range<u32>) {
        let last = columns.end - 2;
        for first in columns.step_by(2 * LANES as usize) {
            lanes::per_lane(|lane| {
                let column = (first + lane.index() * 2).min(last);
                let element = |row: u32, offset| {
                    // SAFETY: no task writes the matrix.
                    unsafe {
                        self.matrix.raw().load::<T>(self.top.saturating_add(row), self.left + column + offset)
                    }
                };
                let words: [u32; STRIP_ROWS as usize] =
                    core::array::from_fn(|row| element(row as u32, 0) | element(row as u32, 1) << 16);
                for (row, word) in (0..).zip(words) {
                    // SAFETY: the word is the stage's, and lanes that share it write the same.
                    unsafe { shared::store(to + row * PITCH + column * 2, word) };
                }
            });
        }
        // SAFETY: a warp calls this. It is needed since a later copy writes here.
        unsafe { tma::fence_shared() };
    }
}

/// Starts to load so many `bytes` of each row without TMA.
///
/// # Safety
///
/// They must be aligned to 16, and last until the kernel ends.
unsafe fn load_by_units(to: u32, (start, stride): (u64, u64), rows: u32, bytes: u32) {
    for first in (0..warp::opaque(bytes)).step_by(16 * LANES as usize) {
        for row in 0..warp::opaque(rows) {
            lanes::each_lane(|lane| {
                let byte = first + lane.index() * 16;
                let from = start + u64::from(row) * stride + u64::from(byte);
                if byte < bytes {
                    // SAFETY: the caller's promise.
                    unsafe { copy::load(to + row * PITCH + byte, from, None) };
                }
            });
        }
    }
}
