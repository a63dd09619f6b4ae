//! Makes the paths on which a warp ends early, by a panic or an abort, cost the others nothing.
//!
//! - A call, even one that never returns, makes ptxas set registers aside, and a tensor-core role then
//!   spills. So each function that never returns becomes a **tail**: a block at the kernel's end, which is jumped to.
//! - If MMAs may be in flight on such a path, ptxas adds a wait. Where it cannot tell that all
//!   lanes get there, it serializes every MMA instead. A wait that is already there avoids that.
//! - A panic leaves through the block's end, which can panic itself. With a loop among the tails, ptxas can lose track of
//!   each role's registers. So the end has **late** copies of the panic's tails, which go on to the warp's very last steps.

use std::collections::BTreeSet;

use super::leave::{self, DEFERRED, TAIL};
use crate::Note;
use crate::error::{Error, Result};
use crate::parse::code;
use crate::syntax::{Function, Module, Statement, calls, declared, words};

const WAIT: &str = "wgmma.wait_group.sync.aligned 0;";

pub struct Tails<'a> {
    /// Their parameters have become local variables of the kernel.
    functions: Vec<Function>,
    note: &'a Note,
}

impl<'a> Tails<'a> {
    pub fn of(module: &Module, note: &'a Note) -> Self {
        let candidates =
            module.functions().filter(|function| function.never_returns() && function.body.is_some());
        let mut functions: Vec<_> = candidates.cloned().filter_map(with_variables).collect();
        for function in &mut functions {
            leave::exits(function, note, true);
            leave::rejoins(function, note, "");
        }
        Self { functions, note }
    }

    pub fn append_to(&self, kernel: &mut Function) -> Result<()> {
        let (wait, Note { leave, finish, .. }) = (if kernel.multiplies() { WAIT } else { "" }, self.note);
        let mut body = code(&format!(".reg .b32 {DEFERRED};"));
        for variable in self.functions.iter().flat_map(|tail| &tail.parameters) {
            body.push(Statement::Directive(variable.clone()));
        }
        for statement in kernel.body.take().unwrap_or_default() {
            body.extend(code(if statement.is("exit") { wait } else { "" }).into_iter().chain([statement]));
        }
        self.jump(&mut body, &mut |name| name.into())?;
        kernel.body = Some(body);
        leave::rejoins(kernel, self.note, wait);
        let body = kernel.body.get_or_insert_default();

        let (mut pending, mut copied) =
            (Vec::from_iter(self.functions.iter().map(|tail| (tail, ""))), BTreeSet::new());
        pending.reverse();
        while let Some((tail, suffix)) = pending.pop() {
            let (mut own, is_late) = (tail.statements().to_vec(), tail.name == *leave || !suffix.is_empty());
            self.jump(&mut own, &mut |name| match name {
                _ if !is_late => name.into(),
                _ if name == leave || name == finish => finish.clone(),
                _ => {
                    let late = self.find(name).filter(|tail| copied.insert(&tail.name));
                    pending.splice(..0, late.map(|tail| (tail, "_late")));
                    format!("{name}_late")
                }
            })?;
            body.extend(
                code(&format!("{TAIL}{}{suffix}: {{", tail.name))
                    .into_iter()
                    .chain(own)
                    .chain([Statement::Close]),
            );
        }
        Ok(())
    }

    fn find(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|tail| tail.name == name)
    }

    /// Makes jumps of the calls of tails. `label` gives the copy that a name stands for.
    fn jump(&self, body: &mut Vec<Statement>, label: &mut dyn FnMut(&str) -> String) -> Result<()> {
        for (at, scope) in calls(body).into_iter().rev() {
            let Some(call) = body[at].instruction().cloned() else { continue };
            let Some((callee, tail)) =
                call.callee().and_then(|at| Some((at, self.find(&call.operands[at])?)))
            else {
                continue;
            };
            let arguments: Vec<_> = call.operands[callee + 1..].iter().flat_map(|list| words(list)).collect();
            let mut jump = Vec::new();
            for mut statement in body[scope.start..at].iter().cloned() {
                match &mut statement {
                    Statement::Directive(text) if text.starts_with(".param") => continue,
                    Statement::Instruction(store) if store.is("st.param") => {
                        let passed =
                            arguments.iter().zip(&tail.parameters).find_map(|(argument, variable)| {
                                renamed(store.operands.first()?, argument, declared(variable)?)
                            });
                        store.operands[0] = passed.ok_or_else(|| Error::unknown(&store))?;
                        store.opcode = local(&store.opcode);
                    }
                    _ => {}
                }
                jump.push(statement);
            }
            if call.guard.is_some() || (scope.len() == 1 && !arguments.is_empty()) {
                return Err(Error::unknown(call));
            }
            jump.extend(code(&format!("bra {TAIL}{};", label(&tail.name))));
            body.splice(scope.start..=at, jump);
        }
        Ok(())
    }
}

/// `None` if it does more with a parameter than load it. It then stays a function.
fn with_variables(mut function: Function) -> Option<Function> {
    for parameter in &mut function.parameters {
        let name = declared(parameter)?.to_string();
        let variable = format!("{name}_tail");
        for statement in function.body.iter_mut().flatten() {
            if statement.words().any(|word| word == name) {
                let Statement::Instruction(load) = statement else { return None };
                *load.operands.last_mut()? =
                    renamed(load.operands.last().filter(|_| load.is("ld.param"))?, &name, &variable)?;
                load.opcode = local(&load.opcode);
            }
        }
        *parameter = local_variable(parameter).replace(&name, &variable);
    }
    Some(function)
}

/// The address with `to` in place of `from`, if it starts there.
fn renamed(address: &str, from: &str, to: &str) -> Option<String> {
    (words(address).next()? == from).then(|| address.replacen(from, to, 1))
}

fn local(opcode: &str) -> String {
    opcode
        .split('.')
        .map(|part| if part.starts_with("param") { "local" } else { part })
        .collect::<Vec<_>>()
        .join(".")
}

/// Without what a parameter may say of the memory that it points to.
fn local_variable(parameter: &str) -> String {
    let own = match parameter.split_once(".ptr") {
        Some((kind, _)) => format!("{kind}{}", declared(parameter).unwrap_or_default()),
        None => parameter.into(),
    };
    own.replacen(".param", ".local", 1)
}
