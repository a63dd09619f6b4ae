//! A matrix as the kernel wants it, made of runs of a checkpoint's tensors.

use std::borrow::Cow;

use gpu_host::{Buffer, Device, DeviceOp, Layout};
use half::bf16;
use indicatif::ProgressBar;

use crate::checkpoint::Mapped;

pub struct Rows {
    columns: usize,
    /// Whole rows, each with the rows of zeros that follow them.
    runs: Vec<(Mapped, usize)>,
}

impl Rows {
    pub fn new(columns: u32) -> Self {
        Self { columns: columns as usize, runs: Vec::new() }
    }

    pub fn and(mut self, values: Mapped) -> Self {
        self.runs.push((values, 0));
        self
    }

    /// Appends so many `rows` from each by turns. Short runs are padded with zeros.
    pub fn and_by_turns(mut self, [first, second]: [&Mapped; 2], rows: usize) -> Self {
        let len = rows * self.columns;
        for run in first.chunks(len).zip(second.chunks(len)).flat_map(<[_; 2]>::from) {
            let zeros = rows - run.len() / self.columns;
            self.runs.push((run, zeros));
        }
        self
    }

    pub fn bytes(&self) -> usize {
        self.rows() * self.columns * size_of::<bf16>()
    }

    pub fn has_changed(&self) -> bool {
        self.runs.chunk_by(|a, b| a.0.shares_file(&b.0)).any(|runs| runs[0].0.has_changed())
    }

    pub fn upload<'a>(&'a self, device: &Device, bar: &'a ProgressBar) -> DeviceOp<'a, Buffer<bf16>> {
        let pieces = self.runs.iter().flat_map(|(values, zeros)| {
            values.rounded().chain((0..*zeros).map(|_| Cow::from(vec![bf16::ZERO; self.columns])))
        });
        let pieces = pieces.inspect(|piece| bar.inc(size_of_val(&**piece) as u64));
        device.upload_pieces(Layout::new(self.rows(), self.columns).padded(), pieces)
    }

    fn rows(&self) -> usize {
        self.runs.iter().map(|(values, zeros)| values.len() / self.columns + zeros).sum()
    }
}
