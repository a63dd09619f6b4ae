//! What must hold of every pass's result.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::syntax::{Item, Module, Statement, words};

/// Every call is direct, every branch has its label, no function's address is taken, and only these `marks` are left.
pub fn module(module: &Module, marks: &[&str]) -> Result<()> {
    let functions: BTreeSet<_> = module.functions().map(|function| function.name.as_str()).collect();
    for item in &module.items {
        let fail = |what: &str| Err(Error::unknown(format!("`{}` in `{}`", what.trim(), item.name())));
        let body = match item {
            Item::Function(function) => function.statements(),
            Item::Variable(variable) => match variable
                .value
                .iter()
                .flat_map(|value| words(value))
                .find(|word| functions.contains(word))
            {
                Some(function) => return fail(function),
                None => continue,
            },
        };

        let labels: BTreeSet<_> = body
            .iter()
            .filter_map(|statement| if let Statement::Label(name) = statement { Some(name) } else { None })
            .collect();
        for statement in body {
            let is_known = match statement {
                Statement::Mark(name, _) => marks.contains(&name.as_str()),
                Statement::Directive(text) => !text.starts_with(".call"),
                Statement::Instruction(call) if call.is("call") => {
                    call.callee().is_some_and(|at| functions.contains(call.operands[at].as_str()))
                }
                Statement::Instruction(branch) if branch.is("bra") => {
                    branch.operands.first().is_some_and(|target| labels.contains(target))
                }
                _ => !statement.words().any(|word| !word.starts_with('%') && functions.contains(word)),
            };
            if !is_known {
                return fail(&statement.to_string());
            }
        }
    }
    Ok(())
}

/// The marks that a kernel's module keeps for the passes that come before a launch.
pub const KEPT: [&str; 10] =
    ["kernel", "argument", "probe", "protect", "depth", "end", "start", "portable", "step", "map"];
