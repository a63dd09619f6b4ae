//! The state of a simulated GPU, and the points at which a warp gives up the CPU.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::Weak;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use corosensei::Yielder;
use corosensei::stack::DefaultStack;

use crate::in_flight::{Load, Product, Store, Unit};
use crate::lent::Bounds;
use crate::race::Races;
use crate::race::threads::Accesses;
use crate::spin::Spin;
use crate::tables::Cursor;
use crate::{Failure, Grid, Options};
use gpu_executor_abi::control;

pub const STACK_BYTES: usize = 4 << 20;

/// Why a warp gave up the CPU.
pub enum Pause {
    /// It could go on.
    Switch,
    /// It found nothing to do.
    Idle,
    Exit,
}

pub struct Machine {
    pub random: fastrand::Rng,
    /// One in this many switch points switches.
    pub switch_odds: u32,
    pub grid: Grid,
    pub options: Options,
    /// Simulated time, in nanoseconds.
    pub now: u64,
    /// The blocks that are resident.
    pub blocks: Vec<Block>,
    /// The running warp, as indices into `blocks` and its `warps`.
    pub current: (usize, usize),
    /// Counts the changes that a waiting warp could be waiting for.
    pub changes: u64,
    pub loads: Vec<Load>,
    pub races: Option<Races>,
    /// What the checks of a plain kernel's threads have found.
    pub failure: Option<Failure>,
    /// Those of such threads that have ended.
    pub spare_stacks: Vec<DefaultStack>,
    pub spin: Spin,
    /// How many warps a deadline must not end just now.
    pub protected: u32,
    /// The kernel's way out.
    pub leave: fn(),
    pub(crate) bounds: Bounds,
}

pub struct Block {
    pub index: u32,
    pub shared: Vec<u8>,
    /// In a plain kernel, for each of those bytes.
    pub accesses: Vec<Accesses>,
    pub warps: Vec<Warp>,
    /// The block's barrier, then one for each warpgroup.
    pub barriers: [Barrier; 9],
}

#[derive(Default)]
pub struct Warp {
    pub yielder: Option<*const Yielder<(), Pause>>,
    /// Whether this round of a wait looked at something outside the kernel.
    pub outside: bool,
    /// The earliest time that it was too early for.
    pub alarm: Option<u64>,
    /// In a plain kernel, the thread of the block that is running.
    pub thread: Option<u32>,
    /// The barrier that it has just come to.
    pub barrier: Option<&'static Location<'static>>,
    /// The buffers to which threads have taken references, by thread and address.
    pub exposed: BTreeMap<(Option<u32>, u64), Weak<()>>,
    pub cursor: Cursor,
    /// How often it has come to the barrier of its pair of blocks.
    pub meetings: u32,
    pub has_ended: bool,
    /// Copies by its lanes that nothing waits for yet.
    pub units: Vec<Unit>,
    /// Stores that have not yet read shared memory.
    pub stores: Batches<Store>,
    /// Stores that have read it, with the bytes that they have yet to write.
    pub writes: Vec<(Store, Vec<u8>)>,
    pub products: Batches<Product>,
}

impl Warp {
    /// Whether a reference to global memory may still exist that this thread has taken, or with `None` any.
    pub fn exposes(&self, thread: Option<u32>) -> bool {
        let range = (thread, 0)..=(thread.or(Some(u32::MAX)), u64::MAX);
        self.exposed.range(range).any(|(_, exposure)| exposure.strong_count() > 0)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Barrier {
    pub arrived: usize,
    pub dissent: bool,
    pub generation: u64,
    /// Whether nobody dissented in the last generation.
    pub outcome: bool,
}

/// Operations in flight, which are committed and waited for in batches.
pub struct Batches<T> {
    pub open: Vec<T>,
    committed: VecDeque<Vec<T>>,
}

impl<T> Default for Batches<T> {
    fn default() -> Self {
        Self { open: Vec::new(), committed: VecDeque::new() }
    }
}

impl<T> Batches<T> {
    pub fn commit(&mut self) {
        self.committed.push_back(std::mem::take(&mut self.open));
    }

    /// Removes the operations of all but the last `pending` batches.
    pub fn take_older(&mut self, pending: usize) -> Vec<T> {
        let count = self.committed.len().saturating_sub(pending);
        self.committed.drain(..count).flatten().collect()
    }
}

impl Machine {
    #[inline]
    pub fn block(&mut self) -> &mut Block {
        &mut self.blocks[self.current.0]
    }

    pub fn warp(&mut self) -> &mut Warp {
        &mut self.blocks[self.current.0].warps[self.current.1]
    }

    /// Whether the host's deadline has passed.
    pub fn is_overdue(&self) -> bool {
        let flag = self.grid.control + u64::from(control::ABORT) * 4;
        // SAFETY: the control record outlives its kernel, and is only accessed atomically.
        self.grid.control != 0
            && unsafe { AtomicU32::from_ptr(flag as *mut u32) }.load(Relaxed) >= control::OVERDUE
    }

    /// Tells the race checks what the current warp does, if they are on. They ignore a warp that unwinds.
    #[inline(always)]
    pub fn check<T>(&mut self, f: impl FnOnce(&mut Races) -> T) -> Option<T> {
        let races = self.races.as_mut()?;
        if std::thread::panicking() {
            return None;
        }
        races.current = self.current;
        Some(f(races))
    }
}

std::thread_local! {
    /// Every instruction of every lane goes through this, so it has no destructor, which would cost each a check.
    static MACHINE: Cell<Option<NonNull<RefCell<Machine>>>> = const { Cell::new(None) };
}

/// Runs `f` with `machine` as this thread's.
pub fn install<T>(machine: Machine, f: impl FnOnce() -> T) -> T {
    struct Restore(Option<NonNull<RefCell<Machine>>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            MACHINE.set(self.0);
        }
    }
    let machine = RefCell::new(machine);
    let _restore = Restore(MACHINE.replace(Some(NonNull::from(&machine))));
    f()
}

pub fn is_installed() -> bool {
    MACHINE.get().is_some()
}

#[inline(always)]
pub fn with<T>(f: impl FnOnce(&mut Machine) -> T) -> T {
    let machine = MACHINE.get().expect("device code ran outside a kernel");
    // SAFETY: it is set only while `install` holds the machine.
    f(&mut unsafe { machine.as_ref() }.borrow_mut())
}

/// Makes a change that other warps can see. They may run just before it.
pub fn change<T>(f: impl FnOnce(&mut Machine) -> T) -> T {
    maybe_switch();
    with(|machine| {
        machine.changes += 1;
        f(machine)
    })
}

pub fn maybe_switch() {
    if with(|machine| machine.random.u32(..machine.switch_odds) == 0) {
        pause(Pause::Switch);
    }
}

pub fn pause(why: Pause) {
    // Destructors run instructions while a warp unwinds, and an unwinding stack must not be left.
    if std::thread::panicking() {
        return;
    }
    let yielder = with(|machine| machine.warp().yielder).expect("a running warp has a yielder");
    // SAFETY: the yielder lies on the stack of the current warp's coroutine, which is running this code.
    unsafe { &*yielder }.suspend(why);
    // In a plain kernel, other threads have had theirs there.
    with(|machine| machine.warp().yielder = Some(yielder));
}

/// Runs `f` with the partner as the current block.
pub fn in_partner(machine: &mut Machine, f: impl FnOnce(&mut Machine)) {
    if std::thread::panicking() {
        return;
    }
    let has_ended = machine.blocks[machine.current.0 ^ 1].warps.iter().all(|warp| warp.has_ended);
    assert!(!has_ended, "a block reached into its partner after that had ended");
    machine.current.0 ^= 1;
    f(machine);
    machine.current.0 ^= 1;
}
