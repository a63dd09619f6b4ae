//! The memory for the host slices of requests.
//!
//! A task can keep a payload after it has answered, so none is overwritten during a stay. Each block's requests go through a
//! chunk of mapped memory from its start to its end, and then get a new one. Used chunks are freed when the kernel has left.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::rings::Apart;
use crate::Result;
use crate::runtime::Allocation;
use crate::sync::lock;

/// No payload shares a cache line with one that the GPU has read.
const ALIGNMENT: usize = 128;
const SMALLEST_CHUNK: usize = 256 << 10;
/// A kernel leaves once a stay has taken the first amount, which caches hold, and has lasted long enough to repay a launch.
/// It leaves at once after the second. Either is at least four chunks.
const STAY_BYTES: (usize, usize) = (16 << 20, 48 << 20);
const LONG_ENOUGH: Duration = Duration::from_millis(4);

/// A chunk, and an offset in it.
pub type Room = (Arc<Allocation>, usize);

pub struct Chunks {
    /// Each block's chunk, and where its unused part starts.
    current: Vec<Apart<Mutex<Option<Room>>>>,
    chunk_bytes: usize,
}

impl Chunks {
    pub fn new(blocks: u32, payload_bytes: usize) -> Self {
        let current = (0..blocks).map(|_| Apart(Mutex::default())).collect();
        Self { current, chunk_bytes: SMALLEST_CHUNK.max(4 * payload_bytes.next_multiple_of(ALIGNMENT)) }
    }

    /// How many new chunks a stay of this age may take.
    pub fn per_stay(&self, age: Duration) -> usize {
        (if age > LONG_ENOUGH { STAY_BYTES.0 } else { STAY_BYTES.1 } / self.chunk_bytes).max(4)
    }

    /// Room for `bytes` that have never been handed out. `allocate` makes a chunk of a size.
    pub fn take(
        &self,
        block: u32,
        bytes: usize,
        allocate: impl FnOnce(usize) -> Result<Arc<Allocation>>,
    ) -> Result<Room> {
        let mut current = lock(&self.current[block as usize].0);
        let roomy = current.take().filter(|(_, used)| used + bytes <= self.chunk_bytes);
        let (chunk, start) = roomy.map_or_else(|| allocate(self.chunk_bytes).map(|chunk| (chunk, 0)), Ok)?;
        *current = Some((chunk.clone(), (start + bytes).next_multiple_of(ALIGNMENT)));
        Ok((chunk, start))
    }
}
