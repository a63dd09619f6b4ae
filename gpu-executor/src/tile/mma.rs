//! What only a tile in the layout of the tensor cores can do.

use core::hint::select_unpredictable;
use core::marker::PhantomData;

use super::layout::{Array, Pair, RegistersOf, Sizes};
use super::{Columns, Fragment, Mma, RegisterTile, Width};
use crate::pipe::Filling;
use crate::raw::arch::wgmma::{self, Registers};
use crate::raw::arch::{self, Lane, Lanes, copy, shared};
use crate::{Element, Float, LaneSafe, Number, Source, Tile, Warpgroup};

/// A [`RegisterTile`] rounded to a 16-bit `T`, which the tensor cores can multiply where it is.
#[derive(Clone, Copy)]
pub struct Operand<T, const N: u32>(pub(super) <Columns<N> as Sizes>::Words, pub(super) PhantomData<T>)
where
    Columns<N>: Width;

impl<const N: u32> RegisterTile<N>
where
    Columns<N>: Width,
{
    /// All zeros.
    pub fn zeros(_: Warpgroup) -> Self {
        Self(Registers::zeroed(), ())
    }

    /// Reads `source` into registers.
    pub fn load(group: Warpgroup, source: impl Fragment<N>) -> Self {
        Self::zeros(group).zip(source, |_, value| value)
    }

    /// [`map`](Self::map) for an `f` of more than a few instructions, which that would write out for each register, and spill
    /// to run them side by side. This loops over 16 at a time, and moves the others along.
    pub fn map_in_turns(mut self, f: impl Fn(f32) -> f32 + LaneSafe) -> Self {
        const BLOCKS: usize = 4;
        const { assert!(N.is_multiple_of(32), "`map_in_turns` takes a tile with a multiple of 32 columns") };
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

    /// Has its values worked out before whatever follows. The compilers may otherwise start the next product first, and spill
    /// the result of the last, from which these come.
    pub fn computed(self) -> Self {
        let sums = wgmma::Sums::new(self.0).with(|sums| *sums);
        wgmma::part_schedule::<1>();
        Self(sums, ())
    }

    /// Rounds it to `bf16` or `f16`, as the first operand of a product.
    pub fn round<T: Float>(self) -> Operand<T, N> {
        const { assert!(T::BYTES == 2, "an operand in registers is `bf16` or `f16`") };
        const { assert!(N.is_multiple_of(16), "an operand in registers has a multiple of 16 columns") };
        let words = <Columns<N>>::words(|step| {
            let mut words = pack::<T>(&self.0, step);
            wgmma::pin(&mut words);
            words
        });
        Operand(words, PhantomData)
    }

    /// Calls `f` with each 32 columns, rounded to a 16-bit `T`: with the first of them, and for each of a lane's two rows
    /// the eight from `8 * (lane % 4)` on.
    #[inline]
    pub(crate) fn each_eights<T: Float>(&self, mut f: impl FnMut(u32, [Lanes<[u32; 4]>; 2])) {
        const { assert!(T::BYTES != 2 || N.is_multiple_of(32), "this takes a tile with a multiple of 32 columns") };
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
}

impl<const N: u32, S: Number> RegisterTile<N, S>
where
    Columns<N>: Width,
{
    /// Its left half and its right, of `HALF` columns each.
    pub fn split<const HALF: u32>(self) -> [RegisterTile<HALF, S>; 2]
    where
        Columns<HALF>: Width,
    {
        const { assert!(2 * HALF == N, "a tile splits into two of half its columns") };
        let half = |first| RegisterTile::build((), |at| self.get(Pair { index: first + at.index, ..at }));
        [half(0), half(HALF as usize / 2)]
    }

    /// The sum of its blocks of 8 columns. Unlike [`row_sums`](Self::row_sums) it takes no shuffle, so a loop can leave those for its end.
    pub fn block_sums(self) -> RegisterTile<8, S> {
        RegisterTile::build((), |at| {
            let mut sums = self.get(at);
            RegistersOf::<N>::each_block(|block| {
                let [a, b] = self.get(Pair { index: block * 4 + at.index, ..at });
                sums = if block == 0 { sums } else { [sums[0].plus(a), sums[1].plus(b)] };
            });
            sums
        })
    }

    /// The opposite of [`split`](Self::split).
    pub fn join<const HALF: u32>([left, right]: [RegisterTile<HALF, S>; 2]) -> Self
    where
        Columns<HALF>: Width,
    {
        const { assert!(2 * HALF == N, "a tile is joined from two of half its columns") };
        Self::build((), |at| match at.index.checked_sub(HALF as usize / 2) {
            None => left.get(at),
            Some(index) => right.get(Pair { index, ..at }),
        })
    }

    /// From the registers of an MMA, which have its bits.
    #[inline(always)]
    pub(super) fn of_sums(sums: RegistersOf<N>) -> Self {
        // SAFETY: both are arrays of as many numbers of 32 bits.
        Self(unsafe { core::mem::transmute_copy(&sums) }, ())
    }

    #[inline(always)]
    pub(super) fn into_sums(self) -> RegistersOf<N> {
        // SAFETY: likewise.
        unsafe { core::mem::transmute_copy(&self.0) }
    }

    /// Calls `f` with each block of 8 columns.
    #[inline]
    pub(crate) fn each_block(&self, mut f: impl FnMut(Block<N, S>)) {
        let threads = arch::per_lane(Lane::in_warpgroup);
        RegistersOf::<N>::each_block(|index| f(Block { tile: self, threads: &threads, index }));
    }
}

/// Rounds the 16 columns from `16 * step` on.
#[inline]
pub(super) fn pack<T: Element>(registers: &impl Array<T::Wide>, step: usize) -> Lanes<[u32; 4]> {
    arch::per_lane(|lane| {
        let value = |at| *registers.get(step * 8 + at).at(lane);
        [0, 2, 4, 6].map(|at| T::from_wide([value(at), value(at + 1)]) as u32)
    })
}

/// Eight columns of a register tile.
pub struct Block<'a, const N: u32, S: Copy>
where
    Columns<N>: Width,
{
    tile: &'a RegisterTile<N, S>,
    threads: &'a Lanes<u32>,
    index: usize,
}

impl<const N: u32, S: Number> Block<'_, N, S>
where
    Columns<N>: Width,
{
    pub fn column(&self) -> u32 {
        self.index as u32 * 8
    }

    /// Calls `f` in each lane with each of its pairs, and their values.
    #[inline]
    pub fn each_pair(&self, f: impl Fn(Pair, [S; 2])) {
        arch::per_lane(|lane| {
            [0, 1].map(|slot| {
                let at = Pair::of::<N, Mma>(lane, *self.threads.at(lane), slot, self.index);
                f(at, self.tile.get(at))
            })
        });
    }

    /// Rounds it to a `T` of 16 or 32 bits, and stores it at the shared addresses for its rows and columns. With 16 bits, every second
    /// block does that for itself and the one before.
    #[inline]
    pub fn write<T: Element<Wide = S>>(&self, address: impl Fn(u32, u32) -> u32) {
        if T::BYTES == 4 {
            self.each_pair(|at, pair| {
                shared::store_two(address(at.row, at.column), pair.map(|value| value.to_raw() as u32))
            });
        } else if self.index % 2 == 1 {
            let addresses = arch::per_lane(|lane| {
                let thread = *self.threads.at(lane);
                address(thread / 32 * 16 + thread % 16, self.column() - 8 + thread % 32 / 16 * 8)
            });
            shared::store_matrices(addresses, pack::<T>(&self.tile.0, self.index / 2), false);
        }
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
