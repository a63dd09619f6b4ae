//! The memory behind a `Backlog`.

use std::marker::PhantomData;

use gpu_executor::abi::backlog_words;
use gpu_executor::{Backlog, Job};

use crate::argument::{Encode, Encoder, Purpose};
use crate::error::invalid;
use crate::{Buffer, Device, DeviceOp, Result};

/// The queue through which the blocks of a launch share jobs `J`. Each launch finds it empty.
pub struct BacklogBuffer<J> {
    words: Buffer<u32>,
    capacity: u32,
    kind: PhantomData<fn(J) -> J>,
}

impl Device {
    /// A backlog with room for at least `capacity` jobs. When it is full, jobs stay in their own blocks.
    pub fn backlog<J: Job>(&self, capacity: u32) -> DeviceOp<'static, BacklogBuffer<J>> {
        let rounded = capacity.max(2).checked_next_power_of_two();
        let Some(capacity) = rounded.filter(|&capacity| backlog_words::<J>(capacity) <= 1 << 30) else {
            let error = format!("a backlog of {capacity} such jobs would take more than 4 GiB");
            return DeviceOp::from(invalid(error));
        };
        let words = self.zeros(backlog_words::<J>(capacity) as usize);
        words.map(move |words| BacklogBuffer { words, capacity, kind: PhantomData })
    }
}

impl<J: Job> Encode<Backlog<J>> for BacklogBuffer<J> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        if !matches!(encoder.purpose, Purpose::Launch | Purpose::Graph) {
            return invalid(
                "a backlog serves one launch, so it cannot go to a resident kernel or into a list",
            );
        }
        encoder.couples_blocks = true;
        encoder.resets.push((self.words.allocation.clone(), 0));
        encoder.put_words(&self.words.allocation, self.words.columns() as u32, true)?;
        encoder.put(self.capacity);
        Ok(())
    }
}
