//! Messages on their way from one warp to another, through shared memory.

use core::mem::needs_drop;

use crate::Message;
use crate::raw::arch::{self, shared};
use crate::raw::message::{read, write};
use crate::task::group;

/// Gives a message away into shared memory, once for the warp.
#[inline]
pub fn store(address: u32, message: impl Message) {
    write(message, |index, word| shared::store_once(address + index * 4, word));
}

/// The same for `Some` of a message that is `COPY`.
#[inline]
pub fn store_some(mut address: u32, message: &impl Message) {
    shared::store_once(address, 1);
    message.encode(&mut |word| {
        address += 4;
        shared::store_once(address, word);
    });
}

/// Has the first of a task's `warps` give a message away. Each of the others has a copy, which it must not drop.
#[inline]
pub fn give<T: Message>(warps: u32, message: T, give: impl FnOnce(T)) {
    if group::leads(warps) { give(message) } else { core::mem::forget(message) }
}

/// Drops the message at a place of shared memory, if that does anything.
///
/// # Safety
///
/// As for [`load`], and all warps of the task must call it.
#[inline]
pub unsafe fn discard<T: Message>(address: u32) {
    if const { needs_drop::<T>() } {
        // SAFETY: the caller's promise.
        drop(unsafe { load::<T>(address) });
    }
}

/// Loads a message from shared memory. Fields that are not used cost nothing.
///
/// # Safety
///
/// A `T` must have been stored there, and unless it is `COPY`, not loaded since.
#[inline]
pub unsafe fn load<T: Message>(address: u32) -> T {
    let address = arch::opaque(address);
    // SAFETY: the caller's promise.
    unsafe { read(|word| shared::load_field(address + word * 4)) }
}
