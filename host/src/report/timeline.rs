//! A finished trace: as Chrome's trace JSON, and as a summary.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

/// What a [`Trace`](crate::Trace) recorded, on the host's clock.
///
/// It displays as a summary: the share of its time that each role waited, and for what.
pub struct Timeline {
    device: String,
    blocks: u32,
    dropped: u64,
    /// Each with its number.
    tracks: BTreeMap<(String, String), usize>,
    labels: BTreeMap<Label, usize>,
    /// For each track that is a warp's: its kernel and role.
    roles: BTreeMap<usize, (&'static str, String)>,
    /// A track, a label, and nanoseconds.
    spans: Vec<(usize, usize, Range<u64>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Activity {
    Running,
    Waiting,
    Copy,
    Host,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Label {
    pub activity: Activity,
    /// Of a wait: what it is for.
    pub name: String,
    pub note: String,
}

impl Timeline {
    pub(crate) fn new(device: String, blocks: u32, dropped: u64) -> Self {
        let (tracks, labels, roles, spans) = Default::default();
        Self { device, blocks, dropped, tracks, labels, roles, spans }
    }

    pub(crate) fn track(&mut self, process: &str, name: &str) -> usize {
        let next = self.tracks.len();
        *self.tracks.entry((process.into(), name.into())).or_insert(next)
    }

    pub(crate) fn role_track(
        &mut self,
        process: &str,
        (kernel, role): (&'static str, &str),
        warp: u32,
    ) -> usize {
        let track = self.track(process, &format!("warp {warp}: {role}"));
        self.roles.insert(track, (kernel, role.into()));
        track
    }

    pub(crate) fn add(&mut self, track: usize, label: Label, time: Range<u64>) {
        let next = self.labels.len();
        self.spans.push((
            track,
            *self.labels.entry(label).or_insert(next),
            time.start..time.end.max(time.start),
        ));
    }

    /// About how many events there was no room for. They are the latest.
    pub fn dropped_events(&self) -> u64 {
        self.dropped
    }

    /// Writes it to a file that Perfetto opens.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.write_json(std::fs::File::create(path)?)
    }

    /// Writes it in Chrome's trace format. Each block is a process, and so is the host.
    pub fn write_json(&self, to: impl Write) -> io::Result<()> {
        let mut to = io::BufWriter::new(to);
        let (device, dropped) = (quoted(&self.device), self.dropped);
        write!(
            to,
            r#"{{"displayTimeUnit":"ns","otherData":{{"device":{device},"dropped_events":{dropped}}},"traceEvents":["#
        )?;
        let mut separator = "\n";
        let mut event =
            |text: fmt::Arguments| write!(to, "{}{{{text}}}", std::mem::replace(&mut separator, ",\n"));

        // Viewers sort by these numbers.
        let mut tracks: Vec<_> = self.tracks.iter().collect();
        tracks.sort_by_cached_key(|((process, name), _)| {
            (process != "host", natural(process), name.starts_with("copies"), natural(name))
        });
        let mut ids = vec![(0, 0); tracks.len()];
        let mut tid = 0;
        for (pid, tracks) in (1..).zip(tracks.chunk_by(|a, b| a.0.0 == b.0.0)) {
            let name = quoted(&tracks[0].0.0);
            event(format_args!(r#""ph":"M","name":"process_name","pid":{pid},"args":{{"name":{name}}}"#))?;
            for ((_, name), number) in tracks {
                tid += 1;
                ids[**number] = (pid, tid + self.tracks.len());
                let (name, (_, tid)) = (quoted(name), ids[**number]);
                event(format_args!(
                    r#""ph":"M","name":"thread_name","pid":{pid},"tid":{tid},"args":{{"name":{name}}}"#
                ))?;
            }
        }

        let fields = |Label { activity, name, note }: &Label| {
            let (category, name) = match activity {
                Activity::Running => ("running", quoted(name)),
                Activity::Waiting => ("waiting", quoted(&format!("waits for {name}"))),
                Activity::Copy => ("copy", quoted(name)),
                Activity::Host => ("host", quoted(name)),
            };
            let note = if note.is_empty() {
                String::new()
            } else {
                format!(r#","args":{{"note":{}}}"#, quoted(note))
            };
            format!(r#""cat":"{category}","name":{name}{note}"#)
        };
        let labels: Vec<_> = self.labels().into_iter().map(fields).collect();
        for (track, label, Range { start, end }) in &self.spans {
            let ((pid, tid), label, (start, length)) =
                (ids[*track], &labels[*label], (Micros(*start), Micros(end - start)));
            event(format_args!(r#""ph":"X","pid":{pid},"tid":{tid},"ts":{start},"dur":{length},{label}"#))?;
        }
        writeln!(to, "\n]}}")?;
        to.flush()
    }

    /// By their numbers.
    fn labels(&self) -> Vec<&Label> {
        let mut labels: Vec<_> = self.labels.iter().collect();
        labels.sort_by_key(|(_, number)| **number);
        labels.into_iter().map(|(label, _)| label).collect()
    }
}

/// A string of JSON. Linking `serde_json` for this would break type inference in users' comparisons of numbers.
fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | ..' ' => format!("\\u{:04x}", u32::from(c)),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// Sorts "warp 2" before "warp 10".
fn natural(text: &str) -> Vec<(u64, &str)> {
    text.split([' ', ':', ',']).map(|word| word.parse().map_or((0, word), |number| (number, ""))).collect()
}

struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// The time of all the warps that have one role.
#[derive(Default)]
struct Shares<'a> {
    tracks: BTreeSet<usize>,
    total: u64,
    waits: BTreeMap<&'a str, u64>,
}

impl fmt::Display for Timeline {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (labels, mut roles) = (self.labels(), BTreeMap::<_, Shares>::new());
        for (track, label, time) in &self.spans {
            let Some(role) = self.roles.get(track) else { continue };
            let (shares, Label { activity, name, .. }) = (roles.entry(role).or_default(), labels[*label]);
            shares.tracks.insert(*track);
            shares.total += time.end - time.start;
            if *activity == Activity::Waiting {
                *shares.waits.entry(name).or_default() += time.end - time.start;
            }
        }
        write!(
            formatter,
            "{} spans, of the host and of the first {} blocks of each launch",
            self.spans.len(),
            self.blocks
        )?;
        for ((kernel, role), Shares { tracks, total, waits }) in roles {
            let percent = |time: u64| (time as f64 * 100.0 / total.max(1) as f64).round();
            let mut waits: Vec<_> = waits.into_iter().collect();
            waits.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
            let (all, warps) = (percent(waits.iter().map(|(_, time)| time).sum()), tracks.len());
            write!(
                formatter,
                "\n  {kernel}: {role} ({warps} warp{}) waited {all}%",
                if warps == 1 { "" } else { "s" }
            )?;
            for (index, (name, time)) in
                waits.into_iter().filter(|(_, time)| percent(*time) > 0.0).enumerate()
            {
                write!(formatter, "{} {}% for {name}", if index == 0 { ":" } else { "," }, percent(time))?;
            }
        }
        match self.dropped {
            0 => Ok(()),
            dropped => write!(
                formatter,
                "\nThe log was full, and about {dropped} later events were dropped: give it more room, or fewer blocks"
            ),
        }
    }
}
