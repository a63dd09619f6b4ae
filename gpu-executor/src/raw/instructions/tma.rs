//! TMA, the tensor memory accelerator: `cp.async.bulk` and the proxy fences.
//!
//! A tensor map is the one in a [`RawMatrix`](crate::raw::RawMatrix). Its **box** has [`BOX_ROWS`] rows of [`BOX_WIDTH`] bytes, and lies
//! in shared memory at a multiple of 1024, as [`swizzle`] says.
//!
//! # Safety
//!
//! A load's barrier must expect its bytes, and nothing may touch its destination until that phase is over. A store's
//! source must not change until it has been read, and the caller must own the elements that it writes. Between lanes'
//! accesses to some memory and TMA's, one of the two fences is needed.

use crate::raw::arch::copy;
pub use crate::raw::arch::{BOX_BYTES, BOX_ROWS, BOX_WIDTH, Corner, swizzle};

instructions! {
    /// `cp.async.bulk.tensor`: starts to load a box. What lies outside the matrix reads as zero.
    fn load(to: u32, map: u64, corner: Corner, barrier: u32) =
        |to, map, corner, barrier| copy::load(to, map, corner, None, barrier);
    /// `cp.async.bulk`: starts to load a multiple of 16 bytes, from and to such multiples. Bytes that are not reused are
    /// the first to leave L2. Only for Hopper: see [`is_portable`](super::block::is_portable).
    fn load_bytes(to: u32, address: u64, bytes: u32, is_reused: bool, barrier: u32) =
        |to, address, bytes, is_reused, barrier| copy::load_run(to, address, (bytes, is_reused), barrier);
    /// Eight times [`load_bytes`], `PITCH` apart in shared memory and `stride` in global, in far fewer instructions.
    fn load_eight_rows[const PITCH: u32](to: u32, address: u64, stride: u64, bytes: u32, is_reused: bool, barrier: u32) =
        |to, address, stride, bytes, is_reused, barrier| {
            copy::load_eight_runs::<PITCH>(to, (address, stride), (bytes, is_reused), barrier)
        };
    /// `cp.async.bulk.tensor`: starts to store a box. A row that ends inside 16 bytes is written to their end.
    fn store(from: u32, map: u64, corner: Corner) = copy::store;
    /// `cp.async.bulk.commit_group`: makes the stores that this warp started since the last call one group.
    fn commit() = copy::commit_stores;
    /// `cp.async.bulk.wait_group.read`: waits until all but the last `PENDING` groups have been read from shared memory.
    fn wait_read[const PENDING: usize]() = copy::wait_stores_read::<PENDING>;
    /// `cp.async.bulk.wait_group`: waits until all groups have been written.
    fn wait_written() = copy::wait_stores;
    /// `fence.proxy.async`: orders this warp's accesses to shared memory with those of TMA and `wgmma`.
    fn fence_shared() = copy::fence_shared;
    /// `fence.proxy.async`: orders this warp's accesses to global memory with those of TMA.
    fn fence_global() = copy::fence_global;
}
