//! Arrays in shared memory.

use core::marker::PhantomData;

use crate::raw::arch::{self, Lanes, array};
use crate::raw::message;
use crate::task::plain::ThreadShared;
use crate::task::{Owned, Place, Scratch, Size, group};
use crate::{Group, LaneSafe, LaneValue, PerThread, Plain, fmt, unroll};

/// `N` values in the block's shared memory, which a `G` writes: `__shared__ T name[N]`.
///
/// | As a `#[shared]` parameter | It is |
/// |---|---|
/// | `Share<SharedArray<T, N, G>>` | One role's own. It starts as `T::default()`, and each change is a barrier for that role's lanes |
/// | `Pipe<SharedArray<T, N, G>, ..>` | Handed from role to role. The sender fills it from [`Items`], and the receivers read it |
/// | `SharedArray<T, N>` | That of a plain kernel's threads, whose accesses are `unsafe` |
///
/// An index that is outside panics.
#[doc(alias("__shared__", "smem"))]
pub struct SharedArray<T, const N: u32, G = PerThread> {
    address: u32,
    kinds: PhantomData<fn() -> (T, G)>,
}

impl<T: Plain, const N: u32, G> SharedArray<T, N, G> {
    pub(crate) const ROOM: Size = {
        assert!(T::COPY, "the values of a shared array cannot have a destructor");
        Size::words(N * T::PACKED_BYTES)
    };

    pub(crate) fn new(place: Place) -> Self {
        Self { address: place.words, kinds: PhantomData }
    }

    #[inline]
    #[track_caller]
    fn locate(&self, index: u32) -> u32 {
        fmt::assert!(index < N, "index {index} is outside a shared array of {}", N);
        self.address + index * T::PACKED_BYTES
    }

    /// Called by a lane.
    ///
    /// # Safety
    ///
    /// The element must have been written, and nobody may be writing it.
    #[inline]
    #[track_caller]
    unsafe fn load(&self, index: u32) -> T {
        let (address, at) = (self.locate(index), core::panic::Location::caller());
        // SAFETY: the caller's promise, and it names no memory.
        unsafe { message::read(|word| array::load(address + word * 4, T::PACKED_BYTES.min(4), at)) }
    }

    /// Called by a lane. Nobody may be reading the element, or writing something else to it.
    #[inline]
    #[track_caller]
    pub(crate) fn store(&self, index: u32, value: T) {
        let (address, at) = (self.locate(index), core::panic::Location::caller());
        message::write(value, |word, bits| {
            array::store(address + word * 4, T::PACKED_BYTES.min(4), bits, at)
        });
    }
}

impl<T: Plain, const N: u32, G: Group> SharedArray<T, N, G> {
    /// An element, for a task or in a lane's closure.
    #[track_caller]
    pub fn at(&self, index: u32) -> T {
        // SAFETY: all have been written. Whoever writes has the only borrow, and its lanes meet before and after.
        unsafe { self.load(index) }
    }

    /// The element at each lane's index.
    pub fn gather(&self, indices: Lanes<u32>) -> Lanes<T>
    where
        T: LaneValue,
    {
        arch::each_lane(|lane| self.at(*indices.at(lane)))
    }

    /// Writes an element.
    #[track_caller]
    pub fn set(&mut self, index: u32, value: T) {
        group::meet(G::WARPS);
        self.store(index, value);
        group::meet(G::WARPS);
    }

    /// Writes each lane's value at its index. Of lanes with one index, any may win.
    pub fn scatter(&mut self, items: Lanes<Option<(u32, T)>>)
    where
        T: LaneValue,
    {
        let (mut items, own) =
            (items, |lane| if G::WARPS == 1 { arch::Lane::index(lane) } else { lane.in_warpgroup() });
        if T::WORDS > 1 {
            // Two values could be mixed word by word, so the lanes first find out who wins.
            let at = core::panic::Location::caller();
            group::apart(G::WARPS, || {
                arch::each_lane(|lane| {
                    items.at(lane).map(|(index, _)| array::store(self.locate(index), 4, own(lane), at))
                });
            });
            items = arch::each_lane(|lane| {
                items.at(lane).filter(|&(index, _)| array::load(self.locate(index), 4, at) == own(lane))
            });
        }
        group::apart(G::WARPS, || {
            _ = arch::each_lane(|lane| items.at(lane).map(|(index, value)| self.store(index, value)))
        });
    }

    /// Writes all its elements.
    pub fn fill(&mut self, items: impl Items<T, N, G>) {
        group::apart(G::WARPS, || items.write(Writing(self)));
    }
}

/// All that a [`SharedArray`] is to hold: a closure from each index to its value, which the lanes run, a
/// [`RegisterTile`](crate::RegisterTile) of as many values, row after row, or [`Lanes`] of arrays, lane after lane.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot fill a shared array of `{T}`")]
pub trait Items<T, const N: u32, G>: WriteAll<T, N, G> {}

impl<T, const N: u32, G, I: WriteAll<T, N, G>> Items<T, N, G> for I {}

pub trait WriteAll<T, const N: u32, G> {
    fn write(self, array: Writing<'_, T, N, G>);
}

/// An array that nobody is reading.
pub struct Writing<'a, T, const N: u32, G>(pub(crate) &'a SharedArray<T, N, G>);

impl<T: Plain, const N: u32, G: Group, F: Fn(u32) -> T + LaneSafe> WriteAll<T, N, G> for F {
    fn write(self, Writing(array): Writing<'_, T, N, G>) {
        for turn in 0..N.div_ceil(G::LANES) {
            arch::each_lane(|lane| {
                let index = turn * G::LANES + lane.in_warpgroup() % G::LANES;
                if index < N {
                    array.store(index, self(index));
                }
            });
        }
    }
}

impl<T: Plain + LaneValue, const N: u32, const EACH: usize, G: Group> WriteAll<T, N, G> for Lanes<[T; EACH]> {
    fn write(self, Writing(array): Writing<'_, T, N, G>) {
        const {
            assert!(
                N == G::LANES * EACH as u32,
                "a shared array is filled from lanes that have as many values in all"
            )
        };
        arch::per_lane(|lane| {
            let first = lane.in_warpgroup() % G::LANES * EACH as u32;
            unroll::<_, EACH>(|index| array.store(first + index as u32, self.at(lane)[index]));
        });
    }
}

// SAFETY: only a role can get at it, by taking its share.
unsafe impl<T: Plain + Default, const N: u32, G: Group> Owned for SharedArray<T, N, G> {
    type Group = G;

    unsafe fn open(&mut self, _: G) {
        self.fill(|_| T::default());
    }
}

// SAFETY: it keeps to its bytes, and its lanes meet around each change.
unsafe impl<T: Plain + Default, const N: u32, G: Group> Scratch for SharedArray<T, N, G> {
    const SIZE: Size = Self::ROOM;

    fn at(place: Place) -> Self {
        Self::new(place)
    }
}

impl<T, const N: u32> Clone for SharedArray<T, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: u32> Copy for SharedArray<T, N> {}

impl<T: Plain, const N: u32> SharedArray<T, N> {
    /// Reads an element.
    ///
    /// # Safety
    ///
    /// It must have been written. A [barrier](crate::thread::sync_threads) must lie between this and any other thread's write
    /// to it. The simulator checks both.
    #[track_caller]
    pub unsafe fn read(self, index: u32) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.load(index) }
    }

    /// Writes an element.
    ///
    /// # Safety
    ///
    /// A [barrier](crate::thread::sync_threads) must lie between this and any other thread's access to it. The simulator
    /// checks that.
    #[track_caller]
    pub unsafe fn write(self, index: u32, value: T) {
        self.store(index, value);
    }
}

impl<T: Plain, const N: u32> ThreadShared for SharedArray<T, N> {
    const SIZE: Size = Self::ROOM;

    fn at(place: Place) -> Self {
        Self::new(place)
    }
}
