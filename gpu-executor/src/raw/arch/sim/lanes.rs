//! Values that differ by lane, and the instructions that move them across a warp.

use core::marker::PhantomData;
use core::mem::MaybeUninit;

/// A value for each lane.
///
/// Task code is the same in every lane, so it cannot look inside: it maps these values with closures,
/// moves them across lanes, or reduces them to one value.
///
/// | In place of | Write |
/// |---|---|
/// | `a + b`, `a == b` | `a.zip(b).map(\|(a, b)\| a + b)` |
/// | `if` for each lane | An `if` inside [`map`](Self::map) |
/// | `if` for the task | [`any`](crate::Group::any) or [`all`](crate::Group::all) |
#[repr(transparent)]
pub struct Lanes<T>(pub(super) [T; 32], PhantomData<*const ()>);

/// Proof that code runs for one lane.
#[derive(Clone, Copy)]
pub struct Lane(usize);

impl Lane {
    /// Its index in its warp.
    #[inline]
    pub fn index(self) -> u32 {
        self.0 as u32
    }

    /// Its index among the 128 of its warpgroup.
    #[inline]
    pub fn in_warpgroup(self) -> u32 {
        gpu_executor_sim::instructions::block::warp() % 4 * 32 + self.index()
    }
}

impl<T> Lanes<T> {
    #[inline]
    pub(super) fn new(values: [T; 32]) -> Self {
        Self(values, PhantomData)
    }

    /// The value in the lane whose code is running. See [`per_lane`](crate::raw::warp::per_lane).
    #[inline]
    pub fn at(&self, lane: Lane) -> &T {
        &self.0[lane.0]
    }

    /// The same, to change it.
    #[inline]
    pub fn at_mut(&mut self, lane: Lane) -> &mut T {
        &mut self.0[lane.0]
    }
}

/// A kernel has hundreds of these. `array::from_fn` would be several functions for each, slow to compile and to run.
#[inline(always)]
pub fn per_lane<T>(mut f: impl FnMut(Lane) -> T) -> Lanes<T> {
    let (mut values, mut lane) = (MaybeUninit::<Lanes<T>>::uninit(), 0);
    while lane < 32 {
        // SAFETY: `Lanes` is an array of 32.
        unsafe { values.as_mut_ptr().cast::<T>().add(lane).write(f(Lane(lane))) };
        lane += 1;
    }
    // SAFETY: each has been written.
    unsafe { values.assume_init() }
}

#[inline]
pub fn sync_warp() {}

pub fn ballot(values: Lanes<bool>) -> u32 {
    reduce_or(per_lane(|lane| u32::from(*values.at(lane)) << lane.index()))
}

pub use ballot as failures;

pub fn reduce_or(values: Lanes<u32>) -> u32 {
    values.0.into_iter().fold(0, |all, value| all | value)
}

pub fn reduce_max(values: Lanes<u32>) -> u32 {
    values.0.into_iter().fold(0, u32::max)
}

pub fn shuffle<T: Copy>(values: Lanes<T>, sources: Lanes<u32>) -> Lanes<T> {
    per_lane(|lane| values.0[*sources.at(lane) as usize % 32])
}

#[inline]
pub fn butterfly<T: Copy>(values: Lanes<T>, mask: u32) -> Lanes<T> {
    shuffle(values, per_lane(|lane| lane.index() ^ mask))
}

#[inline]
pub fn broadcast<T: Copy>(values: Lanes<T>, source: u32) -> T {
    values.0[source as usize % 32]
}

#[inline]
pub fn afresh<T>(value: T) -> T {
    value
}

/// A warp is one thread of control here.
#[inline]
pub fn first_lane() -> bool {
    true
}

/// Runs the twin of a user's instruction on all lanes.
pub fn instruction<T, U>(values: Lanes<T>, f: impl FnOnce([T; 32]) -> [U; 32]) -> Lanes<U> {
    gpu_executor_sim::maybe_switch();
    Lanes(f(values.0), PhantomData)
}

#[inline]
pub fn uniform(value: u32) -> u32 {
    value
}

#[inline]
pub fn agreed(value: bool) -> bool {
    value
}

#[inline]
pub fn opaque(value: u32) -> u32 {
    value
}
