//! Work on values that differ by lane.

mod custom;

pub use custom::instruction;

use crate::raw::arch::{self, LANES, Lanes};
use crate::{LaneSafe, LaneValue, Message, Warp, unroll};

/// A derived one would run `T::clone` on each lane's value, outside any lane's closure.
impl<T: Copy> Clone for Lanes<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Copy> Copy for Lanes<T> {}

impl<T: LaneValue> Lanes<T> {
    /// Applies `f` in each lane.
    pub fn map<U: LaneValue>(self, f: impl Fn(T) -> U + LaneSafe) -> Lanes<U> {
        arch::each_lane(|lane| f(*self.at(lane)))
    }

    /// Pairs each lane's value with its value in `other`.
    pub fn zip<U: LaneValue>(self, other: Lanes<U>) -> Lanes<(T, U)> {
        arch::per_lane(|lane| (*self.at(lane), *other.at(lane)))
    }

    /// Gives each lane the value in the lane of its warp whose index differs from its own in the bits of `mask`.
    pub fn butterfly(self, mask: u32) -> Self
    where
        T: Message,
    {
        arch::butterfly(self, mask)
    }
}

impl<T: LaneValue, const N: usize> Lanes<[T; N]> {
    /// Gives each lane an array of its values in `f(0)`, `f(1)` and so on, as [`unroll`] does.
    pub fn from_fn(f: impl FnMut(usize) -> Lanes<T>) -> Self {
        let all: [Lanes<T>; N] = unroll(f);
        arch::per_lane(|lane| unroll(|index| *all[index].at(lane)))
    }
}

impl Warp {
    /// A mask of the lanes in which `values` is true.
    pub fn ballot(self, values: Lanes<bool>) -> u32 {
        arch::ballot(values)
    }

    /// The value in one lane, counted modulo 32.
    pub fn broadcast<T: LaneValue + Message>(self, values: Lanes<T>, lane: u32) -> T {
        arch::broadcast(values, lane)
    }

    /// Gives each lane the value in the lane that `sources` names for it, counted modulo 32.
    pub fn shuffle<T: LaneValue + Message>(self, values: Lanes<T>, sources: Lanes<u32>) -> Lanes<T> {
        arch::shuffle(values, sources)
    }

    /// Gives each lane the values of the lanes up to and including itself, combined with an associative `f`.
    pub fn scan<T: LaneValue + Message>(
        self,
        mut values: Lanes<T>,
        f: impl Fn(T, T) -> T + LaneSafe,
    ) -> Lanes<T> {
        for step in 0..LANES.ilog2() {
            let earlier = arch::shuffle(values, arch::per_lane(|lane| lane.index().wrapping_sub(1 << step)));
            values = arch::each_lane(|lane| match lane.index() >> step {
                0 => *values.at(lane),
                _ => f(*earlier.at(lane), *values.at(lane)),
            });
        }
        values
    }
}
