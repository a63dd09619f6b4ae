//! The way out: instructions that this library lacks.

use crate::LaneValue;
use crate::raw::arch::{self, Lanes};

/// Runs an instruction of your own on each lane's value, with a twin for the simulator. It is `unsafe`.
///
/// `gpu` is a closure from one lane's value to its result, which runs with the warp converged and is compiled
/// for the GPU alone. It uses [`ptx!`](crate::ptx). `sim` is a closure from the values of all 32 lanes to
/// their results, and is compiled for the simulator alone.
///
/// ```
/// use gpu_executor::{Lanes, instruction};
///
/// /// For each lane, the mask of the lanes that have the same value.
/// fn peers(values: Lanes<u32>) -> Lanes<u32> {
///     // SAFETY: the instruction touches only registers, and all lanes run it.
///     unsafe {
///         instruction!(
///             values,
///             gpu = |value| {
///                 let mask: u32;
///                 gpu_executor::ptx!("match.any.sync.b32 {}, {}, -1;", out(reg32) mask, in(reg32) value);
///                 mask
///             },
///             sim = |all| all.map(|own| (0..32).map(|lane| u32::from(all[lane] == own) << lane).sum()),
///         )
///     }
/// }
/// ```
///
/// # Safety
///
/// The instruction must be sound by itself, and leave alone what this library owns: shared memory, barriers, and
/// copies and MMAs in flight. No lane's value may leave the closure but as its result.
#[macro_export]
macro_rules! instruction {
    ($values:expr, gpu = $gpu:expr, sim = $sim:expr $(,)?) => {{
        #[cfg(target_arch = "nvptx64")]
        let results = $crate::abi::instruction($values, $gpu);
        #[cfg(not(target_arch = "nvptx64"))]
        let results = $crate::abi::instruction($values, $sim);
        results
    }};
}

/// `core::arch::asm!` for the GPU, on stable Rust. The register classes are `reg16`, `reg32` and `reg64`.
///
/// Use it in [`instruction!`](crate::instruction), or under `#[cfg(target_arch = "nvptx64")]`. Its instructions reach every GPU as
/// they are. If sm_80 lacks one, the build warns with this line, and the kernel runs only on Hopper.
#[macro_export]
#[cfg_attr(target_arch = "nvptx64", allow_internal_unstable(asm_experimental_arch))]
macro_rules! ptx {
    ($($body:tt)*) => {
        ::core::arch::asm!(::core::concat!("// gpu-executor-user ", ::core::file!(), ":", ::core::line!()), $($body)*)
    };
}

/// # Safety
///
/// As for [`instruction!`](crate::instruction).
#[cfg(target_arch = "nvptx64")]
#[inline]
pub unsafe fn instruction<T: LaneValue, U: LaneValue>(values: Lanes<T>, f: impl FnOnce(T) -> U) -> Lanes<U> {
    arch::instruction(values, f)
}

/// # Safety
///
/// As for [`instruction!`](crate::instruction).
#[cfg(not(target_arch = "nvptx64"))]
pub unsafe fn instruction<T: LaneValue, U: LaneValue>(
    values: Lanes<T>,
    f: impl FnOnce([T; 32]) -> [U; 32],
) -> Lanes<U> {
    arch::instruction(values, f)
}
