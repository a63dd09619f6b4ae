//! Numbers that any number of tasks and lanes change at once.

use core::marker::PhantomData;
use core::ops::Deref;

use crate::raw::arch::{self, Among, Lanes, Update, Word, atomic, global, shared};
use crate::raw::message::fingerprint;
use crate::raw::{RawSlice, Words};
use crate::task::plain::ThreadShared;
use crate::task::{Place, Size, group};
use crate::{Caller, LaneSafe, Message, Packed, Scalar, Shared, bf16, f16, fmt, unroll};

/// A number that has atomic instructions: `u32`, `i32`, `u64`, `f32` or [`Packed`] floats.
pub trait Atomic: Scalar {
    #[doc(hidden)]
    const WORD: Word;
}

/// An [`Atomic`] that is an integer.
pub trait AtomicInteger: Atomic {}

macro_rules! atomics {
    ($($type:ty, $word:ident $(, $integer:ident)?;)*) => {$(
        impl Atomic for $type {
            const WORD: Word = Word::$word;
        }

        $(impl $integer for $type {})?
    )*};
}

atomics! { u32, U32, AtomicInteger; i32, I32, AtomicInteger; u64, U64, AtomicInteger; f32, F32; Packed<f16>, F16x2; Packed<bf16>, Bf16x2; }

/// Among whom an operation is atomic: [`DeviceScope`], [`BlockScope`] or [`SharedScope`].
pub trait Scope: Reach + Copy + Send + Sync + LaneSafe + 'static {}

impl<S: Reach + Copy + Send + Sync + LaneSafe + 'static> Scope for S {}

pub trait Reach {
    const AMONG: Among;
}

/// All blocks.
#[derive(Clone, Copy)]
pub struct DeviceScope;

/// The warps of one block.
#[derive(Clone, Copy)]
pub struct BlockScope;

/// The same, for [`BlockAtomics`]. Shared memory has faster instructions of its own.
#[derive(Clone, Copy)]
pub struct SharedScope;

impl Reach for DeviceScope {
    const AMONG: Among = Among::Device;
}

impl Reach for BlockScope {
    const AMONG: Among = Among::Block;
}

impl Reach for SharedScope {
    const AMONG: Among = Among::SharedMemory;
}

/// Numbers that are read and changed atomically. The host passes a `&mut Buffer<T>`.
///
/// A method that takes a [`Caller`] acts once for that task or thread. One that takes [`Lanes`] acts for each
/// lane that has an index, and gives zero in the others. An index that is outside panics.
///
/// They order nothing else. To hand values to another task, write them and then use a type of
/// [`sync`](crate::sync), or a [`Counter`](crate::Counter) between blocks.
///
/// The simulator takes what [`store`](Self::store) and [`scatter`](Self::scatter) write to be such values, and
/// reports a race if another task reads or changes one with no signal in between. To write a flag that is meant to
/// race, use [`swap`](Self::swap) or [`scatter_swap`](Self::scatter_swap).
#[derive(Clone, Copy)]
pub struct Atomics<T, S = DeviceScope> {
    raw: RawSlice,
    kinds: PhantomData<(T, S)>,
}

macro_rules! updates {
    ($($once:ident $lanes:ident $update:ident $what:literal;)*) => {$(
        #[doc = concat!($what, ", and gives what the element was.")]
        #[track_caller]
        pub fn $once(self, caller: impl Caller, index: u32, value: T) -> T {
            self.once(caller, Update::$update, index, value)
        }

        #[doc = concat!("[`", stringify!($once), "`](Self::", stringify!($once), ") for each lane's index and value.")]
        #[track_caller]
        pub fn $lanes(self, items: Lanes<Option<(u32, T)>>) -> Lanes<T> {
            self.each(Update::$update, items)
        }
    )*};
}

impl<T: Atomic, S: Scope> Atomics<T, S> {
    /// How many elements it has.
    pub fn len(self) -> u32 {
        self.raw.len()
    }

    /// Whether it has none.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The same elements, for those that only this block uses at the time. That can be faster.
    pub fn in_block(self) -> Atomics<T, BlockScope> {
        Atomics { raw: self.raw, kinds: PhantomData }
    }

    /// Reads an element.
    #[track_caller]
    pub fn load(self, caller: impl Caller, index: u32) -> T {
        self.once(caller, Update::Load, index, T::zeroed())
    }

    /// [`load`](Self::load) for each lane's index.
    #[track_caller]
    pub fn gather(self, indices: Lanes<Option<u32>>) -> Lanes<T> {
        self.each(Update::Load, arch::per_lane(|lane| indices.at(lane).map(|index| (index, T::zeroed()))))
    }

    /// Writes an element.
    #[track_caller]
    pub fn store(self, caller: impl Caller, index: u32, value: T) {
        self.once(caller, Update::Store, index, value);
    }

    /// [`store`](Self::store) for each lane's index and value. Of lanes with one index, any may win.
    #[track_caller]
    pub fn scatter(self, items: Lanes<Option<(u32, T)>>) {
        self.each(Update::Store, items);
    }

    /// Writes `new` if the element has the bits of `current`. Gives what it was, as `Ok` if it was written.
    #[track_caller]
    pub fn compare_exchange(self, caller: impl Caller, index: u32, current: T, new: T) -> Result<T, T> {
        let old = self.once(caller, Update::SwapIf(current.to_raw()), index, new);
        if old.to_raw() == current.to_raw() { Ok(old) } else { Err(old) }
    }

    updates! {
        swap scatter_swap Swap "Writes an element";
        fetch_add scatter_add Add "Adds to an element, wrapping if it is an integer";
    }

    #[track_caller]
    fn once<C: Caller>(self, _: C, update: Update, index: u32, value: T) -> T {
        self.check(index);
        arch::note_caller();
        T::from_raw(group::once::<C>(size_of::<T>() == 8, |acts| self.apply(acts, update, index, value)))
    }

    #[track_caller]
    fn each(self, update: Update, items: Lanes<Option<(u32, T)>>) -> Lanes<T> {
        let indices = arch::per_lane(|lane| items.at(lane).map_or(0, |(index, _)| index));
        let outside = arch::failures(arch::per_lane(|lane| {
            items.at(lane).is_some() & (*indices.at(lane) >= self.len())
        }));
        // For the whole warp: a panic in one lane would make ptxas serialize the tensor cores.
        arch::part();
        if outside != 0 {
            self.check(arch::broadcast(indices, outside.trailing_zeros()));
        }
        arch::rejoin();
        arch::note_caller();
        if S::AMONG == Among::SharedMemory && matches!(update, Update::Add) {
            // With a branch, a constant stays one. Shared memory adds 1 for many lanes in one step.
            let add = |(index, value)| T::from_raw(self.apply(true, update, index, value));
            return arch::each_lane(|lane| items.at(lane).map_or(T::zeroed(), add));
        }
        arch::per_lane(|lane| {
            let (index, value) = items.at(lane).unwrap_or((0, T::zeroed()));
            T::from_raw(self.apply(items.at(lane).is_some(), update, index, value))
        })
    }

    #[track_caller]
    fn check(self, index: u32) {
        fmt::assert!(index < self.len(), "index {index} is outside {} atomics", self.len());
    }

    /// Called by a lane.
    #[inline]
    fn apply(self, condition: bool, update: Update, index: u32, value: T) -> u64 {
        let (inside, address) = self.raw.locate::<T>(index);
        // SAFETY: only an element inside is touched.
        unsafe { atomic::update_if(condition & inside, S::AMONG, T::WORD, update, address, value.to_raw()) }
    }
}

impl<T: AtomicInteger, S: Scope> Atomics<T, S> {
    updates! {
        fetch_min scatter_min Min "Lowers an element to at most `value`";
        fetch_max scatter_max Max "Raises an element to at least `value`";
        fetch_and scatter_and And "Keeps only these bits of an element";
        fetch_or scatter_or Or "Sets these bits of an element";
    }
}

impl Atomics<u32> {
    pub(crate) fn over(words: Words) -> Self {
        Self { raw: RawSlice { address: words.offset(0), rows: 1, columns: words.len() }, kinds: PhantomData }
    }
}

impl<T: Atomic> Atomics<T> {
    /// Reads elements `4 * index` to `4 * index + 3` for each lane that has an index, in one instruction. Unless all four
    /// are inside, they read as zero.
    ///
    /// # Panics
    ///
    /// If the first element is not aligned to 16 bytes. That of any buffer which `gpu-host` made is.
    #[track_caller]
    pub fn gather_fours(self, indices: Lanes<Option<u32>>) -> Lanes<[T; 4]> {
        let locate = self.fours();
        arch::per_lane(|lane| {
            let ((inside, address), mut words) = (locate(*indices.at(lane)), [0; 4]);
            // SAFETY: only aligned elements inside are read.
            unsafe { global::peek_four_if(inside, address, &mut words) };
            unroll(|at| T::from_raw(words[at].into()))
        })
    }

    /// Writes them likewise, unless some are outside. As with [`swap`](Self::swap), the simulator lets that race.
    #[track_caller]
    pub fn scatter_fours(self, items: Lanes<Option<(u32, [T; 4])>>) {
        let locate = self.fours();
        arch::per_lane(|lane| {
            let (index, values) = items.at(lane).unwrap_or((u32::MAX, [T::zeroed(); 4]));
            let (inside, address) = locate(Some(index));
            // SAFETY: only aligned elements inside are written.
            unsafe { global::post_four_if(inside, address, unroll(|at| values[at].to_raw() as u32)) };
        });
    }

    /// Tells whether the four with an index are inside, and their address.
    #[track_caller]
    fn fours(self) -> impl Fn(Option<u32>) -> (bool, u64) {
        const { assert!(size_of::<T>() == 4, "four elements are moved at once only if they have 32 bits") };
        assert!(self.raw.address.is_multiple_of(16), "the atomics are not aligned to 16 bytes");
        arch::note_caller();
        move |index| {
            let at = index.unwrap_or(0);
            (index.is_some() & (at < self.len() / 4), self.raw.address.wrapping_add(u64::from(at) * 16))
        }
    }
}

// SAFETY: the words are those of its one field. Those of a block's scope may lie in shared memory, and are no message.
unsafe impl<T: Atomic> Message for Atomics<T> {
    type Wire = Self;
    const WORDS: u32 = RawSlice::WORDS;
    const COPY: bool = true;
    const FINGERPRINT: u64 = fingerprint("Atomics", &[T::FINGERPRINT]);

    fn encode(&self, put: &mut impl FnMut(u32)) {
        self.raw.encode(put);
    }

    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
        // SAFETY: the caller's promise.
        Self { raw: unsafe { RawSlice::decode(next) }, kinds: PhantomData }
    }
}

/// `N` [`Atomics`] in the block's shared memory, which start as zero. Declare it as a `#[shared]` parameter.
#[derive(Clone, Copy)]
pub struct BlockAtomics<T, const N: u32>(Atomics<T, SharedScope>);

impl<T, const N: u32> Deref for BlockAtomics<T, N> {
    type Target = Atomics<T, SharedScope>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

// SAFETY: every access is atomic, and within bounds.
unsafe impl<T: Atomic, const N: u32> Shared for BlockAtomics<T, N> {
    const SIZE: Size = Size::words(N * size_of::<T>() as u32);

    fn at(place: Place) -> Self {
        Self(Atomics {
            raw: RawSlice { address: shared::generic(place.words), rows: 1, columns: N },
            kinds: PhantomData,
        })
    }

    fn init(place: Place) {
        place.zero(<Self as Shared>::SIZE);
    }
}

impl<T: Atomic, const N: u32> ThreadShared for BlockAtomics<T, N> {
    const SIZE: Size = <Self as Shared>::SIZE;
    const IS_ZEROED: bool = true;

    fn at(place: Place) -> Self {
        Shared::at(place)
    }
}
