//! The start of shared memory: the kernel's [`Launch`], a resident kernel's place in its ring, what the warps are doing,
//! and a run queue for each.

pub use gpu_executor_abi::header::*;

use gpu_executor_abi::control;

use crate::raw::Words;
use crate::raw::arch::{self, shared};

/// What every kernel is given ahead of its arguments.
#[derive(Clone, Copy, crate::Message)]
pub struct Launch {
    /// The address of its [`control`] record.
    pub control: u64,
    /// That of a word of device memory which is zero, and which the first lane to panic sets.
    pub first_panic: u64,
}

/// Every warp does this first, so that a panic can be reported from then on.
pub fn init(launch: Launch, grouped_warps: u32) {
    set_launch(launch);
    shared::store(GROUPED_WARPS, grouped_warps);
    shared::take_byte(IN_ROLES + arch::warp());
    shared::check_start();
    arch::per_lane(|lane| shared::take_byte(ready_bytes(arch::warp()) + lane.index()));
    shared::store_once(abort_count(arch::warp()), 0);
    arch::sync_warp();
}

/// All that a thread of a plain kernel does first. Whoever calls it stores the same.
pub fn set_launch(Launch { control, first_panic }: Launch) {
    shared::store_four(0, bytemuck::cast([control, first_panic]));
}

fn address(at: u32) -> u64 {
    let [low, high] = [at, at + 4].map(|offset| u64::from(shared::load(offset)));
    high << 32 | low
}

pub fn control() -> Words {
    // SAFETY: `set_launch` stored the address of the control record, which outlives the kernel.
    unsafe { Words::new(address(0), control::LEN) }
}

#[cfg(target_arch = "nvptx64")]
pub fn first_panic() -> Words {
    // SAFETY: the same holds for this word.
    unsafe { Words::new(address(8), 1) }
}

/// The word that holds the number of the next request.
pub fn request_cursor() -> u32 {
    16
}

pub fn leave_body() {
    shared::set_byte(IN_ROLES + arch::warp());
}

pub fn is_in_role() -> bool {
    shared::is_set(IN_ROLES + arch::warp())
}

pub fn finish_role() {
    shared::set_byte(finished_byte());
}

/// Whether this warp has finished its role, and has not left early. That is told once.
pub fn take_finished() -> bool {
    arch::agreed(shared::take_byte(finished_byte()))
}

fn finished_byte() -> u32 {
    ready_bytes(arch::opaque(arch::warp())) + 44
}

/// The body knows neither its block nor anything that changes, so it cuts an output alike in all. A role need not.
#[inline]
#[track_caller]
pub fn deal_in_body() {
    assert!(
        arch::agreed(!is_in_role()),
        "an output was dealt in a role, where blocks could cut it differently: deal it in the kernel's body, and move the \
         shares into the roles"
    );
}

/// How many warps run the calling task, for code that has no task handle to tell by.
pub fn task_warps() -> u32 {
    if arch::agreed(arch::warp() < shared::load(GROUPED_WARPS)) { 4 } else { 1 }
}

pub fn ready_bytes(warp: u32) -> u32 {
    QUEUES + warp * QUEUE_BYTES
}

pub fn warpgroup_word(warp: u32) -> u32 {
    ready_bytes(warp / 4 * 4) + 32
}

pub fn abort_count(warp: u32) -> u32 {
    warpgroup_word(warp) + 4
}

pub fn warp_word(warp: u32) -> u32 {
    ready_bytes(warp) + 40
}
