//! The memory behind a `Relay`.

use std::marker::PhantomData;

use gpu_executor::Float;
use gpu_executor::strip::{PATCH_SIDE, Relay, patch_words};

use crate::argument::{Encode, Encoder};
use crate::error::invalid;
use crate::{Buffer, Device, DeviceOp, Result};

/// Room for vectors that pass between the blocks of a kernel. Whenever that starts, none of them has been sent.
pub struct RelayBuffer<T> {
    words: Buffer<u32>,
    shape: (u32, u32),
    kind: PhantomData<T>,
}

impl Device {
    /// A relay of 1 to 16 `rows`. Each part that a kernel splits off takes a multiple of 16 `columns`.
    pub fn relay<T: Float>(&self, (rows, columns): (usize, usize)) -> DeviceOp<'static, RelayBuffer<T>> {
        let (Ok(rows @ 1..=PATCH_SIDE), Ok(columns @ ..=0x400_0000)) =
            (u32::try_from(rows), u32::try_from(columns))
        else {
            return invalid(format!(
                "a relay has 1 to 16 rows and up to 2^26 columns, not {rows} x {columns}"
            ))
            .into();
        };
        let words = self.zeros((columns.div_ceil(PATCH_SIDE) * patch_words(rows)) as usize);
        words.map(move |words| RelayBuffer { words, shape: (rows, columns), kind: PhantomData })
    }
}

impl<T> RelayBuffer<T> {
    /// Its rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.shape.0 as usize, self.shape.1 as usize)
    }
}

impl<T: Float> Encode<Relay<T>> for &mut RelayBuffer<T> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        encoder.put_signals("a relay", &self.words, u8::MAX)?;
        encoder.put(self.shape);
        Ok(())
    }
}

impl<T: Float> Encode<Relay<T>> for RelayBuffer<T> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        Encode::<Relay<T>>::encode(&mut &mut *self, encoder)
    }
}
