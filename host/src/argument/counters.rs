//! The memory behind `Counters` that start from zero, and behind `Tickets`.

use gpu_executor::{Counters, Tickets};

use crate::argument::{Encode, Encoder};
use crate::error::invalid;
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

impl Encode<Tickets> for &mut CountersBuffer {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        if self.0.is_empty() {
            return invalid("`Tickets` need one counter, and this `CountersBuffer` has none");
        }
        encoder.put_fresh("a `CountersBuffer`", &self.0, 0)
    }
}

impl Encode<Tickets> for CountersBuffer {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        Encode::<Tickets>::encode(&mut &mut *self, encoder)
    }
}
