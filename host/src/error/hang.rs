//! The report of a kernel that cannot go on, or that has missed its deadline.

use std::fmt::{self, Write};
use std::ops::Range;
use std::time::Duration;

/// Stands for the name of a kernel where a graph is replayed.
pub const GRAPH: &str = "a graph";

/// Blocks whose tasks are all alike are shown once. So many different ones are shown.
const SHOWN: usize = 8;

/// What each task was doing when a kernel was given up. It displays as a report.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hang {
    /// The kernel's name, or "a graph".
    pub kernel: &'static str,
    /// Why it was given up.
    pub cause: Cause,
    /// The tasks that had not ended, by block and warp.
    pub tasks: Vec<HungTask>,
    /// What else there is to say, such as why no tasks are listed.
    pub notes: Vec<String>,
}

/// Why a kernel was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The simulator found that no task could advance, with this seed.
    Deadlock(u64),
    /// It passed this [deadline](crate::Device::set_deadline).
    Deadline(Duration),
}

/// One task of a [`Hang`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HungTask {
    /// Its kernel's name.
    pub kernel: &'static str,
    /// The name of its function.
    pub name: String,
    /// Its block's index in the grid.
    pub block: u32,
    /// The warp that runs it, or the four of its warpgroup.
    pub warps: Range<u32>,
    /// What it does, such as "waits for a stage of \`inputs\`".
    pub state: String,
    /// The file and line of the await that it is in, or of its last if it is running.
    pub site: Option<(String, u32)>,
    /// Who holds the other end, a sentence each.
    pub others: Vec<String>,
}

impl Hang {
    pub(crate) fn new(kernel: &'static str, cause: Cause) -> Self {
        Self { kernel, cause, tasks: Vec::new(), notes: Vec::new() }
    }
}

impl fmt::Display for Hang {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let kernel = in_code(self.kernel);
        match self.cause {
            Cause::Deadlock(seed) => {
                write!(
                    formatter,
                    "deadlock in {kernel}: no task can advance (GPU_EXECUTOR_SEED={seed} replays this)"
                )?;
            }
            Cause::Deadline(limit) => write!(formatter, "{kernel} passed its deadline of {limit:?}")?,
        }
        let blocks = self.tasks.chunk_by(|a, b| (a.kernel, a.block) == (b.kernel, b.block));
        let alike = group(
            blocks.map(|tasks| ((tasks[0].kernel, block_text(tasks)), tasks[0].block..tasks[0].block + 1)),
        );
        for ((name, text), blocks) in alike.iter().take(SHOWN) {
            let of = if *name == self.kernel { String::new() } else { format!(" of `{name}`") };
            write!(formatter, "\n\n{}{of}:{text}", numbers("block", blocks))?;
        }
        if alike.len() > SHOWN {
            let rest: usize = alike[SHOWN..].iter().flat_map(|(_, blocks)| blocks).map(Range::len).sum();
            write!(formatter, "\n\nand {rest} more blocks, whose tasks are in `Hang::tasks`")?;
        }
        self.notes.iter().try_for_each(|note| write!(formatter, "\n\n{note}"))
    }
}

fn block_text(tasks: &[HungTask]) -> String {
    let mut text = String::new();
    let alike = group(
        tasks.iter().map(|task| ((&task.name, &task.state, &task.site, &task.others), task.warps.clone())),
    );
    for ((name, state, site, others), warps) in alike {
        let _ = write!(text, "\n  `{name}` ({}) {state}", numbers("warp", &warps));
        site.iter().for_each(|(file, line)| _ = write!(text, "\n      at {file}:{line}"));
        others.iter().for_each(|other| _ = write!(text, "\n      {other}"));
    }
    text
}

/// Gathers the places of equal things, in the order in which those first come, and joins places that touch.
fn group<T: PartialEq>(items: impl Iterator<Item = (T, Range<u32>)>) -> Vec<(T, Vec<Range<u32>>)> {
    let mut groups: Vec<(T, Vec<Range<u32>>)> = Vec::new();
    for (item, place) in items {
        let Some((_, places)) = groups.iter_mut().find(|(known, _)| *known == item) else {
            groups.push((item, vec![place]));
            continue;
        };
        match places.last_mut() {
            Some(last) if (last.start..=last.end).contains(&place.start) => {
                last.end = last.end.max(place.end)
            }
            _ => places.push(place),
        }
    }
    groups
}

/// A kernel's name in backticks, and [`GRAPH`] as it is.
pub fn in_code(kernel: &str) -> String {
    if kernel == GRAPH { kernel.into() } else { format!("`{kernel}`") }
}

/// Such as "warp 4" or "blocks 0-3, 7".
pub fn numbers(noun: &str, places: &[Range<u32>]) -> String {
    let each = |place: &Range<u32>| match place.len() {
        1 => place.start.to_string(),
        _ => format!("{}-{}", place.start, place.end - 1),
    };
    let plural = if places.iter().map(Range::len).sum::<usize>() == 1 { "" } else { "s" };
    format!("{noun}{plural} {}", places.iter().map(each).collect::<Vec<_>>().join(", "))
}
