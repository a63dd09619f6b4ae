//! What takes the place of each instruction of the library's that sm_80 lacks.

use super::multiply;
use crate::error::{Error, Result};
use crate::parse::code;
use crate::syntax::{Instruction, Statement};

#[derive(Clone, Copy)]
enum Twin {
    /// It served something that is not there, or was only for speed.
    Nothing,
    /// The kernel takes another way.
    Unreachable,
    /// Made from its registers and numbers, with those of vectors and addresses among them.
    Made(fn(&[&str]) -> Option<String>),
    Multiply,
}

/// The first that fits counts.
const TWINS: [(&str, Twin); 30] = [
    ("wgmma.mma_async", Twin::Multiply),
    ("wgmma", Twin::Nothing),
    ("elect.sync", Twin::Made(elect)),
    ("stmatrix.sync.aligned.m8n8.x4.shared.b16", Twin::Made(store_matrices)),
    ("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16", Twin::Made(store_transposes)),
    ("mbarrier.try_wait.parity.shared::cta.b64", Twin::Made(test_wait)),
    ("mbarrier.arrive.expect_tx.shared::cta.b64", Twin::Made(arrive)),
    ("mbarrier.arrive.expect_tx.shared::cluster", Twin::Nothing),
    ("mbarrier.arrive.shared::cluster", Twin::Nothing),
    ("red.relaxed.cluster.shared::cluster", Twin::Nothing),
    ("barrier.cluster", Twin::Nothing),
    ("mapa.shared::cluster.u32", Twin::Made(|operands| Some(format!("mov.u32 {}, 0;", operands.first()?)))),
    ("fence.mbarrier_init", Twin::Nothing),
    ("fence.proxy.async", Twin::Nothing),
    ("fence.proxy.tensormap", Twin::Nothing),
    ("prefetch.tensormap", Twin::Nothing),
    ("cp.async.bulk.commit_group", Twin::Nothing),
    ("cp.async.bulk.wait_group", Twin::Nothing),
    ("cp.async.bulk.tensor", Twin::Unreachable),
    ("cp.async.bulk.shared", Twin::Unreachable),
    ("cvt.rn.satfinite.e4m3x2.f32", Twin::Nothing),
    ("cvt.rn.satfinite.e5m2x2.f32", Twin::Nothing),
    ("griddepcontrol", Twin::Nothing),
    ("setmaxnreg", Twin::Nothing),
    ("red.relaxed.gpu.global.add.v2.f32", Twin::Made(|operands| add_each(operands, ADD_F32))),
    ("red.relaxed.gpu.global.add.noftz.v4.f16x2", Twin::Made(|operands| add_each(operands, ADD_F16))),
    (
        "red.relaxed.gpu.global.add.noftz.v4.bf16x2",
        Twin::Made(|operands| add_each(operands, &add_bf16("gpu.global"))),
    ),
    ("atom.relaxed.gpu.add.noftz.bf16x2", Twin::Made(|operands| fetch_add_bf16(operands, "gpu"))),
    ("atom.relaxed.cta.add.noftz.bf16x2", Twin::Made(|operands| fetch_add_bf16(operands, "cta"))),
    (
        "atom.relaxed.cta.shared.add.noftz.bf16x2",
        Twin::Made(|operands| fetch_add_bf16(operands, "cta.shared")),
    ),
];

fn find(instruction: &Instruction) -> Option<Twin> {
    let found = TWINS.iter().find(|(opcode, _)| instruction.is(opcode));
    found.filter(|_| instruction.origin.is_none()).map(|&(_, twin)| twin)
}

pub fn has_one(instruction: &Instruction) -> bool {
    find(instruction).is_some()
}

/// `None` if it stays. `step` has the words of the mark that follows an MMA.
pub fn replace(instruction: &Instruction, step: &[String]) -> Option<Result<Vec<Statement>>> {
    let made = match find(instruction)? {
        Twin::Nothing => return Some(Ok(Vec::new())),
        Twin::Unreachable => Some("trap;".into()),
        Twin::Made(make) => make(&multiply::flat(&instruction.operands)),
        Twin::Multiply => multiply::expand(instruction, step),
    };
    // A guard covers only one instruction.
    let guarded = |made: String| match instruction.guard.as_deref() {
        None => made,
        Some(guard) if !made.starts_with('{') => format!("@{guard} {made}"),
        Some(guard) => {
            let unless = guard.strip_prefix('!').map_or(format!("!{guard}"), String::from);
            format!("{{ @{unless} bra skip; {made} skip: }}")
        }
    };
    Some(made.map(|made| code(&guarded(made))).ok_or_else(|| Error::unknown(instruction)))
}

/// The lowest lane of the mask.
fn elect(operands: &[&str]) -> Option<String> {
    let [result, mask] = operands else { return None };
    Some(format!(
        "{{ .reg .b32 lower; mov.u32 lower, %lanemask_lt; and.b32 lower, lower, {mask}; setp.eq.u32 {}, lower, 0; }}",
        result.strip_prefix("_|")?
    ))
}

fn test_wait(operands: &[&str]) -> Option<String> {
    let [is_over, barrier, parity] = operands else { return None };
    Some(format!("mbarrier.test_wait.parity.shared::cta.b64 {is_over}, [{barrier}], {parity};"))
}

/// No copy reports its bytes.
fn arrive(operands: &[&str]) -> Option<String> {
    Some(format!("mbarrier.arrive.shared::cta.b64 _, [{}];", operands.get(1)?))
}

fn store_matrices(operands: &[&str]) -> Option<String> {
    let (address, values) = operands.split_first()?;
    let mut code = String::from(
        "{ .reg .b32 row, word, at; mov.u32 row, %laneid; and.b32 word, row, 3; shr.u32 row, row, 2;",
    );
    for value in values {
        code += &format!(
            "shfl.sync.idx.b32 at, {address}, row, 31, -1; mad.lo.u32 at, word, 4, at; st.shared.b32 [at], {value};
            add.u32 row, row, 8;"
        );
    }
    Some(code + "}")
}

fn store_transposes(operands: &[&str]) -> Option<String> {
    let (address, values) = operands.split_first()?;
    let turned = ["first", "second", "third", "fourth"];
    let moves = turned.iter().zip(values).map(|(to, from)| {
        format!(".reg .b32 {to}; mov.b32 {to}, {from}; movmatrix.sync.aligned.m8n8.trans.b16 {to}, {to};")
    });
    Some(format!(
        "{{ {} {} }}",
        moves.collect::<String>(),
        store_matrices(&[&[*address], &turned[..]].concat())?
    ))
}

const ADD_F32: &str = "red.relaxed.gpu.global.add.f32 [at], value;";
const ADD_F16: &str = "red.relaxed.gpu.global.add.noftz.f16x2 [at], value;";

/// There is no such instruction, so it swaps the sum in until nobody has come between. `old` is what was there.
fn add_bf16(scope: &str) -> String {
    format!(
        "{{ .reg .b32 seen, sum, ones; .reg .pred lost; mov.b32 ones, 0x3f803f80; ld.relaxed.{scope}.b32 old, [at];
        again: fma.rn.bf16x2 sum, old, ones, value; atom.relaxed.{scope}.cas.b32 seen, [at], old, sum;
        setp.ne.b32 lost, seen, old; mov.b32 old, seen; @lost bra again; }}"
    )
}

fn fetch_add_bf16(operands: &[&str], scope: &str) -> Option<String> {
    let (result, rest) = operands.split_first()?;
    Some(format!("{} mov.b32 {result}, old; }}", add_each(rest, &add_bf16(scope))?.strip_suffix('}')?))
}

/// `add` adds the word `value` at the address `at`.
fn add_each(operands: &[&str], add: &str) -> Option<String> {
    let (address, values) = operands.split_first()?;
    let mut code = format!("{{ .reg .b64 at; .reg .b32 value, old; mov.b64 at, {address};");
    for value in values {
        code += &format!("mov.b32 value, {value}; {add} add.u64 at, at, 4;");
    }
    Some(code + "}")
}
