//! A race, in words.

use super::clock::Space;
use super::history::{Fault, Stamp, Use};
use gpu_executor_abi::parts::{Part, task_name};
use gpu_executor_abi::probe::Record;

pub struct Race {
    pub fault: Fault,
    pub access: Stamp,
    pub space: Space,
    pub address: u64,
}

impl Race {
    /// `parts` name shared memory.
    pub fn describe(&self, parts: &[Part]) -> String {
        let Self { ref fault, access, space, address } = *self;
        let place = match (space, parts.iter().find(|part| part.holds(address))) {
            (Space::Global, _) => format!("global memory at {address:#x}"),
            (Space::Shared, Some(part)) => format!("`{}` (shared memory at {address})", part.name),
            (Space::Shared, None) => format!("shared memory at {address}"),
        };
        let (summary, earlier, advice) = match fault {
            Fault::OutOfRange => ("is outside the kernel's shared memory", None, ""),
            Fault::Uninitialized => ("is read before anything was written there", None, ""),
            Fault::Unfenced(write) => ("lacks a proxy fence", Some(**write), ""),
            Fault::Unordered(earlier) => {
                let (summary, advice) = match (earlier.what, access.what) {
                    (Use::Copying, later) if !later.writes() => ("is read before its copy has landed", ""),
                    (Use::Copied, later) if !later.writes() => ("is read with no wait for its copy", ""),
                    (Use::Read | Use::Fetch, Use::Copying) if space == Space::Shared => {
                        ("is refilled while in use", "")
                    }
                    (Use::Store, _) | (_, Use::Store) => (
                        "is passed on with no ordering",
                        "\nAtomics order nothing. Signal after the store and await that before the load: with a \
                         `Counter` between blocks, or a type of `sync` within one. Write a flag that is meant to \
                         race with `swap`.",
                    ),
                    _ => ("is accessed twice with no ordering", ""),
                };
                (summary, Some(**earlier), advice)
            }
        };
        let lines: String = earlier.iter().chain([&access]).map(line).collect();
        format!("{place} {summary}{lines}{advice}")
    }
}

fn line(stamp: &Stamp) -> String {
    let action = match stamp.what {
        Use::Read => "reads it",
        Use::Write => "writes it",
        Use::Peek => "loads it",
        Use::Update => "changes it atomically",
        Use::Store => "stores to it",
        Use::Fetch => "has TMA or the tensor cores read it",
        Use::Copying | Use::Copied => "copies into it",
    };
    let task = text(stamp.task).map_or(String::new(), |name| format!(", task `{}`", task_name(name)));
    let site =
        text(stamp.site).map_or(String::new(), |file| format!(", at or after {file}:{}", stamp.site.line()));
    format!("\n  block {}, warp {}{task} {action}{site}", stamp.block, stamp.warp)
}

fn text(record: Record) -> Option<&'static str> {
    let (address, len) = record.text();
    let start = std::ptr::with_exposed_provenance(address as usize);
    // SAFETY: a probe of this process made the record, from a static string.
    (len > 0)
        .then(|| unsafe { std::slice::from_raw_parts(start, len) })
        .and_then(|bytes| str::from_utf8(bytes).ok())
}
