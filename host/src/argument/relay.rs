//! The memory behind a `Relay`.

use std::marker::PhantomData;

use gpu_executor::Float;
use gpu_executor::strip::{PATCH_SIDE, Relay, patch_words};

use crate::argument::{Encode, Encoder, Purpose};
use crate::error::invalid;
use crate::{Buffer, Device, DeviceOp, Result};

/// Room for vectors that pass between the blocks of a kernel. Whenever that starts, none of them has been sent.
pub struct RelayBuffer<T> {
    words: Buffer<u32>,
    shape: (u32, u32),
    is_left_clear: bool,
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
        words.map(move |words| RelayBuffer {
            words,
            shape: (rows, columns),
            is_left_clear: false,
            kind: PhantomData,
        })
    }
}

impl<T> RelayBuffer<T> {
    /// Says that its kernel [clears](Relay::clear) all that it has sent before it leaves. A resident one then returns sooner, since the host
    /// clears it only for the first stay, and after one that has failed. What the kernel does leave would pass for sent.
    #[must_use]
    pub fn left_clear(self) -> Self {
        Self { is_left_clear: true, ..self }
    }

    /// Its rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.shape.0 as usize, self.shape.1 as usize)
    }
}

impl<T: Float> Encode<Relay<T>> for &mut RelayBuffer<T> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        encoder.put_signals("a relay", &self.words, u8::MAX)?;
        if self.is_left_clear && matches!(encoder.purpose, Purpose::Resident) {
            encoder.first_resets.extend(encoder.resets.pop());
        }
        encoder.put(self.shape);
        Ok(())
    }
}

impl<T: Float> Encode<Relay<T>> for RelayBuffer<T> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        Encode::<Relay<T>>::encode(&mut &mut *self, encoder)
    }
}
