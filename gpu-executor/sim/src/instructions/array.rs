//! Loads and stores in a shared array. Those of a task are ordered by its types. Those of a plain kernel's threads are checked here.

use std::panic::Location;

use crate::Failure;
use crate::machine::{self, Pause};
use crate::race::threads::Access;

pub fn load(address: u32, bytes: u32, at: &'static Location<'static>) -> u32 {
    access(address, bytes, None, at)
}

pub fn store(address: u32, bytes: u32, value: u32, at: &'static Location<'static>) {
    access(address, bytes, Some(value), at);
}

fn access(address: u32, bytes: u32, new: Option<u32>, at: &'static Location<'static>) -> u32 {
    let (mut old, range) = ([0; 4], address as usize..(address + bytes) as usize);
    let is_sound = machine::with(|machine| {
        let held = &mut machine.block().shared[range.clone()];
        old[..held.len()].copy_from_slice(held);
        held.copy_from_slice(&new.map_or(old, u32::to_le_bytes)[..bytes as usize]);
        let changes = *held != old[..held.len()];
        let Some(thread) = machine.warp().thread.filter(|_| machine.options.checks) else { return true };
        let access =
            Access { thread, barriers: machine.block().barriers[0].generation, writes: new.is_some(), at };
        let block = machine.block();
        block.accesses.resize_with(block.accesses.len().max(range.end), Default::default);
        // An array is always accessed in the same units, so their first bytes stand for them.
        let checked = block.accesses[range.start].check(block.index, access, changes);
        checked.map_err(|text| machine.failure = Some(Failure::Race(text))).is_ok()
    });
    if !is_sound {
        machine::pause(Pause::Switch);
    }
    u32::from_le_bytes(old)
}
