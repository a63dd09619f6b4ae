//! Values that differ by lane, and the instructions that move them across a warp.

use core::marker::PhantomData;

use crate::Message;
use crate::raw::message;

const ALL: u32 = u32::MAX;

// LLVM knows that these are convergent, which it does not know of inline assembly.
unsafe extern "C" {
    #[link_name = "llvm.nvvm.bar.warp.sync"]
    safe fn bar_warp_sync(mask: u32);
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    safe fn vote_ballot(mask: u32, value: bool) -> u32;
    #[link_name = "llvm.nvvm.vote.all.sync"]
    safe fn vote_all(mask: u32, value: bool) -> bool;
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    safe fn shfl_idx(mask: u32, value: u32, source: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.bfly.i32"]
    safe fn shfl_bfly(mask: u32, value: u32, bits: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.redux.sync.or"]
    safe fn redux_or(value: u32, mask: u32) -> u32;
    #[link_name = "llvm.nvvm.redux.sync.umax"]
    safe fn redux_max(value: u32, mask: u32) -> u32;
    #[link_name = "llvm.is.constant.i1"]
    safe fn is_constant(value: bool) -> bool;
}

/// A value for each lane.
#[repr(transparent)]
pub struct Lanes<T>(pub(super) T, PhantomData<*const ()>);

/// Proof that code runs for one lane.
#[derive(Clone, Copy)]
pub struct Lane(());

impl Lane {
    /// Its index in its warp.
    #[inline]
    pub fn index(self) -> u32 {
        pure!(reg32, "mov.u32 {out}, %laneid;")
    }

    /// Its index among the 128 of its warpgroup, read afresh. Otherwise LLVM works out every address of a
    /// register tile once, ahead of all loops, and they take more registers than the tile does.
    #[inline]
    pub fn in_warpgroup(self) -> u32 {
        let thread: u32;
        ptx!("mov.u32 {}, %tid.x;", out(reg32) thread);
        thread % 128
    }
}

impl<T> Lanes<T> {
    /// The value in the lane whose code is running. See [`per_lane`](crate::raw::warp::per_lane).
    #[inline]
    pub fn at(&self, _: Lane) -> &T {
        &self.0
    }

    /// The same, to change it.
    #[inline]
    pub fn at_mut(&mut self, _: Lane) -> &mut T {
        &mut self.0
    }
}

/// Runs code that does not branch by lane.
#[inline]
pub fn per_lane<T>(mut f: impl FnMut(Lane) -> T) -> Lanes<T> {
    Lanes(f(Lane(())), PhantomData)
}

#[inline]
pub fn sync_warp() {
    bar_warp_sync(ALL);
}

#[inline]
pub fn ballot(values: Lanes<bool>) -> u32 {
    vote_ballot(ALL, values.0)
}

/// The [`ballot`] of the lanes that fail a check. Where LLVM knows that none can, it also drops the panic, and the vote after that.
#[inline]
pub fn failures(values: Lanes<bool>) -> u32 {
    if is_constant(values.0) && !values.0 { 0 } else { ballot(values) }
}

#[inline]
pub fn reduce_or(values: Lanes<u32>) -> u32 {
    redux_or(values.0, ALL)
}

#[inline]
pub fn reduce_max(values: Lanes<u32>) -> u32 {
    redux_max(values.0, ALL)
}

#[inline]
pub fn shuffle<T: Message + Copy>(values: Lanes<T>, sources: Lanes<u32>) -> Lanes<T> {
    let word = |index| shfl_idx(ALL, message::word(values.0, index), sources.0, 31);
    // SAFETY: these are the words of one lane's value.
    Lanes(unsafe { message::read(word) }, PhantomData)
}

#[inline]
pub fn butterfly<T: Message + Copy>(values: Lanes<T>, mask: u32) -> Lanes<T> {
    let word = |index| shfl_bfly(ALL, message::word(values.0, index), mask, 31);
    // SAFETY: these are the words of one lane's value.
    Lanes(unsafe { message::read(word) }, PhantomData)
}

#[inline]
pub fn broadcast<T: Message + Copy>(values: Lanes<T>, source: u32) -> T {
    shuffle(values, per_lane(|_| source)).0
}

/// The lanes must agree. `redux` writes a uniform register, and no compiler looks through it.
#[inline]
pub fn afresh<T: Message + Copy>(value: T) -> T {
    // SAFETY: these are the words of the value.
    unsafe { message::read(|index| redux_or(message::word(value, index), ALL)) }
}

/// True in the one lane that acts for its warp.
#[inline]
pub fn first_lane() -> bool {
    Lane(()).index() == 0
}

/// Runs a user's instruction in each lane.
#[inline]
pub fn instruction<T, U>(values: Lanes<T>, f: impl FnOnce(T) -> U) -> Lanes<U> {
    sync_warp();
    let results = Lanes(f(values.0), PhantomData);
    sync_warp();
    results
}

/// Lane 0's `value`: for what lanes read from changing state, or what ptxas cannot see is uniform.
#[inline]
pub fn uniform(value: u32) -> u32 {
    shfl_idx(ALL, value, 0, 31)
}

/// Whether every lane saw `value` hold.
#[inline]
pub fn agreed(value: bool) -> bool {
    vote_all(ALL, value)
}

/// Hides a value from LLVM, which then neither unrolls a loop of that length nor moves what is worked out
/// from it to an earlier place.
#[inline]
pub fn opaque(mut value: u32) -> u32 {
    ptx!("// {}", inout(reg32) value);
    value
}
