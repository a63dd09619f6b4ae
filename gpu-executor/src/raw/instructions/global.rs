//! Loads, stores and fences in global memory. A lane calls these.
//!
//! Unless its `condition` holds, a function accesses nothing, and a load gives 0. None of them branches.
//!
//! # Safety
//!
//! The memory must last until the kernel ends. A write must be ordered with every other access to its bytes, unless both are
//! relaxed or stronger, and of one size.

use crate::raw::arch::global;

instructions! {
    /// `ld.global` of 1, 2, 4 or 8 bytes. LLVM may merge it with another, or drop it.
    fn load(condition: bool, address: u64, bytes: usize) -> u64 = global::load_bits_if;
    /// `ld.global.v4.b32`, which LLVM may merge or drop too.
    fn load_four(condition: bool, address: u64) -> [u32; 4] = global::load_four_if;
    /// `st.global` of the low 1, 2, 4 or 8 bytes.
    fn store(condition: bool, address: u64, bytes: usize, value: u64) = global::store_bits_if;
    /// `st.global.v4.b32`.
    fn store_four(condition: bool, address: u64, words: [u32; 4]) = global::store_four_if;
    /// `ld.relaxed.sys.b32`.
    fn load_relaxed(condition: bool, address: u64) -> u32 = global::load_relaxed_if;
    /// `ld.acquire.sys.b32`.
    fn load_acquire(condition: bool, address: u64) -> u32 = global::load_acquire_if;
    /// `st.relaxed.sys.b32`.
    fn store_relaxed(condition: bool, address: u64, word: u32) = global::store_relaxed_if;
    /// `st.release.sys.b32`.
    fn store_release(condition: bool, address: u64, word: u32) = global::release_if;
    /// `ld.relaxed.gpu.b128`. Unless `condition`, `words` stay as they are.
    fn load_four_relaxed(condition: bool, address: u64, words: &mut [u32; 4]) = global::peek_four_if;
    /// `st.relaxed.gpu.b128`.
    fn store_four_relaxed(condition: bool, address: u64, words: [u32; 4]) = global::post_four_if;
    /// `fence.acq_rel.gpu`.
    #[doc(alias = "__threadfence")]
    fn fence() = global::fence;
}
