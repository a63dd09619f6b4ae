//! A step for another library, on the operation's own stream.

use crate::argument::{Encoder, Purpose};
use crate::op::Chain;
use crate::runtime::{Access, Work};
use crate::{Buffer, Device, DeviceOp, Result, Stream};

/// What the closure of [`Device::with_context`] works with. The device's primary context is current.
pub struct Context {
    chain: Chain,
    stream: Stream,
    accesses: Vec<Access>,
}

impl Device {
    /// Runs `f` when the steps before it have been given to the stream, so that it can add work of its own.
    ///
    /// The operation ends after that work. Name each buffer that it touches with [`Context::reads`] or
    /// [`Context::writes`]: that puts it after other streams' uses, and theirs after it, and keeps the memory.
    pub fn with_context<'a, T: Send + 'a>(
        &self,
        f: impl FnOnce(&mut Context) -> Result<T> + Send + 'a,
    ) -> DeviceOp<'a, T> {
        let runtime = self.runtime.clone();
        DeviceOp::new(async move |chain: Chain| {
            chain.enqueue(&runtime, Work { processors: 1, ..Work::default() }, |_: &_| Ok(())).await?;
            let mut context = Context { stream: chain.stream(&runtime)?, chain, accesses: Vec::new() };
            let _entered = runtime.heap.driver.enter()?;
            f(&mut context)
        })
    }
}

impl Context {
    /// The stream that the operation runs on.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// The address of a buffer that the work will read.
    pub fn reads<T>(&mut self, buffer: &Buffer<T>) -> Result<u64> {
        self.note(buffer.allocation.access(false)).map(|()| buffer.address())
    }

    /// The address of a buffer that the work will write, and perhaps read.
    pub fn writes<T>(&mut self, buffer: &mut Buffer<T>) -> Result<u64> {
        self.note(buffer.allocation.access(true)).map(|()| buffer.address())
    }

    fn note(&mut self, access: Access) -> Result<()> {
        Encoder::new(&self.stream.runtime, Purpose::Kept).note(access.clone())?;
        self.mark(std::slice::from_ref(&access), 0)?;
        self.accesses.push(access);
        Ok(())
    }

    /// It blocks only for another kernel's load.
    fn mark(&self, accesses: &[Access], processors: u32) -> Result<()> {
        let work = Work { accesses, processors, ..Work::default() };
        pollster::block_on(self.chain.enqueue(&self.stream.runtime, work, |_: &_| Ok(()))).map(drop)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // Behind the closure's work, however that ended. A lost device shows at the next step.
        let _ = self.mark(&self.accesses, 1);
    }
}
