//! Tiles in a warpgroup's registers, in the layout of the tensor cores' sums.
//!
//! Each warp holds 16 rows. In every block of 8 columns, lane `l` holds two pairs of neighbours: in
//! rows `l / 4` and `l / 4 + 8`, from column `l % 4 * 2`.

use core::hint::select_unpredictable;
use core::marker::PhantomData;

use crate::pipe::Filling;
use crate::raw::arch::wgmma::{self, Registers};
use crate::raw::arch::{self, Lane, Lanes, copy, float, shared};
use crate::{Float, LaneSafe, Source, Tile, Warpgroup};

/// Names a register tile's number of columns in a bound: `where Columns<N>: Width`.
pub struct Columns<const N: u32>;

/// The widths that a register tile can have: 64, 128 and 256.
#[diagnostic::on_unimplemented(message = "a register tile has 64, 128 or 256 columns")]
pub trait Width {
    #[doc(hidden)]
    type Registers: Registers;
    /// Four words for each 16 columns.
    #[doc(hidden)]
    type Words: Copy + AsRef<[Lanes<[u32; 4]>]>;

    #[doc(hidden)]
    fn words(f: impl FnMut(usize) -> Lanes<[u32; 4]>) -> Self::Words;
}

macro_rules! widths {
    ($($columns:literal $registers:literal $steps:literal;)*) => {$(
        impl Width for Columns<$columns> {
            type Registers = [Lanes<f32>; $registers];
            type Words = [Lanes<[u32; 4]>; $steps];

            #[inline]
            fn words(mut f: impl FnMut(usize) -> Lanes<[u32; 4]>) -> Self::Words {
                seq_macro::seq!(STEP in 0..$steps { [#(f(STEP),)*] })
            }
        }
    )*};
}

widths! { 64 32 4; 128 64 8; 256 128 16; }

pub(super) type RegistersOf<const N: u32> = <Columns<N> as Width>::Registers;

/// 64 x `N` `f32` values, spread over the registers of a warpgroup.
#[derive(Clone, Copy)]
pub struct RegisterTile<const N: u32>(pub(super) RegistersOf<N>)
where
    Columns<N>: Width;

/// A [`RegisterTile`] rounded to a 16-bit `T`, which the tensor cores can multiply where it is.
#[derive(Clone, Copy)]
pub struct Operand<T, const N: u32>(pub(super) <Columns<N> as Width>::Words, pub(super) PhantomData<T>)
where
    Columns<N>: Width;

/// What can be read as 64 x `N` values: a [`RegisterTile`], [`RowValues`](crate::RowValues), and a [`View`](crate::View)
/// or [`GlobalTile`](crate::GlobalTile) of 64 rows. One row stands for all: a view or tile of that height, a
/// [`Row`](crate::Row), or a [`Run`](crate::Run).
pub trait Fragment<const N: u32>: ReadPair<N> {}

impl<const N: u32, T: ReadPair<N>> Fragment<N> for T {}

#[diagnostic::on_unimplemented(message = "`{Self}` cannot be read as a register tile of this width")]
pub trait ReadPair<const N: u32> {
    /// Called by a lane.
    fn pair(&self, at: Pair) -> [f32; 2];
}

/// Two neighbours in a row that one lane holds.
#[derive(Clone, Copy)]
pub struct Pair {
    pub(super) lane: Lane,
    /// The register of the first.
    pub(crate) index: usize,
    pub(crate) row: u32,
    pub(crate) column: u32,
}

impl Pair {
    /// A lane's first pair.
    #[inline]
    pub(super) fn first(lane: Lane, thread: u32) -> Self {
        Self { lane, index: 0, row: thread / 32 * 16 + thread % 32 / 4, column: thread % 4 * 2 }
    }

    /// The same lane's two pairs in a block of 8 columns.
    #[inline]
    pub(crate) fn in_block(self, block: usize) -> [Self; 2] {
        let upper = Self { index: block * 4, column: self.column + block as u32 * 8, ..self };
        [upper, Self { index: upper.index + 2, row: upper.row + 8, ..upper }]
    }

    /// Its row in a source of this many rows.
    #[inline]
    pub(crate) fn row_among<const ROWS: u32>(self) -> u32 {
        const { assert!(ROWS == 64 || ROWS == 1, "a register tile is read from 64 rows, or from one") };
        self.row % ROWS
    }

    #[inline]
    pub(super) fn get(self, registers: &impl Registers) -> [f32; 2] {
        [*registers.as_ref()[self.index].at(self.lane), *registers.as_ref()[self.index + 1].at(self.lane)]
    }

    #[inline]
    pub(super) fn set(self, registers: &mut impl Registers, [first, second]: [f32; 2]) {
        *registers.as_mut()[self.index].at_mut(self.lane) = first;
        *registers.as_mut()[self.index + 1].at_mut(self.lane) = second;
    }
}

impl<const N: u32> RegisterTile<N>
where
    Columns<N>: Width,
{
    /// All zeros.
    pub fn zeros(_: Warpgroup) -> Self {
        Self(Registers::zeroed())
    }

    /// Reads `source` into registers.
    pub fn load(group: Warpgroup, source: impl Fragment<N>) -> Self {
        Self::zeros(group).zip(source, |_, value| value)
    }

    /// Applies `f` to what `read` gives for each element. That is told a row and an even column, and gives it for that column
    /// and the next, since a lane holds two such neighbours.
    pub fn from_pairs<T>(
        group: Warpgroup,
        read: impl Fn(u32, u32) -> [T; 2] + LaneSafe,
        f: impl Fn(T) -> f32 + LaneSafe,
    ) -> Self {
        Self::zeros(group).update(|at, _| {
            let [first, second] = read(at.row, at.column);
            [f(first), f(second)]
        })
    }

    /// Applies `f` to each value.
    pub fn map(self, f: impl Fn(f32) -> f32 + LaneSafe) -> Self {
        self.update(|_, [a, b]| [f(a), f(b)])
    }

    /// The same for an `f` of more than a few instructions, which `map` would write out for each register, and spill
    /// to run them side by side. This loops over 16 at a time, and moves the others along.
    pub fn map_in_turns(mut self, f: impl Fn(f32) -> f32 + LaneSafe) -> Self {
        const BLOCKS: usize = 4;
        for _ in 0..arch::opaque(N / 8 / BLOCKS as u32) {
            let before = self.0;
            arch::each_lane(|lane| {
                RegistersOf::<N>::each_block(|block| {
                    let from = (block + BLOCKS) % (N as usize / 8);
                    for index in [0, 1, 2, 3] {
                        let value = *before.as_ref()[from * 4 + index].at(lane);
                        *self.0.as_mut()[block * 4 + index].at_mut(lane) =
                            if from < BLOCKS { f(value) } else { value };
                    }
                });
            });
        }
        self
    }

    /// Applies `f` to each row, column and value.
    pub fn map_indexed(self, f: impl Fn(u32, u32, f32) -> f32 + LaneSafe) -> Self {
        self.update(|at, [a, b]| [f(at.row, at.column, a), f(at.row, at.column + 1, b)])
    }

    /// Applies `f` to each value and its counterpart in `other`.
    pub fn zip(self, other: impl Fragment<N>, f: impl Fn(f32, f32) -> f32 + LaneSafe) -> Self {
        self.update(|at, [a, b]| {
            let [x, y] = other.pair(at);
            [f(a, x), f(b, y)]
        })
    }

    /// Rounds it to `bf16` or `f16`, as the first operand of a product.
    pub fn round<T: Float>(self) -> Operand<T, N> {
        const { assert!(T::BYTES == 2, "an operand in registers is `bf16` or `f16`") };
        let words = <Columns<N>>::words(|step| {
            let mut words = pack::<T>(&self.0, step);
            wgmma::pin(&mut words);
            words
        });
        Operand(words, PhantomData)
    }

    #[inline]
    pub(crate) fn update(mut self, f: impl Fn(Pair, [f32; 2]) -> [f32; 2]) -> Self {
        arch::each_lane(|lane| {
            let first = Pair::first(lane, lane.in_warpgroup());
            RegistersOf::<N>::each_block(|block| {
                let [upper, lower] = first.in_block(block);
                let values = f(upper, upper.get(&self.0));
                upper.set(&mut self.0, values);
                let values = f(lower, lower.get(&self.0));
                lower.set(&mut self.0, values);
            });
        });
        self
    }

    /// Calls `f` with each 32 columns, rounded to a 16-bit `T`: with the first of them, and for each of a lane's two rows
    /// the eight from `8 * (lane % 4)` on.
    #[inline]
    pub(crate) fn each_eights<T: Float>(&self, mut f: impl FnMut(u32, [Lanes<[u32; 4]>; 2])) {
        RegistersOf::<N>::each_block(|block| {
            if block % 4 == 0 {
                let (left, right) = (pack::<T>(&self.0, block / 2), pack::<T>(&self.0, block / 2 + 1));
                let row = |at: usize| {
                    transpose_fours(arch::per_lane(|lane| {
                        [left.at(lane)[at], left.at(lane)[at + 2], right.at(lane)[at], right.at(lane)[at + 2]]
                    }))
                };
                f(block as u32 * 8, [row(0), row(1)]);
            }
        });
    }

    /// Calls `f` with each block of 8 columns.
    #[inline]
    pub(crate) fn each_block(&self, mut f: impl FnMut(Block<RegistersOf<N>>)) {
        let threads = arch::per_lane(Lane::in_warpgroup);
        RegistersOf::<N>::each_block(|index| f(Block { registers: &self.0, threads: &threads, index }));
    }
}

/// Rounds the 16 columns from `16 * step` on.
#[inline]
fn pack<T: Float>(registers: &impl Registers, step: usize) -> Lanes<[u32; 4]> {
    let values = &registers.as_ref()[step * 8..][..8];
    arch::per_lane(|lane| {
        [0, 2, 4, 6].map(|at| float::pack(T::FORMAT, *values[at].at(lane), *values[at + 1].at(lane)))
    })
}

/// Eight columns of a register tile.
pub struct Block<'a, R> {
    registers: &'a R,
    threads: &'a Lanes<u32>,
    index: usize,
}

impl<R: Registers> Block<'_, R> {
    pub fn column(&self) -> u32 {
        self.index as u32 * 8
    }

    /// Calls `f` in each lane with each of its pairs, and their values.
    #[inline]
    pub fn each_pair(&self, f: impl Fn(Pair, [f32; 2])) {
        arch::per_lane(|lane| {
            Pair::first(lane, *self.threads.at(lane))
                .in_block(self.index)
                .map(|at| f(at, at.get(self.registers)))
        });
    }

    /// Rounds it to `T`, and stores it at the shared addresses for its rows and columns. With 16 bits, every second
    /// block does that for itself and the one before.
    #[inline]
    pub fn write<T: Float>(&self, address: impl Fn(u32, u32) -> u32) {
        if T::BYTES == 4 {
            self.each_pair(|at, pair| shared::store_two(address(at.row, at.column), pair.map(f32::to_bits)));
        } else if self.index % 2 == 1 {
            let addresses = arch::per_lane(|lane| {
                let thread = *self.threads.at(lane);
                address(thread / 32 * 16 + thread % 16, self.column() - 8 + thread % 32 / 16 * 8)
            });
            shared::store_matrices(addresses, pack::<T>(self.registers, self.index / 2));
        }
    }
}

impl<const N: u32> ReadPair<N> for RegisterTile<N>
where
    Columns<N>: Width,
{
    #[inline]
    fn pair(&self, at: Pair) -> [f32; 2] {
        at.get(&self.0)
    }
}

// SAFETY: the lanes write all that will be read, and start no copy.
unsafe impl<T: Float, const N: u32> Source<Tile<T, 64, N>, Warpgroup> for RegisterTile<N>
where
    Columns<N>: Width,
{
    fn fill_stage(self, tile: &Tile<T, 64, N>, _: &mut Filling) {
        self.each_block(|block| block.write::<T>(|row, column| tile.view().address(row, column)));
        copy::fence_shared();
    }
}

/// Among each four neighbouring lanes, word `i` of lane `j` becomes word `j` of lane `i`.
#[inline]
fn transpose_fours(mut words: Lanes<[u32; 4]>) -> Lanes<[u32; 4]> {
    // The places of the words that lanes with and without that bit keep.
    for (bit, [a, b], [c, d]) in [(1, [0, 2], [1, 3]), (2, [0, 1], [2, 3])] {
        let pick = |lane: Lane, with, without| select_unpredictable(lane.index() & bit != 0, with, without);
        let given = arch::per_lane(|lane| {
            let own = words.at(lane);
            [pick(lane, own[a], own[c]), pick(lane, own[b], own[d])]
        });
        let got = given.butterfly(bit);
        words = arch::per_lane(|lane| {
            let (mut own, [x, y]) = (*words.at(lane), *got.at(lane));
            (own[a], own[b], own[c], own[d]) =
                (pick(lane, x, own[a]), pick(lane, y, own[b]), pick(lane, own[c], x), pick(lane, own[d], y));
            own
        });
    }
    words
}
