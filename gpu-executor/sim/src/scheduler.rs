//! Runs a grid: picks which warp goes next and when a copy lands, and notices when none can.

use std::rc::Rc;
use std::time::{Duration, Instant};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use gpu_executor_abi::parts::Part;
use gpu_executor_abi::{control, log};

use crate::instructions::copy;
use crate::lent::Bounds;
use crate::machine::{self, Block, Machine, Pause, STACK_BYTES};
use crate::panic::{self, Caught};
use crate::race::Races;
use crate::spin::Spin;
use crate::{Failure, Grid, Options, WarpState, probe};

/// The simulated time that a warp takes from one switch to the next.
const STEP_NS: u64 = 20;
/// Under half of the seeds, one switch in so many holds its warp up, for up to this many steps. With turns that are
/// only random, a warp would hardly ever stand still between two instructions while another does much.
const STALL: (u32, u64) = (32, 256);

/// Where warps are not shuffled, one that spins must still let the others run.
const STEADY_ODDS: u32 = 1024;

struct Thread {
    coroutine: Coroutine<(), Pause, Result<(), Caught>>,
    place: (usize, usize),
    /// The count of changes when this warp was last idle.
    seen: u64,
    /// Set once it has looked, in a whole round, at all that there was to see.
    parked: bool,
    outside: bool,
    alarm: u64,
    /// Until then it runs only if no other can.
    stalled: u64,
}

/// Runs `entry` on every warp of the grid, on this thread. `parts` name its shared memory.
pub fn run(grid: Grid, options: Options, parts: &[Part], entry: impl Fn() + 'static) -> Result<(), Failure> {
    let (mut random, resident) = (fastrand::Rng::with_seed(options.seed), options.resident);
    // SAFETY: a control record holds the address of the log.
    let log = unsafe { (grid.control as *const [u64; 2]).as_ref() }
        .map_or(0, |pairs| pairs[control::LOG as usize / 2]);
    let (switch_odds, landing_odds, stalls) = match options.shuffles {
        true => (1 << random.u32(0..6), 1 << random.u32(0..8), random.bool()),
        false => (STEADY_ODDS, 0, false),
    };
    let machine = Machine {
        random,
        switch_odds,
        grid,
        races: options.checks.then(|| Races::new(log..log + u64::from(log::LEN) * 4)),
        failure: None,
        spare_stacks: Vec::new(),
        spin: Spin::new(),
        protected: 0,
        leave: || (),
        bounds: Bounds::default(),
        options,
        now: 0,
        blocks: Vec::new(),
        current: (0, 0),
        changes: 1,
        loads: Vec::new(),
    };
    machine::install(machine, || {
        let mut scheduler =
            Scheduler { grid, entry: Rc::new(entry), threads: Vec::new(), started: 0, earlier: None, stalls };
        let result = scheduler.run(resident, landing_odds);
        let result = machine::with(|machine| machine.failure.take()).map_or(result, Err);
        // Whatever else went wrong may have followed from it.
        let race = machine::with(|machine| machine.races.as_mut().and_then(|races| races.found.take()));
        while let Some(thread) = scheduler.threads.pop() {
            discard(thread);
        }
        let mut warps = machine::with(|machine| std::mem::take(&mut machine.blocks))
            .into_iter()
            .flat_map(|block| block.warps);
        if warps.any(|warp| warp.exposes(None)) {
            return Err(Failure::Leaked);
        }
        race.map_or(result, |race| Err(Failure::Race(race.describe(parts))))
    })
}

/// Unwinds a warp that has not returned. Its destructors run instructions, so it must be current.
fn discard(thread: Thread) {
    machine::with(|machine| machine.current = thread.place);
    drop(thread);
}

struct Scheduler {
    grid: Grid,
    entry: Rc<dyn Fn()>,
    threads: Vec<Thread>,
    started: u32,
    stalls: bool,
    /// The tables as they were when a spin became long.
    earlier: Option<Vec<WarpState>>,
}

impl Scheduler {
    /// With no `landing_odds`, copies land at the next switch.
    fn run(&mut self, resident: u32, landing_odds: u32) -> Result<(), Failure> {
        let resident = if self.grid.paired { resident.max(2) & !1 } else { resident };
        for place in 0..self.grid.block_count().min(resident) {
            self.start_block(place as usize)?;
        }
        while !self.threads.is_empty() && !Self::must_stop() {
            self.refuse_endless_spin()?;
            let next = machine::with(|machine| {
                if landing_odds == 0 {
                    while copy::land_one(machine) {}
                } else if machine.random.u32(..landing_odds) == 0 {
                    copy::land_one(machine);
                }
                machine.now += STEP_NS;
                let count = self.threads.len();
                let first = machine.random.usize(..count);
                // Now and then a warp that waits for the host looks again, however busy the others are.
                let look_outside = machine.random.u32(..16) == 0;
                let mut ready = (first..count).chain(0..first).filter(|&index| {
                    let thread = &self.threads[index];
                    !thread.parked
                        || thread.seen != machine.changes
                        || thread.alarm <= machine.now
                        || (thread.outside && look_outside)
                });
                let any = ready.next()?;
                [any]
                    .into_iter()
                    .chain(ready)
                    .find(|&index| self.threads[index].stalled <= machine.now)
                    .or(Some(any))
            });
            match next {
                Some(index) => self.resume(index)?,
                None => self.wait()?,
            }
        }
        Ok(())
    }

    /// Whether a race has been found, or the host's deadline has passed.
    fn must_stop() -> bool {
        machine::with(|machine| {
            (machine.is_overdue() && machine.protected == 0)
                || machine.failure.is_some()
                || machine.races.as_ref().is_some_and(|races| races.found.is_some())
        })
    }

    /// Warps that only spin count as waiting, so time leaps for those that sleep.
    fn refuse_endless_spin(&mut self) -> Result<(), Failure> {
        machine::with(|machine| {
            if !machine.spin.is_long() || !machine.options.checks {
                self.earlier = None;
            } else if self.earlier.is_none() {
                self.earlier = Some(machine.options.tables.snapshot());
            } else if machine.spin.is_endless() {
                let alarms = self.threads.iter().map(|thread| thread.alarm).chain(machine.spin.alarm);
                let alarm = alarms.filter(|at| (machine.now..u64::MAX).contains(at)).min();
                machine.now =
                    alarm.ok_or_else(|| Failure::Spinning(self.earlier.take().unwrap_or_default()))?;
                machine.spin.progress();
            }
            Ok(())
        })
    }

    fn start_block(&mut self, place: usize) -> Result<(), Failure> {
        let block = Block {
            index: self.started,
            // Shared memory starts dirty. These bytes are a NaN in every float format.
            shared: vec![0xff; self.grid.shared_bytes as usize],
            accesses: Vec::new(),
            warps: (0..self.grid.warps).map(|_| Default::default()).collect(),
            barriers: Default::default(),
        };
        machine::with(|machine| {
            match machine.blocks.get_mut(place) {
                Some(old) => *old = block,
                None => machine.blocks.push(block),
            }
            machine.current = (place, 0);
            machine.check(|races| races.start_block(self.started, self.grid.warps, self.grid.shared_bytes));
        });
        self.started += 1;
        for warp in 0..self.grid.warps as usize {
            let stack = DefaultStack::new(STACK_BYTES)
                .map_err(|error| Failure::Other(format!("no stack for a simulated warp: {error}")))?;
            let entry = self.entry.clone();
            let coroutine = Coroutine::with_stack(stack, move |yielder, ()| {
                machine::with(|machine| {
                    machine.warp().yielder = Some(yielder);
                    probe::begin(machine);
                });
                panic::catch(&*entry)
            });
            self.threads.push(Thread {
                coroutine,
                place: (place, warp),
                seen: 0,
                parked: false,
                outside: false,
                alarm: u64::MAX,
                stalled: 0,
            });
        }
        Ok(())
    }

    fn resume(&mut self, index: usize) -> Result<(), Failure> {
        let thread = &mut self.threads[index];
        machine::with(|machine| machine.current = thread.place);
        thread.parked = false;
        match thread.coroutine.resume(()) {
            CoroutineResult::Yield(Pause::Switch) => {
                machine::with(|machine| {
                    if self.stalls && machine.random.u32(..STALL.0) == 0 {
                        thread.stalled = machine.now + machine.random.u64(..STALL.1) * STEP_NS;
                    }
                });
                Ok(())
            }
            CoroutineResult::Yield(Pause::Idle) => {
                machine::with(|machine| {
                    thread.parked = thread.seen == machine.changes;
                    thread.seen = machine.changes;
                    thread.outside = std::mem::take(&mut machine.warp().outside);
                    thread.alarm = machine.warp().alarm.take().unwrap_or(u64::MAX);
                });
                Ok(())
            }
            CoroutineResult::Yield(Pause::Exit) | CoroutineResult::Return(Ok(())) => self.retire(index),
            CoroutineResult::Return(Err(Caught { file, line, message })) => {
                let (block, warp) = Self::name(thread);
                let warp = machine::with(|machine| machine.warp().thread).map_or(warp, |thread| thread / 32);
                Err(Failure::Panic { file, line, message, block, warp })
            }
        }
    }

    fn retire(&mut self, index: usize) -> Result<(), Failure> {
        let thread = self.threads.swap_remove(index);
        let (place, (block, _)) = (thread.place.0, Self::name(&thread));
        machine::with(|machine| {
            probe::end(machine);
            machine.warp().has_ended = true;
            machine.changes += u64::from(self.grid.paired);
            machine.spin.progress();
        });
        discard(thread);
        if self.threads.iter().any(|thread| thread.place.0 == place) {
            return Ok(());
        }
        if machine::with(|machine| machine.loads.iter().any(|load| load.block == place)) {
            return Err(Failure::Other(format!("block {block} ended with a copy still writing to it")));
        }
        let places = if self.grid.paired { place & !1..=place | 1 } else { place..=place };
        let are_free = self.threads.iter().all(|thread| !places.contains(&thread.place.0));
        if are_free && self.started < self.grid.block_count() {
            places.into_iter().try_for_each(|place| self.start_block(place))?;
        }
        Ok(())
    }

    /// No warp can go on until a copy lands, time passes, or something outside the kernel changes.
    fn wait(&mut self) -> Result<(), Failure> {
        if machine::with(copy::land_one) {
            return Ok(());
        }
        if self.threads.iter().all(|thread| !thread.outside) {
            let alarm = self.threads.iter().map(|thread| thread.alarm).min().filter(|&at| at < u64::MAX);
            if let Some(alarm) = alarm {
                machine::with(|machine| machine.now = machine.now.max(alarm));
                return Ok(());
            }
            return Err(Failure::Deadlock);
        }
        // The host lives in real time, so simulated time must not leap.
        let start = Instant::now();
        std::thread::sleep(Duration::from_micros(1));
        machine::with(|machine| machine.now += start.elapsed().as_nanos() as u64);
        for thread in &mut self.threads {
            thread.parked &= !thread.outside;
        }
        Ok(())
    }

    fn name(thread: &Thread) -> (u32, u32) {
        (machine::with(|machine| machine.blocks[thread.place.0].index), thread.place.1 as u32)
    }
}
