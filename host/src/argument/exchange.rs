//! The memory behind an `Exchange`.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gpu_executor::{Element, Exchange};

use crate::argument::{Encode, Encoder, Purpose};
use crate::driver::Place;
use crate::error::invalid;
use crate::runtime::Allocation;
use crate::{Buffer, Device, DeviceOp, Layout, Result, Window};

/// A buffer whose tiles pass between the blocks of a kernel. At each launch, each request and each return of a
/// resident kernel, all its tiles start unpublished. On the host it reads like any [`Buffer`].
pub struct ExchangeBuffer<T> {
    values: Buffer<T>,
    /// A flag for each tile, and then an owner's word for each.
    flags: Buffer<u32>,
    generation: u32,
    /// For `Exchange::finish`, from its first request on.
    finished: Option<Arc<Allocation>>,
}

impl Device {
    /// An exchange of zeros.
    pub fn exchange<T: Element>(&self, layout: impl Into<Layout>) -> DeviceOp<'static, ExchangeBuffer<T>> {
        let device = self.clone();
        self.zeros::<T>(layout).and_then(move |values| {
            let flags = device.zeros(2 * values.rows().div_ceil(64) * values.columns().div_ceil(64));
            flags.map(|flags| ExchangeBuffer { values, flags, generation: 0, finished: None })
        })
    }
}

impl<T> ExchangeBuffer<T> {
    /// Whether it has been used 2^32 - 1 times, and must be replaced.
    pub fn is_spent(&self) -> bool {
        self.generation == u32::MAX
    }
}

impl<T> Deref for ExchangeBuffer<T> {
    type Target = Buffer<T>;

    fn deref(&self) -> &Buffer<T> {
        &self.values
    }
}

impl<T: Element> Encode<Exchange<T>> for &mut ExchangeBuffer<T> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        if self.is_spent() {
            return invalid("this exchange has been used 2^32 - 1 times: make a new one");
        }
        if matches!(&encoder.purpose, Purpose::Request(payloads) if payloads.is_replayed) {
            return invalid(
                "a request to a kernel that schedules for itself cannot have an exchange: pass that to the kernel",
            );
        }
        self.generation += 1;
        encoder.couples_blocks = true;
        if !matches!(encoder.purpose, Purpose::Launch | Purpose::Request(_)) {
            // These words are used again and again, with the same generation.
            encoder.resets.push((self.flags.allocation.clone(), 0));
        }
        Window::from(&mut self.values).put(encoder, true)?;
        encoder.put_words(&self.flags.allocation, self.flags.columns() as u32, true)?;
        encoder.put(self.generation);
        if !matches!(encoder.purpose, Purpose::Request(_)) {
            return encoder.put_words(&self.flags.allocation, 0, true);
        }
        let finished = match &self.finished {
            Some(finished) => finished,
            None => {
                let new = self.finished.insert(encoder.runtime.allocate(4, Place::Mapped)?);
                new.memory.word(0).store(0, Relaxed);
                new
            }
        };
        self.values.allocation.written_until(finished.clone(), self.generation);
        encoder.put_words(finished, 1, true)
    }
}

impl<T: Element> Encode<Exchange<T>> for ExchangeBuffer<T> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        Encode::<Exchange<T>>::encode(&mut &mut *self, encoder)
    }
}
