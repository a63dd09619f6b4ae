//! Makes the probes of a kernel's PTX live, just before the driver compiles it. The kernel then takes
//! [`Probes`] as one more parameter.
//!
//! With tables, which a deadline needs, every loop also looks for an abort now and then. A warp of a warpgroup
//! cannot simply leave, since the others would hang at their next barrier or MMA. So each of those is preceded by a
//! vote, at which all four leave if one is there to end. Lanes that loop apart from their warp can only trap.
//!
//! This file finds the places, and `writer` has the code that goes there.

mod writer;

use std::collections::BTreeSet;

use gpu_executor_abi::probe::Probes;
use writer::{GLOBALS, Writer};

use crate::error::{Error, Result};
use crate::split::leave::{REJOIN, TAIL};
use crate::syntax::{Instruction, Statement, calls};
use crate::{Note, check, parse};

/// A kernel's module, with the probes live that have somewhere to write.
pub fn instrument(ptx: &str, probes: &Probes) -> Result<String> {
    if probes.tables == 0 && probes.log == 0 {
        return Ok(ptx.into());
    }
    let mut module = parse::module(ptx)?;
    let kernel = module.functions().find(|function| function.is_kernel());
    let kernel = kernel.ok_or_else(|| Error("the module has no kernel".into()))?;
    let mut writer = Writer::new(kernel.name.clone(), Note::of(kernel)?, probes, kernel.multiplies());
    module.declare(GLOBALS);
    for function in module.functions_mut() {
        let Some(body) = function.body.take() else { continue };
        if function.is_kernel() {
            function.parameters.push(format!(".param .align 8 .b8 probes[{}]", size_of::<Probes>()));
            let is_tail =
                |statement: &Statement| matches!(statement, Statement::Label(name) if name.starts_with(TAIL));
            let (body, tails) = body.split_at(body.iter().position(is_tail).unwrap_or(body.len()));
            writer.begin_kernel(body.iter().any(|statement| statement.is("call")));
            running(&mut writer, body, true);
            ending(&mut writer, tails);
        } else {
            writer.begin_function();
            if function.never_returns() {
                ending(&mut writer, &body)
            } else {
                running(&mut writer, &body, false)
            }
        }
        function.body = Some(writer.end());
    }
    check::module(&module, &["kernel", "argument", "start", "portable", "step", "map"])?;
    Ok(module.to_string())
}

fn running(writer: &mut Writer, body: &[Statement], is_kernel: bool) {
    let heads = loop_heads(body);
    let (starts, ends): (BTreeSet<_>, BTreeSet<_>) =
        calls(body).into_iter().map(|(_, scope)| (scope.start, scope.end - 1)).unzip();
    for (at, statement) in body.iter().enumerate() {
        match statement {
            Statement::Mark(name, words) if name == "probe" => writer.probe(words),
            Statement::Mark(name, words) if name == "protect" => writer.protect(&words.concat()),
            Statement::Mark(name, words) if name == "depth" => writer.read_depth(&words.concat()),
            // It comes before a jump to the block's last barrier, unless the task has just voted.
            Statement::Mark(name, _) if name == "end" => writer.vote(false),
            Statement::Instruction(end) if end.is("exit") || (end.is("ret") && is_kernel) => {
                writer.jump_to_end(end)
            }
            _ => {
                if statement.is("ret") || starts.contains(&at) {
                    writer.save();
                } else if statement.instruction().is_some_and(needs_vote) {
                    writer.vote(false);
                }
                writer.keep(statement);
                if ends.contains(&at) {
                    writer.restore();
                } else if heads.contains(&at) {
                    writer.look_for_abort();
                }
            }
        }
    }
    writer.abort();
}

/// Whether it waits for other warps, as a batch of MMAs does too, and is no such vote itself.
fn needs_vote(instruction: &Instruction) -> bool {
    let is_any = |opcodes: &[&str]| opcodes.iter().any(|opcode| instruction.is(opcode));
    is_any(&["bar", "barrier", "wgmma.fence"])
        && !is_any(&["bar.warp", "barrier.cluster.wait", "barrier.red.or"])
}

/// The code of a warp that is already on its way out. It looks for no abort, and has its own votes.
fn ending(writer: &mut Writer, body: &[Statement]) {
    for statement in body {
        match statement {
            Statement::Instruction(end) if end.is("exit") => writer.jump_to_end(end),
            Statement::Mark(name, _) if ["probe", "protect", "depth", "end"].contains(&name.as_str()) => {}
            _ => writer.keep(statement),
        }
    }
}

/// The labels outside all braces that are named after they have been defined. Every loop of the compiler's passes one.
fn loop_heads(body: &[Statement]) -> BTreeSet<usize> {
    let (mut defined, mut heads, mut depth) = (std::collections::BTreeMap::new(), BTreeSet::new(), 0);
    for (at, statement) in body.iter().enumerate() {
        let is_table = matches!(body.get(at + 1), Some(Statement::Directive(text)) if text.starts_with(".branchtargets"));
        match statement {
            Statement::Open => depth += 1,
            Statement::Close => depth -= 1,
            Statement::Label(name) if !name.starts_with(REJOIN) && depth == 0 && !is_table => {
                _ = defined.insert(name.as_str(), at)
            }
            _ => heads.extend(statement.words().filter_map(|word| defined.get(word))),
        }
    }
    heads
}
