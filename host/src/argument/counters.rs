//! The memory behind `Counters` that start from zero.

use gpu_executor::Counters;

use crate::argument::{Encode, Encoder};
use crate::{Buffer, Device, DeviceOp, Result};

/// Counters that are zero at each launch, and each time that a resident kernel returns, however it had ended.
pub struct CountersBuffer(Buffer<u32>);

impl Device {
    /// So many counters.
    pub fn counters(&self, len: usize) -> DeviceOp<'static, CountersBuffer> {
        self.unfilled(len).map(CountersBuffer)
    }
}

impl Encode<Counters> for &mut CountersBuffer {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        encoder.put_signals("a `CountersBuffer`", &self.0, 0)
    }
}

impl Encode<Counters> for CountersBuffer {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        Encode::<Counters>::encode(&mut &mut *self, encoder)
    }
}
