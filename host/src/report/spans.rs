//! From the records of a log to the spans of a timeline.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use gpu_executor::abi::Image;
use gpu_executor_abi::parts::Part;
use gpu_executor_abi::probe::{CHUNK, Kind, Record, slot};

use super::tables::is_library;
use super::timeline::{Activity, Label, Timeline};
use super::{Texts, awaited, part_of};
use crate::error::in_code;

pub struct HostEvent {
    pub what: &'static str,
    pub kernel: &'static str,
    pub start: Instant,
    pub end: Instant,
}

/// Deals spans out to as few rows as keep them apart. They must come in the order of their starts.
#[derive(Default)]
struct Rows(Vec<u64>);

impl Rows {
    fn place(&mut self, time: &Range<u64>) -> usize {
        let free = self.0.iter().position(|&end| end <= time.start).unwrap_or(self.0.len());
        self.0.resize(self.0.len().max(free + 1), 0);
        self.0[free] = time.end;
        free
    }
}

pub fn of_host(timeline: &mut Timeline, mut events: Vec<HostEvent>, origin: Instant) {
    events.sort_by_key(|event| event.start);
    let mut rows: BTreeMap<_, Rows> = BTreeMap::new();
    for HostEvent { what, kernel, start, end } in events {
        let time = (start - origin).as_nanos() as u64..(end - origin).as_nanos() as u64;
        let track = timeline.track("host", &format!("{what} {}", rows.entry(what).or_default().place(&time)));
        let name = if kernel.is_empty() { what.into() } else { format!("{what} {}", in_code(kernel)) };
        timeline.add(track, Label { activity: Activity::Host, name, note: String::new() }, time);
    }
}

pub fn of_device(timeline: &mut Timeline, records: &[Record], kernels: &[Image], texts: &mut Texts) {
    // The records of each warp, from its `Begin` on.
    let mut warps: BTreeMap<u32, Vec<Record>> = BTreeMap::new();
    for (number, chunk) in (1..).zip(records.chunks(CHUNK as usize)) {
        let written = chunk.iter().filter(|record| !matches!(record.kind(), Kind::Nothing | Kind::Chunk));
        let first = if chunk[0].kind() == Kind::Chunk { chunk[0].value } else { number * CHUNK };
        warps.entry(first).or_default().extend(written);
    }
    let mut warps: Vec<_> = warps
        .into_values()
        .filter(|warp| warp.first().is_some_and(|first| first.kind() == Kind::Begin))
        .collect();

    // Replays of a graph may have one launch's number, so a warp that comes again starts another.
    warps.sort_by_key(|warp| warp[0].time);
    let (mut blocks, mut latest) = (Vec::<Vec<Vec<Record>>>::new(), BTreeMap::new());
    for warp in warps {
        let index = latest.entry((warp[0].object, warp[0].text)).or_insert(blocks.len());
        if blocks.get(*index).is_none_or(|block| block.iter().any(|other| other[0].value == warp[0].value)) {
            *index = blocks.len();
            blocks.push(Vec::new());
        }
        blocks[*index].push(warp);
    }

    let mut rows: BTreeMap<_, Rows> = BTreeMap::new();
    for warps in blocks {
        let (begin, end) = (warps[0][0], warps.iter().flatten().map(|record| record.time).max());
        let (block, kernel) = begin.block_and_kernel();
        let Some(image) = kernels.get(kernel as usize) else { continue };
        let process = match rows.entry(begin.object).or_default().place(&(begin.time..end.unwrap_or(0))) {
            0 => format!("{}: block {block}", image.name),
            row => format!("{}: block {block}, launch {} of those at once", image.name, row + 1),
        };
        let mut block = Block { timeline, texts, image, parts: image.parts(), process, copies: Vec::new() };
        warps.iter().for_each(|warp| block.warp(warp));
        block.copies(&warps);
    }
}

/// One block of one launch.
struct Block<'a, 'b> {
    timeline: &'a mut Timeline,
    texts: &'a mut Texts<'b>,
    image: &'a Image,
    parts: Vec<Part>,
    process: String,
    copies: Vec<(Range<u64>, Label)>,
}

impl Block<'_, '_> {
    fn warp(&mut self, records: &[Record]) {
        let (begin, last) = (records[0], records[records.len() - 1]);
        let mut names = BTreeMap::new();
        for start in records.iter().filter(|record| record.kind() == Kind::Start) {
            names.entry(start.value).or_insert_with(|| self.texts.task(*start));
        }
        let running =
            |name: &str| Label { activity: Activity::Running, name: name.into(), note: String::new() };
        if self.image.threads == 0 {
            let track = self.timeline.track(&self.process, "thread 0");
            return self.timeline.add(track, running(self.image.name), begin.time..last.time);
        }
        let mut distinct: Vec<&str> = Vec::new();
        names.values().for_each(|name| distinct.extend((!distinct.contains(&&**name)).then_some(&**name)));
        if distinct.is_empty() {
            return;
        }
        let role = distinct.join(" + ");
        let track = self.timeline.role_track(&self.process, (self.image.name, &role), begin.value);

        // The task that runs, if any, and since when that has been so.
        let (mut current, mut since) = (None, None);
        let (mut waits, mut storing) = (BTreeMap::<u32, Vec<Record>>::new(), BTreeMap::new());
        let name = |task: u32| names.get(&task).map_or("?", String::as_str);
        let is_first_warp = begin.value >= self.image.grouped_warps || begin.value.is_multiple_of(4);
        for &record in records {
            let (task, now) = (record.task(), record.time);
            match record.kind() {
                Kind::Resume => {
                    let waited = waits.remove(&task).unwrap_or_default();
                    // A wait in place has no `Suspend`: it began with its own record.
                    let (wait, from) = match current {
                        Some(_) => (waited.last(), waited.last().map(|wait| wait.time)),
                        None => (waited.first(), since),
                    };
                    if let Some(from) = from.filter(|&from| from < now) {
                        if let Some((task, since)) = current.zip(since) {
                            self.timeline.add(track, running(name(task)), since..from);
                        }
                        let label = self.waiting(name(task), wait);
                        self.timeline.add(track, label, from..now);
                        since = None;
                    }
                    since = since.filter(|_| current.is_some()).or(Some(now));
                    current = Some(task);
                }
                Kind::Suspend | Kind::Finish => {
                    if let Some((task, since)) = current.take().zip(since.replace(now)) {
                        self.timeline.add(track, running(name(task)), since..now);
                    }
                }
                Kind::Start => _ = waits.remove(&task),
                Kind::Over => waits
                    .entry(task)
                    .or_default()
                    .truncate(record.value.saturating_sub(slot::DETAIL) as usize),
                kind if kind.is_wait() => waits.entry(task).or_default().push(record),
                Kind::Store if is_first_warp => {
                    self.store(record, now, "nothing waits for it, so its end is not known")
                }
                Kind::Storing if is_first_warp => _ = storing.insert(task, record),
                Kind::Stored => storing
                    .remove(&task)
                    .into_iter()
                    .for_each(|issue| self.store(issue, now, "until its task has seen it end")),
                _ => {}
            }
        }

        // What it was at when the kernel was aborted, or the log became full.
        let open = waits
            .into_iter()
            .filter_map(|(task, waits)| Some((task, *waits.last()?)))
            .max_by_key(|(_, wait)| wait.time);
        let is_cut_short = records
            .iter()
            .rev()
            .find(|record| record.kind() != Kind::End)
            .is_some_and(|record| record.kind() != Kind::Finish);
        if let Some(since) = since.filter(|_| is_cut_short) {
            let from = open.map_or(last.time, |(_, wait)| wait.time).max(since);
            current.into_iter().for_each(|task| self.timeline.add(track, running(name(task)), since..from));
            if let Some((task, wait)) = open {
                let label = self.waiting(name(task), Some(&wait));
                self.timeline.add(track, label, from..last.time);
            }
        }
    }

    /// For the time until `task` went on.
    fn waiting(&mut self, task: &str, wait: Option<&Record>) -> Label {
        let Some(&wait) = wait else {
            return Label { activity: Activity::Waiting, name: "the run queue".into(), note: String::new() };
        };
        let file = self.texts.get(wait);
        let site = if is_library(file) { String::new() } else { format!(" at {file}:{}", wait.line()) };
        Label {
            activity: Activity::Waiting,
            name: awaited(&self.parts, wait, self.texts),
            note: format!("`{task}`{site}"),
        }
    }

    fn store(&mut self, issue: Record, end: u64, how: &str) {
        let note = format!("{} bytes, {how}", issue.value);
        self.copies.push((issue.time..end, Label { activity: Activity::Copy, name: "store".into(), note }));
    }

    /// No task sees a load land unless it is waiting for it. So each is shown until its stage is first received.
    fn copies(mut self, warps: &[Vec<Record>]) {
        let is_load = |record: &&Record| {
            record.kind() == Kind::Received || (record.kind() == Kind::Filled && record.value > 0)
        };
        let mut passes: Vec<_> = warps.iter().flatten().filter(is_load).collect();
        passes.sort_by_key(|record| (record.time, record.kind()));
        let mut issued = BTreeMap::new();
        for &record in passes {
            if record.kind() == Kind::Filled {
                issued.insert(record.object, record);
            } else if let Some(fill) = issued.remove(&record.object) {
                let name =
                    format!("load into `{}`", part_of(&self.parts, fill).map_or("?", |part| &part.name));
                let note = format!("{} bytes, until its stage is received", fill.value);
                self.copies.push((fill.time..record.time, Label { activity: Activity::Copy, name, note }));
            }
        }
        self.copies.sort_by_key(|(time, _)| time.start);
        let mut rows = Rows::default();
        for (time, label) in self.copies {
            let track = self.timeline.track(&self.process, &format!("copies {}", rows.place(&time)));
            self.timeline.add(track, label, time);
        }
    }
}
