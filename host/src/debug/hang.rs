//! The report of a kernel that cannot go on, or that has missed its deadline.

use std::fmt::{self, Write};
use std::ops::Range;
use std::time::Duration;

use gpu_executor::abi::probe::Kind;
use gpu_executor::abi::{Image, WarpState};

use super::tables::{self, Block, Role, State, Task};
use super::{Texts, awaited, in_code, numbers, others};
use crate::driver::Inspect;

/// Blocks whose tasks are all alike are shown once. So many different ones are shown.
const SHOWN: usize = 8;
const ALL_ENDED: &str = "Every task has ended. A block waits for a copy or a fill that it has begun.";
const NO_TASKS: &str = "No task is listed. A plain kernel has none, and on a GPU a graph has a record of them only \
    if it was captured with the deadline set.";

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

    /// Adds the tasks of two snapshots, an earlier and a later. Their records name `kernels` by index.
    ///
    /// # Safety
    ///
    /// The snapshots must be of `device`.
    pub(crate) unsafe fn with_tasks(
        mut self,
        kernels: &[Image],
        snapshots: [&[WarpState]; 2],
        device: &dyn Inspect,
    ) -> Self {
        // SAFETY: the caller's promise.
        let blocks = tables::read(kernels, snapshots, &mut unsafe { Texts::new(device) });
        for launch in blocks.chunk_by(|a, b| (a.kernel, a.launch) == (b.kernel, b.launch)) {
            for block in launch {
                self.tasks.extend(block.roles.iter().flat_map(|role| tasks_of(role, block, launch, device)));
            }
        }
        if self.tasks.is_empty() {
            self.notes.push(if blocks.is_empty() { NO_TASKS } else { ALL_ENDED }.into());
        }
        // The kernel that is overdue comes first.
        self.tasks.sort_by_key(|task| task.kernel != self.kernel);
        self
    }
}

fn tasks_of(role: &Role, block: &Block, launch: &[Block], device: &dyn Inspect) -> Vec<HungTask> {
    let hung = |name: &str, state: String, site, others| HungTask {
        kernel: block.kernel,
        name: name.into(),
        block: block.index,
        warps: role.warps.clone(),
        state,
        site,
        others,
    };
    if role.tasks.is_empty() && !role.has_ended {
        return vec![hung(block.kernel, "has not got as far as its role's tasks".into(), None, Vec::new())];
    }
    let live: Vec<_> = role.tasks.iter().filter(|task| task.state != State::Ended).collect();
    let spinner = live.iter().find(|task| task.state == State::Running && !task.has_moved);
    // A worker that has jobs waits for those, of which they say more.
    let is_busy_worker = |task: &Task| {
        live.len() > 1
            && task.waits.iter().any(|wait| wait.kind() == Kind::Work)
            && live.iter().any(|other| other.number == task.number + 1)
    };
    let describe = |task: &&Task| {
        let mut lines = Vec::new();
        if task.state != State::Running && !task.has_moved {
            lines.extend(task.waits.iter().flat_map(|wait| others::explain(*wait, block, launch, device)));
        }
        if let Some(spinner) = spinner.filter(|spinner| spinner.number != task.number) {
            lines.push(format!("it cannot run while `{}` keeps their warp", spinner.name));
        }
        hung(&task.name, state(task, block), task.site.clone(), lines)
    };
    live.iter().filter(|task| !is_busy_worker(task)).map(describe).collect()
}

fn state(task: &Task, block: &Block) -> String {
    let waits =
        task.waits.iter().map(|wait| awaited(&block.parts, *wait)).collect::<Vec<_>>().join(", or for ");
    match task.state {
        _ if task.has_moved && waits.is_empty() && task.site.is_some() => "keeps yielding".into(),
        _ if task.has_moved && waits.is_empty() => "is still advancing".into(),
        _ if task.has_moved => format!("is still advancing, and last waited for {waits}"),
        State::New | State::Ended => "has not been polled".into(),
        State::Running if task.site.is_some() => {
            "spins or computes without awaiting, since its last wait".into()
        }
        State::Running => "spins or computes without awaiting".into(),
        State::Yielded if waits.is_empty() => "is ready".into(),
        State::Waiting if waits.is_empty() => "waits for its waker, which nobody has called".into(),
        State::Waiting | State::Yielded => format!("waits for {waits}"),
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
