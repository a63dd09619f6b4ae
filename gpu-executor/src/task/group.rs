//! Task handles. Holding one proves that all lanes of a warp, or of a warpgroup, run this code together.

use core::marker::PhantomData;
use core::ops::{Add, Range};

use crate::raw::arch::{self, LANES, Lanes, clock, shared};
use crate::raw::header;
use crate::task::reduce;
use crate::task::take::{Private, Shares};
use crate::time::Instant;
use crate::{LaneSafe, LaneValue, Message};

/// The handle of a task that runs on one warp.
#[derive(Clone, Copy)]
pub struct Warp(PhantomData<*const ()>);

/// The handle of a task that runs on four warps in step, as the tensor cores need.
#[derive(Clone, Copy)]
pub struct Warpgroup(PhantomData<*const ()>);

/// What a [`Warp`] and a [`Warpgroup`] can both do.
pub trait Group: Copy + Span + 'static {
    /// How many lanes the task has: 32 or 128.
    const LANES: u32 = Self::WARPS * LANES;

    /// The index of this block in the grid.
    fn block(self) -> u32 {
        arch::block()
    }

    /// How many blocks the grid has.
    fn blocks(self) -> u32 {
        arch::blocks()
    }

    /// This block's even share of so many items, if each block takes some that follow one another.
    fn share(self, count: u32) -> Range<u32> {
        share(arch::block(), count)
    }

    /// The number of the SM that runs this block. Numbers may be left out, so size a table by the host's
    /// `Device::processor_numbers`, and not by its `processors`.
    #[doc(alias("SM", "smid"))]
    fn processor(self) -> u32 {
        arch::processor()
    }

    /// Programmatic dependent launch (PDL): once every block has called this or ended, the next kernel of the stream is set up, which saves a microsecond
    /// or two. That touches no buffer until this kernel has ended, but takes up any SM that is free.
    #[doc(alias("PDL", "griddepcontrol"))]
    fn admit_next_kernel(self) {
        arch::admit_later();
    }

    /// The time on the clock that all blocks share.
    fn now(self) -> Instant {
        Instant(decide_wide(Self::WARPS, || uniform_wide(clock::nanoseconds())))
    }

    /// The count of this SM's clock cycles. A simulated one runs at 1 GHz.
    fn cycles(self) -> u64 {
        decide_wide(Self::WARPS, || uniform_wide(clock::cycles()))
    }

    /// Each lane's index, below [`LANES`](Self::LANES).
    fn lanes(self) -> Lanes<u32> {
        let first = arch::warp() % Self::WARPS * LANES;
        // The remainder tells LLVM the range, so that checks of an index go.
        arch::per_lane(|lane| first + lane.index() % LANES)
    }

    /// The same value in every lane.
    fn splat<T: LaneValue>(self, value: T) -> Lanes<T> {
        arch::per_lane(|_| value)
    }

    /// The same value, as one that the compilers have not seen. It takes an instruction for each word.
    ///
    /// They work out all that they can ahead of a task's loops. In a long task that crowds out the registers which a warp's
    /// lanes share, and a loader then takes four times the instructions for each copy. What follows from this value stays where it is written.
    fn afresh<T: Message + Copy>(self, value: T) -> T {
        arch::afresh(value)
    }

    /// Whether `values` is true in every lane.
    fn all(self, values: Lanes<bool>) -> bool {
        all(Self::WARPS, arch::ballot(values) == u32::MAX)
    }

    /// Whether `values` is true in any lane.
    fn any(self, values: Lanes<bool>) -> bool {
        !all(Self::WARPS, arch::ballot(values) == 0)
    }

    /// Combines the values of all lanes, in their order and as a fixed tree, with an associative `f`.
    ///
    /// For a warpgroup a value has up to 8 words, and its warps meet twice for each.
    fn reduce<T: LaneValue + Message>(self, values: Lanes<T>, f: impl Fn(T, T) -> T + LaneSafe) -> T {
        const {
            assert!(
                Self::WARPS == 1 || T::WORDS <= reduce::WORDS as u32,
                "a warpgroup reduces values of up to 8 words"
            )
        };
        reduce::reduce(Self::WARPS, values, f)
    }

    /// The sum over all lanes, added in a fixed order.
    fn sum<T: LaneValue + Message + Add<Output = T>>(self, values: Lanes<T>) -> T {
        self.reduce(values, |a, b| a + b)
    }

    /// Takes possession of a [`Share`](crate::Share) of the block's resources, or of a tuple of them.
    fn take<S: Shares<Self>>(self, shares: S) -> S::Taken {
        shares.take(Private(()))
    }
}

impl Warpgroup {
    /// Its index among the block's warpgroups.
    pub fn index(self) -> u32 {
        arch::uniform(arch::warp()) / 4
    }
}

pub trait Span {
    const WARPS: u32;

    fn handle(_: Private) -> Self;
}

impl Group for Warp {}

impl Span for Warp {
    const WARPS: u32 = 1;

    fn handle(_: Private) -> Self {
        Self(PhantomData)
    }
}

impl Group for Warpgroup {}

impl Span for Warpgroup {
    const WARPS: u32 = 4;

    fn handle(_: Private) -> Self {
        Self(PhantomData)
    }
}

/// [`Group::share`] for any block.
#[inline]
pub fn share(block: u32, count: u32) -> Range<u32> {
    let blocks = arch::blocks().max(1);
    let start = |block: u32| block * (count / blocks) + block.min(count % blocks);
    start(block)..start(block + 1)
}

/// Whether this warp is the first of the `warps` that run its task.
#[inline]
pub fn leads(warps: u32) -> bool {
    warps == 1 || arch::uniform(arch::warp()).is_multiple_of(4)
}

/// A barrier for the lanes of the `warps` that run this task.
#[inline]
pub fn meet(warps: u32) {
    if warps == 1 { arch::sync_warp() } else { arch::sync_warpgroup() }
}

/// Keeps `f` apart from all that the task's lanes do before and after.
#[inline]
pub fn apart<T>(warps: u32, f: impl FnOnce() -> T) -> T {
    meet(warps);
    let result = f();
    meet(warps);
    result
}

/// Whether `value` holds in all the `warps` that run this task.
#[inline]
pub fn all(warps: u32, value: bool) -> bool {
    if warps == 1 { value } else { arch::all_warps(value) }
}

/// Runs `f` on the first of the `warps` that run this task, and gives all of them its result.
#[inline]
pub fn decide(warps: u32, f: impl FnOnce() -> u32) -> u32 {
    if warps == 1 {
        return f();
    }
    let word = header::warpgroup_word(arch::warp());
    if leads(warps) {
        shared::store_once(word, f());
    }
    arch::sync_warpgroup();
    let value = arch::uniform(shared::load(word));
    // Nobody writes the next decision until everybody has read this one.
    arch::sync_warpgroup();
    value
}

/// [`decide`] for 64 bits.
#[inline]
pub fn decide_wide(warps: u32, f: impl FnOnce() -> u64) -> u64 {
    let mut value = 0;
    let low = decide(warps, || {
        value = f();
        value as u32
    });
    u64::from(decide(warps, || (value >> 32) as u32)) << 32 | u64::from(low)
}

/// A word of shared memory that other warps change, as lane 0 sees it.
#[inline]
pub fn read(word: u32) -> u32 {
    arch::uniform(shared::load_acquire(word))
}

/// Lane 0's `value`.
#[inline]
pub fn uniform_wide(value: u64) -> u64 {
    u64::from(arch::uniform((value >> 32) as u32)) << 32 | u64::from(arch::uniform(value as u32))
}

/// Runs `f` on the first of the `warps` that run this task, after all that they have done so far.
#[inline]
pub fn lead(warps: u32, f: impl FnOnce()) {
    if warps > 1 {
        arch::sync_warpgroup();
    }
    if leads(warps) {
        f();
    }
}

/// Who has an effect once: a task, by its handle, or a thread of a plain kernel, by its
/// [`ThreadIndex`](crate::thread::ThreadIndex).
pub trait Caller: Copy + Acts {}

impl<T: Copy + Acts> Caller for T {}

#[diagnostic::on_unimplemented(message = "`{Self}` is neither a task's handle nor a thread's index")]
pub trait Acts {
    /// Zero for a thread.
    const ACTING_WARPS: u32;
}

impl<G: Group> Acts for G {
    const ACTING_WARPS: u32 = G::WARPS;
}

/// Calls `f` with whether this lane is the one to act for the caller, and gives all lanes its result.
#[inline]
pub fn once<C: Caller>(wide: bool, f: impl FnOnce(bool) -> u64) -> u64 {
    match C::ACTING_WARPS {
        0 => f(true),
        warps if wide => decide_wide(warps, || uniform_wide(f(arch::first_lane()))),
        warps => decide(warps, || arch::uniform(f(arch::first_lane()) as u32)).into(),
    }
}
