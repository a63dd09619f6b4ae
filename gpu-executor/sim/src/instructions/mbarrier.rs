//! Barriers in shared memory that count arrivals and bytes. Their state lies in their own eight bytes.

use super::shared;
use crate::machine::{self, Machine};
use crate::race::{Gate, Space, Use};

const INITIALIZED: u8 = 0x5a;

struct State {
    arrivals: u8,
    pending: u8,
    parity: u8,
    bytes: i32,
}

fn update<T>(machine: &mut Machine, barrier: u32, f: impl FnOnce(&mut State) -> T) -> T {
    machine.check(|races| races.expect_written(barrier));
    let memory = shared::bytes::<8>(machine, barrier);
    let [mark, arrivals, pending, parity, bytes @ ..] = *memory;
    assert!(mark == INITIALIZED, "an mbarrier was used before it was initialized");
    let mut state = State { arrivals, pending, parity, bytes: i32::from_le_bytes(bytes) };
    let result = f(&mut state);
    let flips = state.pending == 0 && state.bytes == 0;
    if flips {
        (state.pending, state.parity) = (state.arrivals, state.parity ^ 1);
    }
    let [a, b, c, d] = state.bytes.to_le_bytes();
    *memory = [mark, state.arrivals, state.pending, state.parity, a, b, c, d];
    if flips {
        machine.check(|races| races.pass(Some(Gate::Word(barrier)), Gate::Phase(barrier)));
    }
    result
}

pub fn init(barrier: u32, arrivals: u32) {
    let arrivals = u8::try_from(arrivals).expect("at most one arrival for each warp");
    machine::change(|machine| {
        machine.check(|races| races.access(Space::Shared, shared::span(barrier, 8), Use::Write, false));
        *shared::bytes(machine, barrier) = [INITIALIZED, arrivals, arrivals, 0, 0, 0, 0, 0]
    });
}

pub fn arrive(barrier: u32) {
    arrive_expect(barrier, 0);
}

pub fn arrive_expect(barrier: u32, bytes: u32) {
    machine::change(|machine| {
        machine.spin.progress();
        machine.check(|races| races.release(Gate::Word(barrier), false));
        count(machine, barrier, bytes);
    });
}

pub(crate) fn count(machine: &mut Machine, barrier: u32, bytes: u32) {
    update(machine, barrier, |state| {
        state.pending = state.pending.checked_sub(1).expect("too many arrivals at an mbarrier");
        state.bytes += bytes as i32;
    });
}

/// Copies will deliver so many more `bytes`, or if that is negative, have delivered them.
pub(crate) fn expect(machine: &mut Machine, barrier: u32, bytes: i32) {
    update(machine, barrier, |state| state.bytes += bytes);
}

pub fn test_wait(barrier: u32, parity: u32) -> bool {
    let is_over = test_wait_if(true, barrier, parity);
    if is_over {
        machine::with(|machine| machine.check(|races| races.acquire(Gate::Phase(barrier))));
    }
    is_over
}

/// The hardware acquires here too, but nothing may depend on that: only one lane does.
pub fn test_wait_if(condition: bool, barrier: u32, parity: u32) -> bool {
    condition && {
        machine::maybe_switch();
        machine::with(|machine| update(machine, barrier, |state| u32::from(state.parity) != parity))
    }
}

pub use test_wait as try_wait;
