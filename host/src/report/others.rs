//! Who holds the other end of a wait.

use std::collections::BTreeMap;

use gpu_executor_abi::parts::Part;
use gpu_executor_abi::probe::{Kind, Record};

use super::part_of;
use super::tables::{Block, Role, State, Task};
use crate::report::Inspect;

/// A list names this many tasks, and counts the rest.
const NAMED: usize = 3;

/// What there is to say of a wait in `block`, a sentence each. `all` are the blocks of its launch.
pub fn explain(wait: Record, block: &Block, all: &[Block], device: &dyn Inspect) -> Vec<String> {
    match (wait.kind(), part_of(&block.parts, wait)) {
        (Kind::Count, _) => counter(wait, all, device),
        (Kind::Tiles, _) => tiles(wait, all),
        (_, Some(part)) => Scene { block, part }.explain(wait),
        _ => Vec::new(),
    }
}

/// A part of one block's shared memory.
struct Scene<'a> {
    block: &'a Block,
    part: &'a Part,
}

impl Scene<'_> {
    fn explain(&self, wait: Record) -> Vec<String> {
        let last = |kind, done: &str, never: &str| match self.whose_last_was(kind) {
            tasks if tasks.is_empty() => vec![never.to_string()],
            tasks => vec![format!("{done} {}", list(tasks))],
        };
        match wait.kind() {
            Kind::Stage => self.shares(0..1, &[Kind::Filled, Kind::Room]),
            Kind::Turn => self.shares(0..2, &[Kind::Turn]),
            Kind::Room => self.room(wait),
            Kind::Permit if self.whose_last_was(Kind::Acquired).is_empty() => last(
                Kind::Gave,
                "permits have been given back, or added, by",
                "no task is known to hold one, or to have added any",
            ),
            Kind::Permit => last(Kind::Acquired, "it is held by", ""),
            Kind::Event => last(Kind::Signalled, "it has been set before, by", "no task has set it"),
            Kind::Item => {
                last(Kind::Gave, "values have come from", "no other task has sent one, or closed it")
            }
            Kind::Space => last(Kind::Drew, "values have been received by", "no other task has received one"),
            Kind::Barrier => {
                let waits = self.tasks().filter(|(_, task)| self.waits_here(task, &[Kind::Barrier])).count();
                let size = self.part.kind.rsplit('<').next().unwrap_or("?").trim_end_matches('>');
                vec![format!("it has {waits} of its {size} tasks")]
            }
            Kind::Job => {
                match self.tasks().find(|(_, task)| task.job == wait.object && task.state != State::Ended) {
                    Some((role, task)) => vec![format!("the job is {}", who(role, Some(task)))],
                    None => [vec!["the job has not started".into()], self.untaken()].concat(),
                }
            }
            Kind::Work => {
                let workers = self.part.shares.iter().filter(|(name, _)| name.starts_with("worker")).count();
                let held = self.part.shares[workers..].iter().filter_map(|(name, share)| {
                    let role = self.owner(*share).filter(|role| !role.has_ended)?;
                    Some(format!(
                        "{name} was taken by {}, and keeps the pool open until it is dropped",
                        whole(role)
                    ))
                });
                held.chain(self.untaken()).collect()
            }
            _ => self.untaken(),
        }
    }

    fn room(&self, wait: Record) -> Vec<String> {
        let mut holders = Vec::new();
        for role in &self.block.roles {
            let passes =
                self.deeds(role).filter(|deed| matches!(deed.kind(), Kind::Received | Kind::Released));
            let mut held: BTreeMap<_, _> = passes.map(|deed| (deed.object / 16, deed)).collect();
            held.retain(|_, deed| deed.kind() == Kind::Received);
            if let Some(deed) = held.get(&(wait.object / 16)) {
                let stages = if held.len() == 1 {
                    "that stage".into()
                } else {
                    format!("{} of its stages", held.len())
                };
                holders.push(format!("{} holds {stages}", who(role, role.task(deed.task()))));
            }
        }
        if holders.is_empty() {
            self.shares(1..usize::MAX, &[Kind::Received, Kind::Released, Kind::Stage])
        } else {
            holders
        }
    }

    /// Who has these ends of a pipe. A task that has one does these `kinds` of things.
    fn shares(&self, ends: std::ops::Range<usize>, kinds: &[Kind]) -> Vec<String> {
        let say = |(name, share): &(String, u32)| {
            let Some(role) = self.owner(*share) else { return format!("no role took {name}") };
            let user = self.deeds(role).filter(|deed| kinds.contains(&deed.kind())).last();
            let waiter = role.tasks.iter().find(|task| self.waits_here(task, kinds));
            let holder = waiter
                .or(user.and_then(|deed| role.task(deed.task())))
                .map_or(whole(role), |task| who(role, Some(task)));
            match role
                .deeds
                .iter()
                .any(|deed| deed.kind() == Kind::Dropped && deed.object == u64::from(*share))
            {
                true => format!("{name} was dropped by {holder}"),
                false if role.has_ended => format!("{name} was never dropped by {holder}"),
                false => format!("{name} is held by {holder}"),
            }
        };
        self.part.shares.iter().take(ends.end).skip(ends.start).map(say).collect()
    }

    fn untaken(&self) -> Vec<String> {
        let untaken = self.part.shares.iter().filter(|(_, share)| self.owner(*share).is_none());
        untaken.map(|(name, _)| format!("no role took {name}")).collect()
    }

    fn owner(&self, share: u32) -> Option<&Role> {
        let took = |deed: &Record| deed.kind() == Kind::Took && deed.object == u64::from(share);
        self.block.roles.iter().find(|role| role.deeds.iter().any(took))
    }

    /// The tasks whose last deed here was of this kind.
    fn whose_last_was(&self, kind: Kind) -> Vec<String> {
        let of_role = |role| {
            let last: BTreeMap<_, _> = self.deeds(role).map(|deed| (deed.task(), deed.kind())).collect();
            last.into_iter()
                .filter(|(_, last)| *last == kind)
                .map(move |(task, _)| who(role, role.task(task)))
        };
        self.block.roles.iter().flat_map(of_role).collect()
    }

    fn deeds<'a>(&'a self, role: &'a Role) -> impl Iterator<Item = &'a Record> {
        role.deeds.iter().filter(|deed| self.part.holds(deed.object))
    }

    fn tasks(&self) -> impl Iterator<Item = (&Role, &Task)> {
        self.block.roles.iter().flat_map(|role| role.tasks.iter().map(move |task| (role, task)))
    }

    fn waits_here(&self, task: &Task, kinds: &[Kind]) -> bool {
        task.state != State::Running
            && task.waits.iter().any(|wait| kinds.contains(&wait.kind()) && self.part.holds(wait.object))
    }
}

fn counter(wait: Record, all: &[Block], device: &dyn Inspect) -> Vec<String> {
    let now = device.word(wait.object).map_or(String::new(), |count| format!("is at {count}, and "));
    let raisers: Vec<_> = anywhere(all, Kind::Signalled, wait.object).map(|(task, _)| task).collect();
    let raised = match raisers.is_empty() {
        true => "no task of a running block has raised it".into(),
        false => format!("it has been raised by {}", list(raisers)),
    };
    vec![format!("it {now}must reach {}", wait.value), raised]
}

fn tiles(wait: Record, all: &[Block]) -> Vec<String> {
    let corner = |record: Record| {
        format!("row {}, column {}", (record.value >> 16) * 64, (record.value & 0xffff) * 64)
    };
    let mut claims: Vec<_> = anywhere(all, Kind::Claimed, wait.object).collect();
    claims.sort_by_key(|(_, claim)| claim.value.abs_diff(wait.value));
    let open = claims.into_iter().take(NAMED).map(|(task, claim)| {
        format!("the tile at {} is claimed, and not published, by {task}", corner(claim))
    });
    let mut lines: Vec<_> = [format!("they start at {}", corner(wait))].into_iter().chain(open).collect();
    if lines.len() == 1 {
        lines.push("the last claim of each task that has made one is published".into());
    }
    lines
}

/// The deeds of this kind on something in global memory, each with its task.
fn anywhere(all: &[Block], kind: Kind, object: u64) -> impl Iterator<Item = (String, Record)> {
    let roles = all.iter().flat_map(|block| block.roles.iter().map(move |role| (block, role)));
    roles.flat_map(move |(block, role)| {
        let deeds = role.deeds.iter().filter(move |deed| deed.kind() == kind && deed.object == object);
        deeds.map(|deed| (format!("{} of block {}", who(role, role.task(deed.task())), block.index), *deed))
    })
}

fn who(role: &Role, task: Option<&Task>) -> String {
    match task {
        Some(task) if task.state == State::Ended => format!("`{}` ({}, ended)", task.name, role.place()),
        Some(task) => format!("`{}` ({})", task.name, role.place()),
        None => format!("the role of {}", role.place()),
    }
}

/// A role by its task, if it has just one.
fn whole(role: &Role) -> String {
    who(role, role.tasks.first().filter(|_| role.tasks.len() == 1))
}

fn list(mut names: Vec<String>) -> String {
    if names.len() > NAMED {
        let rest = names.drain(NAMED..).count();
        names.push(format!("{rest} more"));
    }
    match names.pop() {
        Some(last) if !names.is_empty() => format!("{} and {last}", names.join(", ")),
        last => last.unwrap_or_default(),
    }
}
