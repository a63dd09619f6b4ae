//! Device memory that is allocated and freed in a stream's order.

use std::sync::Arc;

use cudarc::driver::sys::{self, CUresult};

use super::{Cuda, Stream, check};
use crate::{Error, Result};

/// Memory for the work that one stream is given while this lives. In a capture it becomes the graph's own.
pub struct Scratch {
    pub address: u64,
    stream: Arc<Stream>,
}

impl Cuda {
    pub fn scratch(&self, stream: &Arc<Stream>, bytes: usize) -> Result<Scratch> {
        let _entered = self.context.enter()?;
        Ok(Scratch { address: self.allocate_on(stream, bytes.max(1))?, stream: stream.clone() })
    }

    /// The context must be current.
    pub(super) fn allocate_on(&self, stream: &Stream, bytes: usize) -> Result<u64> {
        let (mut address, mut free, mut total) = (0, 0, 0);
        // SAFETY: the pointers are to locals.
        unsafe {
            match ask!(cuMemAllocFromPoolAsync(&mut address, bytes, self.pool.0, stream.raw())) {
                CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                    let free = call!(cuMemGetInfo_v2(&mut free, &mut total)).ok().map(|()| free as u64);
                    Err(Error::OutOfMemory { memory: "GPU", needed: bytes as u64, free })
                }
                result => check("an allocation", result).map(|()| address),
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _entered = self.stream.context.enter();
        // SAFETY: all that uses it has been given to this stream. If the call fails, the context is lost.
        unsafe { ask!(cuMemFreeAsync(self.address, self.stream.raw())) };
    }
}
