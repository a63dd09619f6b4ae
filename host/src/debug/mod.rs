//! Finding out what kernels do: deadlines, the reports of hangs, and timelines.
//!
//! | File | Holds |
//! |---|---|
//! | `deadline` | The watchdog, which finds work overdue and ends it |
//! | `tables`, `others`, `hang` | From the warps' tables to a report: what each task waits for, and for whom |
//! | `trace`, `spans`, `timeline` | From the log to a timeline |
//! | `seeds` | Running a test over many interleavings |

mod deadline;
mod hang;
mod others;
mod seeds;
mod spans;
mod tables;
mod timeline;
mod trace;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use deadline::Watched;
use gpu_executor::abi::Image;
use gpu_executor::abi::probe::{Kind, Probes, Record};
use gpu_executor::abi::{Part, task_name};
pub use hang::{Cause, Hang, HungTask};
pub use seeds::{SeedFailure, for_each_seed};
pub use timeline::Timeline;
pub use trace::{HostSpan, Trace, Tracing};

use crate::driver::Inspect;
use crate::runtime::Access;
use crate::sync::lock;

/// Stands for the name of a kernel where a graph is replayed.
pub const GRAPH: &str = "a graph";

/// What a device has been asked to look out for.
#[derive(Default)]
pub struct Debugger {
    /// Whether there is a deadline or a trace. Otherwise a launch or a request looks at nothing else here.
    is_on: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    deadline: Option<Duration>,
    /// The address of the tables, and how many numbers of multiprocessors they are for.
    tables: (u64, u32),
    has_watchdog: bool,
    watched: Vec<Watched>,
    log: Option<Arc<trace::Log>>,
    /// Records name a kernel by its index here.
    kernels: Vec<Image>,
}

impl Debugger {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Ordering::Relaxed)
    }

    /// The kernel with the probes that are wanted now. Adds the log that they write to `accesses`.
    pub fn equip(&self, mut image: Image, accesses: &mut Vec<Access>) -> Image {
        if !self.is_on() {
            return image;
        }
        let state = &mut *lock(&self.state);
        let known = state.kernels.iter().position(|known| known.identity() == image.identity());
        let kernel = known.unwrap_or_else(|| {
            state.kernels.push(image);
            state.kernels.len() - 1
        });
        let (tables, processors) = state.deadline.map_or((0, 0), |_| state.tables);
        image.probes = Probes { tables, processors, kernel: kernel as u32, ..Probes::default() };
        if let Some(log) = &state.log {
            accesses.push(log.lend(&mut image.probes));
        }
        image
    }

    fn change<T>(&self, f: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = f(&mut state);
        self.is_on.store(state.deadline.is_some() || state.log.is_some(), Ordering::Relaxed);
        result
    }

    fn kernels(&self) -> Vec<Image> {
        lock(&self.state).kernels.clone()
    }
}

/// Reads the texts that records name, each once.
struct Texts<'a> {
    device: &'a dyn Inspect,
    known: BTreeMap<u64, String>,
}

impl<'a> Texts<'a> {
    /// A type's name can be much longer, but starts with all that matters.
    const MOST_BYTES: usize = 1024;

    /// # Safety
    ///
    /// It must only be given records that this device's probes wrote.
    unsafe fn new(device: &'a dyn Inspect) -> Self {
        Self { device, known: BTreeMap::new() }
    }

    fn get(&mut self, record: Record) -> &str {
        self.known.entry(record.text).or_insert_with(|| {
            let (address, len) = record.text();
            let mut bytes = vec![0; len.min(Self::MOST_BYTES)];
            // SAFETY: a probe's text is a constant of its kernel, and kernels are never unloaded.
            let is_read = len > 0 && unsafe { self.device.read(address, &mut bytes) }.is_ok();
            if is_read { String::from_utf8_lossy(&bytes).into_owned() } else { "?".into() }
        })
    }

    /// Of a `Start`.
    fn task(&mut self, start: Record) -> String {
        task_name(self.get(start)).into()
    }
}

/// A kernel's name in backticks, and [`GRAPH`] as it is.
fn in_code(kernel: &str) -> String {
    if kernel == GRAPH { kernel.into() } else { format!("`{kernel}`") }
}

/// Such as "warp 4" or "blocks 0-3, 7".
fn numbers(noun: &str, places: &[Range<u32>]) -> String {
    let each = |place: &Range<u32>| match place.len() {
        1 => place.start.to_string(),
        _ => format!("{}-{}", place.start, place.end - 1),
    };
    let plural = if places.iter().map(Range::len).sum::<usize>() == 1 { "" } else { "s" };
    format!("{noun}{plural} {}", places.iter().map(each).collect::<Vec<_>>().join(", "))
}

/// The part of shared memory that a record is about.
fn part_of(parts: &[Part], record: Record) -> Option<&Part> {
    parts.iter().find(|part| part.holds(record.object))
}

/// What a wait is for, to follow "waits for".
fn awaited(parts: &[Part], wait: Record) -> String {
    let name = part_of(parts, wait).map_or("?", |part| &part.name);
    match wait.kind() {
        Kind::Stage => format!("a stage of `{name}`"),
        Kind::Room => format!("a free stage of `{name}`"),
        Kind::Turn => format!("its turn of `{name}`"),
        Kind::Landing => format!("a copy to `{name}`"),
        Kind::Permit if part_of(parts, wait).is_some_and(|part| part.kind.contains("::Mutex<")) => {
            format!("the mutex `{name}`")
        }
        Kind::Permit => format!("a permit of `{name}`"),
        Kind::Event => format!("the event `{name}`"),
        Kind::Barrier => format!("the barrier `{name}`"),
        Kind::Item => format!("a value from `{name}`"),
        Kind::Space => format!("room in `{name}`"),
        Kind::Job => format!("a job of `{name}`"),
        Kind::Inbox => format!("room to spawn in `{name}`"),
        Kind::Work => format!("work from `{name}`"),
        Kind::Count => "a counter".into(),
        Kind::Tiles => "tiles of an exchange".into(),
        Kind::Patches => "patches of a relay".into(),
        Kind::Time => "a time".into(),
        Kind::Request => "a request".into(),
        Kind::Cancellation => "its request to be cancelled".into(),
        Kind::Reader => "the host to read its stream".into(),
        _ => "its waker".into(),
    }
}
