//! Vector clocks: for each warp, up to when its accesses come before what their owner does next.

use std::collections::BTreeMap;
use std::rc::Rc;

/// After a block's warps come so many agents for its copies, which land in the name of their barrier.
pub const COPIERS: usize = 16;

/// A time for each agent of a block.
#[derive(Clone, Copy)]
struct Times([u32; 32 + COPIERS]);

impl Default for Times {
    fn default() -> Self {
        Self([0; _])
    }
}

fn raise(times: &mut Times, others: &Times) {
    times.0.iter_mut().zip(&others.0).for_each(|(time, other)| *time = (*time).max(*other));
}

/// The times of the owner's block, and of the few others that it has heard of.
#[derive(Clone, Default)]
pub struct Horizon {
    near: Times,
    far: Option<Rc<BTreeMap<u32, Times>>>,
}

impl Horizon {
    /// Whether it has reached this time of an agent. `block` is `None` for the owner's.
    pub fn covers(&self, block: Option<u32>, agent: usize, time: u32) -> bool {
        let times = block.map_or(Some(&self.near), |block| self.far.as_ref()?.get(&block));
        times.is_some_and(|times| times.0[agent] >= time)
    }

    fn join(&mut self, other: &Self) {
        raise(&mut self.near, &other.near);
        let includes = |one: &BTreeMap<u32, Times>, (block, times): (&u32, &Times)| {
            one.get(block).is_some_and(|own| own.0.iter().zip(&times.0).all(|(own, time)| own >= time))
        };
        match (&mut self.far, &other.far) {
            (_, None) => {}
            (Some(own), Some(theirs)) if Rc::ptr_eq(own, theirs) => {}
            (Some(own), Some(theirs)) if !own.iter().all(|entry| includes(theirs, entry)) => {
                for (block, times) in theirs.iter() {
                    if !includes(own, (block, times)) {
                        raise(Rc::make_mut(own).entry(*block).or_default(), times);
                    }
                }
            }
            // Shared, so that the next join of the two is free.
            (own, theirs) => *own = theirs.clone(),
        }
    }

    fn leave(&mut self, block: u32) {
        raise(Rc::make_mut(self.far.get_or_insert_default()).entry(block).or_default(), &self.near);
        self.near = Times::default();
    }

    fn enter(&mut self, block: u32) {
        self.far.iter().filter_map(|far| far.get(&block)).for_each(|times| raise(&mut self.near, times));
    }
}

/// The memory of a proxy fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Shared,
    Global,
}

#[derive(Clone, Default)]
pub struct Clock {
    pub seen: Horizon,
    /// For each space, the part of that which came before a proxy fence.
    fenced: [Horizon; 2],
}

impl Clock {
    pub fn time(&self, warp: usize) -> u32 {
        self.seen.near.0[warp]
    }

    /// Sets the warp's later accesses apart from those that it has just released or fenced.
    pub fn tick(&mut self, warp: usize) {
        self.seen.near.0[warp] += 1;
    }

    pub fn set(&mut self, agent: usize, time: u32) {
        self.seen.near.0[agent] = time;
    }

    pub fn fenced(&self, space: Space) -> &Horizon {
        &self.fenced[space as usize]
    }

    pub fn fence(&mut self, space: Space) {
        self.fenced[space as usize] = self.seen.clone();
    }

    pub fn join(&mut self, other: &Self) {
        self.seen.join(&other.seen);
        self.fenced.iter_mut().zip(&other.fenced).for_each(|(own, theirs)| own.join(theirs));
    }

    /// The same clock in the form that belongs to no block, for a word of global memory.
    pub fn exported(&self, block: u32) -> Self {
        let mut clock = self.clone();
        clock.horizons().for_each(|horizon| horizon.leave(block));
        clock
    }

    /// Joins a clock of that form.
    pub fn import(&mut self, other: &Self, block: u32) {
        self.join(other);
        self.horizons().for_each(|horizon| horizon.enter(block));
    }

    fn horizons(&mut self) -> impl Iterator<Item = &mut Horizon> {
        self.fenced.iter_mut().chain([&mut self.seen])
    }
}
