//! Atomic instructions, on global or shared memory. They order nothing.

use crate::raw::arch::{Among, Update, Word};

/// If `condition`, updates the word at a generic address and gives what it was. It does not branch.
///
/// # Safety
///
/// The word must be aligned, and allocated until the kernel ends.
#[inline(always)]
pub unsafe fn update_if(
    condition: bool,
    among: Among,
    word: Word,
    update: Update,
    address: u64,
    value: u64,
) -> u64 {
    let expected = if let Update::SwapIf(expected) = update { expected } else { 0 };
    let address = match among {
        Among::SharedMemory => pure!(reg64, "cvta.to.shared.u64 {out}, {};", in(reg64) address),
        _ => address,
    };
    macro_rules! emit {
        ($class:ident $bits:ty, $scope:literal, $before:literal, $($after:literal),*) => {{
            let mut old: $bits = 0;
            ptx!(
                concat!("{{ .reg .pred p; setp.ne.u32 p, {condition}, 0; @p ", $before, ".relaxed.", $scope, $($after,)*
                    "; }} // {old} {value} {expected}"),
                condition = in(reg32) u32::from(condition), address = in(reg64) address, old = inout($class) old,
                value = in($class) value as $bits, expected = in($class) expected as $bits
            );
            u64::from(old)
        }};
    }
    macro_rules! by_update {
        ($class:ident $bits:ty, $scope:literal, $raw:literal, $number:literal, $ordered:literal) => {
            match update {
                Update::Load => emit!($class $bits, $scope, "ld", $raw, " {old}, [{address}]"),
                Update::Store => emit!($class $bits, $scope, "st", $raw, " [{address}], {value}"),
                Update::Swap => emit!($class $bits, $scope, "atom", ".exch", $raw, " {old}, [{address}], {value}"),
                Update::SwapIf(_) => emit!($class $bits, $scope, "atom", ".cas", $raw, " {old}, [{address}], {expected}, {value}"),
                Update::Add => emit!($class $bits, $scope, "atom", ".add", $number, " {old}, [{address}], {value}"),
                Update::Min => emit!($class $bits, $scope, "atom", ".min", $ordered, " {old}, [{address}], {value}"),
                Update::Max => emit!($class $bits, $scope, "atom", ".max", $ordered, " {old}, [{address}], {value}"),
                Update::And => emit!($class $bits, $scope, "atom", ".and", $raw, " {old}, [{address}], {value}"),
                Update::Or => emit!($class $bits, $scope, "atom", ".or", $raw, " {old}, [{address}], {value}"),
            }
        };
    }
    macro_rules! by_word {
        ($scope:literal) => {
            match word {
                Word::U32 => by_update!(reg32 u32, $scope, ".b32", ".u32", ".u32"),
                Word::I32 => by_update!(reg32 u32, $scope, ".b32", ".s32", ".s32"),
                // Floats have no minimum or maximum, and the types above never ask for one.
                Word::F32 => by_update!(reg32 u32, $scope, ".b32", ".f32", ".s32"),
                Word::F16x2 => by_update!(reg32 u32, $scope, ".b32", ".noftz.f16x2", ".s32"),
                Word::Bf16x2 => by_update!(reg32 u32, $scope, ".b32", ".noftz.bf16x2", ".s32"),
                Word::U64 => by_update!(reg64 u64, $scope, ".b64", ".u64", ".u64"),
            }
        };
    }
    match among {
        Among::Device => by_word!("gpu"),
        Among::Block => by_word!("cta"),
        Among::SharedMemory => by_word!("cta.shared"),
    }
}

/// Adds to a `u32` in global memory, and gives nothing. ptxas takes an `atom` in a loop for a wait, and if only some lanes run it,
/// doubts the warp's convergence.
///
/// # Safety
///
/// As above.
#[inline(always)]
pub unsafe fn add_if(condition: bool, address: u64, value: u32) {
    ptx!("{{ .reg .pred p; setp.ne.u32 p, {}, 0; @p red.relaxed.gpu.global.add.u32 [{}], {}; }}",
        in(reg32) u32::from(condition), in(reg64) address, in(reg32) value);
}
