//! Operations that are recorded once and replayed with one call.

use std::sync::Arc;

use super::chain::{Captured, Chain};
use super::{DeviceFuture, DeviceOp};
use crate::Stream;
use crate::driver::{Command, Recording};
use crate::error::invalid;
use crate::runtime::{Runtime, Work, issue};

/// An operation as a CUDA graph, and the value that it yielded.
///
/// A replay runs the same copies and kernels on the same buffers, and none of the closures. So write new inputs
/// into the buffers of [`value_mut`](Self::value_mut), replay, and read the results from them.
pub struct Graph<T> {
    value: T,
    recorded: Recorded,
}

struct Recorded {
    runtime: Arc<Runtime>,
    recording: Recording,
    needs: Captured,
}

impl<'a, T: Send + 'a> DeviceOp<'a, T> {
    /// Records its steps as a graph, and runs that once.
    ///
    /// An upload is replayed with the values that it was first given. A copy to the host cannot be recorded.
    pub fn capture(self) -> DeviceFuture<'a, Graph<T>> {
        DeviceFuture(Box::pin(async move {
            let chain = Chain::capturing();
            let value = self.run(chain.clone()).await?;
            let Some((Stream { runtime, state, .. }, needs)) = chain.end_capture() else {
                return invalid(
                    "this operation gives the device nothing to do, so there is no graph to capture",
                );
            };
            let recording =
                runtime.alone(|| state.raw.end_capture()).map_err(|error| runtime.explain(error))?;
            let recorded = Recorded { runtime, recording, needs };
            // Its kernels may never have been launched, which is what the driver makes wait for all others.
            recorded.replay(recorded.runtime.heap.driver.processors()).await?;
            Ok(Graph { value, recorded })
        }))
    }
}

impl<T> Graph<T> {
    /// Runs it again.
    pub fn replay(&mut self) -> DeviceOp<'_, ()> {
        self.recorded.replay(self.recorded.needs.processors)
    }

    /// What the operation yielded.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// The same, to write to its buffers. The graph keeps to those that it recorded, whatever is put here.
    pub fn value_mut(&mut self) -> &mut T {
        &mut self.value
    }

    /// Drops the graph, and keeps the value.
    pub fn into_value(self) -> T {
        self.value
    }
}

impl Recorded {
    fn replay(&self, processors: u32) -> DeviceOp<'_, ()> {
        DeviceOp::new(async move |chain: Chain| {
            if chain.is_capturing() {
                return invalid(
                    "a graph's replay cannot be captured: capture the operation that it was made of",
                );
            }
            let work = Work { accesses: &self.needs.accesses, processors, is_graph: true, ..Work::default() };
            // SAFETY: each command was recorded with its accesses.
            let replay = unsafe { issue(Command::Replay(self.recording.clone())) };
            chain.enqueue(&self.runtime, work, replay).await.map(drop)
        })
    }
}
