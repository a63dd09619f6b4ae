//! Buffers as outputs, with what their cut needs.

use gpu_executor::abi::{CutOutput, Image};
use gpu_executor::raw::RawMatrix;
use gpu_executor::{Message, Output, Scalar};
use gpu_executor_abi::{Cutting, Taking};

use crate::argument::{Encode, Encoder, Purpose};
use crate::error::invalid;
use crate::{Buffer, Result, Window};

const NESTED: &str = "an output that is cut into pieces must be an argument of its own, and no part of a tuple, a struct, \
    a list or a request";

impl<T: Scalar> Encode<Output<T>> for Window<&mut Buffer<T>> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        self.put(encoder, true)
    }
}

impl<T: Scalar> Encode<CutOutput<T>> for Window<&mut Buffer<T>> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        if matches!(encoder.purpose, Purpose::Request(_) | Purpose::Kept) {
            return invalid(NESTED);
        }
        encoder.uncut.push((encoder.words.len(), self.shape()));
        self.put(encoder, true)?;
        encoder.put([Cutting::ANY_BLOCK, 0, 0]);
        Ok(())
    }
}

macro_rules! buffers {
    ($($wire:ident)*) => {$(
        impl<T: Scalar> Encode<$wire<T>> for &mut Buffer<T> {
            fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
                Encode::<$wire<T>>::encode(&mut Window::from(&mut **self), encoder)
            }
        }

        impl<T: Scalar> Encode<$wire<T>> for Buffer<T> {
            fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
                Encode::<$wire<T>>::encode(&mut &mut *self, encoder)
            }
        }
    )*};
}

buffers!(Output CutOutput);

impl Encoder<'_> {
    /// Finishes the words of the outputs for this instance, whose arguments start at the word `first`. Gives the most pieces
    /// that any of them hands out in turn.
    pub(crate) fn cut_outputs(&mut self, image: &Image, first: usize) -> Result<Option<u64>> {
        let mut most = None;
        for (start, (rows, columns)) in std::mem::take(&mut self.uncut) {
            let own = Self::parameter(image, first, start).and_then(|parameter| parameter.cutting);
            let Some(cutting) = own else { return invalid(NESTED) };
            let across = cutting.columns.map_or(1, |across| columns.div_ceil(across.max(1) as usize));
            let pieces = rows.div_ceil(cutting.rows.max(1) as usize) as u64 * across as u64;
            if cutting.taking != Taking::Indexed {
                most = most.max(Some(pieces));
            }
            let len = match cutting.taking {
                _ if pieces > Cutting::MAX_PIECES.into() => {
                    return invalid(format!(
                        "an output has at most 2^31 pieces, not {pieces}: make them larger"
                    ));
                }
                Taking::Dealt => continue,
                Taking::Claimed => 1,
                Taking::Indexed => pieces.div_ceil(32) as usize,
            };
            let end = self.words.len();
            self.put_new("an output's record of its pieces", len)?;
            self.words.copy_within(end.., start + RawMatrix::WORDS as usize);
            self.words.truncate(end);
        }
        Ok(most)
    }
}
