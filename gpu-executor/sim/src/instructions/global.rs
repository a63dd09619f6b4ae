//! Loads and stores in global memory, which is the host's own. All are atomic, since the host's threads
//! run beside the simulator's.
//!
//! # Safety
//!
//! Each address that is accessed must be aligned, and allocated until the kernel ends.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::float;
pub use crate::bounds::Exposure;
use crate::race::{Space, Use};
use crate::{bounds, machine};
use gpu_executor_abi::Format;

#[inline]
pub(crate) unsafe fn read(address: u64, bytes: usize, order: Ordering) -> u64 {
    bounds::check(address, bytes as u64, false);
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            1 => AtomicU8::from_ptr(address as *mut u8).load(order).into(),
            2 => AtomicU16::from_ptr(address as *mut u16).load(order).into(),
            4 => AtomicU32::from_ptr(address as *mut u32).load(order).into(),
            _ => AtomicU64::from_ptr(address as *mut u64).load(order),
        }
    }
}

#[inline]
pub(crate) unsafe fn write(address: u64, bytes: usize, value: u64, order: Ordering) {
    bounds::check(address, bytes as u64, true);
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            1 => AtomicU8::from_ptr(address as *mut u8).store(value as u8, order),
            2 => AtomicU16::from_ptr(address as *mut u16).store(value as u16, order),
            4 => AtomicU32::from_ptr(address as *mut u32).store(value as u32, order),
            _ => AtomicU64::from_ptr(address as *mut u64).store(value, order),
        }
    }
}

#[inline]
fn note(what: Use, address: u64, bytes: usize, value: u64, is_repeat: bool) {
    machine::with(|machine| {
        machine.spin.touch(address, value);
        // Single bytes are too fine for the race checks: neighbours would seem to race.
        if bytes > 1 {
            machine
                .check(|races| races.access(Space::Global, address..address + bytes as u64, what, is_repeat));
        }
    });
}

#[inline]
unsafe fn load_as(what: Use, condition: bool, address: u64, bytes: usize) -> u64 {
    if !condition {
        return 0;
    }
    note(what, address, bytes, 0, false);
    // SAFETY: the caller's promise.
    unsafe { read(address, bytes, Relaxed) }
}

#[inline]
pub unsafe fn load_bits_if(condition: bool, address: u64, bytes: usize) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { load_as(Use::Read, condition, address, bytes) }
}

#[inline]
pub unsafe fn load_if(condition: bool, address: u64) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { load_bits_if(condition, address, 4) as u32 }
}

#[inline]
pub unsafe fn load_half_if(condition: bool, address: u64) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { load_bits_if(condition, address, 2) as u32 }
}

#[inline]
pub unsafe fn load_relaxed_if(condition: bool, address: u64) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { load_as(Use::Peek, condition, address, 4) as u32 }
}

#[inline]
pub unsafe fn peek_four_if(condition: bool, address: u64, words: &mut [u32; 4]) {
    if condition {
        // SAFETY: the caller's promise.
        *words = [0, 4, 8, 12].map(|offset| unsafe { read(address + offset, 4, Relaxed) } as u32);
        machine::with(|machine| {
            // Where these are is no news, however many there are.
            machine.spin.look(0, words[0].into());
            machine.check(|races| races.access(Space::Global, address..address + 16, Use::Peek, false));
        });
    }
}

pub fn part_loads() {}

pub fn prefetch_if(_condition: bool, _address: u64) {}

pub unsafe fn post_four_if(condition: bool, address: u64, words: [u32; 4]) {
    if condition {
        machine::change(|machine| machine.spin.progress());
        for (address, word) in (address..).step_by(4).zip(words) {
            note(Use::Update, address, 4, word.into(), false);
            // SAFETY: the caller's promise.
            unsafe { write(address, 4, word.into(), Relaxed) };
        }
    }
}

pub unsafe fn load_acquire_if(condition: bool, address: u64) -> u32 {
    machine::maybe_switch();
    if !condition {
        return 0;
    }
    // SAFETY: the caller's promise.
    let value = unsafe { read(address, 4, Acquire) };
    machine::with(|machine| {
        machine.spin.look(address, value);
        machine.check(|races| races.acquire_global(Some(address)));
    });
    value as u32
}

/// Only requests are read in this way.
pub unsafe fn load_pair_acquire_if(condition: bool, address: u64) -> u64 {
    machine::with(|machine| machine.check(|races| races.acquire_global(None)));
    // SAFETY: the caller's promise.
    if condition { unsafe { read(address, 8, Acquire) } } else { 0 }
}

#[inline]
pub unsafe fn store_bits_if(condition: bool, address: u64, bytes: usize, value: u64) {
    if condition {
        // SAFETY: the caller's promise.
        let is_repeat = unsafe { read(address, bytes, Relaxed) } == value & u64::MAX >> (64 - 8 * bytes);
        note(Use::Write, address, bytes, value, is_repeat);
        // SAFETY: the caller's promise.
        unsafe { write(address, bytes, value, Relaxed) };
    }
}

#[inline]
pub unsafe fn store_if(condition: bool, address: u64, value: u32) {
    // SAFETY: the caller's promise.
    unsafe { store_bits_if(condition, address, 4, value.into()) }
}

#[inline]
pub unsafe fn store_half_if(condition: bool, address: u64, value: u32) {
    // SAFETY: the caller's promise.
    unsafe { store_bits_if(condition, address, 2, value.into()) }
}

pub unsafe fn load_four_if(condition: bool, address: u64) -> [u32; 4] {
    assert!(!condition || address.is_multiple_of(16), "misaligned global memory access");
    // SAFETY: the caller's promise.
    [0, 4, 8, 12].map(|offset| unsafe { load_if(condition, address.wrapping_add(offset)) })
}

pub unsafe fn store_four_if(condition: bool, address: u64, words: [u32; 4]) {
    assert!(!condition || address.is_multiple_of(16), "misaligned global memory access");
    for (index, word) in (0..).zip(words) {
        // SAFETY: the caller's promise.
        unsafe { store_if(condition, address.wrapping_add(4 * index), word) };
    }
}

/// Changes each of the `items` of one vector instruction.
unsafe fn update_each<T: Copy + Into<u64>>(address: u64, items: &[T], new: impl Fn(u64, T) -> u32) {
    assert!(address.is_multiple_of(size_of_val(items) as u64), "misaligned global memory access");
    for (address, &item) in (address..).step_by(size_of::<T>()).zip(items) {
        note(Use::Update, address, size_of::<T>(), item.into(), false);
        // SAFETY: the caller's promise.
        unsafe {
            let old = read(address, size_of::<T>(), Relaxed);
            write(address, size_of::<T>(), new(old, item).into(), Relaxed);
        }
    }
}

pub unsafe fn add_two_if(condition: bool, address: u64, values: [f32; 2]) {
    let add = |old, bits| (f32::from_bits(old as u32) + f32::from_bits(bits)).to_bits();
    if condition {
        // SAFETY: the caller's promise.
        unsafe { update_each(address, &values.map(f32::to_bits), add) };
    }
}

pub unsafe fn add_eight_if(condition: bool, format: Format, address: u64, words: [u32; 4]) {
    let add =
        |old, bits| float::pack(format, float::widen(format, old as u16) + float::widen(format, bits), 0.0);
    if condition {
        // SAFETY: the caller's promise.
        unsafe { update_each::<u16>(address, bytemuck::cast_slice(&words), add) };
    }
}

/// With a release, since the host goes on to overwrite what this kernel has read, which on a GPU is no race.
pub use release_if as store_relaxed_if;

pub unsafe fn store_pair_relaxed_if(condition: bool, address: u64, value: u64) {
    if condition {
        // SAFETY: the caller's promise.
        unsafe { write(address, 8, value, Relaxed) };
    }
}

pub unsafe fn release_if(condition: bool, address: u64, value: u32) {
    if condition {
        machine::change(|machine| {
            machine.spin.progress();
            machine.check(|races| races.release_global(address));
        });
        // SAFETY: the caller's promise.
        unsafe { write(address, 4, value.into(), Release) };
    }
}

pub fn fence() {
    std::sync::atomic::fence(Ordering::AcqRel);
    machine::with(|machine| machine.check(|races| races.fence()));
}
