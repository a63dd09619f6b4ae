//! From the tables of warps to the state of their tasks.

use std::collections::BTreeMap;
use std::ops::Range;

use gpu_executor::abi::{FILE, Image};
use gpu_executor_abi::parts::Part;
use gpu_executor_abi::probe::{Kind, Record, slot};
use gpu_executor_sim::WarpState;

use super::Texts;
use crate::error::numbers;

pub struct Block {
    pub kernel: &'static str,
    pub launch: u64,
    pub index: u32,
    pub parts: Vec<Part>,
    pub roles: Vec<Role>,
}

/// A warp, or a warpgroup as its first warp has it.
pub struct Role {
    pub warps: Range<u32>,
    /// Those that have ended too, unless a later job has their slot.
    pub tasks: Vec<Task>,
    /// What its tasks have done, the oldest first.
    pub deeds: Vec<Record>,
    pub has_ended: bool,
}

pub struct Task {
    pub number: u32,
    pub name: String,
    /// The object of a wait for its result.
    pub job: u64,
    pub state: State,
    /// Whether it has been resumed since the earlier snapshot.
    pub has_moved: bool,
    /// What it waits for, or if it is running, what it last did.
    pub waits: Vec<Record>,
    /// The file and line of that await.
    pub site: Option<(String, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    New,
    Running,
    Waiting,
    /// It has woken itself.
    Yielded,
    Ended,
}

/// The blocks that are running at the time of `later`, in order.
pub fn read(kernels: &[Image], [earlier, later]: [&[WarpState]; 2], texts: &mut Texts) -> Vec<Block> {
    let earlier: BTreeMap<_, _> = earlier.iter().map(|state| (name(state), state)).collect();
    let later: BTreeMap<_, _> = later.iter().map(|state| (name(state), state)).collect();
    let mut blocks: Vec<Block> = Vec::new();
    for (key @ (kernel, launch, index, warp), state) in later {
        let Some(image) = kernels.get(kernel as usize) else { continue };
        let warps = if warp < image.grouped_warps { 4 } else { 1 };
        if warp % warps != 0 {
            continue;
        }
        let role = role(state, earlier.get(&key).copied(), warp..warp + warps, texts);
        match blocks.last_mut() {
            Some(last) if (last.kernel, last.launch, last.index) == (image.name, launch, index) => {
                last.roles.push(role)
            }
            _ => blocks.push(Block {
                kernel: image.name,
                launch,
                index,
                parts: image.parts(),
                roles: vec![role],
            }),
        }
    }
    blocks
}

fn name(state: &WarpState) -> (u32, u64, u32, u32) {
    let (block, kernel) = state.begin.block_and_kernel();
    (kernel, state.begin.text, block, state.begin.value)
}

fn role(state: &WarpState, earlier: Option<&WarpState>, warps: Range<u32>, texts: &mut Texts) -> Role {
    // A table is not cleared for the next warp that has it.
    let is_own = |record: &Record| record.time > state.begin.time && record.kind() != Kind::Nothing;
    let (slots, rest) = state.records.split_at(slot::HOLD as usize);
    let mut deeds: Vec<_> = rest.iter().copied().filter(is_own).collect();
    deeds.sort_by_key(|deed| deed.time);

    let mut tasks = Vec::new();
    for (number, slots) in (0..).zip(slots.chunks(slot::PER_TASK as usize)) {
        let Some(start) = Some(slots[slot::NAME as usize]).filter(is_own) else { continue };
        let resume = (number * slot::PER_TASK + slot::RESUME) as usize;
        let has_moved = earlier.is_none_or(|earlier| earlier.records[resume] != state.records[resume]);
        tasks.push(task(number, start, slots, has_moved, texts));
    }
    let has_ended = deeds.iter().any(|deed| deed.kind() == Kind::End);
    Role { warps, tasks, deeds, has_ended }
}

fn task(number: u32, start: Record, slots: &[Record], has_moved: bool, texts: &mut Texts) -> Task {
    let (resume, suspend) = (slots[slot::RESUME as usize], slots[slot::SUSPEND as usize]);
    let state = match suspend.kind() {
        _ if resume.time < start.time => State::New,
        _ if suspend.time < resume.time => State::Running,
        Kind::Finish => State::Ended,
        _ if suspend.value != 0 => State::Yielded,
        _ => State::Waiting,
    };
    // Each poll fills these from the first on, so an older one ends the run.
    let details = &slots[slot::DETAIL as usize..];
    let since = if state == State::Running { start.time } else { start.time.max(resume.time) };
    let mut last = since;
    let is_next = |detail: &&Record| {
        std::mem::replace(&mut last, detail.time) < detail.time && detail.kind() != Kind::Over
    };
    let details: Vec<_> = details.iter().take_while(is_next).collect();

    let sites: Vec<_> =
        details.iter().map(|detail| (texts.get(**detail).to_string(), detail.line())).collect();
    let site = sites.into_iter().find(|(file, _)| !is_library(file));
    let waits = details.into_iter().copied().filter(|detail| detail.kind().is_wait()).collect();
    Task { number, name: texts.task(start), job: start.object, state, has_moved, waits, site }
}

/// Whether a file is the executor's, or that of a combinator which the kernel's author only uses.
pub fn is_library(file: &str) -> bool {
    file.starts_with(FILE.trim_end_matches("abi.rs"))
        || file.contains("registry/src/")
        || file.contains("/library/core/")
}

impl Role {
    /// "warp 4" or "warps 0-3".
    pub fn place(&self) -> String {
        numbers("warp", std::slice::from_ref(&self.warps))
    }

    pub fn task(&self, number: u32) -> Option<&Task> {
        self.tasks.iter().find(|task| task.number == number)
    }
}
