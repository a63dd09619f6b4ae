//! From records to words.

use std::collections::BTreeMap;

use gpu_executor_abi::parts::{Part, task_name};
use gpu_executor_abi::probe::{Kind, Record};

use super::Inspect;

/// Reads the texts that records name, each once.
pub struct Texts<'a> {
    device: &'a dyn Inspect,
    known: BTreeMap<u64, String>,
}

impl<'a> Texts<'a> {
    /// A type's name can be much longer, but starts with all that matters.
    const MAX_BYTES: usize = 1024;

    /// # Safety
    ///
    /// It must only be given records that this device's probes wrote.
    pub unsafe fn new(device: &'a dyn Inspect) -> Self {
        Self { device, known: BTreeMap::new() }
    }

    pub fn get(&mut self, record: Record) -> &str {
        self.known.entry(record.text).or_insert_with(|| {
            let (address, len) = record.text();
            let mut bytes = vec![0; len.min(Self::MAX_BYTES)];
            // SAFETY: a probe's text is a constant of its kernel, and kernels are never unloaded.
            let is_read = len > 0 && unsafe { self.device.read(address, &mut bytes) }.is_ok();
            if is_read { String::from_utf8_lossy(&bytes).into_owned() } else { "?".into() }
        })
    }

    /// Of a `Start`.
    pub fn task(&mut self, start: Record) -> String {
        task_name(self.get(start)).into()
    }
}

/// The part of shared memory that a record is about.
pub fn part_of(parts: &[Part], record: Record) -> Option<&Part> {
    parts.iter().find(|part| part.holds(record.object))
}

/// What a wait is for, to follow "waits for".
pub fn awaited(parts: &[Part], wait: Record, texts: &mut Texts) -> String {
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
        Kind::Other => {
            let what = texts.get(Record { text: wait.object, ..wait });
            let part = parts.iter().find(|part| part.holds(wait.value.into()));
            part.map_or_else(|| what.into(), |part| format!("{what} of `{}`", part.name))
        }
        Kind::Time => "a time".into(),
        Kind::Request => "a request".into(),
        Kind::Cancellation => "its request to be cancelled".into(),
        Kind::Reader => "the host to read its stream".into(),
        _ => "its waker".into(),
    }
}
