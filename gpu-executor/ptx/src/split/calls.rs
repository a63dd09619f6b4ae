//! Removes indirect calls and function addresses.
//!
//! Either one, anywhere in a kernel, makes ptxas drop `setmaxnreg` and wait after every `wgmma`. A stored
//! waker or a formatted `assert!` is enough. A module is a whole program, though, so each function whose
//! address is taken can have a number instead, and each indirect call can choose among direct ones.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Error, Result};
use crate::parse::{code, list, signature};
use crate::syntax::{Function, Item, Statement, calls, is_name_char, words};

const PROTOTYPE: &str = ".callprototype";

/// The sizes of a function's results and of its parameters.
type Sizes = [Vec<Vec<u32>>; 2];

#[derive(Default)]
pub struct Targets<'a> {
    /// The functions whose addresses are taken.
    functions: Vec<(&'a str, Sizes)>,
    /// Those that indirect calls expect.
    called: BTreeSet<Sizes>,
}

impl<'a> Targets<'a> {
    pub fn add_address(&mut self, function: &'a Function) {
        if self.number(&function.name).is_none() {
            self.functions.push((&function.name, sizes(function)));
        }
    }

    pub fn add_calls(&mut self, function: &Function) -> Result<()> {
        self.called.extend(prototypes(function.statements())?.into_values());
        Ok(())
    }

    /// The functions that an indirect call could reach.
    pub fn callable(&self) -> impl Iterator<Item = &'a str> {
        self.functions.iter().filter(|(_, sizes)| self.called.contains(sizes)).map(|(name, _)| *name)
    }

    /// What stands for a function's address. Not zero, and aligned as code might expect.
    fn number(&self, name: &str) -> Option<usize> {
        self.functions.iter().position(|(function, _)| *function == name).map(|index| (index + 1) * 16)
    }

    pub fn rewrite(&self, item: &mut Item) -> Result<()> {
        match item {
            Item::Variable(variable) => {
                variable.value.iter_mut().for_each(|value| self.replace_addresses(value))
            }
            Item::Function(Function { body: None, .. }) => {}
            Item::Function(Function { body: Some(body), .. }) => {
                for statement in body.iter_mut().filter(|statement| !statement.is("call")) {
                    if let Statement::Instruction(instruction) = statement {
                        instruction.operands.iter_mut().for_each(|operand| self.replace_addresses(operand));
                    }
                }
                self.make_direct(body)?;
            }
        }
        Ok(())
    }

    fn replace_addresses(&self, text: &mut String) {
        if text.starts_with('%') || !words(text).any(|word| self.number(word).is_some()) {
            return;
        }
        let replace = |item: &String| {
            // In a table of bytes, `0xFF00(f)` is the second byte of the address of `f`.
            let masked = || {
                let (zeros, name) = item.strip_prefix("0xFF")?.strip_suffix(')')?.split_once('(')?;
                Some(self.number(name)?.checked_shr(zeros.len() as u32 * 4).unwrap_or(0) & 0xff)
            };
            let number = if item.chars().all(is_name_char) { self.number(item) } else { masked() };
            number.map_or(item.clone(), |number| number.to_string())
        };
        *text = match text.trim().strip_prefix('{').and_then(|text| text.strip_suffix('}')) {
            Some(items) => format!("{{{}}}", list(items).iter().map(replace).collect::<Vec<_>>().join(", ")),
            None => replace(&text.trim().into()),
        };
    }

    /// Puts in place of each indirect call a copy for each function that it could reach.
    fn make_direct(&self, body: &mut Vec<Statement>) -> Result<()> {
        let prototypes = prototypes(body)?;
        if prototypes.is_empty() {
            return Ok(());
        }
        body.retain(|statement| match statement {
            Statement::Label(name) => !prototypes.contains_key(name),
            Statement::Directive(text) => !text.starts_with(PROTOTYPE),
            _ => true,
        });
        for (at, scope) in calls(body).into_iter().rev() {
            let Some(mut call) = body[at].instruction().cloned() else { continue };
            let Some(wanted) = call.operands.last().and_then(|last| prototypes.get(last)) else { continue };
            let callee = call.callee().filter(|_| scope.len() > 1).ok_or_else(|| Error::unknown(&call))?;
            let (pointer, end, mut direct) =
                (call.operands[callee].clone(), format!("$L__direct_{at}"), Vec::new());
            call.operands.pop();
            for (name, _) in self.functions.iter().filter(|(_, sizes)| sizes == wanted) {
                let number = self.number(name).unwrap_or(0);
                call.operands[callee] = name.to_string();
                body[at] = Statement::Instruction(call.clone());
                direct.extend(code(&format!(
                    "{{ .reg .pred p; setp.ne.u64 p, {pointer}, {number}; @p bra {end}_{number}; }}"
                )));
                direct.extend_from_slice(&body[scope.clone()]);
                direct.extend(code(&format!("bra {end}; {end}_{number}:")));
            }
            direct.extend(code(&format!("trap; {end}:")));
            body.splice(scope, direct);
        }
        Ok(())
    }
}

/// By their labels.
fn prototypes(body: &[Statement]) -> Result<BTreeMap<String, Sizes>> {
    let mut found = BTreeMap::new();
    for pair in body.windows(2) {
        if let [Statement::Label(label), Statement::Directive(text)] = pair
            && let Some(rest) = text.strip_prefix(PROTOTYPE)
        {
            found.insert(label.clone(), sizes(&signature("", rest).ok_or_else(|| Error::unknown(text))?));
        }
    }
    Ok(found)
}

fn sizes(function: &Function) -> Sizes {
    // The bits of its type, and its length if it is an array.
    let of = |parameter: &String| {
        let bits = words(parameter).filter_map(|word| word.strip_prefix('.')?.get(1..)?.parse().ok());
        let len = parameter.split_once('[').and_then(|(_, len)| len.trim_end_matches(']').parse().ok());
        bits.chain(len).collect()
    };
    [&function.results, &function.parameters].map(|list| list.iter().map(of).collect())
}
