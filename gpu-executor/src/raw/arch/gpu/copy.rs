//! TMA, which moves one box at a time.

use super::shared::absolute;
use crate::raw::arch::Corner;

/// A load with a [`policy`], if it is said whether its bytes are reused.
macro_rules! hinted {
    ($is_reused:ident, $opcode:literal, $places:literal, $($operands:tt)*) => {
        match $is_reused.map(super::copy::policy) {
            None => elected!(concat!($opcode, $places, ";"), $($operands)*),
            Some(policy) => elected!(concat!($opcode, ".L2::cache_hint", $places, ", {};"), $($operands)*, in(reg64) policy),
        }
    };
}
pub(super) use hinted;

/// Starts to load a box. What lies outside reads as zero.
///
/// # Safety
///
/// `map` must be an acquired tensor map with as many axes as the corner, and it and its matrix must last until the kernel ends.
#[inline]
pub unsafe fn load(to: u32, map: u64, corner: Corner, is_reused: Option<bool>, barrier: u32) {
    let (Corner { plane, row, column }, to, barrier) = (corner, absolute(to), absolute(barrier));
    if let Some([outer, inner]) = plane {
        hinted!(is_reused, "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes",
            " [{}], [{}, {{{}, {}, {}, {}}}], [{}]",
            in(reg32) to, in(reg64) map, in(reg32) column, in(reg32) row, in(reg32) inner, in(reg32) outer,
            in(reg32) barrier);
    } else {
        hinted!(is_reused, "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes",
            " [{}], [{}, {{{}, {}}}], [{}]",
            in(reg32) to, in(reg64) map, in(reg32) column, in(reg32) row, in(reg32) barrier);
    }
}

/// Bytes that are read once are the first to leave L2. Otherwise a deep queue of them is a seventh slower. For the others,
/// `evict_normal` is slower than no policy at all.
#[inline]
pub(super) fn policy(is_reused: bool) -> u64 {
    core::hint::select_unpredictable(
        is_reused,
        pure!(reg64, "createpolicy.fractional.L2::evict_unchanged.b64 {out}, 1.0;"),
        pure!(reg64, "createpolicy.fractional.L2::evict_first.b64 {out}, 1.0;"),
    )
}

/// Starts to load a run of bytes.
///
/// # Safety
///
/// `address` and `bytes` must be multiples of 16, and those bytes must last until the kernel ends.
#[inline]
pub unsafe fn load_run(to: u32, address: u64, (bytes, is_reused): (u32, bool), barrier: u32) {
    elected!("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [{}], [{}], {}, [{}], {};",
        in(reg32) absolute(to), in(reg64) address, in(reg32) bytes, in(reg32) absolute(barrier),
        in(reg64) policy(is_reused));
}

/// Eight times [`load_run`], `PITCH` apart in shared memory and `stride` in global, in far fewer instructions.
///
/// # Safety
///
/// As for each of those.
#[inline]
pub unsafe fn load_eight_runs<const PITCH: u32>(
    to: u32,
    (address, stride): (u64, u64),
    (bytes, is_reused): (u32, bool),
    barrier: u32,
) {
    seq_macro::seq!(_ in 0..8 {
        ptx!(concat!(
            "{{ .reg .pred p; .reg .b32 to; .reg .b64 from; elect.sync _|p, -1; mov.b32 to, {0}; mov.b64 from, {1};",
            #("@p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint
                   [to], [from], {3}, [{4}], {5};
               add.u32 to, to, {6}; add.u64 from, from, {2};",)*
            "}}"),
            in(reg32) absolute(to), in(reg64) address, in(reg64) stride, in(reg32) bytes, in(reg32) absolute(barrier),
            in(reg64) policy(is_reused), const PITCH);
    });
}

/// Starts to load 16 bytes for this lane, with no tensor map. With `bytes`, those after so many read as zero.
///
/// # Safety
///
/// `address` must be aligned to 16, and those bytes must last until the kernel ends.
#[inline]
pub unsafe fn load_unit(to: u32, address: u64, bytes: Option<u32>) {
    let to = absolute(to);
    if let Some(bytes) = bytes {
        ptx!("cp.async.cg.shared.global [{}], [{}], 16, {};", in(reg32) to, in(reg64) address, in(reg32) bytes);
    } else {
        ptx!("cp.async.cg.shared.global [{}], [{}], 16;", in(reg32) to, in(reg64) address);
    }
}

/// Adds by halves. ptxas would make a plain sum a wide multiply, which is slower beside busy tensor cores.
#[inline]
pub fn advance(address: u64, step: u64) -> u64 {
    pure!(reg64, "{{ .reg .b32 a, b, c, d; mov.b64 {{a, b}}, {}; mov.b64 {{c, d}}, {};
        add.cc.u32 a, a, c; addc.u32 b, b, d; mov.b64 {out}, {{a, b}}; }}", in(reg64) address, in(reg64) step)
}

/// Waits until the units that this lane started have landed.
#[inline]
pub fn wait_units() {
    ptx!("cp.async.wait_all;");
}

/// Keeps a barrier's phase from ending until the units that this lane started have landed.
#[inline]
pub fn hold_for_units(barrier: u32) {
    ptx!("cp.async.mbarrier.arrive.shared.b64 [{}];", in(reg32) absolute(barrier));
}

/// Starts to store a box. A row that ends inside a 16-byte unit is written to that unit's end.
///
/// # Safety
///
/// As for [`load`], and the bytes so written must belong to the matrix.
#[inline]
pub unsafe fn store(from: u32, map: u64, Corner { plane, row, column }: Corner) {
    if let Some([outer, inner]) = plane {
        elected!("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [{}, {{{}, {}, {}, {}}}], [{}];",
            in(reg64) map, in(reg32) column, in(reg32) row, in(reg32) inner, in(reg32) outer,
            in(reg32) absolute(from));
    } else {
        elected!("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [{}, {{{}, {}}}], [{}];",
            in(reg64) map, in(reg32) column, in(reg32) row, in(reg32) absolute(from));
    }
}

/// The address of a tensor map that the host has named. A pass changes this for a launch that has them among its parameters.
#[inline]
pub fn locate_map(map: u64) -> u64 {
    pure!(reg64, "mov.b64 {out}, {}; // gpu-executor-map", in(reg64) map)
}

/// Drops what TMA has cached of the tensor map at this address, and has it start to read that.
///
/// # Safety
///
/// `map` must be a tensor map.
#[inline]
pub unsafe fn acquire_map(map: u64) {
    elected!("fence.proxy.tensormap::generic.acquire.sys [{}], 128;", in(reg64) map);
    elected!("prefetch.tensormap [{}];", in(reg64) map);
}

/// Makes the stores that this warp started since the last call one batch.
#[inline]
pub fn commit_stores() {
    ptx!("cp.async.bulk.commit_group;");
}

/// Waits until all but the last `PENDING` batches have been read from shared memory.
#[inline]
pub fn wait_stores_read<const PENDING: usize>() {
    ptx!("cp.async.bulk.wait_group.read {};", const PENDING);
}

/// Waits until all batches have been written.
#[inline]
pub fn wait_stores() {
    ptx!("cp.async.bulk.wait_group 0;");
}

/// Waits until the warp may end. The kernel's end waits for the writes.
#[inline]
pub fn leave_stores() {
    wait_stores_read::<0>();
}

/// Orders this warp's accesses to shared memory with those of TMA and tensor cores.
#[inline]
pub fn fence_shared() {
    ptx!("fence.proxy.async.shared::cta;");
}

/// Orders this warp's accesses to global memory with those of TMA.
#[inline]
pub fn fence_global() {
    ptx!("fence.proxy.async.global;");
}
