//! Recording what tasks and the host do.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use gpu_executor::abi::probe::{CHUNK, Probes, Record};

use super::{Debugger, Texts, Timeline, spans};
use crate::driver::Inspect;
use crate::error::invalid;
use crate::runtime::Access;
use crate::sync::lock;
use crate::{Buffer, Device, Result};

const RECORD_WORDS: usize = Record::BYTES as usize / 8;
const CHUNK_WORDS: usize = CHUNK as usize * RECORD_WORDS;
const EVENTS: std::ops::RangeInclusive<usize> = CHUNK as usize..=1 << 28;

/// What a [`Trace`] records.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Tracing {
    blocks: u32,
    events: usize,
}

impl Tracing {
    /// The defaults.
    pub fn new() -> Self {
        Self { blocks: 8, events: 1 << 20 }
    }

    /// Records the first so many blocks of each launch. 8 by default.
    pub fn blocks(self, blocks: u32) -> Self {
        Self { blocks, ..self }
    }

    /// Has room for so many events, of 32 bytes of device memory each. A million by default.
    ///
    /// Later ones are dropped, and counted. Each warp of each launch takes room for 64 at a time.
    pub fn events(self, events: usize) -> Self {
        Self { events, ..self }
    }
}

impl Default for Tracing {
    fn default() -> Self {
        Self::new()
    }
}

/// A recording that is under way. Dropping it ends that, and keeps nothing.
#[must_use = "nothing is kept until it is finished"]
pub struct Trace {
    device: Device,
    log: Arc<Log>,
    /// The host's clock and the device's at its start.
    start: (Instant, u64),
}

pub(super) struct Log {
    tracing: Tracing,
    records: Buffer<u64>,
    host: Mutex<Vec<HostEvent>>,
    host_dropped: AtomicU64,
}

pub(super) struct HostEvent {
    pub what: &'static str,
    pub kernel: &'static str,
    pub start: Instant,
    pub end: Instant,
}

/// Something that the host does, from now until this is dropped.
pub struct HostSpan {
    log: Arc<Log>,
    names: (&'static str, &'static str),
    start: Instant,
}

impl Device {
    /// Starts to record what the tasks of this device's kernels do, and the host's launches and requests.
    ///
    /// Kernels that are launched from now on write a log, and are slower for it. So do graphs that are captured.
    /// Resident kernels leave for it, and it blocks until every other kernel has ended.
    pub async fn trace(&self, tracing: Tracing) -> Result<Trace> {
        let Self { runtime, .. } = self;
        if !EVENTS.contains(&tracing.events) {
            let (least, most) = EVENTS.into_inner();
            return invalid(format!("a trace has room for {least} to {most} events, not {}", tracing.events));
        }
        let records = self.zeros((tracing.events.div_ceil(CHUNK as usize) + 2, CHUNK_WORDS)).await?;
        let log = Arc::new(Log { tracing, records, host: Mutex::default(), host_dropped: AtomicU64::new(0) });
        let start = runtime.alone(|| {
            let start = runtime.heap.driver.inspect().clocks().map_err(|error| runtime.explain(error))?;
            let is_new =
                runtime.debugger.change(|state| Arc::ptr_eq(state.log.get_or_insert(log.clone()), &log));
            if is_new { Ok(start) } else { invalid("this device is being traced already") }
        })?;
        Ok(Trace { device: self.clone(), log, start })
    }
}

impl Trace {
    /// Stops recording, and waits for the kernels that were launched meanwhile. Resident ones leave.
    pub async fn finish(self) -> Result<Timeline> {
        self.stop();
        let Self { device: Device { runtime, .. }, log, start } = &self;
        let device = runtime.heap.driver.inspect();
        // SAFETY: no launch uses the log meanwhile.
        let read =
            log.records.allocation.access(true).on_host(runtime, |_| unsafe { log.read(device) }).await?;
        let (mut records, lost_chunks) = read.map_err(|error| runtime.explain(error))?;
        let end = runtime.alone(|| device.clocks()).map_err(|error| runtime.explain(error))?;

        // The two clocks drift apart by some microseconds a second.
        let rate = (end.0 - start.0).as_nanos() as f64 / end.1.saturating_sub(start.1).max(1) as f64;
        records
            .iter_mut()
            .for_each(|record| record.time = (record.time.saturating_sub(start.1) as f64 * rate) as u64);
        let dropped = lost_chunks * u64::from(CHUNK - 1) + log.host_dropped.load(Ordering::Relaxed);

        let mut timeline = Timeline::new(self.device.to_string(), log.tracing.blocks, dropped);
        spans::of_host(&mut timeline, std::mem::take(&mut lock(&log.host)), start.0);
        // SAFETY: only this device's probes write the log.
        spans::of_device(&mut timeline, &records, &runtime.debugger.kernels(), &mut unsafe {
            Texts::new(device)
        });
        Ok(timeline)
    }

    fn stop(&self) {
        let runtime = &self.device.runtime;
        let is_ours = |log: &mut Arc<Log>| Arc::ptr_eq(log, &self.log);
        // A kernel that is being launched with the log is there to be dismissed once the order is had.
        let mut order = runtime.order();
        if runtime.debugger.change(|state| state.log.take_if(is_ours)).is_some() {
            order.dismiss_all();
        }
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Log {
    /// Has these probes write here. Launches share the log by atomic operations, so each counts as a reader.
    pub fn lend(&self, probes: &mut Probes) -> Access {
        let chunks = self.records.rows() as u32 - 1;
        *probes = Probes { log: self.records.address(), chunks, blocks: self.tracing.blocks, ..*probes };
        self.records.allocation.access(false)
    }

    /// The chunks that were written, and how many more were asked for.
    ///
    /// # Safety
    ///
    /// No kernel may be writing it.
    unsafe fn read(&self, device: &dyn Inspect) -> Result<(Vec<Record>, u64)> {
        let (address, mut asked) = (self.records.address(), [0; 4]);
        // SAFETY: the caller's promise, and all of this is inside.
        unsafe {
            device.read(address, &mut asked)?;
            let asked = u32::from_le_bytes(asked) as usize;
            let written = asked.min(self.records.rows() - 2);
            let mut records = vec![Record::default(); written * CHUNK as usize];
            device
                .read(address + u64::from(CHUNK * Record::BYTES), bytemuck::cast_slice_mut(&mut records))?;
            Ok((records, (asked - written) as u64))
        }
    }
}

impl Debugger {
    /// Notes for the trace, if there is one, that the host starts to do `what` with a kernel, or with none.
    #[inline]
    pub fn span(&self, what: &'static str, kernel: &'static str) -> Option<HostSpan> {
        let log = self.is_on().then(|| lock(&self.state).log.clone())??;
        Some(HostSpan { log, names: (what, kernel), start: Instant::now() })
    }
}

impl Drop for HostSpan {
    fn drop(&mut self) {
        let ((what, kernel), end) = (self.names, Instant::now());
        match &mut *lock(&self.log.host) {
            events if events.len() < self.log.tracing.events => {
                events.push(HostEvent { what, kernel, start: self.start, end })
            }
            _ => _ = self.log.host_dropped.fetch_add(1, Ordering::Relaxed),
        }
    }
}
