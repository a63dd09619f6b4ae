//! Loads and stores in shared memory.

use core::hint::select_unpredictable;

use gpu_executor_abi::header;

use super::{Lane, Lanes, first_lane, sync_warp, uniform};

core::arch::global_asm!(".extern .shared .align 1024 .b8 gpu_executor_shared[];");

#[inline]
pub fn check_start() {
    let start: u32 = pure!(reg32, "mov.u32 {out}, gpu_executor_shared;");
    assert!(start == absolute(0), "shared memory does not start where it does on a Hopper");
}

/// The hardware's address of an offset into the kernel's shared memory.
///
/// LLVM may not move this. It would work out every address ahead of all loops, and keep each in a
/// register, where ptxas folds the sum into the access. The second block of a cluster starts elsewhere, so there the
/// build replaces the number that is marked.
#[inline]
pub fn absolute(offset: u32) -> u32 {
    let address;
    ptx!("add.u32 {}, {}, {}; // gpu-executor-start", out(reg32) address, in(reg32) offset, const header::START);
    address
}

#[inline]
pub fn load(address: u32) -> u32 {
    let value;
    ptx!("ld.shared.b32 {}, [{}];", out(reg32) value, in(reg32) absolute(address));
    value
}

/// [`load`], which is left out if its result is not used.
#[inline]
pub fn load_field(address: u32) -> u32 {
    let value;
    // SAFETY: it only reads shared memory, which holds no Rust value.
    unsafe {
        core::arch::asm!("ld.shared.b32 {}, [{}];", out(reg32) value, in(reg32) absolute(address), options(pure, readonly, nostack));
    }
    value
}

#[inline]
pub fn load_byte(address: u32) -> u32 {
    let value;
    ptx!("ld.shared.u8 {}, [{}];", out(reg32) value, in(reg32) absolute(address));
    value
}

#[inline]
pub fn load_half(address: u32) -> u32 {
    let value;
    ptx!("ld.shared.u16 {}, [{}];", out(reg32) value, in(reg32) absolute(address));
    value
}

#[inline]
pub fn load_four(address: u32) -> [u32; 4] {
    let (a, b, c, d);
    ptx!("ld.shared.v4.b32 {{{}, {}, {}, {}}}, [{}];",
        out(reg32) a, out(reg32) b, out(reg32) c, out(reg32) d, in(reg32) absolute(address));
    [a, b, c, d]
}

/// [`load_four`] at each lane's address plus `offset`. Called by a warp, which the simulator is quicker at.
#[inline]
pub fn load_fours(addresses: &Lanes<u32>, offset: u32) -> Lanes<[u32; 4]> {
    super::per_lane(|_| load_four(addresses.0 + offset))
}

/// Which quarter of a line of 128 bytes a lane reads at each `turn` of [`load_quarters`]. Each four lanes start at another
/// than their neighbours, so their loads do not meet in a bank even where their lines have the same ones.
#[inline]
pub fn quarter(lane: Lane, turn: u32) -> u32 {
    turn ^ (lane.index() / 4 % 4)
}

/// Loads two words at each turn's address plus `offset`, and gives them in the order of their quarters. Called by a warp.
#[inline]
pub fn load_quarters(turns: &[Lanes<u32>; 4], offset: u32) -> [Lanes<[u32; 2]>; 4] {
    let mut words = turns.map(|address| load_two(address.0 + offset));
    for bit in [1, 2] {
        let is_swapped = super::per_lane(|lane| quarter(lane, 0) & bit != 0).0;
        words = [0, 1, 2, 3].map(|at| {
            [0, 1]
                .map(|word| select_unpredictable(is_swapped, words[at ^ bit as usize][word], words[at][word]))
        });
    }
    words.map(|words| super::per_lane(|_| words))
}

/// [`store_four`] in each lane. Called by a warp.
#[inline]
pub fn store_fours(addresses: &Lanes<u32>, words: &Lanes<[u32; 4]>) {
    store_four(addresses.0, words.0);
}

#[inline]
pub fn load_two(address: u32) -> [u32; 2] {
    let (a, b);
    ptx!("ld.shared.v2.b32 {{{}, {}}}, [{}];", out(reg32) a, out(reg32) b, in(reg32) absolute(address));
    [a, b]
}

#[inline]
pub fn store_four(address: u32, [a, b, c, d]: [u32; 4]) {
    ptx!("st.shared.v4.b32 [{}], {{{}, {}, {}, {}}};",
        in(reg32) absolute(address), in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d);
}

/// Loads four matrices as [`store_matrices`] has them, or their transposes. Called by a warp.
#[inline]
pub fn load_matrices(addresses: &Lanes<u32>, is_transposed: bool) -> Lanes<[u32; 4]> {
    let (a, b, c, d);
    macro_rules! load {
        ($how:literal) => {
            ptx!(concat!("ldmatrix.sync.aligned.m8n8.x4", $how, ".shared.b16 {{{}, {}, {}, {}}}, [{}];"),
                out(reg32) a, out(reg32) b, out(reg32) c, out(reg32) d, in(reg32) absolute(addresses.0))
        };
    }
    if is_transposed {
        load!(".trans")
    } else {
        load!("")
    }
    super::per_lane(|_| [a, b, c, d])
}

/// Stores four matrices of 8 rows of 4 words. Lane `l` has word `l % 4` of row `l / 4` of each, and the address of
/// row `l % 8` of matrix `l / 8`, or of its transpose. Called by a warp.
#[inline]
pub fn store_matrices(addresses: Lanes<u32>, words: Lanes<[u32; 4]>, is_transposed: bool) {
    let [a, b, c, d] = words.0;
    macro_rules! store {
        ($how:literal) => {
            ptx!(concat!("stmatrix.sync.aligned.m8n8.x4", $how, ".shared.b16 [{}], {{{}, {}, {}, {}}};"),
                in(reg32) absolute(addresses.0), in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d)
        };
    }
    if is_transposed { store!(".trans") } else { store!("") }
}

#[inline]
pub fn store(address: u32, value: u32) {
    ptx!("st.shared.b32 [{}], {};", in(reg32) absolute(address), in(reg32) value);
}

#[inline]
pub fn store_two(address: u32, [a, b]: [u32; 2]) {
    ptx!("st.shared.v2.b32 [{}], {{{}, {}}};", in(reg32) absolute(address), in(reg32) a, in(reg32) b);
}

#[inline]
pub fn load_acquire(address: u32) -> u32 {
    let value;
    ptx!("ld.acquire.cta.shared.b32 {}, [{}];", out(reg32) value, in(reg32) absolute(address));
    value
}

/// Gives 0, and reads nothing, unless `condition`. It does not branch.
#[inline]
pub fn load_relaxed_if(condition: bool, address: u32) -> u32 {
    let mut value = 0;
    ptx!("{{ .reg .pred p; setp.ne.u32 p, {1}, 0; @p ld.relaxed.cta.shared.b32 {0}, [{2}]; }}",
        inout(reg32) value, in(reg32) u32::from(condition), in(reg32) absolute(address));
    value
}

/// Reads a byte that only this warp sets, and clears it.
#[inline]
pub fn take_byte(address: u32) -> bool {
    let value: u32;
    ptx!("ld.relaxed.cta.shared.u8 {0}, [{1}]; st.relaxed.cta.shared.u8 [{1}], 0;",
        out(reg32) value, in(reg32) absolute(address));
    value != 0
}

/// Looks at such a byte, and leaves it as it is.
#[inline]
pub fn is_set(address: u32) -> bool {
    load_byte(address) != 0
}

/// Any number of lanes that do this at once set the byte once.
#[inline]
pub fn set_byte(address: u32) {
    ptx!("st.relaxed.cta.shared.u8 [{}], 1;", in(reg32) absolute(address));
}

/// Stores a word once for the warp.
#[inline]
pub fn store_once(address: u32, value: u32) {
    elected!("st.relaxed.cta.shared.b32 [{}], {};", in(reg32) absolute(address), in(reg32) value);
}

/// Where a lane aims an atomic operation: at the word if `condition`, and otherwise at one that nobody reads.
///
/// ptxas would branch around a predicated one. In a loop it then stops believing that the warp is converged,
/// and all of that loop grows by half.
#[inline]
fn aimed_if(condition: bool, address: u32) -> u32 {
    let sink = super::per_lane(|lane| header::SINK + lane.index() * 4).0;
    absolute(select_unpredictable(condition, address, sink))
}

/// Adds to a word if `condition`, after all that the warp has done. It does not branch.
#[inline]
pub fn add_if(condition: bool, address: u32, value: u32) {
    ptx!("red.release.cta.shared.add.u32 [{}], {};", in(reg32) aimed_if(condition, address), in(reg32) value);
}

/// Adds one to a word once for the warp, and orders nothing.
#[inline]
pub fn count_once(address: u32) {
    ptx!("red.relaxed.cta.shared.add.u32 [{}], 1;", in(reg32) aimed_if(first_lane(), address));
}

macro_rules! releases {
    ($($name:ident $instruction:literal;)*) => {$(
        /// Changes a word once for the warp, after all that its lanes have done.
        #[inline]
        pub fn $name(address: u32, value: u32) {
            sync_warp();
            ptx!(concat!($instruction, " [{}], {};"), in(reg32) aimed_if(first_lane(), address), in(reg32) value);
        }
    )*};
}

releases! {
    release_once "st.release.cta.shared.b32";
    or_once "red.release.cta.shared.or.b32";
    add_once "red.release.cta.shared.add.u32";
}

macro_rules! fetches {
    ($($name:ident($($value:ident $place:literal),*) $instruction:literal;)*) => {$(
        /// Changes a word once for the warp, and gives what it was. It acquires, and may release, for all lanes.
        #[inline]
        pub fn $name(address: u32, $($value: u32),*) -> u32 {
            let old;
            sync_warp();
            ptx!(concat!("atom.", $instruction, " {}, [{}]", $($place,)* ";"),
                out(reg32) old, in(reg32) aimed_if(first_lane(), address) $(, in(reg32) $value)*);
            uniform(old)
        }
    )*};
}

fetches! {
    fetch_or_once(bits ", {}") "acq_rel.cta.shared.or.b32";
    fetch_and_once(bits ", {}") "acq_rel.cta.shared.and.b32";
    fetch_add_once(value ", {}") "acq_rel.cta.shared.add.u32";
    compare_swap_once(expected ", {}", new ", {}") "acq_rel.cta.shared.cas.b32";
    acquire_once(expected ", {}", new ", {}") "acquire.cta.shared.cas.b32";
}

/// The address of an offset for instructions that take any kind of memory.
#[inline]
pub fn generic(offset: u32) -> u64 {
    pure!(reg64, "cvta.shared.u64 {out}, {};", in(reg64) u64::from(absolute(offset)))
}
