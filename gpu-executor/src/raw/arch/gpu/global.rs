//! Loads and stores in global memory, which includes mapped host memory.
//!
//! # Safety
//!
//! Each address that is accessed must be aligned, and allocated until the kernel ends. The `_if` forms
//! access nothing when `condition` is false, and a load then gives 0. They do not branch.

use crate::raw::arch::Format;

macro_rules! loads {
    ($($name:ident $instruction:literal $($option:ident)*;)*) => {$(
        #[inline]
        pub unsafe fn $name(condition: bool, address: u64) -> u32 {
            let mut value = 0;
            // SAFETY: the caller's promise.
            unsafe {
                core::arch::asm!(
                    concat!("{{ .reg .pred p; setp.ne.u32 p, {1}, 0; @p ", $instruction, " {0}, [{2}]; }}"),
                    inout(reg32) value, in(reg32) u32::from(condition), in(reg64) address, options(nostack $(, $option)*)
                );
            }
            value
        }
    )*};
}

// LLVM merges plain loads of one address, and leaves out those whose result is not used.
loads! {
    load_if "ld.global.b32" pure readonly;
    load_half_if "ld.global.u16" pure readonly;
    load_relaxed_if "ld.relaxed.sys.global.b32";
    load_acquire_if "ld.acquire.sys.global.b32";
}

#[inline]
pub unsafe fn load_pair_acquire_if(condition: bool, address: u64) -> u64 {
    let mut value = 0;
    ptx!("{{ .reg .pred p; setp.ne.u32 p, {1}, 0; @p ld.acquire.sys.global.b64 {0}, [{2}]; }}",
        inout(reg64) value, in(reg32) u32::from(condition), in(reg64) address);
    value
}

/// Four words as one [`post_four_if`] left them. Unless `condition`, `words` stay as they are.
#[inline]
pub unsafe fn peek_four_if(condition: bool, address: u64, words: &mut [u32; 4]) {
    ptx!("{{ .reg .pred p; .reg .b128 all; setp.ne.u32 p, {4}, 0; mov.b128 all, {{{0}, {1}, {2}, {3}}};
          @p ld.relaxed.gpu.global.b128 all, [{5}]; mov.b128 {{{0}, {1}, {2}, {3}}}, all; }}",
        inout(reg32) words[0], inout(reg32) words[1], inout(reg32) words[2], inout(reg32) words[3],
        in(reg32) u32::from(condition), in(reg64) address);
}

/// Writes four words for other blocks, as one value of 128 bits. It orders nothing.
#[inline]
pub unsafe fn post_four_if(condition: bool, address: u64, words: [u32; 4]) {
    ptx!("{{ .reg .pred p; .reg .b128 all; setp.ne.u32 p, {4}, 0; mov.b128 all, {{{0}, {1}, {2}, {3}}};
          @p st.relaxed.gpu.global.b128 [{5}], all; }}",
        in(reg32) words[0], in(reg32) words[1], in(reg32) words[2], in(reg32) words[3],
        in(reg32) u32::from(condition), in(reg64) address);
}

/// Starts to bring the bytes around an address into L2.
#[inline]
pub fn prefetch_if(condition: bool, address: u64) {
    // SAFETY: it has no effect that a program can see.
    unsafe {
        core::arch::asm!("{{ .reg .pred p; setp.ne.u32 p, {0}, 0; @p prefetch.global.L2 [{1}]; }}",
            in(reg32) u32::from(condition), in(reg64) address, options(nostack, nomem));
    }
}

/// Keeps ptxas from starting later loads before the earlier ones have ended. Nothing may rely on it for order.
#[inline]
pub fn part_loads() {
    ptx!("fence.acq_rel.cta;");
}

macro_rules! stores {
    ($($name:ident $instruction:literal)*) => {$(
        #[inline]
        pub unsafe fn $name(condition: bool, address: u64, value: u32) {
            ptx!(concat!("{{ .reg .pred p; setp.ne.u32 p, {0}, 0; @p ", $instruction, " [{1}], {2}; }}"),
                in(reg32) u32::from(condition), in(reg64) address, in(reg32) value);
        }
    )*};
}

stores! {
    store_if "st.global.b32"
    store_half_if "st.global.u16"
    store_relaxed_if "st.relaxed.sys.global.b32"
    release_if "st.release.sys.global.b32"
}

#[inline]
pub unsafe fn store_pair_relaxed_if(condition: bool, address: u64, value: u64) {
    ptx!("{{ .reg .pred p; setp.ne.u32 p, {0}, 0; @p st.relaxed.sys.global.b64 [{1}], {2}; }}",
        in(reg32) u32::from(condition), in(reg64) address, in(reg64) value);
}

/// A number of `bytes` bytes, in the low bits.
#[inline]
pub unsafe fn load_bits_if(condition: bool, address: u64, bytes: usize) -> u64 {
    let mut value = 0;
    macro_rules! load {
        ($type:literal) => {
            // SAFETY: the caller's promise.
            unsafe {
                core::arch::asm!(
                    concat!("{{ .reg .pred p; setp.ne.u32 p, {1}, 0; @p ld.global.", $type, " {0}, [{2}]; }}"),
                    inout(reg64) value, in(reg32) u32::from(condition), in(reg64) address, options(nostack, pure, readonly)
                )
            }
        };
    }
    match bytes {
        1 => load!("u8"),
        2 => load!("u16"),
        4 => load!("u32"),
        _ => load!("u64"),
    }
    value
}

#[inline]
pub unsafe fn load_four_if(condition: bool, address: u64) -> [u32; 4] {
    let [mut a, mut b, mut c, mut d] = [0; 4];
    // SAFETY: the caller's promise.
    unsafe {
        core::arch::asm!(
            "{{ .reg .pred p; setp.ne.u32 p, {4}, 0; @p ld.global.v4.b32 {{{0}, {1}, {2}, {3}}}, [{5}]; }}",
            inout(reg32) a, inout(reg32) b, inout(reg32) c, inout(reg32) d,
            in(reg32) u32::from(condition), in(reg64) address, options(nostack, pure, readonly)
        );
    }
    [a, b, c, d]
}

#[inline]
pub unsafe fn store_bits_if(condition: bool, address: u64, bytes: usize, value: u64) {
    macro_rules! store {
        ($type:literal) => {
            ptx!(concat!("{{ .reg .pred p; setp.ne.u32 p, {0}, 0; @p st.global.", $type, " [{1}], {2}; }}"),
                in(reg32) u32::from(condition), in(reg64) address, in(reg64) value)
        };
    }
    match bytes {
        1 => store!("u8"),
        2 => store!("u16"),
        4 => store!("u32"),
        _ => store!("u64"),
    }
}

#[inline]
pub unsafe fn store_four_if(condition: bool, address: u64, [a, b, c, d]: [u32; 4]) {
    ptx!("{{ .reg .pred p; setp.ne.u32 p, {0}, 0; @p st.global.v4.b32 [{1}], {{{2}, {3}, {4}, {5}}}; }}",
        in(reg32) u32::from(condition), in(reg64) address, in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d);
}

/// Adds each of two numbers atomically. It orders nothing.
#[inline]
pub unsafe fn add_two_if(condition: bool, address: u64, [a, b]: [f32; 2]) {
    ptx!("{{ .reg .pred p; setp.ne.u32 p, {0}, 0; @p red.relaxed.gpu.global.add.v2.f32 [{1}], {{{2}, {3}}}; }}",
        in(reg32) u32::from(condition), in(reg64) address, in(reg32) a, in(reg32) b);
}

/// The same for each of eight numbers of 16 bits.
#[inline]
pub unsafe fn add_eight_if(condition: bool, format: Format, address: u64, [a, b, c, d]: [u32; 4]) {
    macro_rules! add {
        ($type:literal) => {
            ptx!(concat!("{{ .reg .pred p; setp.ne.u32 p, {0}, 0;
                          @p red.relaxed.gpu.global.add.noftz.v4.", $type, " [{1}], {{{2}, {3}, {4}, {5}}}; }}"),
                in(reg32) u32::from(condition), in(reg64) address, in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d)
        };
    }
    match format {
        Format::F16 => add!("f16x2"),
        _ => add!("bf16x2"),
    }
}

/// Orders what this lane has written or seen before what it writes next, for the whole GPU.
#[inline]
pub fn fence() {
    ptx!("fence.acq_rel.gpu;");
}

/// In a handle, lets the simulator see whether references to its memory outlive their thread.
#[derive(Default)]
pub struct Exposure(());

impl Exposure {
    #[inline(always)]
    pub fn begin(&mut self, _address: u64, _bytes: usize) {}
}
