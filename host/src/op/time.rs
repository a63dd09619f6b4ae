//! How long an operation takes the device.

use std::sync::Arc;
use std::time::Duration;

use super::graph::Recorded;
use super::{Chain, DeviceFuture, DeviceOp, Graph};
use crate::Result;
use crate::driver::{Command, Place};
use crate::runtime::{Access, Allocation, Runtime, Work, filling, issue};

/// Runs that are not counted: they bring the code into caches, and the clocks up.
const WARM_UP: usize = 3;
/// It takes as many runs as fit this time, within these bounds. A longer burst would measure the power limit.
const BUDGET: Duration = Duration::from_millis(10);
const RUNS: (usize, usize) = (5, 101);

impl<'a, T: Send + 'a> DeviceOp<'a, T> {
    /// Runs it many times, and gives the median of the times that it takes the device. The host's share is not in that.
    ///
    /// It warms up first, and flushes the L2 cache before each run. It is [captured](Self::capture) for this, so it cannot
    /// copy to the host. What it changes in place, it changes at each run. On the simulator this is the CPU's time.
    pub fn time(self) -> DeviceFuture<'a, Duration> {
        DeviceFuture(Box::pin(async move {
            let (_value, recorded) = self.record().await?;
            recorded.time(&[]).await
        }))
    }
}

impl<T> Graph<T> {
    /// The median time of its replays, which [`DeviceOp::time`] describes.
    pub fn time(&mut self) -> DeviceFuture<'_, Duration> {
        DeviceFuture(Box::pin(self.recorded.time(&[])))
    }
}

/// Some memory, and a copy of what it held.
pub(crate) struct Saved {
    original: Arc<Allocation>,
    copy: Arc<Allocation>,
}

impl Saved {
    /// Copies what `accesses` write.
    pub async fn all(runtime: &Arc<Runtime>, accesses: &[Access]) -> Result<Vec<Self>> {
        let (chain, mut all) = (Chain::new(None), Vec::new());
        for Access { allocation, .. } in accesses.iter().filter(|access| access.writes) {
            let copy = runtime.allocate(allocation.memory.bytes(), Place::Device)?;
            copy_whole(runtime, &chain, allocation, &copy).await?;
            all.push(Self { original: allocation.clone(), copy });
        }
        chain.finish().await.map(|()| all)
    }

    async fn restore(all: &[Self], runtime: &Arc<Runtime>, chain: &Chain) -> Result<()> {
        for Self { original, copy } in all {
            copy_whole(runtime, chain, copy, original).await?;
        }
        Ok(())
    }
}

async fn copy_whole(
    runtime: &Arc<Runtime>,
    chain: &Chain,
    from: &Arc<Allocation>,
    to: &Arc<Allocation>,
) -> Result<()> {
    let bytes = from.memory.bytes().min(to.memory.bytes());
    let copy = Command::Copy { to: to.memory.address(), from: from.memory.address(), bytes };
    let work = Work { accesses: &[from.access(false), to.access(true)], ..Work::default() };
    // SAFETY: both have so many bytes, and are among the accesses.
    chain.enqueue(runtime, work, unsafe { issue(copy) }).await.map(drop)
}

impl Recorded {
    /// The median of its replays, after each of which `saved` is put back.
    pub(crate) async fn time(&self, saved: &[Saved]) -> Result<Duration> {
        let runtime = &self.runtime;
        let flushed = runtime.allocate(2 * runtime.heap.driver.speeds().cache_bytes, Place::Device)?;
        let timed = async {
            let first = self.runs(WARM_UP, &flushed, saved).await?[0];
            let count = (BUDGET.div_duration_f64(first) as usize).clamp(RUNS.0, RUNS.1);
            Ok(self.runs(count, &flushed, saved).await?[count / 2])
        };
        let timed = timed.await;
        if timed.is_err() {
            let chain = Chain::new(None);
            Saved::restore(saved, runtime, &chain).await.and(chain.finish().await)?;
        }
        timed
    }

    /// Their times, from the shortest on.
    async fn runs(&self, count: usize, flushed: &Arc<Allocation>, saved: &[Saved]) -> Result<Vec<Duration>> {
        let (runtime, driver, chain) = (&self.runtime, &self.runtime.heap.driver, Chain::new(None));
        let mut stamps = Vec::new();
        for _ in 0..count {
            let (start, end) = (driver.stamp()?, driver.stamp()?);
            // While it runs, the host also gets ahead of the device.
            let flush = Work { accesses: &[flushed.access(true)], is_fill: true, ..Work::default() };
            if let Some(fill) = filling(flushed, 0u8) {
                // SAFETY: it fills the memory that it accesses.
                chain.enqueue(runtime, flush, unsafe { issue(fill) }).await?;
            }
            self.replay_between(Some([start.clone(), end.clone()]), driver.processors())
                .run(chain.clone())
                .await?;
            Saved::restore(saved, runtime, &chain).await?;
            stamps.push((start, end));
        }
        chain.finish().await?;
        let mut times =
            stamps.iter().map(|(start, end)| driver.between(start, end)).collect::<Result<Vec<_>>>()?;
        times.sort();
        Ok(times)
    }
}
