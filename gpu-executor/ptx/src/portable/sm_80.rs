//! Which instructions sm_80 has, by the target notes of NVIDIA's PTX manual. One that is not named here counts as newer.

use crate::syntax::{Instruction, words};

#[rustfmt::skip]
const OPCODES: &[&str] = &[
    "abs", "activemask", "add", "addc", "alloca", "and", "applypriority", "atom", "bar", "barrier", "bfe", "bfi", "bfind", "bmsk",
    "bra", "brev", "brkpt", "brx", "call", "clz", "cnot", "copysign", "cos", "cp", "createpolicy", "cvt", "cvta", "discard", "div",
    "dp2a", "dp4a", "ex2", "exit", "fence", "fma", "fns", "isspacep", "ld", "ldmatrix", "ldu", "lg2", "lop3", "mad", "mad24", "madc",
    "match", "max", "mbarrier", "membar", "min", "mma", "mov", "movmatrix", "mul", "mul24", "nanosleep", "neg", "not", "or",
    "pmevent", "popc", "prefetch", "prefetchu", "prmt", "rcp", "red", "redux", "rem", "ret", "rsqrt", "sad", "selp", "set", "setp",
    "shf", "shfl", "shl", "shr", "sin", "slct", "sqrt", "st", "stackrestore", "stacksave", "sub", "subc", "szext", "tanh", "testp",
    "trap", "vabsdiff", "vabsdiff2", "vabsdiff4", "vadd", "vadd2", "vadd4", "vavrg2", "vavrg4", "vmad", "vmax", "vmax2", "vmax4",
    "vmin", "vmin2", "vmin4", "vote", "vset", "vset2", "vset4", "vshl", "vshr", "vsub", "vsub2", "vsub4", "wmma", "xor",
];

/// The starts of modifiers that came later, whatever the instruction.
#[rustfmt::skip]
const NEWER: &[&str] = &[
    "block_scale", "bulk", "cluster", "complete_tx", "e2m", "e3m", "e4m", "e5m", "expect_tx", "f32x2", "kind::", "oob", "s16x2",
    "shared::cluster", "sync_restrict", "tensormap", "try_wait", "u16x2", "ue8m0", "v8", "xorsign",
];

pub fn has(instruction: &Instruction) -> bool {
    let (opcode, modifiers) = instruction.opcode.split_once('.').unwrap_or((&instruction.opcode, ""));
    let any =
        |starts: &[&str]| modifiers.split('.').any(|own| starts.iter().any(|start| own.starts_with(start)));
    let is_newer = match opcode {
        "add" | "sub" | "mul" | "set" | "setp" | "tanh" | "ex2" => any(&["bf16"]),
        "atom" | "red" => any(&["async", "b128", "bf16", "v2", "v4"]),
        "cvt" => any(&["bf16"]) && !(any(&["f32"]) && (modifiers.ends_with("f32") || !any(&["ftz"]))),
        "fence" => any(&["acquire", "async", "mbarrier_init", "release"]),
        "ldmatrix" => any(&["b8"]),
        "mbarrier" => any(&["relaxed"]),
        "min" | "max" => any(&["relu"]) || instruction.operands.len() > 3,
        "mma" => any(&["f64"]) && any(&["m16"]),
        "mov" => instruction.operands.iter().flat_map(|operand| words(operand)).any(is_newer_register),
        "redux" => any(&["f32"]),
        "st" => any(&["async"]),
        _ => false,
    };
    OPCODES.binary_search(&opcode).is_ok() && !is_newer && !any(NEWER)
}

fn is_newer_register(name: &str) -> bool {
    ["%aggr_smem_size", "%cluster", "%is_explicit_cluster", "%nclusterid"]
        .iter()
        .any(|start| name.starts_with(start))
}

#[test]
fn opcodes_are_sorted() {
    assert!(OPCODES.is_sorted());
}
