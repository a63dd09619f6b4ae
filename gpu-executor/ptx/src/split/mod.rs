//! Turns rustc's PTX into one small module for each kernel. The driver compiles a whole module when it
//! is loaded, so a kernel should not have to wait for its neighbours.

mod bytes;
mod calls;
mod ends;
pub mod leave;
mod undefined;

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Error, Result};
use crate::syntax::{Function, Instruction, Item, Module, Statement, words};
use crate::{Note, check, marks, parse, portable};

/// One kernel, for Hopper.
pub struct Kernel {
    /// That of its entry point.
    pub name: String,
    /// Its module.
    pub ptx: String,
    /// What the host's build must agree with.
    pub note: Note,
    /// Why it cannot be [lowered](crate::lower), if it cannot.
    pub unportable: Option<Error>,
}

/// A function can be declared before it is defined.
type Items<'a> = BTreeMap<&'a str, Vec<&'a Item>>;

/// The kernels in what rustc has written for sm_80. Hopper's instructions are there only as inline PTX.
pub fn split(ptx: &str) -> Result<Vec<Kernel>> {
    let (all, mut by_name) = (parse::module(ptx)?, Items::new());
    for item in &all.items {
        by_name.entry(item.name()).or_default().push(item);
    }
    all.functions()
        .filter(|function| function.is_kernel())
        .map(|kernel| extract(kernel, &all, &by_name))
        .collect()
}

fn extract(kernel: &Function, all: &Module, by_name: &Items) -> Result<Kernel> {
    let (name, note) = (&kernel.name, Note::of(kernel)?);
    let way_out = |function: &str| {
        let found = by_name.get(function).and_then(|items| items.last()?.function());
        let found = found.filter(|function| function.never_returns());
        found.ok_or_else(|| Error::unknown(format!("the kernel `{name}` has no way to end early")))
    };
    // Any function may call the first.
    let declaration = Item::Function(Function { body: None, ..way_out(&note.leave)?.clone() });
    let (needed, targets) = reachable(vec![name, &note.leave, &way_out(&note.finish)?.name], by_name)?;
    let items = all.items.iter().filter(|item| needed.contains(item.name())).cloned();
    let mut module =
        Module { target: "sm_90a".into(), items: [declaration].into_iter().chain(items).collect() };

    module.functions_mut().try_for_each(undefined::rewrite)?;
    let asks_index = |statement: &Statement| statement.mark("thread").is_some();
    if note.threads > 0 && module.functions().flat_map(Function::statements).any(asks_index) {
        return Err(Error(format!(
            "the kernel `{name}` has roles, and asks for a thread's index. All lanes of a task must take the same \
             path: use the task's `lanes()` and `block()` instead"
        )));
    }
    module.items.iter_mut().try_for_each(|item| targets.rewrite(item))?;
    let (multiplies, uses_maps) = (module.functions().any(Function::multiplies), module.uses_maps());
    let tails = ends::Tails::of(&module, &note);
    for function in module.functions_mut() {
        leave::exits(function, &note, false);
        if function.is_kernel() {
            bytes::rewrite(function);
            tails.append_to(function)?;
            function.attributes.extend(launch_bounds(&note, multiplies));
        } else {
            leave::rejoins(function, &note, "");
        }
        if !uses_maps && let Some(body) = &mut function.body {
            body.retain(|statement| {
                !statement.is("fence.proxy.tensormap") && !statement.is("prefetch.tensormap")
            });
        }
        function.body.iter_mut().filter(|_| note.is_paired).try_for_each(marks::read_start)?;
        function.body.iter_mut().flatten().filter(|_| note.grouped_warps == 4).for_each(name_only_barrier);
    }
    check::module(&module, &check::KEPT)?;
    Ok(Kernel {
        name: name.clone(),
        ptx: module.to_string(),
        note,
        unportable: portable::check(&module).err(),
    })
}

/// The items that those `pending` need, and the functions whose addresses they take.
///
/// Such a function is needed only if some indirect call could reach it. That leaves out the formatting
/// code that a panic's arguments name, and that the panic handler never calls.
fn reachable<'a>(
    mut pending: Vec<&'a str>,
    by_name: &Items<'a>,
) -> Result<(BTreeSet<&'a str>, calls::Targets<'a>)> {
    let (mut needed, mut targets) = (BTreeSet::new(), calls::Targets::default());
    while let Some(name) = pending.pop() {
        if !needed.insert(name) {
            continue;
        }
        for &item in &by_name[name] {
            let mut note = |word: &str, is_called: bool| match by_name.get(word).map(|items| items[0]) {
                Some(Item::Function(function)) if !is_called => targets.add_address(function),
                Some(other) => pending.push(other.name()),
                None => {}
            };
            match item {
                Item::Variable(variable) => {
                    variable.value.iter().flat_map(|value| words(value)).for_each(|word| note(word, false));
                }
                Item::Function(function) => {
                    for statement in function.statements() {
                        let names = statement.words().filter(|word| !word.starts_with('%'));
                        names.for_each(|word| note(word, statement.is("call")));
                    }
                    targets.add_calls(function)?;
                }
            }
        }
        pending.extend(targets.callable());
    }
    Ok((needed, targets))
}

/// The barrier of a block's one warpgroup. With its number in a register, the block would take all 16 barriers, of which an SM
/// has 64.
fn name_only_barrier(statement: &mut Statement) {
    if (statement.is("bar") || statement.is("barrier"))
        && let Statement::Instruction(Instruction { operands, origin: None, .. }) = statement
        && let Some(threads @ 1..) = operands.iter().position(|operand| operand == "128")
    {
        operands[threads - 1] = "1".into();
    }
}

/// One block to an SM tells ptxas how many registers it has, which `setmaxnreg` needs. It then takes twice what it would, so a
/// small block with no MMA is left to fit an SM many times.
fn launch_bounds(note: &Note, multiplies: bool) -> Vec<String> {
    let bounds = [
        (note.threads > 0, format!(".maxntid {}", note.threads)),
        (note.threads > 128 || multiplies, ".minnctapersm 1".into()),
        (note.is_paired, portable::CLUSTER.into()),
    ];
    bounds.into_iter().filter_map(|(applies, bound)| applies.then_some(bound)).collect()
}
