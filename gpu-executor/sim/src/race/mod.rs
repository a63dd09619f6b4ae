//! Finds accesses that the instructions between them do not order.
//!
//! It follows the memory model and not the run: two accesses race even if the seed has them come in a harmless
//! order. Each warp has a vector clock, which it releases into barriers and words and acquires from them. Each cell
//! of memory has a history. A copy's write conflicts with everything until it lands, and is then released into its
//! barrier. A read by TMA or tensor cores lasts from its issue until its warp has waited for it.
//!
//! The host is one more thing to release into: a request comes after every earlier answer.

mod clock;
mod history;
mod report;
pub mod threads;

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

pub use clock::Space;
use clock::{COPIERS, Clock};
pub use history::Use;
use history::{Access, Fault, History, Stamp, Steps};
pub use report::Race;

use gpu_executor_abi::probe::{Kind, Record};

/// The bytes of a cell, which is the least that two warps write side by side.
const SHARED_CELL: u64 = 4;
const GLOBAL_CELL: u64 = 2;
const PAGE: u64 = 4096;

/// What a block's warps release into and acquire from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    /// A word of shared memory, or what has arrived at the barrier there.
    Word(u32),
    /// What had arrived when its last phase ended.
    Phase(u32),
    /// The same two for the barriers between warps, by their number.
    Arriving(usize),
    Passed(usize),
    /// All that has come to the barrier of a cluster.
    Pair,
}

/// An operation that goes on in the background, as of its issue.
#[derive(Clone)]
pub struct Issue(Rc<(Stamp, Clock)>);

pub struct Races {
    /// The running warp, as in the machine.
    pub current: (usize, usize),
    /// The first that was found.
    pub found: Option<Box<Race>>,
    blocks: Vec<Block>,
    /// Global memory has histories only where the kernel has written, or used atomics. Most of the rest is input.
    pages: BTreeMap<u64, Vec<History>>,
    released: BTreeMap<u64, Clock>,
    host: Clock,
    /// The log, which is ordered through the host.
    unchecked: Range<u64>,
}

struct Block {
    index: u32,
    cells: Vec<History>,
    gates: BTreeMap<Gate, Clock>,
    warps: Vec<Warp>,
    /// How many copies have landed.
    landings: u32,
}

#[derive(Default)]
struct Warp {
    clock: Clock,
    steps: Steps,
    /// What its last `fence` has its next atomic operation release.
    fence: Option<Clock>,
    /// The `Start` of each task, and of the running one.
    tasks: BTreeMap<u32, Record>,
    task: Record,
    site: Record,
}

impl Races {
    pub fn new(unchecked: Range<u64>) -> Self {
        let (pages, released, host) = Default::default();
        Self { current: (0, 0), found: None, blocks: Vec::new(), pages, released, host, unchecked }
    }

    /// A block starts at the current place.
    pub fn start_block(&mut self, index: u32, warps: u32, shared_bytes: u32) {
        let mut warps: Vec<Warp> = (0..warps).map(|_| Warp::default()).collect();
        warps.iter_mut().enumerate().for_each(|(number, warp)| warp.clock.tick(number));
        let cells = vec![None; u64::from(shared_bytes).div_ceil(SHARED_CELL) as usize];
        let block = Block { index, cells, gates: BTreeMap::new(), warps, landings: 0 };
        match self.blocks.get_mut(self.current.0) {
            Some(old) => *old = block,
            None => self.blocks.push(block),
        }
    }

    /// Learns from a probe which task runs, and where.
    pub fn note(&mut self, record: Record) {
        let warp = self.warp();
        match record.kind() {
            Kind::Start => _ = warp.tasks.insert(record.value, record),
            Kind::Resume => match warp.tasks.get(&record.value) {
                Some(task) if *task != warp.task => (warp.task, warp.site) = (*task, Record::default()),
                _ => return,
            },
            _ if record.line() > 0 && record != warp.site => warp.site = record,
            _ => return,
        }
        warp.steps.forget();
    }

    /// The running warp accesses these bytes. With `is_repeat`, it writes what they hold already.
    #[inline]
    pub fn access(&mut self, space: Space, bytes: Range<u64>, what: Use, is_repeat: bool) {
        // Lanes come one by one, and nearly all go the way of the one before.
        let Block { cells, warps, .. } = &mut self.blocks[self.current.0];
        let steps = &warps[self.current.1].steps;
        let is_done = match space {
            Space::Shared => (cells.get_mut(cells_of(bytes.clone(), SHARED_CELL))).is_some_and(|cells| {
                what != Use::Copying && cells.iter_mut().all(|cell| steps.repeat(cell, (what, space)))
            }),
            Space::Global => what == Use::Read && !self.pages.contains_key(&(bytes.start / PAGE * PAGE)),
        };
        if !is_done {
            self.check(space, bytes, what, is_repeat);
        }
    }

    fn check(&mut self, space: Space, bytes: Range<u64>, what: Use, is_repeat: bool) {
        let (stamp, Self { blocks, pages, unchecked, current, .. }) = (self.stamp(what), &mut *self);
        let Block { cells, warps, .. } = &mut blocks[current.0];
        let Warp { clock, steps, .. } = &mut warps[current.1];
        let access = Access { stamp, space, clock, is_repeat };
        let checked = Memory { cells, pages, unchecked }.check(bytes, &access, steps);
        self.found = self.found.take().or(checked.err());
    }

    /// A word of shared memory is read that only atomic operations change, or is about to be changed by one.
    pub fn expect_written(&mut self, address: u32) {
        if self.blocks[self.current.0].cells.get(address as usize / 4).is_none_or(Option::is_none) {
            self.access(Space::Shared, address.into()..u64::from(address) + 4, Use::Peek, false);
        }
    }

    pub fn issue(&mut self) -> Issue {
        Issue(Rc::new((self.stamp(Use::Copied), self.warp().clock.clone())))
    }

    /// TMA or the tensor cores have read these runs of bytes, at any time from the issue until now.
    pub fn fetch(&mut self, issue: &Issue, space: Space, runs: impl Iterator<Item = Range<u64>>) {
        let (issued, clock) = &*issue.0;
        let stamp = Stamp { what: Use::Fetch, time: self.stamp(Use::Fetch).time, ..*issued };
        let (access, mut steps) = (Access { stamp, space, clock, is_repeat: false }, Steps::default());
        let mut memory = self.memory();
        let checked = { runs }.try_for_each(|bytes| memory.check(bytes, &access, &mut steps));
        self.found = self.found.take().or(checked.err());
    }

    /// The copy of `issue` as of its landing, which only those who wait at this barrier come after.
    pub fn deliver(&mut self, issue: &Issue, barrier: u32) -> Issue {
        let Block { index, gates, landings, .. } = &mut self.blocks[self.current.0];
        let agent = 32 + barrier as usize / 16 % COPIERS;
        *landings += 1;
        gates.entry(Gate::Word(barrier)).or_default().set(agent, *landings);
        Issue(Rc::new((Stamp { block: *index, agent, time: *landings, ..issue.0.0 }, Clock::default())))
    }

    /// A copy has written these runs of bytes, as `what`.
    pub fn land(&mut self, issue: &Issue, space: Space, runs: impl Iterator<Item = Range<u64>>, what: Use) {
        let history = Some(Rc::new(vec![Stamp { what, ..issue.0.0 }]));
        let mut memory = self.memory();
        for bytes in runs {
            let _ = memory.each_run(space, bytes, true, |cells, _| {
                cells.fill(history.clone());
                Ok(())
            });
        }
    }

    /// Adds all that the running warp has done or seen to a gate. With `replaces`, that is all the gate then holds.
    pub fn release(&mut self, gate: Gate, replaces: bool) {
        let Block { gates, warps, .. } = &mut self.blocks[self.current.0];
        let (held, clock) = (gates.entry(gate).or_default(), &warps[self.current.1].clock);
        if replaces {
            held.clone_from(clock)
        } else {
            held.join(clock)
        }
        self.tick();
    }

    /// The same for a gate of the other block of its pair.
    pub fn release_to_partner(&mut self, gate: Gate) {
        let clock = self.export();
        let Block { index, gates, .. } = &mut self.blocks[self.current.0 ^ 1];
        gates.entry(gate).or_default().import(&clock, *index);
    }

    /// The running warp starts a copy to these bytes of the other block of its pair.
    pub fn copy_to_partner(&mut self, bytes: Range<u64>) {
        let (stamp, clock) = (self.stamp(Use::Copying), self.warp().clock.clone());
        let access = Access { stamp, space: Space::Shared, clock: &clock, is_repeat: false };
        self.current.0 ^= 1;
        let checked = self.memory().check(bytes, &access, &mut Steps::default());
        self.current.0 ^= 1;
        self.found = self.found.take().or(checked.err());
    }

    pub fn acquire(&mut self, gate: Gate) {
        let Block { gates, warps, .. } = &mut self.blocks[self.current.0];
        gates.get(&gate).into_iter().for_each(|held| warps[self.current.1].clock.join(held));
    }

    /// A barrier's phase ends, or with no `from`, a word is overwritten by a store that releases nothing.
    pub fn pass(&mut self, from: Option<Gate>, to: Gate) {
        let gates = &mut self.blocks[self.current.0].gates;
        match from.and_then(|from| gates.get(&from)).cloned() {
            Some(clock) => gates.insert(to, clock),
            None => gates.remove(&to),
        };
    }

    pub fn fence_proxy(&mut self, space: Space) {
        self.warp().clock.fence(space);
        self.tick();
    }

    pub fn fence(&mut self) {
        self.warp().fence = Some(self.export());
    }

    /// An atomic change of a word of global memory, which releases if a fence came before it. Tells whether it does.
    pub fn release_if_fenced(&mut self, address: u64) -> bool {
        let fence = self.warp().fence.take();
        fence.map(|clock| self.released.entry(address).or_default().join(&clock)).is_some()
    }

    /// A store that releases, to other blocks and to the host.
    pub fn release_global(&mut self, address: u64) {
        let clock = self.export();
        self.host.join(&clock);
        self.released.insert(address, clock);
    }

    /// From a word of global memory, or with none, from the host.
    pub fn acquire_global(&mut self, address: Option<u64>) {
        let Block { index, warps, .. } = &mut self.blocks[self.current.0];
        let held = address.map_or(Some(&self.host), |address| self.released.get(&address));
        held.into_iter().for_each(|held| warps[self.current.1].clock.import(held, *index));
    }

    fn export(&mut self) -> Clock {
        let index = self.blocks[self.current.0].index;
        let clock = self.warp().clock.exported(index);
        self.tick();
        clock
    }

    fn tick(&mut self) {
        let (number, warp) = (self.current.1, self.warp());
        warp.clock.tick(number);
        warp.steps.forget();
    }

    fn warp(&mut self) -> &mut Warp {
        &mut self.blocks[self.current.0].warps[self.current.1]
    }

    fn stamp(&self, what: Use) -> Stamp {
        let (block, warp) = (&self.blocks[self.current.0], self.current.1);
        let Warp { clock, task, site, .. } = &block.warps[warp];
        Stamp {
            what,
            block: block.index,
            warp,
            agent: warp,
            time: clock.time(warp),
            task: *task,
            site: *site,
        }
    }

    fn memory(&mut self) -> Memory<'_> {
        Memory {
            cells: &mut self.blocks[self.current.0].cells,
            pages: &mut self.pages,
            unchecked: &self.unchecked,
        }
    }
}

/// The histories of what one block can reach.
struct Memory<'a> {
    cells: &'a mut [History],
    pages: &'a mut BTreeMap<u64, Vec<History>>,
    unchecked: &'a Range<u64>,
}

impl Memory<'_> {
    fn check(&mut self, bytes: Range<u64>, access: &Access, steps: &mut Steps) -> Result<(), Box<Race>> {
        let Access { stamp, space, .. } = *access;
        let size = if space == Space::Shared { SHARED_CELL } else { GLOBAL_CELL };
        let step = |cells: &mut [History], first: u64| {
            steps.take(cells, access).map_err(|(index, fault)| (first + index as u64 * size, fault))
        };
        self.each_run(space, bytes, stamp.what.writes() || stamp.what == Use::Peek, step)
            .map_err(|(address, fault)| Box::new(Race { fault, access: stamp, space, address }))
    }

    /// Calls `f` with the cells of these bytes, and the address of the first. With `adds`, new pages get histories.
    fn each_run(
        &mut self,
        space: Space,
        Range { mut start, end }: Range<u64>,
        adds: bool,
        mut f: impl FnMut(&mut [History], u64) -> Result<(), (u64, Fault)>,
    ) -> Result<(), (u64, Fault)> {
        if space == Space::Shared {
            return f(
                self.cells.get_mut(cells_of(start..end, SHARED_CELL)).ok_or((start, Fault::OutOfRange))?,
                start,
            );
        }
        while start < end && !self.unchecked.contains(&start) {
            let page = start / PAGE * PAGE;
            if adds {
                self.pages.entry(page).or_insert_with(|| vec![None; (PAGE / GLOBAL_CELL) as usize]);
            }
            if let Some(histories) = self.pages.get_mut(&page) {
                f(&mut histories[cells_of(start - page..PAGE.min(end - page), GLOBAL_CELL)], start)?;
            }
            start = page + PAGE;
        }
        Ok(())
    }
}

#[inline]
fn cells_of(bytes: Range<u64>, size: u64) -> Range<usize> {
    (bytes.start / size) as usize..bytes.end.div_ceil(size) as usize
}
