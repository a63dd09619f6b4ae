//! Where a warp is, and the barriers between warps.

use crate::machine::{self, Pause};
use crate::race::Gate;

#[inline]
pub fn warp() -> u32 {
    machine::with(|machine| machine.current.1 as u32)
}

pub fn block() -> u32 {
    machine::with(|machine| machine.block().index)
}

pub fn blocks() -> u32 {
    machine::with(|machine| machine.grid.block_count())
}

pub fn processor() -> u32 {
    machine::with(|machine| machine.current.0 as u32)
}

pub fn unwinding() -> bool {
    std::thread::panicking()
}

pub fn sync_block() {
    barrier(0, machine::with(|machine| machine.block().warps.len()), true);
}

pub fn sync_warpgroup() {
    all_warps(true);
}

pub fn all_warps(value: bool) -> bool {
    barrier(1 + warp() as usize / 4, 4, value)
}

fn barrier(id: usize, warps: usize, value: bool) -> bool {
    let generation = machine::change(|machine| {
        machine.check(|races| races.release(Gate::Arriving(id), false));
        let barrier = &mut machine.block().barriers[id];
        let generation = barrier.generation;
        barrier.arrived += 1;
        barrier.dissent |= !value;
        if barrier.arrived == warps {
            *barrier = machine::Barrier {
                generation: generation + 1,
                outcome: !barrier.dissent,
                ..Default::default()
            };
            machine.check(|races| races.pass(Some(Gate::Arriving(id)), Gate::Passed(id)));
        }
        generation
    });
    loop {
        let barrier = machine::with(|machine| machine.block().barriers[id]);
        if barrier.generation != generation || unwinding() {
            machine::with(|machine| machine.check(|races| races.acquire(Gate::Passed(id))));
            return barrier.outcome;
        }
        idle(0);
    }
}

pub fn idle(_nanoseconds: u32) {
    machine::pause(Pause::Idle);
}

pub fn expect_outside_if(condition: bool) {
    if condition {
        machine::with(|machine| {
            machine.warp().outside = true;
            machine.spin.progress();
        });
    }
}

/// Kernels of a stream do not overlap here.
pub fn follow_earlier() {}

pub fn admit_later() {}

pub fn leave() -> ! {
    machine::with(|machine| machine.leave)();
    machine::pause(Pause::Exit);
    unreachable!("a warp that has exited is never resumed")
}

/// A panic stops the whole launch here, so no lane is left to tell.
#[inline]
pub fn part() {}

pub use part as rejoin;

/// Tells how the kernel's warps end early.
pub fn leave_through(leave: fn()) {
    machine::with(|machine| machine.leave = leave);
}

pub fn is_portable() -> bool {
    machine::with(|machine| machine.options.portable)
}
