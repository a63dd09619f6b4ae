//! What a trace has recorded so far.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use gpu_executor_abi::probe::{CHUNK, Probes, Record};

use super::{Access, Allocation};
use crate::Result;
use crate::report::Inspect;
use crate::report::spans::HostEvent;
use crate::sync::lock;

pub struct Recording {
    /// How many of each launch it records, and how many events of the host's.
    pub blocks: u32,
    pub events: usize,
    pub records: Arc<Allocation>,
    /// The size of those. The first has their count, and the last takes what does not fit.
    pub chunks: usize,
    pub host: Mutex<Vec<HostEvent>>,
    pub host_dropped: AtomicU64,
}

/// Something that the host does, from now until this is dropped.
pub struct HostSpan {
    log: Arc<Recording>,
    names: (&'static str, &'static str),
    start: Instant,
}

impl Recording {
    /// Has these probes write here. Launches share the log by atomic operations, so each counts as a reader.
    pub fn lend(&self, probes: &mut Probes) -> Access {
        let chunks = self.chunks as u32 - 1;
        *probes = Probes { log: self.records.memory.address(), chunks, blocks: self.blocks, ..*probes };
        self.records.access(false)
    }

    /// The chunks that were written, and how many more were asked for.
    ///
    /// # Safety
    ///
    /// No kernel may be writing it.
    pub unsafe fn read(&self, device: &dyn Inspect) -> Result<(Vec<Record>, u64)> {
        let (address, mut asked) = (self.records.memory.address(), [0; 4]);
        // SAFETY: the caller's promise, and all of this is inside.
        unsafe {
            device.read(address, &mut asked)?;
            let asked = u32::from_le_bytes(asked) as usize;
            let written = asked.min(self.chunks - 2);
            let mut records = vec![Record::default(); written * CHUNK as usize];
            device
                .read(address + u64::from(CHUNK * Record::BYTES), bytemuck::cast_slice_mut(&mut records))?;
            Ok((records, (asked - written) as u64))
        }
    }
}

impl HostSpan {
    pub fn new(log: Arc<Recording>, what: &'static str, kernel: &'static str) -> Self {
        Self { log, names: (what, kernel), start: Instant::now() }
    }
}

impl Drop for HostSpan {
    fn drop(&mut self) {
        let ((what, kernel), end) = (self.names, Instant::now());
        match &mut *lock(&self.log.host) {
            events if events.len() < self.log.events => {
                events.push(HostEvent { what, kernel, start: self.start, end })
            }
            _ => _ = self.log.host_dropped.fetch_add(1, Ordering::Relaxed),
        }
    }
}
