//! The clocks. Time passes as warps switch, and leaps ahead when all of them wait for it.

use crate::machine;

/// What a look at the clock takes, so that a loop that only looks comes to an end.
const READ_NS: u64 = 20;

pub fn nanoseconds() -> u64 {
    machine::maybe_switch();
    machine::with(|machine| {
        machine.now += READ_NS;
        machine.spin.look(0, machine.now);
        machine.now
    })
}

/// A simulated SM runs at 1 GHz.
pub use nanoseconds as cycles;

pub fn reached_if(condition: bool, deadline: u64) -> bool {
    let reached = condition && machine::with(|machine| machine.now >= deadline);
    expect_if(condition && !reached, deadline);
    reached
}

pub fn expect_if(condition: bool, deadline: u64) {
    if condition {
        machine::with(|machine| {
            machine.spin.alarm = Some(deadline);
            let alarm = &mut machine.warp().alarm;
            *alarm = Some(alarm.map_or(deadline, |earlier| earlier.min(deadline)));
        });
    }
}
