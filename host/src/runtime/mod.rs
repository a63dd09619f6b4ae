//! Keeps track of what a device is doing, and owns all that it may still touch.
//!
//! | Who | Does | May block in the driver |
//! |---|---|---|
//! | A future | Gives work to a stream under the [`Order`], or a request to a ring, and looks for its end | Yes, but not for a request to a kernel that is present |
//! | The reactor | Wakes futures that stopped looking, frees what is finished with, and finds faults | Yes |
//! | A resident kernel's keeper | Tells it when to leave, and takes its items until it has | Never, so every such block ends |
//! | The watchdog | Ends kernels that have passed the deadline | Never |

mod allocation;
mod control;
mod exit;
mod order;
mod reactor;
mod stream;
mod tally;
mod wait;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

pub use allocation::{Access, Allocation};
use control::Control;
pub use exit::watch_for_exit;
pub use order::{Issue, Order, Work, issue};
use reactor::Reactor;
pub use reactor::{RELAXED, URGENT};
pub use stream::{Mark, StreamState};
pub use tally::{Counted, Tally};
pub use wait::End;

use crate::debug::Debugger;
use crate::driver::{Driver, Heap, Place};
use crate::resident::Service;
use crate::sync::{lock, spawn};
use crate::{Error, Result};

/// How many streams take turns at the operations that are given none.
const STREAMS: usize = 4;
/// How long the reactor outlasts the last work, so that the next need not wake it.
const LINGER: Duration = Duration::from_millis(20);
/// How much dropped mapped memory an idle device keeps for the next transfers.
const SPARE_BYTES: usize = 64 << 20;

pub struct Runtime {
    pub heap: Arc<Heap>,
    pub control: Control,
    pub debugger: Debugger,
    /// Once set, everything fails with it.
    fault: OnceLock<Error>,
    order: Mutex<Order>,
    own_streams: (Vec<Arc<StreamState>>, AtomicUsize),
    streams: Mutex<Vec<Arc<StreamState>>>,
    services: Mutex<Vec<Arc<Service>>>,
    reactor: Arc<Reactor<Arc<Runtime>>>,
}

impl Runtime {
    pub fn new(driver: Box<dyn Driver>) -> Result<Arc<Self>> {
        let (heap, reactor) = (Heap::new(driver), Arc::new(Reactor::new()));
        let streams = (0..STREAMS).map(|_| StreamState::new(&heap)).collect::<Result<Vec<_>>>()?;
        let runtime = Arc::new(Self {
            control: Control::new(&heap)?,
            debugger: Debugger::default(),
            heap,
            fault: OnceLock::new(),
            order: Mutex::default(),
            own_streams: (streams.clone(), AtomicUsize::new(0)),
            streams: Mutex::new(streams),
            services: Mutex::default(),
            reactor: reactor.clone(),
        });
        let mut times = (Instant::now(), Instant::now());
        spawn("gpu-reactor", move || reactor.run(|runtime, poked| runtime.round(poked, &mut times)))?;
        Ok(runtime)
    }

    pub fn order(&self) -> MutexGuard<'_, Order> {
        lock(&self.order)
    }

    pub fn healthy(&self) -> Result<()> {
        self.fault.get().cloned().map_or(Ok(()), Err)
    }

    /// After a trap every driver call fails. Gives the cause instead of that symptom.
    pub fn explain(&self, error: Error) -> Error {
        // Any stream tells of it, but asking one that another library captures on would spoil that.
        self.look_for_fault(&self.own_streams.0[0]);
        self.fault.get().cloned().unwrap_or(error)
    }

    pub fn stream(&self) -> Result<Arc<StreamState>> {
        let stream = StreamState::new(&self.heap).map_err(|error| self.explain(error))?;
        lock(&self.streams).push(stream.clone());
        Ok(stream)
    }

    pub fn next_stream(&self) -> Arc<StreamState> {
        let (streams, turn) = &self.own_streams;
        streams[turn.fetch_add(1, Ordering::Relaxed) % STREAMS].clone()
    }

    pub fn add_service(&self, service: Arc<Service>) {
        lock(&self.services).push(service);
    }

    /// The memory holds anything.
    pub fn allocate(&self, bytes: usize, place: Place) -> Result<Arc<Allocation>> {
        self.healthy()?;
        let memory = self.heap.allocate(bytes, place).or_else(|_| {
            self.retire();
            self.heap.allocate(bytes, place)
        });
        Ok(Allocation::new(memory.map_err(|error| self.explain(error))?))
    }

    /// Sees to it that `mark` is seen when it is reached.
    pub fn signal(self: &Arc<Self>, mark: &Mark) -> Result<()> {
        if mark.is_signalled() { Ok(()) } else { self.order().signal(self, &mark.stream) }
    }

    /// Has the reactor look at new work. With `hurry`, somebody is waiting for that.
    pub fn poke(self: &Arc<Self>, hurry: bool) {
        self.reactor.poke(self, hurry);
    }

    /// Makes a driver call that waits for every kernel. Resident ones leave, and stay away meanwhile.
    pub fn alone<T>(&self, call: impl FnOnce() -> T) -> T {
        let mut order = self.order();
        order.dismiss_all();
        call()
    }

    /// Ends every kernel that has been launched, as soon as it waits for anything. Its work fails with `error`.
    pub fn abort_as(&self, error: Error) {
        self.streams().iter().for_each(StreamState::note_abort);
        self.control.abort(error);
        self.services().iter().for_each(|service| service.dismiss());
    }

    /// Fails everything with `error`, though a kernel runs on. That keeps its memory.
    pub fn give_up(&self, error: Error) {
        self.fault.get_or_init(|| error);
        self.control.trap();
    }

    /// Lets go of all the memory that the device has finished with.
    pub fn retire(&self) {
        self.streams().iter().for_each(|stream| stream.retire());
        self.services().iter().for_each(|service| service.settle(self));
    }

    pub fn services(&self) -> Vec<Arc<Service>> {
        lock(&self.services).clone()
    }

    fn streams(&self) -> Vec<Arc<StreamState>> {
        lock(&self.streams).clone()
    }

    fn look_for_fault(&self, stream: &StreamState) {
        if let Some(error) = stream.raw.failure() {
            self.control.drain_log();
            self.fault.get_or_init(|| self.control.panic().map_or(error, Error::Panic));
            // On the simulator the other streams are still running.
            self.abort_as(Error::Aborted);
            stream.stop();
        }
    }

    /// The reactor's work. `times` are when it last had any, and when it last asked the driver about faults.
    fn round(&self, poked: bool, times: &mut (Instant, Instant)) -> Option<Duration> {
        let Some(_permit) = exit::permit() else { return Some(LINGER) };
        let (now, services) = (Instant::now(), self.services());
        let busy: Vec<_> = self.streams().into_iter().filter(|stream| stream.is_busy()).collect();
        // Asking takes the driver microseconds, and holds up launches.
        if now - times.1 >= RELAXED {
            busy.iter().for_each(|stream| self.look_for_fault(stream));
            times.1 = now;
        }
        self.control.drain_log();
        self.retire();

        let stays = services.iter().filter(|service| service.stream().is_busy()).count();
        if poked || busy.len() > stays {
            times.0 = now;
        }
        let pauses = services.iter().filter_map(|service| service.tend());
        let pause = pauses.chain((now - times.0 < LINGER).then_some(RELAXED)).min();
        drop((busy, services));
        self.forget_unused(pause.is_none());
        pause
    }

    fn forget_unused(&self, is_idle: bool) {
        // The free waits for every kernel, and a kernel may wait for the reactor. So none may be running.
        if let Ok(mut order) = self.order.try_lock()
            && order.forget_ended()
            && is_idle
            && self.heap.spare_bytes() > SPARE_BYTES
        {
            self.heap.free_spare();
        }
        // Dropping these calls the driver, so it comes after the locks.
        let services: Vec<_> = lock(&self.services).extract_if(.., |service| service.is_gone()).collect();
        drop(services);
        let is_unused =
            |stream: &mut Arc<StreamState>| Arc::strong_count(stream) == 1 && stream.tail().is_done();
        let streams: Vec<_> = lock(&self.streams).extract_if(.., is_unused).collect();
        drop(streams);
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.reactor.stop();
    }
}
