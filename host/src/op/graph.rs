//! Operations that are recorded once and replayed with one call.

use std::sync::{Arc, Mutex};

use super::chain::{Captured, Chain};
use super::{DeviceFuture, DeviceOp};
use crate::driver::{Command, RawStream, Recording, Stamp};
use crate::error::invalid;
use crate::runtime::{End, Mark, Runtime, Work};
use crate::sync::lock;
use crate::{Result, Stream};

/// An operation as a CUDA graph, and the value that it yielded.
///
/// A replay runs the same copies and kernels on the same buffers, and none of the closures. So write new inputs
/// into the buffers of [`value_mut`](Self::value_mut), replay, and read the results from them.
pub struct Graph<T> {
    value: T,
    pub(super) recorded: Recorded,
}

pub(crate) struct Recorded {
    pub(super) runtime: Arc<Runtime>,
    recording: Recording,
    needs: Captured,
    /// The end of its last replay on each stream, as far as that may still run.
    ends: Mutex<Vec<Mark>>,
}

impl<'a, T: Send + 'a> DeviceOp<'a, T> {
    /// Records its steps as a graph, and runs that once.
    ///
    /// An upload is replayed with the values that it was first given. A copy to the host cannot be recorded.
    pub fn capture(self) -> DeviceFuture<'a, Graph<T>> {
        DeviceFuture(Box::pin(async move {
            let (value, recorded) = self.record().await?;
            // Its kernels may never have been launched, which is what the driver makes wait for all others.
            recorded.replay(recorded.runtime.heap.driver.processors()).await?;
            Ok(Graph { value, recorded })
        }))
    }

    pub(crate) async fn record(self) -> Result<(T, Recorded)> {
        let chain = Chain::capturing();
        let value = self.run(chain.clone()).await?;
        let Some((Stream { runtime, state, .. }, needs)) = chain.end_capture() else {
            return invalid("this operation gives the device nothing to do, so there is no graph to capture");
        };
        let recording = runtime.alone(|| state.raw.end_capture()).map_err(|error| runtime.explain(error))?;
        Ok((value, Recorded { runtime, recording, needs, ends: Mutex::default() }))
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
        self.replay_between(None, processors)
    }

    pub(super) fn replay_between(&self, stamps: Option<[Stamp; 2]>, processors: u32) -> DeviceOp<'_, ()> {
        DeviceOp::new(async move |chain: Chain| {
            if chain.is_capturing() {
                return invalid(
                    "a graph's replay cannot be captured: capture the operation that it was made of",
                );
            }
            let (Self { runtime, needs, .. }, control) = (self, self.needs.control.as_ref());
            // Every replay has the same record, so after a failure all must end before that is cleared.
            if let Some(control) = control.filter(|control| control.failure().is_some()) {
                let ends = lock(&self.ends).clone();
                for end in ends {
                    runtime.wait(&End::Mark(end)).await?;
                }
                runtime.retire();
                control.clear(&runtime.heap).map_err(|error| runtime.explain(error))?;
            }
            let work =
                Work { accesses: &needs.accesses, processors, is_graph: true, control, ..Work::default() };
            let [start, end] =
                stamps.map_or([None, None], |both| both.map(|stamp| Some(Command::Stamp(stamp))));
            let mut commands =
                [start, Some(Command::Replay(self.recording.clone())), end].into_iter().flatten();
            let replay = move |stream: &dyn RawStream| {
                // SAFETY: each command was recorded with its accesses.
                commands.try_for_each(|command| unsafe { stream.enqueue(command) })
            };
            let end = chain.enqueue(runtime, work, replay).await?;
            let mut ends = lock(&self.ends);
            ends.retain(|earlier| end.iter().all(|end| !earlier.is_on(&end.stream)) && !earlier.is_done());
            ends.extend(end);
            Ok(())
        })
    }
}
