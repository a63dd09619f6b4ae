//! Runs of numbers in global memory: for reading anywhere, and for writing with one writer to each.

use core::marker::PhantomData;

use crate::raw::RawSlice;
use crate::raw::arch::{self, Lanes, global};
use crate::thread::{Index1D, IndexSpace, ThreadIndex};
use crate::{Message, Scalar};

/// Numbers that no task writes. The host passes a `&Buffer<T>`, whose rows follow one another.
#[derive(Clone, Copy, Message)]
#[message(whole)]
pub struct Slice<T: Scalar> {
    pub(crate) raw: RawSlice,
    kind: PhantomData<T>,
}

impl<T: Scalar> Slice<T> {
    /// No task may write these elements.
    pub(super) fn over(raw: RawSlice) -> Self {
        Self { raw, kind: PhantomData }
    }

    /// How many elements it has.
    pub fn len(self) -> u32 {
        self.raw.len()
    }

    /// Whether it has none.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// An element, for a task or in a lane's closure.
    ///
    /// # Panics
    ///
    /// If there is no such element.
    #[track_caller]
    pub fn at(self, index: u32) -> T {
        crate::fmt::assert!(index < self.len(), "index {index} is outside a slice of {}", self.len());
        self.raw.load(index)
    }

    /// Reads the element at each lane's index. Whatever lies outside reads as zero.
    pub fn gather(self, indices: Lanes<u32>) -> Lanes<T> {
        arch::per_lane(|lane| self.raw.load(*indices.at(lane)))
    }

    /// Where it lies, for code on [`raw`](crate::raw).
    pub fn raw(self) -> RawSlice {
        self.raw
    }

    /// The `N` elements from `first` on. Whatever lies outside reads as zero.
    pub fn run<const N: u32>(self, first: u32) -> Run<T, N> {
        Run { slice: self, first }
    }
}

/// `N` elements of a [`Slice`]: a [`Source`](crate::Source) for a [`Row`](crate::Row), or a
/// [`Fragment`](crate::Fragment) that fills each row.
#[derive(Clone, Copy)]
pub struct Run<T: Scalar, const N: u32> {
    pub(crate) slice: Slice<T>,
    pub(crate) first: u32,
}

impl<T: Scalar, const N: u32> Run<T, N> {
    /// Called by a lane.
    #[inline]
    pub(crate) fn get(self, index: u32) -> T {
        self.slice.raw.load(self.first.saturating_add(index))
    }
}

/// Numbers that a plain kernel writes, each from one thread. The host passes a `&mut Buffer<T>`.
///
/// It picks elements by an index of the space `S`: [`Index1D`] counts them all, and
/// [`Index2D`](crate::thread::Index2D) names a row and a column of the buffer.
#[derive(Message)]
#[message(owned)]
pub struct DisjointSlice<T: Scalar, S: IndexSpace = Index1D> {
    raw: RawSlice,
    exposure: global::Exposure,
    kinds: PhantomData<(T, S)>,
}

impl<T: Scalar, S: IndexSpace> DisjointSlice<T, S> {
    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.raw.len() as usize
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many rows the buffer has.
    pub fn rows(&self) -> usize {
        self.raw.rows as usize
    }

    /// How many columns the buffer has.
    pub fn columns(&self) -> usize {
        self.raw.columns as usize
    }

    /// This thread's element, unless the thread lies outside.
    #[inline]
    pub fn get_mut(&mut self, index: ThreadIndex<S>) -> Option<&mut T> {
        let index = index.among(self.rows(), self.columns())?;
        self.exposure.begin(self.raw.address, self.len() * size_of::<T>());
        // SAFETY: the element is inside, no other thread has its index, and the host lent the buffer alone.
        Some(unsafe { &mut *(self.raw.address as *mut T).add(index) })
    }
}
