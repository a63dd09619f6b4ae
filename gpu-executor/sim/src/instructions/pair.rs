//! Clusters of two blocks. They run at neighbouring places, and the scheduler starts them together.

use super::block::{idle, is_portable, sync_block, unwinding};
use super::{copy, mbarrier, shared};
use crate::machine::{self, Machine, in_partner};
use crate::race::Gate;

pub use sync as start;

pub fn sync() {
    if is_portable() {
        return sync_block();
    }
    let meeting = machine::change(|machine| {
        machine.check(|races| {
            races.release_to_partner(Gate::Pair);
            races.release(Gate::Pair, false);
        });
        machine.warp().meetings += 1;
        machine.warp().meetings
    });
    let have_met = |machine: &mut Machine| {
        let blocks = &machine.blocks[machine.current.0 & !1..][..2];
        blocks.iter().flat_map(|block| &block.warps).all(|warp| warp.has_ended || warp.meetings >= meeting)
    };
    while !machine::with(have_met) && !unwinding() {
        idle(0);
    }
    machine::with(|machine| machine.check(|races| races.acquire(Gate::Pair)));
}

pub fn arrive(barrier: u32) {
    arrive_expect(barrier, 0);
}

pub fn arrive_expect(barrier: u32, bytes: u32) {
    if is_portable() {
        return;
    }
    machine::change(|machine| {
        machine.check(|races| races.release_to_partner(Gate::Word(barrier)));
        in_partner(machine, |machine| mbarrier::count(machine, barrier, bytes));
    });
}

pub fn or(word: u32, bits: u32) {
    if is_portable() {
        return;
    }
    machine::change(|machine| {
        in_partner(machine, |machine| {
            machine.check(|races| races.expect_written(word));
            let word = shared::bytes(machine, word);
            *word = (u32::from_le_bytes(*word) | bits).to_le_bytes();
        })
    });
}

pub unsafe fn load(to: u32, map: u64, (row, column): (u32, u32), _: Option<bool>, barrier: u32) {
    // SAFETY: the caller's promise.
    unsafe { copy::load_box(to, map, gpu_executor_abi::Corner { plane: None, row, column }, barrier, true) }
}
