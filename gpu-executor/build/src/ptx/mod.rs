//! Turns rustc's PTX into one small module for each kernel. The driver compiles a whole module when it
//! is loaded, so a kernel should not have to wait for its neighbours.

mod bytes;
mod calls;
mod ends;
mod item;
mod leave;
mod note;
mod pairs;

use std::collections::{BTreeMap, BTreeSet};

use item::{Item, Kind};
pub use note::Note;

use crate::{Error, Result};

/// rustc asks for the oldest version that has the target, which lacks some of the instructions used.
const HEADER: &str = ".version 8.4\n.target sm_90a\n.address_size 64\n";

/// Left wherever code asks which thread runs it.
const THREAD_NOTE: &str = "// gpu-executor-thread";

/// Each kernel's name and module.
pub fn split(ptx: &str) -> Result<Vec<(String, String)>> {
    let items = item::parse(ptx);
    let mut by_name: BTreeMap<&str, Vec<&Item>> = BTreeMap::new();
    for item in &items {
        by_name.entry(item.name).or_default().push(item);
    }
    let kernels = items.iter().filter(|item| item.kind == Kind::Kernel);
    kernels.map(|kernel| Ok((kernel.name.to_string(), module(kernel, &items, &by_name)?))).collect()
}

fn module<'a>(
    kernel: &'a Item,
    items: &'a [Item],
    by_name: &BTreeMap<&str, Vec<&'a Item<'a>>>,
) -> Result<String> {
    let (name, note) = (kernel.name, Note::of(kernel.name, kernel.text)?);
    let leave = by_name.get(note.leave).and_then(|items| items.last()).map(|leave| leave.split_body().0);
    let leave = (leave.filter(|head| head.contains(".noreturn")))
        .ok_or_else(|| Error(format!("the compiler has left the kernel `{name}` no way to end early")))?;
    let (needed, targets) = reachable(vec![name, note.leave], by_name);
    let needed: Vec<_> = items.iter().filter(|item| needed.contains(item.name)).collect();
    if note.threads > 0 && needed.iter().any(|item| item.text.contains(THREAD_NOTE)) {
        return Err(Error(format!(
            "the kernel `{name}` has roles, and asks for a thread's index. All lanes of a task must take the same \
             path: use the task's `lanes()` and `block()` instead"
        )));
    }

    let texts: Vec<_> = needed.iter().map(|item| leave::rewrite(&targets.rewrite(item), &note)).collect();
    let tails: Vec<_> =
        needed.iter().zip(&texts).filter_map(|(item, text)| ends::Tail::of(item, text)).collect();
    // Any function may call it.
    let mut module = format!("{HEADER}{leave};\n\n");
    for (item, mut text) in needed.into_iter().zip(texts) {
        if item.kind == Kind::Kernel {
            text = with_launch_bounds(&ends::rewrite(&bytes::rewrite(&text), &tails), &note);
        }
        module += &if note.is_paired { pairs::rewrite(&text) } else { text };
        module.push('\n');
    }
    Ok(module)
}

/// The items that those `pending` need, and the functions whose addresses they take.
///
/// Such a function is needed only if some indirect call could reach it. That leaves out the formatting
/// code that a panic's arguments name, and that the panic handler never calls.
fn reachable<'a>(
    mut pending: Vec<&'a str>,
    by_name: &BTreeMap<&str, Vec<&'a Item<'a>>>,
) -> (BTreeSet<&'a str>, calls::Targets<'a>) {
    let (mut needed, mut targets) = (BTreeSet::new(), calls::Targets::default());
    while let Some(name) = pending.pop() {
        if !needed.insert(name) {
            continue;
        }
        for item in &by_name[name] {
            targets.add_calls(item);
            for (symbol, called) in item.symbols() {
                match by_name.get(symbol).map(|items| items[0]) {
                    Some(other) if other.kind == Kind::Function && !called => targets.add_address(other),
                    Some(other) => pending.push(other.name),
                    None => {}
                }
            }
        }
        pending.extend(targets.callable());
    }
    (needed, targets)
}

/// One block to a multiprocessor tells ptxas how many registers it has, which `setmaxnreg` needs.
fn with_launch_bounds(kernel: &str, &Note { threads, is_paired, .. }: &Note) -> String {
    if threads == 0 {
        return kernel.into();
    }
    let cluster = if is_paired { ".reqnctapercluster 2\n" } else { "" };
    kernel.replacen("\n{", &format!("\n.maxntid {threads}\n.minnctapersm 1\n{cluster}{{"), 1)
}

#[cfg(test)]
mod tests;
