//! Makes the paths on which a warp ends early, by a panic or an abort, cost the others nothing.
//!
//! - A call, even one that never returns, makes ptxas set registers aside, and a tensor-core role then
//!   spills. So each function that never returns becomes a block at the kernel's end, and is jumped to.
//! - If multiplies may be in flight on such a path, ptxas adds a wait. Where it cannot tell that all
//!   lanes get there, it serializes every multiply instead. A wait that is already there avoids that.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::item::{Item, Kind, pattern};

const WAIT: &str = "\twgmma.wait_group.sync.aligned 0;\n";

/// A function that never returns. Its parameters become local variables of the kernel.
pub struct Tail<'a> {
    name: &'a str,
    variables: String,
    body: String,
}

impl<'a> Tail<'a> {
    /// `text` is what has become of the item.
    pub fn of(item: &Item<'a>, text: &str) -> Option<Self> {
        static PARAMETER: LazyLock<Regex> = pattern!(r"\.param (.*_param_\d+)(\[\d+\])?");
        static READ: LazyLock<Regex> = pattern!(r"ld\.param(\.[^\[]*\[[\w$]+_param_\d+)");
        let (head, body) = item.split_body();
        (item.kind == Kind::Function && head.contains(".noreturn") && !body.is_empty()).then(|| Self {
            name: item.name,
            variables: (PARAMETER.captures_iter(head))
                .map(|found| {
                    format!("\t.local {}_tail{};\n", &found[1], found.get(2).map_or("", |len| len.as_str()))
                })
                .collect(),
            body: READ.replace_all(&text[head.len()..], "ld.local${1}_tail").into_owned(),
        })
    }
}

pub fn rewrite(kernel: &str, tails: &[Tail]) -> String {
    let Some((head, body)) = kernel.split_once("\n{") else { return kernel.into() };
    let wait = if kernel.contains("wgmma.mma_async") { WAIT } else { "" };
    let body = body.trim_end().trim_end_matches('}').replace("\texit;", &format!("{wait}\texit;"));
    let variables: String = tails.iter().map(|tail| tail.variables.as_str()).collect();
    let mut text = format!("{head}\n{{\n{variables}{}", with_jumps(&body, tails, wait));
    for Tail { name, body, .. } in tails {
        text += &format!("$L__tail_{name}:{}", with_jumps(body, tails, ""));
    }
    text + "}\n"
}

fn with_jumps(code: &str, tails: &[Tail], before: &str) -> String {
    static CALL: LazyLock<Regex> = pattern!(
        r"\t\{ // callseq.*\n((?:\t[^c}].*\n|\tc[^a].*\n)*)\tcall(?:\.uni)? ([\w$]+), .*\n\t\} // callseq.*\n"
    );
    static DECLARATION: LazyLock<Regex> = pattern!(r"\t\.param .*\n");
    static WRITE: LazyLock<Regex> = pattern!(r"st\.param(\.[^\[]*\[)param(\d+)");
    let jump = |call: &Captures| {
        let name = &call[2];
        if tails.iter().all(|tail| tail.name != name) {
            return call[0].to_string();
        }
        let write = |found: &Captures| format!("st.local{}{name}_param_{}_tail", &found[1], &found[2]);
        format!(
            "{before}{}\tbra $L__tail_{name};\n",
            WRITE.replace_all(&DECLARATION.replace_all(&call[1], ""), write)
        )
    };
    CALL.replace_all(code, jump).into_owned()
}
