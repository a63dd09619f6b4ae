//! Recording what tasks and the host do.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use gpu_executor_abi::probe::{CHUNK, Record};

use crate::error::invalid;
use crate::report::{Texts, Timeline, spans};
use crate::runtime::Recording;
use crate::sync::lock;
use crate::{Device, Result};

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
    log: Arc<Recording>,
    /// The host's clock and the device's at its start.
    start: (Instant, u64),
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
        let Tracing { blocks, events } = tracing;
        let chunks = events.div_ceil(CHUNK as usize) + 2;
        let records = self.zeros::<u64>((chunks, CHUNK_WORDS)).await?.allocation.clone();
        let (host, host_dropped) = Default::default();
        let log = Arc::new(Recording { blocks, events, records, chunks, host, host_dropped });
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
        let read = log.records.access(true).on_host(runtime, |_| unsafe { log.read(device) }).await?;
        let (mut records, lost_chunks) = read.map_err(|error| runtime.explain(error))?;
        let end = runtime.alone(|| device.clocks()).map_err(|error| runtime.explain(error))?;

        // The two clocks drift apart by some microseconds a second.
        let rate = (end.0 - start.0).as_nanos() as f64 / end.1.saturating_sub(start.1).max(1) as f64;
        records
            .iter_mut()
            .for_each(|record| record.time = (record.time.saturating_sub(start.1) as f64 * rate) as u64);
        let dropped = lost_chunks * u64::from(CHUNK - 1) + log.host_dropped.load(Ordering::Relaxed);

        let mut timeline = Timeline::new(self.device.to_string(), log.blocks, dropped);
        spans::of_host(&mut timeline, std::mem::take(&mut lock(&log.host)), start.0);
        // SAFETY: only this device's probes write the log.
        spans::of_device(&mut timeline, &records, &runtime.debugger.kernels(), &mut unsafe {
            Texts::new(device)
        });
        Ok(timeline)
    }

    fn stop(&self) {
        let runtime = &self.device.runtime;
        let is_ours = |log: &mut Arc<Recording>| Arc::ptr_eq(log, &self.log);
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
