//! The simulator as a device. Each stream is a thread, and the device's memory is the host's.

use std::alloc::{self, Layout};
use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak, mpsc};
use std::time::{Duration, Instant};

use gpu_executor::abi::Image;
use gpu_executor_abi::{TensorMap, control};
use gpu_executor_sim::{Failure, Options, Tables, WarpState, epoch};

use super::{Command, Driver, Launch, Place, RawStream, Recording, Speeds, Stamp, own};
use crate::report::Inspect;
use crate::sync::{lock, spawn};
use crate::{Cause, Error, Hang, Panic, Result, Simulator};

const ALIGNMENT: usize = 128;
/// New memory is filled with this up to a size, so that a read before a write shows.
const DIRT: (u8, usize) = (0xff, 1 << 20);

const SPINNING: &str =
    "A million looks in a row found nothing new. If that loop does end, set GPU_EXECUTOR_CHECKS=0.";

/// Its streams each have a clone.
#[derive(Clone)]
pub struct Sim {
    settings: Simulator,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    allocated: AtomicU64,
    /// The size of each allocation, by its address.
    allocations: Mutex<BTreeMap<u64, usize>>,
    launches: AtomicU64,
    /// A kernel has kept a reference into the device's memory, so none of that may be freed.
    is_pinned: AtomicBool,
    /// Those of the launches that have a deadline.
    tables: Mutex<Vec<Weak<Tables>>>,
}

impl Sim {
    pub fn new(settings: Simulator) -> Self {
        Self { settings, state: Arc::default() }
    }
}

impl Driver for Sim {
    fn processors(&self) -> u32 {
        self.settings.processors
    }

    fn processor_numbers(&self) -> u32 {
        // A cluster runs even on one SM.
        self.settings.processors.max(2)
    }

    fn is_portable(&self) -> bool {
        self.settings.portable
    }

    fn shared_bytes(&self) -> u32 {
        self.settings.shared_bytes
    }

    fn speeds(&self) -> Speeds {
        Speeds { clock: 1.98e9, bandwidth: 25.4e9 * f64::from(self.processors()), cache_bytes: 0 }
    }

    fn occupancy(&self, _: &Image) -> Result<u32> {
        Ok(1)
    }

    fn stamp(&self) -> Result<Stamp> {
        Ok(Arc::new(OnceLock::<Instant>::new()))
    }

    fn between(&self, start: &Stamp, end: &Stamp) -> Result<Duration> {
        let [start, end] = [start, end].map(|stamp| own::<OnceLock<Instant>>(&**stamp).get().copied());
        Ok(end.zip(start).map_or(Duration::ZERO, |(end, start)| end - start))
    }

    fn stream(&self) -> Result<Box<dyn RawStream>> {
        let (steps, queue) = mpsc::channel();
        let sim = self.clone();
        let stream =
            Stream { steps, device: self.state.clone(), failure: Arc::default(), captured: Mutex::default() };
        let failure = stream.failure.clone();
        spawn("gpu-simulator", move || {
            for step in queue {
                match step {
                    Step::Run(command, number) if failure.get().is_none() => {
                        // SAFETY: the caller of `enqueue` promised it.
                        let _ = unsafe { run(command, &sim, number) }.map_err(|error| failure.set(error));
                    }
                    Step::Run(..) => {}
                    Step::Reach(sender) => {
                        failure.get().into_iter().for_each(|error| _ = sender.send(error.clone()))
                    }
                    Step::Await(reached) => reached.iter().for_each(|error| _ = failure.set(error)),
                }
            }
        })?;
        Ok(Box::new(stream))
    }

    fn allocate(&self, bytes: usize, place: Place) -> Result<u64> {
        let (needed, limit) = (bytes as u64, self.settings.memory_bytes);
        let charge = if place == Place::Device { needed } else { 0 };
        let add = |used: u64| used.checked_add(charge).filter(|&sum| sum <= limit);
        let charged = self.state.allocated.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
        charged.map_err(|used| Error::OutOfMemory { memory: "GPU", needed, free: Some(limit - used) })?;
        // SAFETY: the size is not zero.
        let memory =
            Layout::from_size_align(bytes, ALIGNMENT).map(|layout| unsafe { alloc::alloc_zeroed(layout) });
        let Some(memory) = memory.ok().filter(|memory| !memory.is_null()) else {
            self.state.allocated.fetch_sub(charge, Ordering::Relaxed);
            return Err(Error::OutOfMemory { memory: "host", needed, free: None });
        };
        // SAFETY: the memory is new, and that long.
        unsafe { memory.write_bytes(DIRT.0, bytes.min(DIRT.1)) };
        lock(&self.state.allocations).insert(memory as u64, bytes);
        Ok(memory as u64)
    }

    unsafe fn free(&self, address: u64, bytes: usize, place: Place) {
        if self.state.is_pinned.load(Ordering::Acquire) {
            return;
        }
        if place == Place::Device {
            self.state.allocated.fetch_sub(bytes as u64, Ordering::Relaxed);
        }
        lock(&self.state.allocations).remove(&address);
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(address as *mut u8, Layout::from_size_align_unchecked(bytes, ALIGNMENT)) };
    }

    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { (address as *mut u8).write_bytes(0, bytes) };
        Ok(())
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(self.settings.memory_bytes - self.state.allocated.load(Ordering::Relaxed))
    }

    fn release_unused(&self) -> Result<()> {
        Ok(())
    }

    unsafe fn write_map(&self, to: u64, map: TensorMap) -> Result<()> {
        // SAFETY: the caller's promise, and `MAP_BYTES` are enough.
        unsafe { (to as *mut TensorMap).write(map) };
        Ok(())
    }

    fn load(&self, _: &Image) -> Result<()> {
        Ok(())
    }

    fn enter(&self) -> Result<Box<dyn Any>> {
        Ok(Box::new(()))
    }

    /// A panic stops a whole launch here, so none is left that cannot drain.
    fn trap(&self) {}

    /// Each launch has its own, so any number but zero will do.
    fn tables(&self) -> Result<u64> {
        Ok(1)
    }

    fn inspect(&self) -> &dyn Inspect {
        self
    }
}

impl Inspect for Sim {
    fn snapshot(&self) -> Result<Vec<WarpState>> {
        Ok(lock(&self.state.tables)
            .iter()
            .filter_map(Weak::upgrade)
            .flat_map(|tables| tables.snapshot())
            .collect())
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let from: *const u8 = std::ptr::with_exposed_provenance(address as usize);
        // SAFETY: the caller's promise.
        unsafe { from.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    fn word(&self, address: u64) -> Option<u32> {
        let allocations = lock(&self.state.allocations);
        let (start, bytes) = allocations.range(..=address).next_back()?;
        let is_inside = address.is_multiple_of(4) && address - start + 4 <= *bytes as u64;
        // SAFETY: the lock keeps it allocated, and kernels change a counter atomically.
        is_inside.then(|| unsafe { AtomicU32::from_ptr(address as *mut u32) }.load(Ordering::Relaxed))
    }

    fn clocks(&self) -> Result<(Instant, u64)> {
        let (epoch, now) = (epoch(), Instant::now());
        Ok((now, (now - epoch).as_nanos() as u64))
    }
}

#[allow(clippy::large_enum_variant, reason = "nearly all are the large one")]
enum Step {
    /// With how many kernels the device had been given, which varies the seed.
    Run(Command, u64),
    /// Lets another stream's `Await` end, and passes on a failure.
    Reach(mpsc::Sender<Error>),
    Await(mpsc::Receiver<Error>),
}

struct Stream {
    steps: mpsc::Sender<Step>,
    device: Arc<State>,
    failure: Arc<OnceLock<Error>>,
    captured: Mutex<Option<Vec<Command>>>,
}

impl Stream {
    fn send(&self, step: Step) -> Result<()> {
        self.steps.send(step).map_err(|_| Error::Fault("the simulator has stopped".into()))
    }
}

impl RawStream for Stream {
    unsafe fn enqueue(&self, command: Command) -> Result<()> {
        if let Some(captured) = &mut *lock(&self.captured) {
            captured.push(command);
            return Ok(());
        }
        match command {
            Command::Replay(recording) => {
                // SAFETY: the caller's promise covers all that was recorded.
                own::<Vec<Command>>(&*recording)
                    .iter()
                    .try_for_each(|step| unsafe { self.enqueue(step.clone()) })
            }
            Command::Launch(_) => {
                self.send(Step::Run(command, self.device.launches.fetch_add(1, Ordering::Relaxed)))
            }
            _ => self.send(Step::Run(command, 0)),
        }
    }

    fn follow(&self, other: &dyn RawStream) -> Result<()> {
        let (sender, receiver) = mpsc::channel();
        own::<Self>(other).send(Step::Reach(sender))?;
        self.send(Step::Await(receiver))
    }

    fn failure(&self) -> Option<Error> {
        self.failure.get().cloned()
    }

    fn begin_capture(&self) -> Result<()> {
        *lock(&self.captured) = Some(Vec::new());
        Ok(())
    }

    fn end_capture(&self) -> Result<Recording> {
        Ok(Arc::new(lock(&self.captured).take().unwrap_or_default()))
    }

    fn handle(&self) -> Option<usize> {
        None
    }
}

/// # Safety
///
/// As for [`RawStream::enqueue`].
unsafe fn run(command: Command, sim: &Sim, number: u64) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match command {
            Command::Fill { address, count, size, bits } if bits == 0 || size == 1 => {
                (address as *mut u8).write_bytes(bits as u8, count * size)
            }
            Command::Fill { address, count, size, bits } => {
                let bytes = std::slice::from_raw_parts_mut(address as *mut u8, count * size);
                bytes
                    .chunks_exact_mut(size)
                    .for_each(|value| value.copy_from_slice(&bits.to_le_bytes()[..size]));
            }
            Command::Copy { to, from, bytes } => (to as *mut u8).copy_from(from as *const u8, bytes),
            Command::Launch(kernel) => return launch(kernel, sim, number),
            Command::Stamp(stamp) => _ = own::<OnceLock<Instant>>(&*stamp).set(Instant::now()),
            Command::Replay(_) => unreachable!("a stream unpacks it"),
            Command::Signal { address, value } => {
                AtomicU64::from_ptr(address as *mut u64).store(value, Ordering::Release)
            }
        }
    }
    Ok(())
}

/// # Safety
///
/// As for [`RawStream::enqueue`].
unsafe fn launch(
    Launch { image, shape, words, control, lent, .. }: Launch,
    sim: &Sim,
    number: u64,
) -> Result<()> {
    let (kernel, Simulator { seed, processors, checks, shuffles, portable, .. }) = (image.name, sim.settings);
    let tables = Arc::new(Tables::default());
    if image.probes.tables != 0 {
        let mut running = lock(&sim.state.tables);
        running.retain(|tables| tables.strong_count() > 0);
        running.push(Arc::downgrade(&tables));
    }
    let options = Options {
        seed: seed.wrapping_add(number << 32),
        resident: processors,
        checks,
        shuffles,
        portable,
        tables: tables.clone(),
        lent: lent.unwrap_or_default(),
    };
    let deadlock = |earlier: Option<Vec<WarpState>>| {
        let (last, kernels) = (tables.snapshot(), vec![image; image.probes.kernel as usize + 1]);
        let snapshots = [earlier.as_deref().unwrap_or(&last), &last];
        // SAFETY: the tables are this launch's.
        let mut hang =
            unsafe { Hang::new(kernel, Cause::Deadlock(seed)).with_tasks(&kernels, snapshots, sim) };
        hang.notes.extend(earlier.map(|_| SPINNING.into()));
        Error::Hang(Arc::new(hang))
    };
    // SAFETY: the caller's promise.
    let Err(failure) = (unsafe { image.simulate(words, shape, options) }) else { return Ok(()) };
    Err(match failure {
        Failure::Leaked => {
            sim.state.is_pinned.store(true, Ordering::Release);
            Error::Fault(format!(
                "a thread of `{kernel}` wrote to an output and never dropped it, so a reference could outlive the buffer"
            ))
        }
        // A warp that leaves must still wait for its block's copies.
        Failure::Other(reason) if control.abort_level() <= control::END_WAITS => {
            Error::Fault(format!("in `{kernel}` (GPU_EXECUTOR_SEED={seed} replays this): {reason}"))
        }
        Failure::Panic { file, line, message, block, warp } => {
            let panic = Panic { file, line, block, warp, message, seed: Some(seed) };
            control.abort(control::END_WAITS, &Error::Panic(panic));
            return Ok(());
        }
        // An aborted kernel stops in the middle, of which the simulator may well complain.
        Failure::Other(_) => return Ok(()),
        _ if control.abort_level() != 0 => return Ok(()),
        Failure::Deadlock => deadlock(None),
        Failure::Spinning(earlier) => deadlock(Some(earlier)),
        Failure::Race(report) => Error::Race { kernel, seed, report },
    })
}
