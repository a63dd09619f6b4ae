//! Times work on the device, with none of the host's share in it.

use std::ffi::c_void;
use std::time::Duration;

use anyhow::{Context, Result};
use cudarc::driver::{CudaContext, result, sys};
use gpu_executor::Scalar;
use gpu_host::{Buffer, Device, DeviceOp, Error, Policy, Stream};

use crate::median;
use crate::peers::Graph;

/// A longer run would measure the power limit.
const BURST: usize = 10;
/// How many operations a burst takes: the first is not timed.
pub const RUNS: usize = BURST + 1;
pub const REST: Duration = Duration::from_millis(30);

/// One stream, which product and peer share.
pub struct Timer {
    pub device: Device,
    stream: Stream,
    events: [usize; 2],
}

impl Timer {
    pub fn new(device: &Device) -> Result<Self> {
        CudaContext::new(0)?.bind_to_thread()?;
        let event =
            || result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT).map(|event| event as usize);
        let stream = device.stream()?;
        stream.cuda_stream().context("benchmarks need a GPU")?;
        Ok(Self { device: device.clone(), stream, events: [event()?, event()?] })
    }

    pub fn raw(&self) -> sys::CUstream {
        self.stream.cuda_stream().unwrap_or_default() as _
    }

    /// A peer's calls as an operation.
    pub fn foreign<'a>(
        &'a self,
        calls: impl FnOnce(sys::CUstream) -> Result<()> + Send + 'a,
    ) -> DeviceOp<'a, ()> {
        self.device
            .with_context(move |_| calls(self.raw()).map_err(|error| Error::Invalid(format!("{error:#}"))))
    }

    pub async fn run(&self, operation: DeviceOp<'_, ()>) -> Result<()> {
        Ok(operation.schedule(&Policy::single(&self.stream)).await?)
    }

    /// Seconds for each of [`RUNS`] operations but the first, after a rest. The stream stands still during that, while
    /// it is given all of them.
    pub async fn burst<'a>(
        &'a self,
        operations: impl Iterator<Item = Result<DeviceOp<'a, ()>>>,
    ) -> Result<f64> {
        self.burst_after(REST, operations).await
    }

    /// The same with another `rest`, for work that is too short to reach the power limit.
    pub async fn burst_after<'a>(
        &'a self,
        rest: Duration,
        mut operations: impl Iterator<Item = Result<DeviceOp<'a, ()>>>,
    ) -> Result<f64> {
        unsafe extern "C" fn sleep(microseconds: *mut c_void) {
            std::thread::sleep(Duration::from_micros(microseconds.addr() as u64));
        }
        let mut all = self.foreign(move |stream| {
            let microseconds = std::ptr::without_provenance_mut(rest.as_micros() as usize);
            // SAFETY: the stream is live, and the function touches nothing.
            Ok(unsafe { sys::cuLaunchHostFunc(stream, Some(sleep), microseconds) }.result()?)
        });
        for (count, event) in [1, BURST].into_iter().zip(self.events) {
            for _ in 0..count {
                let operation = operations.next().context("a burst is short of operations")??;
                all = all.and_then(|()| operation);
            }
            let record =
                // SAFETY: the event and the stream are live.
                self.foreign(move |stream| Ok(unsafe { result::event::record(event as _, stream) }?));
            all = all.and_then(|()| record);
        }
        self.run(all).await?;
        // SAFETY: the stream has passed both.
        let milliseconds = unsafe { result::event::elapsed(self.events[0] as _, self.events[1] as _) }?;
        Ok(f64::from(milliseconds) / 1e3 / BURST as f64)
    }

    /// A [`burst`](Self::burst) of a peer's graph.
    pub async fn replay(&self, graph: Graph) -> Result<f64> {
        // SAFETY: a case keeps its buffers until its end.
        let launch = || Ok(self.foreign(move |stream| unsafe { graph.launch(stream) }));
        self.burst(std::iter::repeat_with(launch)).await
    }

    /// Copies a dense buffer to another of its size.
    pub fn copy<'a, T: Scalar>(&'a self, from: &'a Buffer<T>, to: &'a Buffer<T>) -> DeviceOp<'a, ()> {
        let bytes = from.len().min(to.len()) * size_of::<T>();
        self.foreign(move |stream| {
            // SAFETY: both have so many bytes, and are borrowed until the operation has ended.
            Ok(unsafe { result::memcpy_dtod_async(to.address(), from.address(), bytes, stream) }?)
        })
    }

    /// Bytes read plus bytes written in a second, by a large copy.
    pub async fn copy_bandwidth(&self) -> Result<f64> {
        const BYTES: usize = 1 << 30;
        let mut rng = fastrand::Rng::with_seed(1);
        let from =
            self.device.upload(BYTES / 8, (0..BYTES / 8).map(|_| rng.u64(..)).collect::<Vec<_>>()).await?;
        let (to, mut seconds) = (self.device.zeros(BYTES / 8).await?, Vec::new());
        for _ in 0..5 {
            seconds.push(self.burst(std::iter::repeat_with(|| Ok(self.copy(&from, &to)))).await?);
        }
        Ok(2.0 * BYTES as f64 / median(&seconds))
    }
}
