//! The accesses to a cell of memory that a later one may race with.
//!
//! Neighbouring cells mostly have one history, and get the same next one. So they share it, and a step from one
//! history to the next is checked and made once.

use std::rc::Rc;

use super::clock::{Clock, Horizon, Space};
use gpu_executor_abi::probe::Record;

/// A history keeps this many accesses. One that is forgotten can hide a race, and never invents one.
const MOST: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
    /// An atomic read.
    Peek,
    /// An atomic change, which may race with others of its kind.
    Update,
    /// `Atomics::store`, whose value counts as data.
    Store,
    /// A read by TMA or the tensor cores.
    Fetch,
    /// A copy's write that is in flight, and conflicts with everything.
    Copying,
    /// One that has landed.
    Copied,
}

impl Use {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::Peek | Self::Fetch)
    }

    fn is_atomic(self) -> bool {
        matches!(self, Self::Peek | Self::Update)
    }

    fn overwrites(self) -> bool {
        self.writes() && !self.is_atomic()
    }
}

/// One access.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub what: Use,
    pub block: u32,
    pub warp: usize,
    /// Whose time that is: its warp's, or that of a copy's barrier.
    pub agent: usize,
    pub time: u32,
    /// The `Start` of its task, and the last record with a line.
    pub task: Record,
    pub site: Record,
}

impl Stamp {
    fn is_within(&self, horizon: &Horizon, home: u32) -> bool {
        horizon.covers((self.block != home).then_some(self.block), self.agent, self.time)
    }
}

/// `None` until the cell is first touched.
pub type History = Option<Rc<Vec<Stamp>>>;

pub enum Fault {
    OutOfRange,
    Uninitialized,
    Unordered(Box<Stamp>),
    Unfenced(Box<Stamp>),
}

pub struct Access<'a> {
    pub stamp: Stamp,
    pub space: Space,
    /// What came before it.
    pub clock: &'a Clock,
    /// It writes what is there already. Every warp of a warpgroup does that where a task stores something once.
    pub is_repeat: bool,
}

impl Access<'_> {
    fn after(&self, history: &History) -> Result<History, Fault> {
        let (stamp, earlier) = (self.stamp, history.as_deref().map_or(&[][..], |stamps| stamps));
        if earlier.is_empty() && self.space == Space::Shared && !stamp.what.writes() {
            return Err(Fault::Uninitialized);
        }
        let is_ordered = |old: &Stamp| old.is_within(&self.clock.seen, stamp.block);
        let is_plain = |old: &Stamp| matches!(old.what, Use::Write | Use::Store);
        if self.is_repeat && earlier.first().is_some_and(|old| is_plain(old) && !is_ordered(old)) {
            return Ok(history.clone());
        }
        for old in earlier {
            let may_race = (old.what.is_atomic() && stamp.what.is_atomic())
                || (old.what, stamp.what) == (Use::Store, Use::Store);
            let conflicts = (old.what.writes() || stamp.what.writes()) && !may_race;
            if old.what == Use::Copying || (conflicts && !is_ordered(old)) {
                return Err(Fault::Unordered(Box::new(*old)));
            }
            let needs_fence = stamp.what == Use::Fetch && old.what.writes() && old.what != Use::Copied;
            if needs_fence && !old.is_within(self.clock.fenced(self.space), stamp.block) {
                return Err(Fault::Unfenced(Box::new(*old)));
            }
        }
        let is_hidden = |old: &Stamp| stamp.what.overwrites() || (old.what == stamp.what && is_ordered(old));
        let mut stamps: Vec<_> = earlier.iter().filter(|old| !is_hidden(old)).copied().collect();
        if stamps.len() == MOST {
            stamps.remove(1);
        }
        stamps.push(stamp);
        Ok(Some(Rc::new(stamps)))
    }
}

/// The last steps of one warp, which hold until its time or place changes.
#[derive(Default)]
pub struct Steps(Vec<((Use, Space), History, History)>);

impl Steps {
    const KEPT: usize = 8;

    pub fn forget(&mut self) {
        self.0.clear();
    }

    /// Takes a step that it has taken before, if there is one from this cell's history.
    #[inline]
    pub fn repeat(&self, cell: &mut History, what: (Use, Space)) -> bool {
        for (_, from, to) in self.0.iter().rev().filter(|(kind, ..)| *kind == what) {
            if is_same(to, cell) && what.0 != Use::Copying {
                return true;
            }
            if is_same(from, cell) {
                *cell = to.clone();
                return true;
            }
        }
        false
    }

    /// Adds an access to each cell's history. A fault comes with the index of its cell.
    pub fn take(&mut self, cells: &mut [History], access: &Access) -> Result<(), (usize, Fault)> {
        let what = (access.stamp.what, access.space);
        for (index, cell) in cells.iter_mut().enumerate() {
            if self.repeat(cell, what) {
                continue;
            }
            let next = access.after(cell).map_err(|fault| (index, fault))?;
            if self.0.len() == Self::KEPT {
                self.0.remove(0);
            }
            if !is_same(&next, cell) {
                self.0.push((what, cell.clone(), next.clone()));
            }
            *cell = next;
        }
        Ok(())
    }
}

#[inline]
fn is_same(a: &History, b: &History) -> bool {
    a.as_ref().map(Rc::as_ptr) == b.as_ref().map(Rc::as_ptr)
}
