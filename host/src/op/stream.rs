//! Streams, and the policies that pick one for each operation.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::invalid;
use crate::runtime::{End, Runtime, StreamState};
use crate::{Device, Result};

/// Runs what it is given in order. Different streams run side by side. Clones are the same stream.
#[derive(Clone)]
pub struct Stream {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) state: Arc<StreamState>,
    /// It records one chain for a graph, and runs nothing. The reactor does not know it.
    pub(crate) captures: bool,
}

impl Device {
    /// A new stream.
    pub fn stream(&self) -> Result<Stream> {
        Ok(Stream { runtime: self.runtime.clone(), state: self.runtime.stream(true)?, captures: false })
    }
}

impl Stream {
    pub(crate) fn capturing(runtime: &Arc<Runtime>) -> Result<Self> {
        let state = StreamState::new(&runtime.heap, false)
            .and_then(|state| state.raw.begin_capture().map(|()| state));
        Ok(Self {
            runtime: runtime.clone(),
            state: state.map_err(|error| runtime.explain(error))?,
            captures: true,
        })
    }

    /// Waits for all the operations that it has been given. It fails if any of them has panicked, or been
    /// aborted, since the last call.
    pub async fn finish(&self) -> Result<()> {
        self.runtime.wait(&End::Mark(self.state.tail())).await?;
        self.state.check()
    }

    /// Its `CUstream`, or `None` on the simulator. It is good for as long as a clone of this lasts.
    pub fn cuda_stream(&self) -> Option<usize> {
        self.state.is_shared.store(true, Ordering::Relaxed);
        self.state.raw.handle()
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }
}

impl Eq for Stream {}

/// Picks the stream for each operation that is [scheduled](crate::DeviceOp::schedule) with it.
///
/// An operation that is simply awaited goes to its device's own four streams in turn. Clones take turns together.
#[derive(Clone)]
pub struct Policy(Arc<(Vec<Stream>, AtomicUsize)>);

impl Policy {
    /// Makes this many streams, and takes them in turn, so that independent operations overlap.
    pub fn round_robin(device: &Device, streams: usize) -> Result<Self> {
        if !(1..=128).contains(&streams) {
            return invalid(format!("a policy has 1 to 128 streams, not {streams}"));
        }
        Ok(Self::over((0..streams).map(|_| device.stream()).collect::<Result<_>>()?))
    }

    /// Always this stream, so that operations run in the order in which they were first polled.
    pub fn single(stream: &Stream) -> Self {
        Self::over(vec![stream.clone()])
    }

    fn over(streams: Vec<Stream>) -> Self {
        Self(Arc::new((streams, AtomicUsize::new(0))))
    }

    pub(crate) fn next(&self) -> Stream {
        let (streams, turn) = &*self.0;
        streams[turn.fetch_add(1, Ordering::Relaxed) % streams.len()].clone()
    }
}
