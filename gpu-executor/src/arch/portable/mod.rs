//! The instructions of sm_80, which every later GPU runs too.
//!
//! A kernel is compiled once, for Hopper. For another GPU the host replaces the instructions that sm_80 lacks, just before the
//! driver compiles it. Where the algorithm differs too, the kernel has both ways, and asks `is_portable`.

mod multiply;

use std::format;
use std::string::String;
use std::vec::Vec;

use super::SHARED_START;
use super::instrument::HEADER_END;

/// Ends a line that adds the start of shared memory to an offset.
pub const START_MARK: &str = "// gpu-executor-start";
const SHARED: &str = ".extern .shared .align 1024 .b8 gpu_executor_shared[];";
const GUARD: &str = "@p ";

/// What takes the place of an instruction.
#[derive(Clone, Copy)]
enum Twin {
    /// It served something that is not there, or was only for speed.
    Nothing,
    /// The kernel takes another way.
    Unreachable,
    /// Made from what follows the start of its name.
    Made(fn(&str) -> String),
}

/// By the starts of their names. The first that fits counts.
const TWINS: [(&str, Twin); 23] = [
    ("wgmma.mma_async.sync.aligned.", Twin::Made(multiply::expand)),
    ("wgmma.", Twin::Nothing),
    ("elect.sync _|", Twin::Made(elect)),
    ("stmatrix.sync.aligned.m8n8.x4.shared.b16", Twin::Made(store_matrices)),
    ("mbarrier.try_wait", Twin::Made(|rest| format!("mbarrier.test_wait{rest};"))),
    ("mbarrier.arrive.expect_tx.shared::cta.b64", Twin::Made(arrive)),
    ("mbarrier.arrive.expect_tx.shared::cluster", Twin::Nothing),
    ("mbarrier.arrive.shared::cluster", Twin::Nothing),
    ("red.relaxed.cluster.", Twin::Nothing),
    ("barrier.cluster.", Twin::Nothing),
    ("mapa.shared::cluster.u32", Twin::Made(|rest| format!("mov.u32 {}, 0;", operands(rest)[0]))),
    ("fence.mbarrier_init.", Twin::Nothing),
    ("fence.proxy.", Twin::Nothing),
    ("prefetch.tensormap", Twin::Nothing),
    ("cp.async.bulk.commit_group", Twin::Nothing),
    ("cp.async.bulk.wait_group", Twin::Nothing),
    ("cp.async.bulk.tensor.", Twin::Unreachable),
    ("cp.async.bulk.shared", Twin::Unreachable),
    ("griddepcontrol.", Twin::Nothing),
    ("setmaxnreg.", Twin::Nothing),
    ("red.relaxed.gpu.global.add.v2.f32", Twin::Made(|rest| add_each(rest, ADD_F32))),
    ("red.relaxed.gpu.global.add.noftz.v4.f16x2", Twin::Made(|rest| add_each(rest, ADD_F16))),
    ("red.relaxed.gpu.global.add.noftz.v4.bf16x2", Twin::Made(|rest| add_each(rest, ADD_BF16))),
];

/// The same module for sm_80.
pub fn lower(ptx: &str) -> String {
    let ptx = (ptx.replace(".target sm_90a", ".target sm_80").replace(".reqnctapercluster 2\n", ""))
        .replace("0; // gpu-executor-portable", "1;")
        .replace(
            &format!("{SHARED_START}; {START_MARK}"),
            // Other GPUs reserve their part of shared memory elsewhere.
            "gpu_executor_start;",
        );
    // A plain kernel has had no need to declare it.
    let ptx = if ptx.contains(SHARED) {
        ptx
    } else {
        ptx.replacen(HEADER_END, &format!("{HEADER_END}{SHARED}\n"), 1)
    };
    let mut lowered = String::with_capacity(2 * ptx.len());
    for statement in ptx.split_inclusive(';') {
        let Some((at, name, twin)) =
            TWINS.iter().find_map(|&(name, twin)| Some((statement.find(name)?, name, twin)))
        else {
            lowered += &with_start(statement);
            continue;
        };
        let (before, rest) = (&statement[..at], statement[at + name.len()..].trim_end_matches(';'));
        lowered += &match (twin, before.strip_suffix(GUARD)) {
            (Twin::Nothing, unguarded) => unguarded.unwrap_or(before).into(),
            (Twin::Unreachable, _) => format!("{before}trap;"),
            (Twin::Made(make), unguarded) => match (make(rest), unguarded) {
                // A guard covers only one instruction.
                (block, Some(before)) if block.starts_with('{') => {
                    format!("{before}{{ @!p bra skip; {block} skip: }}")
                }
                (code, _) => format!("{before}{code}"),
            },
        };
    }
    lowered
}

fn with_start(statement: &str) -> String {
    match statement.strip_suffix("gpu_executor_start;").and_then(|start| start.rsplit_once("add.u32")) {
        Some((before, operands)) => {
            format!(
                "{before}{{ .reg .b32 start; mov.u32 start, gpu_executor_shared; add.u32{operands}start; }}"
            )
        }
        None => statement.into(),
    }
}

/// Registers and numbers, with those of vectors and addresses among them.
fn operands(text: &str) -> Vec<&str> {
    text.split([' ', ',', '{', '}', '[', ']', '\n']).filter(|word| !word.is_empty()).collect()
}

/// The lowest lane of the mask.
fn elect(rest: &str) -> String {
    let operands = operands(rest);
    let (is_elected, mask) = (operands[0], operands[1]);
    format!(
        "{{ .reg .b32 lower; mov.u32 lower, %lanemask_lt; and.b32 lower, lower, {mask}; setp.eq.u32 {is_elected}, lower, 0; }}"
    )
}

/// No copy reports its bytes.
fn arrive(rest: &str) -> String {
    format!("mbarrier.arrive.shared::cta.b64 _, [{}];", operands(rest)[1])
}

fn store_matrices(rest: &str) -> String {
    let operands = operands(rest);
    let mut code = String::from(
        "{ .reg .b32 row, word, at; mov.u32 row, %laneid; and.b32 word, row, 3; shr.u32 row, row, 2;",
    );
    for value in &operands[1..] {
        code += &format!(
            "shfl.sync.idx.b32 at, {}, row, 31, -1; mad.lo.u32 at, word, 4, at; st.shared.b32 [at], {value};
            add.u32 row, row, 8;",
            operands[0]
        );
    }
    code + "}"
}

const ADD_F32: &str = "red.relaxed.gpu.global.add.f32 [at], value;";
const ADD_F16: &str = "red.relaxed.gpu.global.add.noftz.f16x2 [at], value;";
/// There is no such instruction, so it swaps the sum in until nobody has come between.
const ADD_BF16: &str = "{ .reg .b32 old, seen, sum, ones; .reg .pred lost; mov.b32 ones, 0x3f803f80;
    ld.relaxed.gpu.global.b32 old, [at];
    again: fma.rn.bf16x2 sum, old, ones, value; atom.relaxed.gpu.global.cas.b32 seen, [at], old, sum;
    setp.ne.b32 lost, seen, old; mov.b32 old, seen; @lost bra again; }";

/// `add` adds the word `value` at the address `at`.
fn add_each(rest: &str, add: &str) -> String {
    let operands = operands(rest);
    let mut code = format!("{{ .reg .b64 at; .reg .b32 value; mov.b64 at, {};", operands[0]);
    for value in &operands[1..] {
        code += &format!("mov.b32 value, {value}; {add} add.u64 at, at, 4;");
    }
    code + "}"
}
