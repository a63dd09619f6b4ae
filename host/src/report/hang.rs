//! Fills the report of a hang with what each task waits for.

use gpu_executor::abi::Image;
use gpu_executor_abi::probe::Kind;
use gpu_executor_sim::WarpState;

use super::tables::{self, Block, Role, State, Task};
use super::{Texts, awaited, others};
use crate::report::Inspect;
use crate::{Hang, HungTask};

const ALL_ENDED: &str = "Every task has ended. A block waits for a copy or a fill that it has begun.";
const NO_TASKS: &str = "No task is listed. A plain kernel has none, and on a GPU a graph has a record of them only \
    if it was captured with the deadline set.";

impl Hang {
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
        let texts = &mut unsafe { Texts::new(device) };
        let blocks = tables::read(kernels, snapshots, texts);
        for launch in blocks.chunk_by(|a, b| (a.kernel, a.launch) == (b.kernel, b.launch)) {
            for block in launch {
                self.tasks
                    .extend(block.roles.iter().flat_map(|role| tasks_of(role, block, launch, device, texts)));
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

fn tasks_of(
    role: &Role,
    block: &Block,
    launch: &[Block],
    device: &dyn Inspect,
    texts: &mut Texts,
) -> Vec<HungTask> {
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
        hung(&task.name, state(task, block, texts), task.site.clone(), lines)
    };
    live.iter().filter(|task| !is_busy_worker(task)).map(describe).collect()
}

fn state(task: &Task, block: &Block, texts: &mut Texts) -> String {
    let waits = task
        .waits
        .iter()
        .map(|wait| awaited(&block.parts, *wait, texts))
        .collect::<Vec<_>>()
        .join(", or for ");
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
