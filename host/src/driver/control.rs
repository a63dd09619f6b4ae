//! Control records: how the host ends a launch early, and how a launch tells of its panic.
//!
//! Launches that fail together share one: those of one operation, of one graph, or one stay of a resident kernel.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use gpu_executor::abi::Launch;
use gpu_executor_abi::{control, render};

use super::{Abort, Heap, Memory, Place};
use crate::sync::lock;
use crate::{Error, Panic, Result};

/// So many records are allocated at once.
const BATCH: u32 = 16;

/// The records of a device that are not in use.
pub struct Controls {
    heap: Arc<Heap>,
    /// The address of the device's log.
    log: u64,
    spare: Arc<Mutex<Vec<Slot>>>,
}

#[derive(Clone)]
struct Slot {
    /// The records, and their words of device memory. The bus has no atomics with which lanes could pick one to report.
    batch: Arc<(Memory, Memory)>,
    index: u32,
}

pub struct Control {
    slot: Slot,
    spare: Arc<Mutex<Vec<Slot>>>,
    /// What an abort, or a panic on the simulator, has failed it with. Whoever writes the record holds this.
    error: Mutex<Option<Error>>,
}

impl Controls {
    pub fn new(heap: &Arc<Heap>, log: u64) -> Result<Self> {
        let controls = Self { heap: heap.clone(), log, spare: Arc::default() };
        controls.take()?;
        Ok(controls)
    }

    pub fn take(&self) -> Result<Arc<Control>> {
        let spare = lock(&self.spare).pop();
        let slot = spare.map_or_else(|| self.grow(), Ok)?;
        let control = Control { slot, spare: self.spare.clone(), error: Mutex::default() };
        control.clear(&self.heap)?;
        Ok(Arc::new(control))
    }

    fn grow(&self) -> Result<Slot> {
        let mut records = self.heap.allocate((BATCH * control::LEN) as usize * 4, Place::Mapped)?;
        records.clear();
        (0..BATCH)
            .for_each(|index| records.pair(index * control::LEN + control::LOG).store(self.log, Relaxed));
        let batch = Arc::new((records, self.heap.zeroed(BATCH as usize * 4)?));
        lock(&self.spare).extend((1..BATCH).map(|index| Slot { batch: batch.clone(), index }));
        Ok(Slot { batch, index: 0 })
    }
}

impl Control {
    /// What its kernels are given. It must be kept until they have ended.
    pub fn launch(&self) -> Launch {
        let (Slot { batch, index }, bytes) = (&self.slot, control::LEN as usize * 4);
        Launch {
            control: batch.0.range(*index as usize * bytes, bytes),
            first_panic: batch.1.range(*index as usize * 4, 4),
        }
    }

    /// Says whether a panic must trap, since its results may be used with no look at this record.
    pub fn set_unread(&self, is_unread: bool) {
        self.word(control::UNREAD).store(is_unread.into(), Relaxed);
    }

    pub fn failure(&self) -> Option<Error> {
        if self.abort_level() == 0 {
            return None;
        }
        lock(&self.error).clone().or_else(|| self.panic().map(Error::Panic))
    }

    /// Makes it as new. None of its kernels may be running or queued.
    pub fn clear(&self, heap: &Heap) -> Result<()> {
        if self.word(control::PANICKED).load(Acquire) != 0 {
            // SAFETY: the word is this record's, and no kernel has it.
            unsafe { heap.driver.zero(self.launch().first_panic, 4) }?;
        }
        // A store would take the line from a GPU that has read it.
        for word in [control::ABORT, control::UNREAD, control::PANICKED].map(|index| self.word(index)) {
            if word.load(Relaxed) != 0 {
                word.store(0, Release);
            }
        }
        *lock(&self.error) = None;
        Ok(())
    }

    fn panic(&self) -> Option<Panic> {
        let word = |index| self.word(index).load(Acquire);
        (word(control::PANICKED) != 0).then(|| {
            let [line, block, warp] = [0, 1, 2].map(|offset| word(control::PANIC + offset));
            let mut words = (control::PANIC + 3..control::LEN).map(word);
            let (file, message) = (render::text(&mut words), render::message(&mut words));
            Panic { file, line, block, warp, message, seed: None }
        })
    }

    fn word(&self, index: u32) -> &AtomicU32 {
        self.slot.batch.0.word(self.slot.index * control::LEN + index)
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        lock(&self.spare).push(self.slot.clone());
    }
}

impl Abort for Control {
    /// How far its kernels have been told to end. Zero if they have not.
    fn abort_level(&self) -> u32 {
        self.word(control::ABORT).load(Acquire)
    }

    /// Ends its kernels as far as `level` does. They fail with `error`, unless they have failed already.
    fn abort(&self, level: u32, error: &Error) {
        let mut first = lock(&self.error);
        first.get_or_insert_with(|| self.panic().map_or_else(|| error.clone(), Error::Panic));
        self.word(control::ABORT).fetch_max(level, Release);
    }
}
