//! The memory behind a `List`.

use std::marker::PhantomData;
use std::sync::Arc;

use gpu_executor::{List, Message};

use crate::argument::{Encode, Encoder, Purpose};
use crate::error::invalid;
use crate::runtime::{Access, Allocation};
use crate::{Argument, Buffer, Device, DeviceOp, Result};

/// A list of `T` on a device. It owns the buffers that its items name.
pub struct ListBuffer<T> {
    words: Buffer<u32>,
    accesses: Vec<Access>,
    couples_blocks: bool,
    resets: Vec<(Arc<Allocation>, u8)>,
    /// So that an `Arc` among them stays shared, and cannot be written.
    _items: Box<dyn Send + Sync>,
    kind: PhantomData<fn() -> T>,
}

impl Device {
    /// A list that a kernel sees as `List<T>`.
    pub fn list<T: Message + Copy>(
        &self,
        mut items: Vec<impl Argument<T::Wire> + Send + Sync + 'static>,
    ) -> DeviceOp<'static, ListBuffer<T>> {
        let device = self.clone();
        DeviceOp::new(async move |chain| {
            let mut encoder = Encoder::new(&device.runtime, Purpose::Kept);
            items.iter_mut().try_for_each(|item| item.encode(&mut encoder))?;
            let Encoder { mut words, accesses, couples_blocks, resets, .. } = encoder;
            // Even an item of no words takes one.
            words.resize(words.len().max(items.len()), 0);
            let words = device.upload(words.len(), words).run(chain).await?;
            Ok(ListBuffer {
                words,
                accesses,
                couples_blocks,
                resets,
                _items: Box::new(items),
                kind: PhantomData,
            })
        })
    }
}

impl<T: Message + Copy> Encode<List<T>> for &ListBuffer<T> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        if !self.resets.is_empty() && matches!(encoder.purpose, Purpose::Request(_)) {
            return invalid(
                "the exchanges of a list are cleared when its kernel starts, so it cannot go in a request: pass them by themselves",
            );
        }
        encoder.resets.extend_from_slice(&self.resets);
        encoder.couples_blocks |= self.couples_blocks;
        self.accesses.iter().try_for_each(|access| encoder.note(access.clone()))?;
        encoder.put_words(&self.words.allocation, self.words.columns() as u32, false)
    }
}

impl<T: Message + Copy> Encode<List<T>> for ListBuffer<T> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        Encode::<List<T>>::encode(&mut &*self, encoder)
    }
}
