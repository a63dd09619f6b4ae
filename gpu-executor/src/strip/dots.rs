//! The sums of the products of vectors with strips.

use core::hint::select_unpredictable;
use core::marker::PhantomData;

use bytemuck::cast;

use gpu_executor::raw::{LANES, Lane, Lanes, shared};
use gpu_executor::task::{Owned, Place, Scratch, Size};
use gpu_executor::{Float, Warpgroup};

use super::shared::Both;
use super::steps::{STEP_COLUMNS, each_step, each_step_within};
use super::{Patch, Strip, Vectors, lanes, patch};

/// The dot products of 16 vectors with the rows of two strips for each of `PATCHES`, and with themselves, kept in `f32`. Declare it as
/// `Share<Dots>`.
///
/// It takes 4 KiB of shared memory for each patch and 2 more, and adds in a fixed order.
pub struct Dots<const PATCHES: u32 = 4> {
    address: u32,
    /// A bit for each slot that has been added to.
    used: u32,
    stays: PhantomData<Warpgroup>,
}

/// Each lane has four sums in the slot of each strip.
const SLOT_BYTES: u32 = 4 * LANES * 16;

/// Four chains of MMAs, since each takes long to give its result.
type Chains = [Lanes<[f32; 4]>; 4];

// SAFETY: only a role can get at it, by taking its share.
unsafe impl<const PATCHES: u32> Owned for Dots<PATCHES> {
    type Group = Warpgroup;
}

// SAFETY: it keeps to its bytes, and a barrier orders its warps' accesses there.
unsafe impl<const PATCHES: u32> Scratch for Dots<PATCHES> {
    const SIZE: Size = {
        assert!(matches!(PATCHES, 1..=15), "`Dots` holds 1 to 15 patches");
        Size::tiles((Self::SQUARES + 1) * SLOT_BYTES)
    };

    fn at(place: Place) -> Self {
        Self { address: place.tiles, used: 0, stays: PhantomData }
    }
}

impl Dots {
    /// How many patches it holds by default.
    pub const PATCHES: u32 = 4;
}

impl<const PATCHES: u32> Dots<PATCHES> {
    /// The slot after those of the strips.
    const SQUARES: u32 = PATCHES * 2;

    /// Adds `vectors` times the transpose of `strip` to the sums of the strip with this `index`.
    ///
    /// # Panics
    ///
    /// If it has no such strip.
    pub fn add<T: Float>(&mut self, index: u32, vectors: &Vectors<T>, strip: &Strip<T>) {
        self.add_fragments(index, Self::fragments(vectors, strip));
    }

    /// Each warp's part of that product, for [`add_fragments`](Self::add_fragments). Lanes `4 * g` to `4 * g + 3` have vectors `2 * g` and `2 * g + 1`.
    #[inline]
    pub fn fragments<T: Float>(vectors: &Vectors<T>, strip: &Strip<T>) -> Lanes<[f32; 4]> {
        let strip = strip.copied();
        let mut sums: Chains = [lanes::per_lane(|_| [0.0; 4]); 4];
        let mut multiply = |step: usize, words: &[Lanes<[u32; 2]>; 4]| {
            seq_macro::seq!(PART in 0..4 {
                lanes::multiply(T::FORMAT, &mut sums[PART], &vectors.words[step][PART], &words[PART]);
            });
        };
        if strip.is_whole() {
            let firsts = strip.lines().firsts;
            each_step(|step| {
                // SAFETY: all of the strip has been copied, and it is borrowed.
                multiply(step, &unsafe { shared::load_quarters(&firsts, step as u32 * STEP_COLUMNS * 2) })
            });
        } else {
            let lines = strip.lines();
            each_step_within(strip.columns, |step| multiply(step, &lines.load(step)));
        }
        lanes::per_lane(|lane| total(&sums, lane))
    }

    /// The same for two strips, in another order. Where they are narrow, most of the time goes to waits, which the two then share.
    /// Both count as being as wide as the narrower, rounded up to four columns.
    #[inline]
    pub fn fragments_of_two<T: Float>(vectors: &Vectors<T>, strips: [&Strip<T>; 2]) -> [Lanes<[f32; 4]>; 2] {
        let both = Both::new([strips[0].copied(), strips[1].copied()]);
        let mut sums: Chains = [lanes::per_lane(|_| [0.0; 4]); 4];
        each_step_within(both.columns, |step| {
            let words = both.load(step);
            seq_macro::seq!(PART in 0..4 {
                let own = &vectors.words[step][PART];
                lanes::multiply(T::FORMAT, &mut sums[[0, 0, 1, 1][PART]], own, &words[0][PART]);
                lanes::multiply(T::FORMAT, &mut sums[[2, 2, 3, 3][PART]], own, &words[1][PART]);
            });
        });
        [0, 2].map(|first| lanes::per_lane(|lane| plus(*sums[first].at(lane), *sums[first + 1].at(lane))))
    }

    /// Adds each warp's sums, which can be of [a product of your own](Lanes::mma). Their row `g` counts as vector `2 * g`, and row `g + 8` as the next.
    #[inline]
    pub fn add_fragments(&mut self, index: u32, sums: Lanes<[f32; 4]>) {
        assert!(index < Self::SQUARES, "`Dots` holds the sums of two strips for each of its patches");
        self.keep(index, |lane| *sums.at(lane));
    }

    /// Adds the product of each vector with itself to [`Sums::squares`].
    pub fn add_squares<T: Float>(&mut self, vectors: &Vectors<T>) {
        let mut sums: [Chains; 2] = [[lanes::per_lane(|_| [0.0; 4]); 4]; 2];
        each_step_within(vectors.columns, |step| {
            seq_macro::seq!(PART in 0..4 {
                let a = &vectors.words[step][PART];
                for odd in [0, 1] {
                    let b = lanes::per_lane(|lane| [a.at(lane)[odd], a.at(lane)[odd + 2]]);
                    lanes::multiply(T::FORMAT, &mut sums[odd][PART], a, &b);
                }
            });
        });
        // As if with a strip that had vector `i` as its row `i / 2`.
        self.keep(Self::SQUARES, |lane| {
            let (even, odd) = (total(&sums[0], lane), total(&sums[1], lane));
            [even[0], even[1], odd[2], odd[3]]
        });
    }

    /// Gives its sums, and starts again from zero.
    pub fn finish(&mut self) -> Sums<'_> {
        lanes::sync_warpgroup();
        Sums {
            used: core::mem::take(&mut self.used),
            address: self.address,
            patches: PATCHES,
            next: 0,
            dots: PhantomData,
        }
    }

    #[inline]
    fn keep(&mut self, slot: u32, sums: impl Fn(Lane) -> [f32; 4]) {
        if self.used == 0 {
            // Other warps may still be reading the last patches.
            lanes::sync_warpgroup();
        }
        let own = lanes::per_lane(|lane| self.address + slot * SLOT_BYTES + lane.in_warpgroup() * 16);
        let mut sums = lanes::per_lane(sums);
        if self.used & 1 << slot != 0 {
            // SAFETY: this lane wrote its sums there.
            let old = unsafe { shared::load_fours(&own, 0) };
            sums = lanes::per_lane(|lane| plus(*sums.at(lane), cast(*old.at(lane))));
        }
        // SAFETY: each lane has its own part of a slot, and the barrier above came after the last reads.
        unsafe { shared::store_fours(&own, &lanes::per_lane(|lane| cast(*sums.at(lane)))) };
        self.used |= 1 << slot;
    }
}

#[inline]
fn total(chains: &Chains, lane: Lane) -> [f32; 4] {
    plus(plus(*chains[0].at(lane), *chains[1].at(lane)), plus(*chains[2].at(lane), *chains[3].at(lane)))
}

#[inline]
fn plus(a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]]
}

/// What [`Dots`] had added up. It gives its patches in turn.
pub struct Sums<'a> {
    address: u32,
    patches: u32,
    used: u32,
    next: u32,
    dots: PhantomData<&'a Dots>,
}

impl Sums<'_> {
    /// The sum of each vector's squares, in every column of its row.
    pub fn squares(&self) -> Patch {
        let slot = self.patches * 2;
        let pairs = self.read(1 << slot, |row, _| (slot, row / 2));
        Patch(lanes::per_lane(|lane| {
            let ([even, odd], (row, _)) = (*pairs.at(lane), patch::place(lane));
            [select_unpredictable((row / 2).is_multiple_of(2), even, odd); 2]
        }))
    }

    /// `find` gives the slot and the column in it for a lane's place in a patch, and `slots` has a bit for each that it may
    /// give. The lane gets the pair that has that column.
    #[inline]
    fn read(&self, slots: u32, find: impl Fn(u32, u32) -> (u32, u32)) -> Lanes<[f32; 2]> {
        let used = self.used & slots;
        if used == 0 {
            return lanes::per_lane(|_| [0.0; 2]);
        }
        // A slot that has not been added to holds anything, so its lanes read one that has.
        let is_used = |slot: u32| used & 1 << slot != 0;
        let firsts = lanes::per_lane(|lane| {
            let (row, column) = patch::place(lane);
            let (slot, column) = find(row, column);
            let slot = select_unpredictable(is_used(slot), slot, used.trailing_zeros());
            self.address + slot * SLOT_BYTES + (row / 2 * 4 + column / 2) * 16
        });
        // SAFETY: all four warps wrote this slot before the barrier in `finish`.
        let of_warp = |warp: u32| unsafe { shared::load_fours(&firsts, warp * LANES * 16) };
        let warps = [of_warp(0), of_warp(1), of_warp(2), of_warp(3)];
        lanes::per_lane(|lane| {
            let ((row, column), of) = (patch::place(lane), |warp: usize| cast(*warps[warp].at(lane)));
            let [a, b, c, d] = plus(plus(of(0), of(1)), plus(of(2), of(3)));
            let own = |even, odd| {
                let sum = select_unpredictable(row.is_multiple_of(2), even, odd);
                select_unpredictable(is_used(find(row, column).0), sum, 0.0)
            };
            [own(a, c), own(b, d)]
        })
    }
}

impl Iterator for Sums<'_> {
    type Item = Patch;

    fn next(&mut self) -> Option<Patch> {
        let first = self.next * 2;
        (self.next < self.patches).then(|| {
            self.next += 1;
            Patch(self.read(3 << first, |_, column| (first + column / 8, column % 8)))
        })
    }
}
