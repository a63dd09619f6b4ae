//! Operations on another library's stream.

use std::sync::Arc;

use super::chain::{Chain, Foreign};
use crate::driver::RawStream;
use crate::error::invalid;
use crate::runtime::{RELAXED, Work};
use crate::{Device, DeviceOp, Result};

impl Device {
    /// Gives the launches and fills of `operation` to another library's `stream`, and returns at once. That is legal while the
    /// stream is being captured. `stream` is a `CUstream`, or zero for the default one.
    ///
    /// Buffers that the operation makes are allocated and freed in that stream's order. A panic prints its place and traps,
    /// which ruins the process's CUDA context: no later work can use what was half written.
    ///
    /// On the simulator, and outside a capture under a trace or a deadline, it waits for the stream and then for the operation.
    /// No trap ends a simulated kernel, so one that has cost the device can outlive this call: give its views their `owner`.
    ///
    /// # Safety
    ///
    /// `stream` must be of this GPU's primary context. Nothing here knows when the work ends, so until then, and in each
    /// replay, the memory of every buffer that it names must last and have no use that conflicts. A buffer that it makes must
    /// not outlive this call.
    pub unsafe fn issue<T: Send>(&self, stream: usize, operation: DeviceOp<T>) -> Result<()> {
        // SAFETY: the caller's promise.
        let foreign = self.cuda().map(|cuda| unsafe { cuda.borrow_stream(stream) });
        let foreign = match foreign {
            Some(stream) if !self.runtime.debugger.is_on() || stream.is_captured()? => {
                let chain = Chain::on_foreign(Foreign { device: self.clone(), stream: Arc::new(stream) });
                return pollster::block_on(operation.run(chain)).map(drop);
            }
            foreign => foreign,
        };
        // SAFETY: the caller's promise.
        let result = unsafe { self.follow(stream) }.and_then(|()| operation).sync().map(drop);
        // A kernel that has been given up runs until its trap, and that stream's frees would not wait for it.
        while self.runtime.healthy().is_err()
            && foreign.as_ref().is_some_and(|stream| stream.failure().is_none())
        {
            std::thread::sleep(RELAXED);
        }
        result
    }

    /// Has the steps after it wait for all that another library's `stream` has been given. It fails if that is being captured.
    ///
    /// # Safety
    ///
    /// `stream` must be zero, or a stream of this GPU's primary context that outlasts the operation.
    pub unsafe fn follow<'a>(&self, stream: usize) -> DeviceOp<'a, ()> {
        let device = self.clone();
        DeviceOp::new(async move |chain: Chain| {
            // SAFETY: the caller's promise.
            let Some(theirs) = device.cuda().map(|cuda| unsafe { cuda.borrow_stream(stream) }) else {
                return Ok(());
            };
            if chain.is_capturing() || theirs.is_captured()? {
                return invalid(
                    "this memory's stream is being captured, so its work cannot be waited for: do this before or after",
                );
            }
            let follow = move |ours: &dyn RawStream| ours.follow(&theirs);
            chain.enqueue(&device.runtime, Work::default(), follow).await.map(drop)
        })
    }
}

/// Yields whether it is part of an operation that is [issued](Device::issue). Such a one must keep no buffer for later.
pub fn is_issued<'a>() -> DeviceOp<'a, bool> {
    DeviceOp::new(async |chain: Chain| Ok(chain.is_foreign()))
}
