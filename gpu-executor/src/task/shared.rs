//! The layout of shared memory, which a kernel's `#[shared]` parameters fix at compile time.
//!
//! It has two regions. Barriers and values go in the first, aligned to 16 bytes. Tiles go in the
//! second, aligned to the 1024 bytes that their swizzle needs.

#[cfg(not(target_arch = "nvptx64"))]
use std::{string::String, vec::Vec};

#[cfg(not(target_arch = "nvptx64"))]
use gpu_executor_abi::parts::{Part, item_name};

use core::mem::ManuallyDrop;

use crate::Group;
use crate::raw::arch::{self, LANES};
use crate::task::group::Span;
use crate::task::take::{Private, Shares};

/// Bytes in each of the two regions of shared memory.
#[derive(Clone, Copy)]
pub struct Size {
    pub(crate) words: u32,
    pub(crate) tiles: u32,
}

impl Size {
    /// No bytes.
    pub const ZERO: Self = Self { words: 0, tiles: 0 };

    /// So many in the first region, aligned to 16. It is for barriers and values.
    pub const fn words(bytes: u32) -> Self {
        Self { words: bounded(bytes as u64).next_multiple_of(16), tiles: 0 }
    }

    /// So many in the second, aligned to the 1024 that a swizzle needs.
    pub const fn tiles(bytes: u32) -> Self {
        Self { words: 0, tiles: bounded(bytes as u64).next_multiple_of(1024) }
    }

    /// Both.
    pub const fn plus(self, other: Self) -> Self {
        Self {
            words: bounded(self.words as u64 + other.words as u64),
            tiles: bounded(self.tiles as u64 + other.tiles as u64),
        }
    }

    pub(crate) const fn times(self, count: u32) -> Self {
        Self {
            words: bounded(self.words as u64 * count as u64),
            tiles: bounded(self.tiles as u64 * count as u64),
        }
    }
}

/// No sum of a few sizes can then wrap around, which an optimized build would not notice.
const fn bounded(bytes: u64) -> u32 {
    assert!(
        bytes <= 1 << 28,
        "a `#[shared]` parameter takes over 256 MiB, which is more than the 227 KiB of shared memory of a block"
    );
    bytes as u32
}

/// An offset from the start of shared memory, in each region.
///
/// Whoever has one can make handles to what lies there. So only an `unsafe impl` is given one, and must keep it from safe code.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Place {
    /// That of its [`Size::words`].
    pub words: u32,
    /// That of its [`Size::tiles`].
    pub tiles: u32,
}

impl Place {
    pub(crate) const START: Self = Self { words: 0, tiles: 0 };

    /// The place after `size`.
    pub const fn plus(self, size: Size) -> Self {
        Self { words: self.words + size.words, tiles: self.tiles + size.tiles }
    }

    /// Sets `size` of the first region to zero. Called by a warp.
    pub fn zero(self, size: Size) {
        let end = self.words + size.words;
        for first in (self.words..end).step_by(LANES as usize * 4) {
            arch::per_lane(|lane| arch::shared::store((first + lane.index() * 4).min(end - 4), 0));
        }
        arch::sync_warp();
    }

    /// Returns this place, and moves it past `size`.
    pub(crate) fn advance(&mut self, size: Size) -> Self {
        core::mem::replace(self, self.plus(size))
    }
}

/// What a kernel's `#[shared]` parameter can be: a [`Pipe`](crate::Pipe), [`Turns`](crate::Turns), a [`Pool`](crate::Pool), a type of
/// [`sync`](crate::sync), [`BlockAtomics`](crate::BlockAtomics), a [`Share`] of a [`Scratch`] such as [`Staging`](crate::Staging) or
/// [`SharedArray`](crate::SharedArray), or
/// a tuple or array of these.
///
/// # Safety
///
/// Its handles must keep to the [`SIZE`](Self::SIZE) bytes at their place, and order all their accesses there. Every warp of
/// the block has its own, in the kernel's body too. So they must act only for a task, whose [`Group`] proves that its lanes
/// are together, and give all those lanes the same answer.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be a `#[shared]` parameter")]
pub unsafe trait Shared: Sized {
    /// What it takes of shared memory.
    const SIZE: Size;
    /// Whether it makes the kernel's blocks run in clusters of two.
    #[doc(hidden)]
    const PAIRED: bool = false;
    /// Whether it can be left holding values that have destructors.
    #[doc(hidden)]
    const DROPS: bool = false;

    /// The handles to the resource at this place. Every warp makes them.
    fn at(place: Place) -> Self;

    /// Run by one warp before any role starts. It must not panic.
    fn init(_: Place) {}

    /// Takes one step of the block's end.
    #[doc(hidden)]
    #[inline(always)]
    fn end(_: Place, _: Ending) {}

    /// For reports: see [`Part::shares`].
    #[doc(hidden)]
    #[cfg(not(target_arch = "nvptx64"))]
    fn shares(_: Place) -> Vec<(String, u32)> {
        Vec::new()
    }

    #[doc(hidden)]
    #[cfg(not(target_arch = "nvptx64"))]
    fn describe(name: &str, place: Place, parts: &mut Vec<Part>) {
        let (end, kind, shares) =
            (place.plus(Self::SIZE), core::any::type_name::<Self>(), Self::shares(place));
        let (words, tiles) = (place.words..end.words, place.tiles..end.tiles);
        parts.push(Part { name: name.into(), kind, words, tiles, shares });
    }
}

/// The steps of a block's end, in order. A warp that leaves early takes only the first and the last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Every warp tells the other block of a cluster what it has done. Then all warps meet.
    Tell,
    /// Every warp checks that the two blocks have done the same.
    Check,
    /// The warps of one task drop the values that nobody has received.
    Discard,
    /// One warp waits for the copies that still write here.
    Drain,
}

/// Something of the block's that exactly one role will own, such as the end of a pipe.
///
/// Every warp runs a kernel's body, so nothing there may have an effect. Move the share into a role,
/// and call [`Group::take`] there.
#[must_use = "give it to a role, or whoever waits for it will wait for ever"]
pub struct Share<T>(ManuallyDrop<T>);

/// What a [`Share`] can hold.
///
/// # Safety
///
/// It must do nothing before it is opened. Every warp of the block has a copy, and only those of one role open theirs.
pub unsafe trait Owned {
    /// The kind of role that can take it.
    type Group: Group;

    /// Runs when a role takes it.
    ///
    /// # Safety
    ///
    /// Only [`Group::take`] may call it.
    unsafe fn open(&mut self, _: Self::Group) {}
}

/// Shared memory that one role has to itself. A kernel declares it as a `#[shared]` [`Share`] of this type.
///
/// # Safety
///
/// It must keep to the [`SIZE`](Self::SIZE) bytes at its place, and order the accesses of its role's warps there.
pub unsafe trait Scratch: Owned {
    /// What it takes of shared memory, which starts with anything.
    const SIZE: Size;

    /// The handle to the memory at this place.
    fn at(place: Place) -> Self;
}

// SAFETY: only the role that takes the share can use it.
unsafe impl<T: Scratch> Shared for Share<T> {
    const SIZE: Size = T::SIZE;

    fn at(place: Place) -> Self {
        Self::new(T::at(place))
    }
}

impl<T> Share<T> {
    /// A share of something of your own.
    ///
    /// # Safety
    ///
    /// `value` must be unopened, and every warp of the block must make the same share in the kernel's body.
    pub unsafe fn unowned(value: T) -> Self {
        Self::new(value)
    }

    pub(crate) fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }

    pub(crate) fn unopened(&self) -> &T {
        &self.0
    }

    pub(crate) fn into_unopened(self) -> T {
        ManuallyDrop::into_inner(self.0)
    }
}

impl<T: Owned> Shares<T::Group> for Share<T> {
    type Taken = T;

    fn take(self, private: Private) -> T {
        let mut value = self.into_unopened();
        // SAFETY: this is `Group::take`.
        unsafe { value.open(Span::handle(private)) };
        value
    }
}

/// An array of `N` things, or a tuple of such arrays: one item for each of `N` roles.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an array, or a tuple of arrays of one length")]
pub trait OneEach<const N: usize> {
    type Item;

    /// The item at `index`, or the first. It never indexes, which would put the items in memory.
    fn pick(self, index: u32) -> Option<Self::Item>;
}

impl<T, const N: usize> OneEach<N> for [T; N] {
    type Item = T;

    fn pick(self, index: u32) -> Option<T> {
        let (mut chosen, mut position) = (None, 0);
        let _ = self.map(|item| {
            if position == 0 || position == index {
                chosen = Some(item);
            }
            position += 1;
        });
        chosen
    }
}

impl<G> Shares<G> for () {
    type Taken = ();

    fn take(self, _: Private) {}
}

/// So that only some of several roles can be given a share.
impl<G, S: Shares<G>> Shares<G> for Option<S> {
    type Taken = Option<S::Taken>;

    fn take(self, private: Private) -> Self::Taken {
        self.map(|shares| shares.take(private))
    }
}

/// So that each of several roles can be given a number.
impl<G> Shares<G> for u32 {
    type Taken = Self;

    fn take(self, _: Private) -> Self {
        self
    }
}

// SAFETY: it has no memory.
unsafe impl Shared for () {
    const SIZE: Size = Size::ZERO;

    fn at(_: Place) {}
}

// SAFETY: each part has its own place.
unsafe impl<T: Shared, const N: usize> Shared for [T; N] {
    const SIZE: Size = T::SIZE.times(N as u32);
    const PAIRED: bool = T::PAIRED;
    const DROPS: bool = T::DROPS;

    fn at(mut place: Place) -> Self {
        core::array::from_fn(|_| T::at(place.advance(T::SIZE)))
    }

    fn init(mut place: Place) {
        (0..N).for_each(|_| T::init(place.advance(T::SIZE)));
    }

    #[inline(always)]
    fn end(mut place: Place, step: Ending) {
        (0..N).for_each(|_| T::end(place.advance(T::SIZE), step));
    }

    #[cfg(not(target_arch = "nvptx64"))]
    fn describe(name: &str, mut place: Place, parts: &mut Vec<Part>) {
        (0..N).for_each(|index| T::describe(&item_name(name, index, true), place.advance(T::SIZE), parts));
    }
}

macro_rules! tuple {
    ($($type:ident $index:tt)*) => {
        impl<G, $($type: Shares<G>),*> Shares<G> for ($($type,)*) {
            type Taken = ($($type::Taken,)*);

            fn take(self, _: Private) -> Self::Taken {
                ($(self.$index.take(Private(())),)*)
            }
        }

        impl<const N: usize, $($type: OneEach<N>),*> OneEach<N> for ($($type,)*) {
            type Item = ($($type::Item,)*);

            fn pick(self, index: u32) -> Option<Self::Item> {
                Some(($(self.$index.pick(index)?,)*))
            }
        }

        // SAFETY: each part has its own place.
        unsafe impl<$($type: Shared),*> Shared for ($($type,)*) {
            const SIZE: Size = Size::ZERO $(.plus($type::SIZE))*;
            const PAIRED: bool = false $(|| $type::PAIRED)*;
            const DROPS: bool = false $(|| $type::DROPS)*;

            fn at(mut place: Place) -> Self {
                ($($type::at(place.advance($type::SIZE)),)*)
            }

            fn init(mut place: Place) {
                $($type::init(place.advance($type::SIZE));)*
            }

            #[inline(always)]
            fn end(mut place: Place, step: Ending) {
                $($type::end(place.advance($type::SIZE), step);)*
            }

            #[cfg(not(target_arch = "nvptx64"))]
            fn describe(name: &str, mut place: Place, parts: &mut Vec<Part>) {
                $($type::describe(&item_name(name, $index, false), place.advance($type::SIZE), parts);)*
            }
        }
    };
}

crate::raw::message::for_tuples!(tuple);
