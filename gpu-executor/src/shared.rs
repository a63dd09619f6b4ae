//! The layout of shared memory, which a kernel's `#[shared]` parameters fix at compile time.
//!
//! It has two regions. Barriers and values go in the first, aligned to 16 bytes. Tiles go in the
//! second, aligned to the 1024 bytes that their swizzle needs.

use core::mem::ManuallyDrop;
#[cfg(not(target_arch = "nvptx64"))]
use std::{string::String, vec::Vec};

use crate::Group;
use crate::arch::{self, LANES};
use crate::group::Private;
#[cfg(not(target_arch = "nvptx64"))]
use crate::probe::parts::{Part, item_name};

/// Bytes in each region.
#[derive(Clone, Copy)]
pub struct Size {
    pub(crate) words: u32,
    pub(crate) tiles: u32,
}

impl Size {
    pub(crate) const ZERO: Self = Self { words: 0, tiles: 0 };

    pub(crate) const fn words(bytes: u32) -> Self {
        Self { words: bytes.next_multiple_of(16), tiles: 0 }
    }

    pub(crate) const fn tiles(bytes: u32) -> Self {
        Self { words: 0, tiles: bytes.next_multiple_of(1024) }
    }

    pub(crate) const fn plus(self, other: Self) -> Self {
        Self { words: self.words + other.words, tiles: self.tiles + other.tiles }
    }

    pub(crate) const fn times(self, count: u32) -> Self {
        Self { words: self.words * count, tiles: self.tiles * count }
    }
}

/// An offset from the start of shared memory, in each region.
///
/// Whoever has one can make handles to what lies there. Generic code can call a sealed trait's functions and read its
/// constants, so no value of this type may leave the crate.
#[derive(Clone, Copy)]
pub struct Place {
    pub(crate) words: u32,
    pub(crate) tiles: u32,
}

impl Place {
    pub(crate) const START: Self = Self { words: 0, tiles: 0 };

    pub(crate) const fn plus(self, size: Size) -> Self {
        Self { words: self.words + size.words, tiles: self.tiles + size.tiles }
    }

    /// Sets `size` of the first region to zero. Called by a warp.
    pub(crate) fn zero(self, size: Size) {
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
/// [`sync`](crate::sync), [`BlockAtomics`](crate::BlockAtomics), a [`Share`] of [`Staging`](crate::Staging), [`Dots`](crate::strip::Dots) or a
/// [`Board`](crate::Board), or a tuple or array of these.
pub trait Shared: Resource {}

impl<T: Resource> Shared for T {}

#[diagnostic::on_unimplemented(message = "`{Self}` cannot be a `#[shared]` parameter")]
pub trait Resource: Sized {
    const SIZE: Size;
    /// Whether it makes the kernel's blocks run in pairs.
    const PAIRED: bool = false;
    /// Whether it can be left holding values that have destructors.
    const DROPS: bool = false;

    /// The handles to the resource at this place. Every warp makes them.
    fn at(place: Place) -> Self;

    /// Run by one warp before any role starts. It must not panic.
    fn init(_: Place) {}

    /// Takes one step of the block's end.
    #[inline(always)]
    fn end(_: Place, _: Ending) {}

    /// For reports: see [`Part::shares`].
    #[cfg(not(target_arch = "nvptx64"))]
    fn shares(_: Place) -> Vec<(String, u32)> {
        Vec::new()
    }

    #[cfg(not(target_arch = "nvptx64"))]
    fn describe(name: &str, place: Place, parts: &mut Vec<Part>) {
        parts.push(Part::of::<Self>(name, place));
    }
}

/// The steps of a block's end, in order. A warp that leaves early takes only the first and the last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Every warp tells the other block of a pair what it has done. Then all warps meet.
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

pub trait Owned {
    type Group: Group;

    /// Runs when a role takes it.
    fn open(&mut self, _: Private) {}
}

impl<T> Share<T> {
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

#[diagnostic::on_unimplemented(
    message = "a `{G}` cannot take `{Self}`",
    note = "was it declared for the other kind of role?"
)]
pub trait Shares<G> {
    type Taken;

    fn take(self, _: Private) -> Self::Taken;
}

impl<T: Owned> Shares<T::Group> for Share<T> {
    type Taken = T;

    fn take(self, private: Private) -> T {
        let mut value = self.into_unopened();
        value.open(private);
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

/// So that each of several roles can be given a number.
impl<G> Shares<G> for u32 {
    type Taken = Self;

    fn take(self, _: Private) -> Self {
        self
    }
}

impl Resource for () {
    const SIZE: Size = Size::ZERO;

    fn at(_: Place) {}
}

impl<T: Resource, const N: usize> Resource for [T; N] {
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

        impl<$($type: Resource),*> Resource for ($($type,)*) {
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

crate::message::for_tuples!(tuple);
