//! Memory that remembers who is using it.

use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, Mutex};

use gpu_executor_abi::TensorMap;
use gpu_executor_sim::Lent;

use super::stream::Hold;
use super::{Mark, Outcome};
use crate::Result;
use crate::driver::{Heap, Memory};
use crate::sync::lock;

/// Past so many different views of one buffer, each use makes a tensor map of its own.
const MAX_MAPS: usize = 1024;

pub struct Allocation {
    pub memory: Memory,
    /// Until when it is used, and whether that writes.
    pub(super) uses: Mutex<Vec<(Mark, bool)>>,
    /// That of the last command to write it.
    writer: Mutex<Option<Arc<Outcome>>>,
    /// A mapped word, and the value with which a resident kernel proves that it can write here no more.
    finished: Mutex<Option<(Arc<Self>, u32)>>,
    maps: Mutex<Vec<(TensorMap, Memory)>>,
}

/// An operation's need for an allocation.
#[derive(Clone)]
pub struct Access {
    pub allocation: Arc<Allocation>,
    pub writes: bool,
}

impl Allocation {
    pub fn new(memory: Memory) -> Arc<Self> {
        let (uses, writer, finished, maps) = Default::default();
        Arc::new(Self { memory, uses, writer, finished, maps })
    }

    /// Lets the request that writes it next give it up early, by putting this value in that word.
    pub fn written_until(&self, word: Arc<Self>, value: u32) {
        *lock(&self.finished) = Some((word, value));
    }

    /// For a new user, to whom a failure of the last means nothing.
    pub fn forget_writer(&self) {
        *lock(&self.writer) = None;
    }

    fn is_finished(&self) -> bool {
        lock(&self.finished).as_ref().is_some_and(|(word, value)| word.memory.word(0).load(Acquire) == *value)
    }

    pub fn access(self: &Arc<Self>, writes: bool) -> Access {
        Access { allocation: self.clone(), writes }
    }

    /// The address of a tensor map of a part of this memory. That lasts as long as this does, unless the caller is given
    /// its memory to keep.
    pub fn tensor_map(&self, heap: &Arc<Heap>, map: TensorMap) -> Result<(u64, Option<Arc<Self>>)> {
        let mut maps = lock(&self.maps);
        if let Some((_, memory)) = maps.iter().find(|(known, _)| *known == map) {
            return Ok((memory.address(), None));
        }
        let memory = heap.tensor_map(map)?;
        let address = memory.address();
        if maps.len() == MAX_MAPS {
            return Ok((address, Some(Self::new(memory))));
        }
        maps.push((map, memory));
        Ok((address, None))
    }
}

impl Hold for Allocation {
    fn release(self: Arc<Self>) -> Option<Box<dyn Send>> {
        Some(Box::new(Arc::into_inner(self)?))
    }
}

impl Access {
    /// Lets a simulated launch make it.
    ///
    /// # Safety
    ///
    /// The allocation must be held until that launch has ended.
    pub unsafe fn lend(&self, lent: &Lent) {
        // SAFETY: the caller's promise, and its tensor maps last as long as it does.
        unsafe {
            lent.add(self.allocation.memory.span(), self.writes);
            lock(&self.allocation.maps).iter().for_each(|(_, map)| lent.add(map.span(), false));
        }
    }

    /// Notes that it goes on until `end`. If it writes, the memory is from now on as good as `outcome`, which only a
    /// request lacks.
    pub fn record(&self, end: &Mark, outcome: Option<&Arc<Outcome>>) {
        let is_covered = |earlier: &Mark, wrote: bool| earlier.is_on(&end.stream) && (self.writes || !wrote);
        let mut uses = lock(&self.allocation.uses);
        uses.retain(|(earlier, wrote)| !earlier.is_done() && !is_covered(earlier, *wrote));
        uses.push((end.clone(), self.writes));
        if self.writes {
            *lock(&self.allocation.writer) = outcome.cloned();
            lock(&self.allocation.finished).take_if(|_| outcome.is_some());
        }
    }

    /// The ends of the earlier uses that it must come after, whose futures may be long gone.
    pub fn conflicts(&self) -> Vec<Mark> {
        self.conflicts_among(&lock(&self.allocation.uses)).cloned().collect()
    }

    /// The outcome of the last writer, unless that is known to do no harm.
    pub fn doubt(&self) -> Option<Arc<Outcome>> {
        lock(&self.allocation.writer).clone().filter(|writer| writer.is_in_doubt())
    }

    /// Fails if the last writer, which must have ended, has failed unheard. Whoever may write the memory hears that once.
    pub fn check(&self) -> Result<()> {
        let Some(error) = self.doubt().and_then(|writer| writer.settle()) else { return Ok(()) };
        lock(&self.allocation.writer).take_if(|_| self.writes);
        Err(error)
    }

    pub(super) fn conflicts_among<'a>(&self, uses: &'a [(Mark, bool)]) -> impl Iterator<Item = &'a Mark> {
        let conflicting = uses.iter().filter(|(end, wrote)| {
            !end.is_done() && (self.writes || (*wrote && !self.allocation.is_finished()))
        });
        conflicting.map(|(end, _)| end)
    }
}
