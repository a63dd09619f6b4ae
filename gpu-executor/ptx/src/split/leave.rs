//! Has the warps of a task end early together, and through their kernel's own way out.
//!
//! Lanes that panic cannot just exit. The rest of their task would shuffle values from lanes that are gone, and wait for ever at
//! its next barrier. So they vote against the others, who come to the same vote where a lane's closure ends. That vote is
//! added only after a closure in which a panic can happen, which few can.

use std::collections::{BTreeMap, BTreeSet};

use crate::Note;
use crate::parse::code;
use crate::syntax::{Function, Statement};

/// Rewrites the kernel, or a function that it calls.
pub fn rewrite(function: &mut Function, note: &Note) {
    let Some(body) = &mut function.body else { return };
    let (votes, has_roles) = (rejoins_after_calls(body), note.threads > 0);
    let leave = format!("{{ call.uni {}, (); }}", note.leave);
    for (at, statement) in std::mem::take(body).into_iter().enumerate() {
        let Statement::Mark(name, _) = &statement else {
            body.push(statement);
            continue;
        };
        match name.as_str() {
            "leave" => body.extend(code(&leave)),
            "panicked" if has_roles => body.extend(code(&format!("{{ {} }}", vote(note, true)))),
            "rejoin" if has_roles && votes.contains(&at) => {
                let label = format!("$L__rejoined_{at}");
                body.extend(code(&format!(
                    "{{ {} @!p bra.uni {label}; }} {leave} {label}:",
                    vote(note, false)
                )));
            }
            "panicked" | "part" | "rejoin" | "thread" => {}
            _ => body.push(statement),
        }
    }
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
        "{own} .reg .pred grouped; .reg .b32 id; mov.u32 id, %tid.x; setp.lt.u32 grouped, id, {}; shr.u32 id, id, 7;
        add.u32 id, id, 1; @!grouped bra.uni alone; barrier.red.or.pred p, id, 128, p; alone: {of_warp}",
        note.grouped_warps * 32
    )
}

/// The rejoins whose closures can call a function, as every panic does.
fn rejoins_after_calls(body: &[Statement]) -> BTreeSet<usize> {
    // Inline PTX can use one name in many scopes.
    let mut labels: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (at, statement) in body.iter().enumerate() {
        if let Statement::Label(name) = statement {
            labels.entry(name).or_default().push(at);
        }
    }
    let mut votes = BTreeSet::new();
    for part in (0..body.len()).filter(|&at| body[at].mark("part").is_some()) {
        let (mut pending, mut seen, mut rejoins, mut calls) =
            (vec![part], BTreeSet::new(), Vec::new(), false);
        while let Some(at) = pending.pop() {
            let Some(statement) = body.get(at).filter(|_| seen.insert(at)) else { continue };
            if statement.mark("rejoin").is_some() {
                rejoins.push(at);
                continue;
            }
            calls |= statement.is("call");
            let is_certain = statement.instruction().is_some_and(|instruction| instruction.guard.is_none());
            if !(is_certain && ["bra", "ret", "exit", "trap"].iter().any(|end| statement.is(end))) {
                pending.push(at + 1);
            }
            // The targets of a branch, or of a table of them.
            if statement.is("bra") || statement.is("brx") || statement.instruction().is_none() {
                pending.extend(statement.words().filter_map(|word| labels.get(word)).flatten());
            }
        }
        votes.extend(rejoins.into_iter().filter(|_| calls));
    }
    votes
}
