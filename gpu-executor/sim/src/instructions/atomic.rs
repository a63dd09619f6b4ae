//! Atomic instructions. One thread runs all warps, so a load and a store with no switch between are one.

use std::sync::atomic::Ordering::Relaxed;

use super::{float, global};
use crate::machine;
use crate::race::{Space, Use};
use gpu_executor_abi::{Among, Format, Update, Word};

pub unsafe fn add_if(condition: bool, address: u64, value: u32) {
    // SAFETY: the caller's promise.
    unsafe { update_if(condition, Among::Device, Word::U32, Update::Add, address, value.into()) };
}

pub unsafe fn update_if(
    condition: bool,
    among: Among,
    word: Word,
    update: Update,
    address: u64,
    value: u64,
) -> u64 {
    if !condition {
        return 0;
    }
    machine::maybe_switch();
    let bytes = if word == Word::U64 { 8 } else { 4 };
    // SAFETY: the caller's promise.
    let old = unsafe { global::read(address, bytes, Relaxed) };
    let order = |bits: &u64| if word == Word::I32 { *bits as u32 as u64 ^ 1 << 31 } else { *bits };
    let new = match update {
        Update::Load => old,
        Update::SwapIf(expected) if old != expected => old,
        Update::Store | Update::Swap | Update::SwapIf(_) => value,
        Update::Add if word == Word::F32 => {
            (f32::from_bits(old as u32) + f32::from_bits(value as u32)).to_bits().into()
        }
        Update::Add if matches!(word, Word::F16x2 | Word::Bf16x2) => {
            let format = if word == Word::F16x2 { Format::F16 } else { Format::Bf16 };
            let sum = |shift: u32| {
                float::widen(format, (old >> shift) as u16) + float::widen(format, (value >> shift) as u16)
            };
            float::pack(format, sum(0), sum(16)).into()
        }
        Update::Add => old.wrapping_add(value),
        Update::Min => std::cmp::min_by_key(old, value, order),
        Update::Max => std::cmp::max_by_key(old, value, order),
        Update::And => old & value,
        Update::Or => old | value,
    };
    if new != old {
        // SAFETY: the caller's promise.
        unsafe { global::write(address, bytes, new, Relaxed) };
    }
    machine::with(|machine| {
        machine.changes += u64::from(new != old);
        machine.spin.look(address, old);
        machine.spin.touch(address, value);
        let shared = machine.block().shared.as_ptr_range();
        let (space, start) = match shared.contains(&(address as *const u8)) {
            true => (Space::Shared, address - shared.start as u64),
            false => (Space::Global, address),
        };
        assert!(
            among != Among::SharedMemory || space == Space::Shared,
            "{address:#x} is not in shared memory"
        );
        machine.check(|races| {
            let what = match (update, races.release_if_fenced(address)) {
                (Update::Load, _) => Use::Peek,
                (Update::Store, false) => Use::Store,
                _ => Use::Update,
            };
            races.access(space, start..start + bytes as u64, what, what == Use::Store && new == old);
        });
    });
    old
}
