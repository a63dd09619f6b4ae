//! Which lane holds which values of a register tile.

use core::marker::PhantomData;
use core::mem::MaybeUninit;

use crate::raw::arch::wgmma::Registers;
use crate::raw::arch::{self, Lane, Lanes};
use crate::{Group, Warpgroup};

/// The most values of a tile that a lane holds, and the most rows that it has a part in.
const MAX_VALUES: usize = 128;
const MAX_SLOTS: usize = MAX_VALUES / RUN as usize;
/// So many neighbours in a row of a [`Dense`] tile are in one lane.
pub(super) const RUN: u32 = 8;

/// The layout of the tensor cores' sums: 64 rows, in a warpgroup.
///
/// Each warp holds 16 rows. In every block of 8 columns, lane `l` holds two pairs of neighbours: in
/// rows `l / 4` and `l / 4 + 8`, from column `l % 4 * 2`.
#[derive(Clone, Copy)]
pub struct Mma;

/// The layout of a tile from global memory: row after row, in runs of 8 values that go to the lanes of a `G` in turn.
///
/// `N` is a power of two from 8 on, or a multiple of 8 values for each lane. A lane holds at most 128.
#[derive(Clone, Copy)]
pub struct Dense<const ROWS: u32, const N: u32, G>(PhantomData<G>);

/// How the rows of a register tile lie: [`Mma`] or [`Dense`].
pub trait RowLayout: Rows {}

impl<L: Rows> RowLayout for L {}

/// A [`RowLayout`] for rows of `N` values.
pub trait Layout<const N: u32>: RowLayout + Values<N> {}

impl<const N: u32, L: Values<N>> Layout<N> for L {}

/// Each row that a lane has a part in has a **slot** there.
pub trait Rows: Copy + 'static {
    type Group: Group;
    /// A value for each slot.
    type Slots<T: Copy>: Array<T>;
    /// How many of its rows and columns are no padding, unless that is all of them.
    type Extent: Extent;
    const ROWS: u32;
    /// How many neighbouring lanes share a row.
    const ACROSS: u32;
    /// Whether it has one row, of which the lanes past the first [`ACROSS`](Self::ACROSS) hold copies.
    const HAS_COPIES: bool = Self::ROWS == 1 && Self::ACROSS < Self::Group::LANES;

    /// Whether some lanes have a slot for a row below its last.
    const HAS_SPARE_ROWS: bool =
        Self::ROWS > 1 && !(Self::ROWS * Self::ACROSS).is_multiple_of(Self::Group::LANES);

    /// The row that a user's closure is told, which the tile has.
    #[inline]
    fn told(row: u32) -> u32 {
        if Self::HAS_SPARE_ROWS { row.min(Self::ROWS - 1) } else { row }
    }

    /// The lane's index in its task.
    fn thread(lane: Lane) -> u32;
    fn row(thread: u32, slot: usize) -> u32;
    /// Unrolled, as are the others: a variable index would put the values in memory.
    fn each_slot(f: impl FnMut(usize));
}

/// A lane holds pairs of neighbours. `nth` counts those in one of its rows, from the left.
pub trait Values<const N: u32>: Rows {
    type Values<T: Copy>: Array<T>;
    /// How many pairs of a lane lie side by side.
    const ABREAST: usize;

    fn column(thread: u32, nth: usize) -> u32;
    /// Of the pair's first value.
    fn index(slot: usize, nth: usize) -> usize;
    fn each_nth(f: impl FnMut(usize));
}

impl Rows for Mma {
    type Group = Warpgroup;
    type Slots<T: Copy> = [Lanes<T>; 2];
    type Extent = ();
    const ROWS: u32 = 64;
    const ACROSS: u32 = 4;

    #[inline]
    fn thread(lane: Lane) -> u32 {
        lane.in_warpgroup()
    }

    #[inline]
    fn row(thread: u32, slot: usize) -> u32 {
        thread / 32 * 16 + thread % 32 / 4 + slot as u32 * 8
    }

    #[inline(always)]
    fn each_slot(mut f: impl FnMut(usize)) {
        f(0);
        f(1);
    }
}

impl<const N: u32> Values<N> for Mma
where
    Columns<N>: Width,
{
    type Values<T: Copy> = <Columns<N> as Sizes>::Values<T>;
    const ABREAST: usize = 1;

    #[inline]
    fn column(thread: u32, nth: usize) -> u32 {
        thread % 4 * 2 + nth as u32 * 8
    }

    #[inline]
    fn index(slot: usize, nth: usize) -> usize {
        nth * 4 + slot * 2
    }

    #[inline(always)]
    fn each_nth(f: impl FnMut(usize)) {
        RegistersOf::<N>::each_block(f);
    }
}

/// Calls `$f` with each number below `$count`, which is a constant of at most `$most`.
macro_rules! repeat {
    ($f:ident, $count:expr, $most:tt) => {
        #[cfg(target_arch = "nvptx64")]
        seq_macro::seq!(INDEX in 0..$most {
            if const { INDEX < $count } {
                $f(INDEX);
            }
        });
        #[cfg(not(target_arch = "nvptx64"))]
        (0..$count).for_each(&mut $f);
    };
}

impl<const ROWS: u32, const N: u32, G: Group> Dense<ROWS, N, G> {
    /// How many rows the lanes hold side by side.
    pub(super) const DOWN: u32 = G::LANES / Self::ACROSS;
    const RUNS: usize = Self::PAIRS / 4;
    const PAIRS: usize = (N / Self::ACROSS / 2) as usize;
    const SLOTS: usize = ROWS.div_ceil(Self::DOWN) as usize;

    /// Counts a lane's runs in one row.
    #[inline(always)]
    pub(super) fn each_run(mut f: impl FnMut(usize)) {
        repeat!(f, Self::RUNS, 16);
    }
}

impl<const ROWS: u32, const N: u32, G: Group> Rows for Dense<ROWS, N, G> {
    type Group = G;
    type Slots<T: Copy> = MaybeUninit<[Lanes<T>; MAX_SLOTS]>;
    type Extent = (u32, u32);
    const ROWS: u32 = ROWS;
    const ACROSS: u32 = {
        let step = G::LANES * RUN;
        const_panic::concat_assert!(
            ROWS > 0 && N >= RUN && (N.is_power_of_two() || N.is_multiple_of(step)),
            "a register tile cannot be ",
            ROWS,
            " x ",
            N,
            ": it needs a row, whose length is a power of two from 8 on, or a multiple of ",
            step,
            ". A narrower piece of an output has `fill` and `store_column`"
        );
        const_panic::concat_assert!(
            ROWS as u64 * N as u64 <= G::LANES as u64 * MAX_VALUES as u64,
            "a tile of ",
            ROWS,
            " x ",
            N,
            " does not fit the registers of ",
            G::LANES,
            " lanes, which hold ",
            MAX_VALUES,
            " values each: go through it in chunks"
        );
        if N < step { N / RUN } else { G::LANES }
    };

    #[inline]
    fn thread(lane: Lane) -> u32 {
        if G::WARPS == 1 { lane.index() } else { lane.in_warpgroup() }
    }

    #[inline]
    fn row(thread: u32, slot: usize) -> u32 {
        if ROWS == 1 { 0 } else { slot as u32 * Self::DOWN + thread % G::LANES / Self::ACROSS }
    }

    #[inline(always)]
    fn each_slot(mut f: impl FnMut(usize)) {
        repeat!(f, Self::SLOTS, 16);
    }
}

impl<const ROWS: u32, const N: u32, G: Group> Values<N> for Dense<ROWS, N, G> {
    type Values<T: Copy> = MaybeUninit<[Lanes<T>; MAX_VALUES]>;
    const ABREAST: usize = RUN as usize / 2;

    #[inline]
    fn column(thread: u32, nth: usize) -> u32 {
        (nth as u32 / 4 * Self::ACROSS + thread % Self::ACROSS) * RUN + nth as u32 % 4 * 2
    }

    #[inline]
    fn index(slot: usize, nth: usize) -> usize {
        (slot * Self::PAIRS + nth) * 2
    }

    #[inline(always)]
    fn each_nth(mut f: impl FnMut(usize)) {
        repeat!(f, Self::PAIRS, 64);
    }
}

pub trait Extent: Copy {
    const PADS: bool;

    fn new(rows: u32, columns: u32) -> Self;
    /// Its rows and columns.
    fn get(self) -> (u32, u32);

    #[inline]
    fn has(self, at: Pair) -> bool {
        let (rows, columns) = self.get();
        // The offset is a constant, whereas each column would take a register. LLVM would make two comparisons of this, and
        // each value would pay for a second selection.
        !Self::PADS
            || at.offset < arch::opaque(if at.row < rows { columns.saturating_sub(at.start) } else { 0 })
    }
}

impl Extent for () {
    const PADS: bool = false;

    fn new(_: u32, _: u32) {}

    fn get(self) -> (u32, u32) {
        (u32::MAX, u32::MAX)
    }
}

impl Extent for (u32, u32) {
    const PADS: bool = true;

    fn new(rows: u32, columns: u32) -> Self {
        (rows, columns)
    }

    fn get(self) -> (u32, u32) {
        self
    }
}

/// Two neighbours in a row that one lane holds.
#[derive(Clone, Copy)]
pub struct Pair {
    pub(super) lane: Lane,
    pub(super) slot: usize,
    pub(super) nth: usize,
    /// The register of the first.
    pub(crate) index: usize,
    pub(crate) row: u32,
    pub(crate) column: u32,
    /// The two parts of that: the lane's first column, and what is the same in all lanes.
    pub(super) start: u32,
    pub(super) offset: u32,
}

impl Pair {
    #[inline]
    pub(super) fn of<const N: u32, L: Values<N>>(lane: Lane, thread: u32, slot: usize, nth: usize) -> Self {
        let (row, start, offset) = (L::row(thread, slot), L::column(thread, 0), L::column(0, nth));
        Self { lane, slot, nth, index: L::index(slot, nth), row, column: start + offset, start, offset }
    }

    /// So many values further, in the same run of neighbours.
    #[inline]
    pub(super) fn right(self, by: usize) -> Self {
        Self {
            index: self.index + by,
            column: self.column + by as u32,
            offset: self.offset + by as u32,
            ..self
        }
    }

    /// Calls `f` with each of a lane's pairs.
    #[inline(always)]
    pub(super) fn each<const N: u32, L: Values<N>>(lane: Lane, mut f: impl FnMut(Self)) {
        let thread = L::thread(lane);
        L::each_nth(|nth| L::each_slot(|slot| f(Self::of::<N, L>(lane, thread, slot, nth))));
    }

    /// Its row in a source of this many rows.
    #[inline]
    pub(crate) fn row_among<const ROWS: u32, L: Rows>(self) -> u32 {
        const {
            assert!(
                ROWS == L::ROWS || ROWS == 1,
                "a register tile is read from as many rows as it has, or from one"
            )
        };
        self.row % ROWS
    }
}

/// Registers. A layout uses as many as it needs from the start, and gives each of those a value before any is read.
///
/// # Safety
///
/// It must be laid out as `[Lanes<T>; LEN]`, and be valid once a layout has done so.
pub unsafe trait Array<T: Copy>: Copy {
    const LEN: usize;

    /// `fill` runs in each lane, and may branch there.
    #[inline(always)]
    fn build(mut fill: impl FnMut(Lane, &mut Unwritten<T>)) -> Self {
        let mut all = MaybeUninit::<Self>::uninit();
        // SAFETY: it is such an array, and need hold nothing yet.
        let registers = unsafe { core::slice::from_raw_parts_mut(all.as_mut_ptr().cast(), Self::LEN) };
        arch::each_lane(|lane| fill(lane, registers));
        // SAFETY: each lane has written all that the layout uses.
        unsafe { all.assume_init() }
    }

    #[inline(always)]
    fn get(&self, index: usize) -> &Lanes<T> {
        assert!(index < Self::LEN);
        // SAFETY: it is inside, and a layout names only those that it has written.
        unsafe { &*core::ptr::from_ref(self).cast::<Lanes<T>>().add(index) }
    }

    #[inline(always)]
    fn get_mut(&mut self, index: usize) -> &mut Lanes<T> {
        assert!(index < Self::LEN);
        // SAFETY: as in `get`.
        unsafe { &mut *core::ptr::from_mut(self).cast::<Lanes<T>>().add(index) }
    }
}

pub type Unwritten<T> = [Lanes<MaybeUninit<T>>];

// SAFETY: the layouts that have these use all of them.
unsafe impl<T: Copy, const LEN: usize> Array<T> for [Lanes<T>; LEN] {
    const LEN: usize = LEN;
}

// SAFETY: it is valid with anything in it. Rust has no array whose length is worked out from constants, and the registers
// that are never written cost nothing.
unsafe impl<T: Copy, const LEN: usize> Array<T> for MaybeUninit<[Lanes<T>; LEN]> {
    const LEN: usize = LEN;
}

/// Names a register tile's number of columns in a bound: `where Columns<N>: Width`.
pub struct Columns<const N: u32>;

/// The widths that the tensor cores' sums can have: the multiples of 8, up to 256.
#[diagnostic::on_unimplemented(message = "an MMA's tile has a multiple of 8 columns, up to 256")]
pub trait Width: Sizes<Values<f32>: Registers> {}

pub trait Sizes {
    type Values<T: Copy>: Array<T>;
    /// Four words for each 16 columns.
    type Words: Copy + AsRef<[Lanes<[u32; 4]>]>;

    fn words(f: impl FnMut(usize) -> Lanes<[u32; 4]>) -> Self::Words;
}

macro_rules! widths {
    ($($columns:literal $registers:literal $_:literal $steps:literal;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Width for Columns<$columns> {}

        impl Sizes for Columns<$columns> {
            type Values<T: Copy> = [Lanes<T>; $registers];
            type Words = [Lanes<[u32; 4]>; $steps];

            #[inline]
            #[allow(unused_mut, unused_variables, reason = "8 columns have none")]
            fn words(mut f: impl FnMut(usize) -> Lanes<[u32; 4]>) -> Self::Words {
                seq_macro::seq!(STEP in 0..$steps { [#(f(STEP),)*] })
            }
        }
    )*};
}

arch::for_widths!(widths);

pub(super) type RegistersOf<const N: u32> = <Columns<N> as Sizes>::Values<f32>;
