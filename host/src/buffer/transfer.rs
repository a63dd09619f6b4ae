//! Moving a buffer's values to and from the host.
//!
//! Device memory is reached through mapped staging memory, a chunk at a time. A caller's slice is only
//! ever touched within a poll, so the future can be dropped at any point.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use gpu_executor::Scalar;

use crate::driver::{Command, Memory, Place};
use crate::error::invalid;
use crate::op::Chain;
use crate::runtime::{Allocation, End, Work, issue};
use crate::{Buffer, DeviceOp, Error, Result};

const CHUNK_BYTES: usize = 4 << 20;
/// How many chunks of a transfer are under way at once.
const AHEAD: usize = 4;

impl<T: Scalar> Buffer<T> {
    /// Overwrites the first rows with `values`, row after row.
    pub fn write<'a>(&'a mut self, values: &'a [T]) -> DeviceOp<'a, ()> {
        DeviceOp::new(async move |chain| self.write_slice(&chain, values).await)
    }

    /// Fills `values` with whole rows, from `first_row` on. What follows it in a chain waits for that.
    pub fn read<'a>(&'a self, first_row: usize, values: &'a mut [T]) -> DeviceOp<'a, ()> {
        DeviceOp::new(async move |chain| self.read_slice(&chain, first_row, values).await)
    }

    /// All its values, row after row. What follows it in a chain waits for them.
    pub fn to_host_vec(&self) -> DeviceOp<'_, Vec<T>> {
        crate::value(self).to_host_vec()
    }

    pub(crate) async fn write_slice(&mut self, chain: &Chain, values: &[T]) -> Result<()> {
        // SAFETY: `write_runs` gives memory that nobody else uses.
        self.write_runs(chain, values.len(), |to, at, run| unsafe { to.write(at, &values[run]) }).await
    }

    /// Writes the first `len` values. `put` gets, in order, each run of them with where it is to go.
    pub(crate) async fn write_runs(
        &mut self,
        chain: &Chain,
        len: usize,
        mut put: impl FnMut(&Memory, usize, Range<usize>),
    ) -> Result<()> {
        let span = self.span(0, len)?;
        if self.allocation.memory.place() == Place::Mapped && !chain.is_capturing() {
            let write = |memory: &Memory| self.each_run(span, |at, run| put(memory, at, run));
            return self.allocation.access(true).on_host(&self.runtime, write).await;
        }
        let mut under_way = VecDeque::new();
        for chunk in chunks::<T>(span) {
            if under_way.len() == AHEAD
                && let Some(end) = under_way.pop_front()
            {
                self.runtime.wait(&end).await?;
                self.runtime.retire();
            }
            let staging = self.runtime.allocate(chunk.len() * size_of::<T>(), Place::Mapped)?;
            self.each_run(chunk.clone(), |at, run| put(&staging.memory, at - chunk.start, run));
            under_way.extend(self.copy(chain, &staging, chunk, true).await?);
        }
        Ok(())
    }

    async fn read_slice(&self, chain: &Chain, first_row: usize, values: &mut [T]) -> Result<()> {
        if chain.is_capturing() {
            return invalid(
                "a graph cannot copy to a host slice, nor can another library's stream: read the buffer afterwards",
            );
        }
        let span = self.span(first_row, values.len())?;
        let skipped = if values.is_empty() { 0 } else { first_row * self.columns() };
        let mut unpack = |from: &Memory, origin: usize, span: Range<usize>| {
            self.each_run(span, |at, run| {
                // SAFETY: `from` is this buffer, whose writers have ended, or staging that has been filled.
                unsafe { from.read(at - origin, &mut values[run.start - skipped..run.end - skipped]) }
            });
        };
        if self.allocation.memory.place() == Place::Mapped {
            let access = self.allocation.access(false);
            let read = access.on_host(&self.runtime, |memory| unpack(memory, 0, span)).await;
            return chain.healthy().and(read);
        }
        if span.is_empty() {
            return Ok(());
        }
        let (mut chunks, mut under_way) = (chunks::<T>(span), VecDeque::new());
        loop {
            for chunk in chunks.by_ref().take(AHEAD - under_way.len()) {
                let staging = self.runtime.allocate(chunk.len() * size_of::<T>(), Place::Mapped)?;
                let end = self.copy(chain, &staging, chunk.clone(), false).await?;
                under_way.extend(end.map(|end| (end, staging, chunk)));
            }
            let Some((end, staging, chunk)) = under_way.pop_front() else { return chain.check() };
            self.runtime.wait(&end).await?;
            unpack(&staging.memory, chunk.start, chunk);
            self.runtime.retire();
        }
    }

    /// Where `len` values from the start of a row lie in memory, padding included.
    fn span(&self, first_row: usize, len: usize) -> Result<Range<usize>> {
        let (rows, columns) = (self.rows(), self.columns());
        match len.checked_div(columns) {
            _ if len == 0 => Ok(0..0),
            Some(count) if len.is_multiple_of(columns) && count <= rows.saturating_sub(first_row) => {
                Ok(first_row * self.stride..(first_row + count) * self.stride)
            }
            _ => invalid(format!(
                "{len} values from row {first_row} on are not whole rows of a {rows} x {columns} buffer"
            )),
        }
    }

    /// Calls `f` with the start in memory, and the indices among the values, of each run without padding.
    fn each_run(&self, span: Range<usize>, mut f: impl FnMut(usize, Range<usize>)) {
        let (columns, stride) = (self.columns(), self.stride);
        if columns == stride {
            return f(span.start, span);
        }
        for row in span.start / stride..span.end.div_ceil(stride) {
            let (start, end) = (span.start.max(row * stride), span.end.min(row * stride + columns));
            let padding = row * (stride - columns);
            if start < end {
                f(start, start - padding..end - padding);
            }
        }
    }

    /// Gives the copy's end, unless it was captured.
    async fn copy(
        &self,
        chain: &Chain,
        staging: &Arc<Allocation>,
        chunk: Range<usize>,
        inward: bool,
    ) -> Result<Option<End>> {
        let bytes = chunk.len() * size_of::<T>();
        let inside = self.allocation.memory.range(chunk.start * size_of::<T>(), bytes);
        let outside = staging.memory.range(0, bytes);
        let (to, from) = if inward { (inside, outside) } else { (outside, inside) };
        let accesses = &[self.allocation.access(inward), staging.access(!inward)];
        // SAFETY: both ranges are inside these allocations.
        let copy = unsafe { issue(Command::Copy { to, from, bytes }) };
        let end = chain.enqueue(&self.runtime, Work { accesses, ..Work::default() }, copy).await?;
        // A later signal would come after the other chunks.
        end.iter().filter(|_| bytes == CHUNK_BYTES).try_for_each(|end| self.runtime.signal(end))?;
        Ok(end.map(End::Mark))
    }
}

impl<'a, B: Send + 'a> DeviceOp<'a, B> {
    /// Copies the buffer that this yields to the host, row after row. What follows it in a chain waits for that.
    pub fn to_host_vec<T: Scalar>(self) -> DeviceOp<'a, Vec<T>>
    where
        B: Borrow<Buffer<T>>,
    {
        DeviceOp::new(async move |chain: Chain| {
            let buffer = self.run(chain.clone()).await?;
            let (buffer, mut values) = (buffer.borrow(), Vec::new());
            let needed = (buffer.len() * size_of::<T>()) as u64;
            values.try_reserve_exact(buffer.len()).map_err(|_| Error::OutOfMemory {
                memory: "host",
                needed,
                free: None,
            })?;
            values.resize(buffer.len(), T::zeroed());
            buffer.read_slice(&chain, 0, &mut values).await?;
            Ok(values)
        })
    }
}

fn chunks<T>(span: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let len = CHUNK_BYTES / size_of::<T>();
    span.clone().step_by(len).map(move |start| start..span.end.min(start + len))
}
