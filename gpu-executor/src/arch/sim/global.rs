//! Loads and stores in global memory, which is the host's own. All are atomic, since the host's threads
//! run beside the simulator's.
//!
//! # Safety
//!
//! Each address that is accessed must be aligned, and allocated until the kernel ends.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::machine;

unsafe fn word<'a>(address: u64) -> &'a AtomicU32 {
    // SAFETY: the caller's promise.
    unsafe { AtomicU32::from_ptr(address as *mut u32) }
}

unsafe fn half<'a>(address: u64) -> &'a AtomicU16 {
    // SAFETY: the caller's promise.
    unsafe { AtomicU16::from_ptr(address as *mut u16) }
}

#[inline]
pub unsafe fn load_if(condition: bool, address: u64) -> u32 {
    // SAFETY: the caller's promise.
    if condition { unsafe { word(address) }.load(Relaxed) } else { 0 }
}

#[inline]
pub unsafe fn load_half_if(condition: bool, address: u64) -> u32 {
    // SAFETY: the caller's promise.
    if condition { unsafe { half(address) }.load(Relaxed).into() } else { 0 }
}

pub use load_if as load_relaxed_if;

pub unsafe fn load_acquire_if(condition: bool, address: u64) -> u32 {
    machine::maybe_switch();
    // SAFETY: the caller's promise.
    if condition { unsafe { word(address) }.load(Acquire) } else { 0 }
}

pub unsafe fn load_pair_acquire_if(condition: bool, address: u64) -> u64 {
    // SAFETY: the caller's promise.
    if condition { unsafe { AtomicU64::from_ptr(address as *mut u64) }.load(Acquire) } else { 0 }
}

#[inline]
pub unsafe fn store_if(condition: bool, address: u64, value: u32) {
    if condition {
        // SAFETY: the caller's promise.
        unsafe { word(address) }.store(value, Relaxed);
    }
}

#[inline]
pub unsafe fn store_half_if(condition: bool, address: u64, value: u32) {
    if condition {
        // SAFETY: the caller's promise.
        unsafe { half(address) }.store(value as u16, Relaxed);
    }
}

/// With a release, since the host goes on to overwrite what this kernel has read, which on a GPU is no race.
pub use release_if as store_relaxed_if;

pub unsafe fn store_pair_relaxed_if(condition: bool, address: u64, value: u64) {
    if condition {
        // SAFETY: the caller's promise.
        unsafe { AtomicU64::from_ptr(address as *mut u64) }.store(value, Relaxed);
    }
}

pub unsafe fn release_if(condition: bool, address: u64, value: u32) {
    if condition {
        // SAFETY: the caller's promise.
        machine::change(|_| unsafe { word(address) }.store(value, Release));
    }
}

#[inline]
pub unsafe fn load_bits_if(condition: bool, address: u64, bytes: usize) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            _ if !condition => 0,
            1 => AtomicU8::from_ptr(address as *mut u8).load(Relaxed).into(),
            2 => half(address).load(Relaxed).into(),
            4 => word(address).load(Relaxed).into(),
            _ => AtomicU64::from_ptr(address as *mut u64).load(Relaxed),
        }
    }
}

#[inline]
pub unsafe fn store_bits_if(condition: bool, address: u64, bytes: usize, value: u64) {
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            _ if !condition => {}
            1 => AtomicU8::from_ptr(address as *mut u8).store(value as u8, Relaxed),
            2 => half(address).store(value as u16, Relaxed),
            4 => word(address).store(value as u32, Relaxed),
            _ => AtomicU64::from_ptr(address as *mut u64).store(value, Relaxed),
        }
    }
}

pub fn fence() {
    core::sync::atomic::fence(core::sync::atomic::Ordering::AcqRel);
}
