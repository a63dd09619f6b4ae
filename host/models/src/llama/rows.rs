//! A matrix as the kernel wants it, made of runs of a checkpoint's tensors.

use std::borrow::Cow;

use gpu_host::{Buffer, Device, DeviceOp, Layout};
use half::bf16;
use indicatif::ProgressBar;

use crate::checkpoint::Mapped;

pub struct Rows {
    columns: usize,
    /// Each with its padding, if it has any: every so many values are filled up with zeros to so many.
    runs: Vec<(Mapped, Option<(usize, usize)>)>,
}

impl Rows {
    pub fn new(columns: u32) -> Self {
        Self { columns: columns as usize, runs: Vec::new() }
    }

    pub fn of(values: Mapped, columns: u32) -> Self {
        Self { columns: columns as usize, runs: vec![(values, None)] }
    }

    pub fn push(&mut self, values: Mapped) {
        self.runs.push((values, None));
    }

    /// Appends values, of which every `len` are padded to `width`.
    pub fn push_padded(&mut self, values: Mapped, len: usize, width: usize) {
        self.runs.push((values, (len < width).then_some((len, width))));
    }

    /// Appends so many `rows` from each by turns. Short runs are padded.
    pub fn push_by_turns(&mut self, [first, second]: [&Mapped; 2], rows: u32) {
        let width = rows as usize * self.columns;
        for run in first.chunks(width).zip(second.chunks(width)).flat_map(<[_; 2]>::from) {
            let len = run.len();
            self.push_padded(run, len, width);
        }
    }

    pub fn bytes(&self) -> usize {
        self.len() * size_of::<bf16>()
    }

    pub fn has_changed(&self) -> bool {
        self.runs.chunk_by(|a, b| a.0.shares_file(&b.0)).any(|runs| runs[0].0.has_changed())
    }

    pub fn upload<'a>(&'a self, device: &Device, bar: &'a ProgressBar) -> DeviceOp<'a, Buffer<bf16>> {
        let pieces = self.runs.iter().flat_map(|(values, padding)| -> Box<dyn Iterator<Item = _> + Send> {
            let Some((len, width)) = *padding else { return Box::new(values.rounded()) };
            Box::new(
                values
                    .rounded_by(len)
                    .flat_map(move |piece| [piece, Cow::from(vec![bf16::ZERO; width - len])]),
            )
        });
        let pieces = pieces.inspect(|piece| bar.inc(size_of_val(&**piece) as u64));
        device.upload_pieces(Layout::new(self.len() / self.columns, self.columns).padded(), pieces)
    }

    fn len(&self) -> usize {
        let padded = |(values, padding): &(Mapped, Option<(usize, usize)>)| {
            padding.map_or(values.len(), |(len, width)| values.len() / len * width)
        };
        self.runs.iter().map(padded).sum()
    }
}
