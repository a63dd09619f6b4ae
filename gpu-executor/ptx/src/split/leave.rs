//! Has the warps of a task end early together, and through their kernel's own way out.
//!
//! Lanes that panic cannot just exit. The rest of their task would shuffle values from lanes that are gone, and wait for ever at
//! its next barrier. So they vote against the others, who come to the same vote where a lane's closure ends. That vote is
//! added only after a closure in which a panic can happen, which few can.
//!
//! Until that vote, a lane must not sync its warp, as a wait for MMAs does: the GPU would take that for its part in the vote.
//! So in the kernel itself its panic is **deferred**. It notes which tail it is bound for, joins the others, and goes there afterwards.

use std::collections::{BTreeMap, BTreeSet};

use crate::Note;
use crate::parse::code;
use crate::syntax::{Function, Statement};

/// What the label of each tail starts with, and that of each vote.
pub const TAIL: &str = "$L__tail_";
pub const REJOIN: &str = "$L__rejoin_";
/// The register that is not zero while a lane's panic is deferred.
pub const DEFERRED: &str = "%deferred";

/// Makes calls of the ways out. A function that `is_tail` will be a part of the kernel.
pub fn exits(function: &mut Function, note: &Note, is_tail: bool) {
    let Some(body) = &mut function.body else { return };
    let skip = format!(".reg .pred voted; setp.ne.u32 voted, {DEFERRED}, 0; @voted bra over;");
    let skip = if is_tail { &skip } else { "" };
    for statement in std::mem::take(body) {
        match &statement {
            Statement::Mark(name, _) if name == "leave" => body.extend(code(&call(note))),
            Statement::Mark(name, _) if name == "panicked" && note.threads > 0 => {
                body.extend(code(&format!("{{ {skip} {} over: }}", vote(note, "1"))));
            }
            Statement::Mark(name, _) if name == "panicked" || name == "thread" => {}
            _ => body.push(statement),
        }
    }
    if function.name == note.leave {
        // The lanes that have reported a panic join the others here.
        body.splice(..0, code(if note.threads > 0 { "bar.warp.sync -1;" } else { "" }));
        body.splice(..0, code(&format!("mov.u32 {DEFERRED}, 0;")).into_iter().filter(|_| is_tail));
    }
}

/// Adds the votes. In the kernel, whose calls of tails have become jumps, `wait` comes before each of those.
pub fn rejoins(function: &mut Function, note: &Note, wait: &str) {
    let is_kernel = function.is_kernel();
    let Some(body) = &mut function.body else { return };
    // For each jump that is deferred, its rejoin. For each rejoin, whether a call leads to it, and the jumps' tails.
    let (mut deferred, mut votes) = (BTreeMap::new(), BTreeMap::<_, (bool, BTreeMap<_, _>)>::new());
    for Closure { rejoins, jumps, calls } in closures(body).into_iter().filter(|_| note.threads > 0) {
        for &rejoin in rejoins.iter().filter(|_| calls || !jumps.is_empty()) {
            votes.entry(rejoin).or_default().0 |= calls;
        }
        for (jump, &rejoin) in jumps.into_iter().zip(rejoins.first().into_iter().cycle()) {
            let rejoin = *deferred.entry(jump).or_insert(rejoin);
            votes.entry(rejoin).or_default().1.entry(body[jump].to_string()).or_insert(jump);
        }
    }
    for (at, statement) in std::mem::take(body).into_iter().enumerate() {
        let text = if let Some(rejoin) = deferred.get(&at) {
            format!("mov.u32 {DEFERRED}, {}; bra {REJOIN}{rejoin};", votes[rejoin].1[&statement.to_string()])
        } else if let Some((calls, tails)) = votes.get(&at) {
            // Lanes that have panicked in a call will not wait, and ptxas has done so before it.
            let wait = if *calls { "" } else { wait };
            let each = tails
                .iter()
                .map(|(jump, number)| format!("setp.eq.u32 p, {DEFERRED}, {number}; @p {}", jump.trim()));
            let (vote, leave) = match is_kernel {
                true => (vote(note, DEFERRED), format!("bra {TAIL}{};", note.leave)),
                false => (vote(note, "0"), call(note)),
            };
            let each: String = each.collect();
            format!(
                "{REJOIN}{at}: {{ {vote} @!p bra.uni $L__rejoined_{at}; {wait} {each} }} {leave} $L__rejoined_{at}:"
            )
        } else if is_jump(&statement) {
            format!("mov.u32 {DEFERRED}, 0; {wait} {statement}")
        } else if statement.mark("part").is_some() && is_kernel {
            format!("mov.u32 {DEFERRED}, 0;")
        } else {
            body.extend(
                (statement.mark("part").is_none() && statement.mark("rejoin").is_none()).then_some(statement),
            );
            continue;
        };
        body.extend(code(&text));
    }
}

fn call(note: &Note) -> String {
    format!("{{ call.uni {}, (); }}", note.leave)
}

fn is_jump(statement: &Statement) -> bool {
    statement.is("bra") && statement.words().any(|word| word.starts_with(TAIL))
}

/// Sets `p` if any lane of the task has panicked. These instructions wait for all its lanes, though each may be at another
/// copy of them. The barrier is the warpgroup's own. Only the vote after it shows ptxas that all lanes have the same `p`.
fn vote(note: &Note, has_panicked: &str) -> String {
    let own = format!(".reg .pred p; setp.ne.u32 p, {has_panicked}, 0;");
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

/// The statements at which a lane can leave the code after a `part`.
#[derive(Default)]
struct Closure {
    rejoins: Vec<usize>,
    /// To tails.
    jumps: Vec<usize>,
    /// Whether it calls a function, which may panic.
    calls: bool,
}

fn closures(body: &[Statement]) -> Vec<Closure> {
    // Inline PTX can use one name in many scopes.
    let mut labels: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (at, statement) in body.iter().enumerate() {
        if let Statement::Label(name) = statement {
            labels.entry(name).or_default().push(at);
        }
    }
    let mut all = Vec::new();
    for part in (0..body.len()).filter(|&at| body[at].mark("part").is_some()) {
        let (mut pending, mut seen, mut closure) = (vec![part], BTreeSet::new(), Closure::default());
        while let Some(at) = pending.pop() {
            let Some(statement) = body.get(at).filter(|_| seen.insert(at)) else { continue };
            if statement.mark("rejoin").is_some() {
                closure.rejoins.push(at);
                continue;
            }
            closure.calls |= statement.is("call");
            closure.jumps.extend(is_jump(statement).then_some(at));
            let is_certain = statement.instruction().is_some_and(|instruction| instruction.guard.is_none());
            if !(is_certain && ["bra", "ret", "exit", "trap"].iter().any(|end| statement.is(end))) {
                pending.push(at + 1);
            }
            // The targets of a branch, or of a table of them.
            if statement.is("bra") || statement.is("brx") || statement.instruction().is_none() {
                pending.extend(statement.words().filter_map(|word| labels.get(word)).flatten());
            }
        }
        all.push(closure);
    }
    all
}
