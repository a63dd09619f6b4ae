//! Makes the probes of a kernel's PTX live, just before the driver compiles it. The kernel then takes
//! [`Probes`] as one more parameter.
//!
//! With tables, which a deadline needs, every loop also looks for an abort now and then. A warp of a warpgroup
//! cannot simply leave, since the others would hang at their next barrier. So each of their barriers is preceded by a
//! vote, at which all four leave if one is there to end. Lanes that loop apart from their warp can only trap.
//!
//! This file finds the places, and `writer` has the code that goes there.

mod writer;

use std::collections::BTreeSet;
use std::string::String;

use writer::{GLOBALS, Writer};

use crate::abi::Image;
use crate::abi::probe::Probes;

pub(super) const HEADER_END: &str = ".address_size 64\n";
const PROBE: &str = "// gpu-executor-probe ";
const PROTECT: &str = "// gpu-executor-protect ";
const DEPTH: &str = "// gpu-executor-depth ";
/// The build puts the code of panics, and of leaving, last in a kernel, after such labels.
const TAILS: &str = "\n$L__tail_";
/// In a kernel's note, the name of the function through which its warps leave follows this.
const LEAVE: &str = " leave ";
/// Comes before a jump to the block's last barrier, unless the task has just voted.
const END: &str = "// gpu-executor-end";

/// A kernel's module, with the probes that `image` asks for.
pub fn instrument(ptx: &str, image: &Image) -> String {
    if image.probes.tables == 0 && image.probes.log == 0 {
        return ptx.into();
    }
    let leave =
        ptx.split_once("// gpu-executor: ").and_then(|(_, note)| note.lines().next()?.split_once(LEAVE));
    let leave = leave.expect("the build refuses a kernel without a note").1.trim();
    let mut writer = Writer::new(image, leave, ptx.contains("wgmma.mma_async"));
    let (header, mut rest) = ptx.split_at(ptx.find(HEADER_END).map_or(0, |start| start + HEADER_END.len()));
    writer.put(format_args!("{header}{GLOBALS}"));
    // Only the brace that opens a function stands at the start of a line, after its head.
    while let Some((before, after)) = rest.split_once("\n{\n") {
        let (body, later) = after.split_at(closing_brace(after).unwrap_or(after.len()));
        let head = &before[before.rfind("\n\n").unwrap_or(0)..];
        match before.rsplit_once("\n)") {
            Some((parameters, bounds)) if head.contains(".entry ") => {
                let bytes = size_of::<Probes>();
                writer
                    .put(format_args!("{parameters},\n\t.param .align 8 .b8 probes[{bytes}]\n){bounds}\n{{"));
                let (body, tails) = body.split_at(body.find(TAILS).unwrap_or(body.len()));
                writer.begin_kernel(body.lines().any(is_call));
                function(&mut writer, body, true);
                ending(&mut writer, tails);
            }
            _ => {
                writer.put(format_args!("{before}\n{{"));
                writer.begin_function();
                match head.contains(".noreturn") {
                    true => ending(&mut writer, body),
                    false => function(&mut writer, body, false),
                }
            }
        }
        writer.end();
        rest = later;
    }
    writer.finish() + rest
}

fn function(writer: &mut Writer, body: &str, is_kernel: bool) {
    let heads = loop_heads(body);
    for line in body.lines() {
        let code = line.trim();
        if let Some(operands) = code.strip_prefix(PROBE) {
            writer.probe(operands);
        } else if let Some(is_on) = code.strip_prefix(PROTECT) {
            writer.protect(is_on);
        } else if let Some(register) = code.strip_prefix(DEPTH) {
            writer.read_depth(register);
        } else if code == "exit;" || (code == "ret;" && is_kernel) {
            writer.jump_to_end();
        } else {
            if code == "ret;" || is_call(line) {
                writer.save();
            } else if ["bar.sync", "bar.red", "barrier.", END].iter().any(|start| code.starts_with(start)) {
                writer.vote(false);
            }
            writer.put(line);
            if code.starts_with("} // callseq") {
                writer.restore();
            } else if label(line).is_some_and(|name| heads.contains(name)) {
                writer.look_for_abort();
            }
        }
    }
    writer.abort();
}

/// The code of a warp that is already on its way out. It looks for no abort, and has its own votes.
fn ending(writer: &mut Writer, body: &str) {
    for line in body.lines() {
        if line.trim() == "exit;" { writer.jump_to_end() } else { writer.put(line) }
    }
}

fn is_call(line: &str) -> bool {
    line.trim_start().starts_with("{ // callseq")
}

/// Where the function ends whose body starts this text.
fn closing_brace(body: &str) -> Option<usize> {
    let (mut depth, mut start) = (1, 0);
    for line in body.split_inclusive('\n') {
        let code = line.split("//").next()?;
        depth = depth + code.matches('{').count() - code.matches('}').count();
        if depth == 0 {
            return Some(start);
        }
        start += line.len();
    }
    None
}

/// The labels that are named after they have been defined. Every loop passes one.
fn loop_heads(body: &str) -> BTreeSet<&str> {
    let (mut defined, mut heads) = (BTreeSet::new(), BTreeSet::new());
    for line in body.lines() {
        match label(line) {
            Some(name) => _ = defined.insert(name),
            None => heads.extend(line.split([' ', '\t', ',', ';']).filter(|word| defined.contains(word))),
        }
    }
    heads
}

fn label(line: &str) -> Option<&str> {
    line.split("//").next()?.trim_end().strip_suffix(':').filter(|name| name.starts_with('$'))
}
