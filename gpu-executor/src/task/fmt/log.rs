//! The device's end of the log: a ring in mapped host memory that all blocks write.

use gpu_executor_abi::text::{self, Argument};
use gpu_executor_abi::{control, log};

use crate::Caller;
use crate::raw::arch::{self, Update};
use crate::raw::{Words, header};
use crate::task::group;

/// Writes a line. If the ring is full, the warp stalls until the host has read enough, so no line is lost.
#[inline]
pub fn println<C: Caller>(_: C, template: &str, arguments: &[Argument]) {
    let is_task = C::ACTING_WARPS > 0;
    if is_task && !group::leads(C::ACTING_WARPS) {
        return;
    }
    // A task's lanes all take the same path, and one of them acts.
    let acts = !is_task || arch::first_lane();
    let agreed = |value| if is_task { arch::uniform(value) } else { value };
    let mut len = 1;
    text::write(template, arguments, &mut |_| len += 1);

    // SAFETY: the host put there the addresses of the log and of its cursor, which outlive every kernel.
    let (record, cursor) = unsafe {
        let record = Words::new(address(header::control(), control::LOG), log::LEN);
        (record, Words::new(address(record, log::CURSOR), 1))
    };
    // The host waits for each line that has been given room.
    arch::protect::<true>();
    let start = agreed(cursor.update_if(acts, 0, Update::Add, len));
    while start.wrapping_add(len).wrapping_sub(agreed(record.acquire(log::READ))) > log::RING_LEN {
        arch::expect_outside_if(true);
        arch::idle(10_000);
    }

    let place = |offset: u32| log::RING + start.wrapping_add(offset) % log::RING_LEN;
    let mut offset = 0;
    text::write(template, arguments, &mut |word| {
        offset += 1;
        record.store_if(acts, place(offset), word);
    });
    record.release_if(acts, place(0), len);
    arch::protect::<false>();
}

#[inline]
fn address(words: Words, index: u32) -> u64 {
    u64::from(words.peek(index + 1)) << 32 | u64::from(words.peek(index))
}
