//! Has the warps of a task end early together, and through their kernel's own way out.
//!
//! Lanes that panic cannot just exit. The rest of their task would shuffle values from lanes that are gone, and wait for ever at
//! its next barrier. So they vote against the others, who come to the same vote where a lane's closure ends. That vote is
//! added only after a closure in which a panic can happen, which few can.

use std::collections::{BTreeMap, BTreeSet};

use super::item::{is_call, is_symbol_char};
use super::note::Note;

const PART: &str = "// gpu-executor-part";
const REJOIN: &str = "// gpu-executor-rejoin";
const PANICKED: &str = "// gpu-executor-panicked";
const LEAVE: &str = "// gpu-executor-leave";

/// Rewrites the kernel, or a function that it calls.
pub fn rewrite(item: &str, note: &Note) -> String {
    let lines: Vec<_> = item.split_inclusive('\n').collect();
    let (votes, has_roles) = (rejoins_after_calls(&lines), note.threads > 0);
    let leave = format!("\t{{ // callseq leave\n\tcall.uni {}, ();\n\t}} // callseq leave\n", note.leave);
    let rewrite = |(at, line): (usize, &&str)| match line.trim() {
        LEAVE => leave.clone(),
        PANICKED if has_roles => format!("\t{{ {} }}\n", vote(note, true)),
        REJOIN if has_roles && votes.contains(&at) => {
            let label = format!("$L__rejoined_{at}");
            format!("\t{{ {} @!p bra.uni {label}; }}\n{leave}{label}:\n", vote(note, false))
        }
        _ => line.to_string(),
    };
    lines.iter().enumerate().map(rewrite).collect()
}

/// Sets `p` if any lane of the task has panicked. These instructions wait for all its lanes, though each may be at another
/// copy of them. The barrier is the warpgroup's own. Only the vote after it shows ptxas that all lanes have the same `p`.
fn vote(note: &Note, has_panicked: bool) -> String {
    let own = format!(".reg .pred p; setp.ne.u32 p, {}, 0;", u32::from(has_panicked));
    let of_warp = "vote.sync.any.pred p, p, -1;";
    if note.grouped_warps == 0 {
        return format!("{own} {of_warp}");
    }
    format!(
        "{own} .reg .pred grouped; .reg .b32 id; mov.u32 id, %tid.x; setp.lt.u32 grouped, id, {}; shr.u32 id, id, 7; \
         add.u32 id, id, 1; @!grouped bra.uni alone; barrier.red.or.pred p, id, 128, p; alone: {of_warp}",
        note.grouped_warps * 32
    )
}

/// The lines of the rejoins whose closures can call a function, as every panic does.
fn rejoins_after_calls(lines: &[&str]) -> BTreeSet<usize> {
    let code = |at: usize| lines[at].split("//").next().unwrap_or_default().trim();
    let labels: BTreeMap<_, _> =
        (0..lines.len()).filter_map(|at| Some((code(at).strip_suffix(':')?, at))).collect();
    let mut votes = BTreeSet::new();
    for part in (0..lines.len()).filter(|&at| lines[at].trim() == PART) {
        let (mut pending, mut seen, mut rejoins, mut calls) =
            (vec![part], BTreeSet::new(), Vec::new(), false);
        while let Some(at) = pending.pop() {
            if at == lines.len() || !seen.insert(at) {
                continue;
            }
            if lines[at].trim() == REJOIN {
                rejoins.push(at);
                continue;
            }
            calls |= is_call(code(at));
            let words = code(at).split(|c| !is_symbol_char(c));
            if !matches!(words.clone().next(), Some("bra" | "bra.uni" | "ret" | "exit" | "trap")) {
                pending.push(at + 1);
            }
            // The targets of a branch, or of a table of them.
            pending.extend(words.filter_map(|word| labels.get(word)));
        }
        votes.extend(rejoins.into_iter().filter(|_| calls));
    }
    votes
}
