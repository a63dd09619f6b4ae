//! Keeps track of what a device is doing, and owns all that it may still touch.
//!
//! | Who | Does | May block in the driver |
//! |---|---|---|
//! | A future | Gives work to a stream under the [`Order`], or a request to a ring, and looks for its end | Yes, but for a request to a kernel that is present only to get more memory for payloads |
//! | The reactor | Wakes futures that stopped looking, frees what is finished with, renews stays, and finds faults | Yes |
//! | A resident kernel's keeper | Tells it when to leave, and takes its items until it has | Never, so every such block ends |
//! | The watchdog | Ends kernels that have passed the deadline | Never |

mod allocation;
pub mod call;
mod debugger;
mod end;
mod enqueue;
mod exit;
mod guest;
mod log;
mod order;
mod outcome;
mod reactor;
mod recording;
mod stream;
mod tally;
mod unread;
mod wait;
mod workspaces;

pub use allocation::{Access, Allocation};
pub use debugger::{Debugger, Watched};
pub use end::End;
pub use enqueue::{Issue, Work, filling, issue, start};
pub use exit::watch_for_exit;
pub use guest::Guest;
use log::Log;
pub use order::Order;
pub use outcome::{Audience, Outcome};
use reactor::Reactor;
pub use reactor::{RELAXED, URGENT};
pub use recording::{HostSpan, Recording};
pub use stream::{Mark, StreamState};
pub use tally::{Counted, Tally};
use unread::{Unread, WATCHING};
use workspaces::Workspaces;

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use gpu_executor::abi::Image;
use gpu_executor_abi::control;
use gpu_executor_sim::Lent;

use crate::driver::sim::Sim;
use crate::driver::{Abort, Control, Controls, Driver, Heap, Place};
use crate::error::invalid;
use crate::sync::{lock, spawn};
use crate::{Error, Result};

/// How many streams take turns at the operations that are given none.
const STREAMS: usize = 4;
/// How long the reactor outlasts the last work, so that the next need not wake it.
const LINGER: Duration = Duration::from_millis(20);
/// How much dropped mapped memory an idle device keeps for the next transfers.
const SPARE_BYTES: usize = 64 << 20;
/// How long a launch may go on after a panic. Its other blocks end when they next wait for long, or have done their work.
const DRAINING: Duration = Duration::from_secs(10);

pub struct Runtime {
    pub heap: Arc<Heap>,
    pub log: Log,
    controls: Controls,
    unread: OnceLock<Unread>,
    /// How many aborts there have been, and what the last made work fail with.
    aborts: (AtomicU64, Mutex<Error>),
    /// The ends of the launches that have panicked and still run, and since when that is known.
    draining: Mutex<Vec<(Mark, Instant)>>,
    pub debugger: Debugger,
    /// For a hash of some instances and of their arguments' shapes, the one that was timed as the fastest.
    pub fastest: Mutex<HashMap<u64, (usize, usize, usize)>>,
    pub workspaces: Workspaces,
    /// Once set, everything fails with it.
    fault: OnceLock<Error>,
    order: Mutex<Order>,
    own_streams: (Vec<Arc<StreamState>>, AtomicUsize),
    streams: Mutex<Vec<Arc<StreamState>>>,
    services: Mutex<Vec<Arc<dyn Guest>>>,
    reactor: Arc<Reactor<Arc<Runtime>>>,
}

impl Runtime {
    pub fn new(driver: Box<dyn Driver>) -> Result<Arc<Self>> {
        let (heap, reactor) = (Heap::new(driver), Arc::new(Reactor::new()));
        let streams = (0..STREAMS).map(|_| StreamState::new(&heap, false)).collect::<Result<Vec<_>>>()?;
        let log = Log::new(&heap)?;
        let runtime = Arc::new(Self {
            controls: Controls::new(&heap, log.record.address())?,
            unread: OnceLock::new(),
            log,
            aborts: (AtomicU64::new(0), Mutex::new(Error::Aborted)),
            draining: Mutex::default(),
            debugger: Debugger::default(),
            workspaces: Workspaces::default(),
            fastest: Mutex::default(),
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

    /// The same for the reactor, which must not wait for it.
    pub fn try_order(&self) -> Option<MutexGuard<'_, Order>> {
        self.order.try_lock().ok()
    }

    pub fn healthy(&self) -> Result<()> {
        self.fault.get().cloned().map_or(Ok(()), Err)
    }

    /// Whether it has failed, or a resident kernel of it has that is still in use.
    pub fn has_failures(&self) -> bool {
        self.fault.get().is_some() || lock(&self.services).iter().any(|service| service.has_failed())
    }

    /// After a trap every driver call fails. Gives the cause instead of that symptom.
    pub fn explain(&self, error: Error) -> Error {
        self.look_for_fault(&self.own_streams.0[0]);
        self.fault.get().cloned().unwrap_or(error)
    }

    pub fn check_room(&self, image: &Image) -> Result<()> {
        let (name, needed, most) = (image.name, image.shared_bytes, self.heap.driver.shared_bytes());
        if needed > most {
            let (needed, most) = (needed.div_ceil(1024), most / 1024);
            return invalid(format!(
                "`{name}` needs {needed} KiB of shared memory, and a block of this GPU has {most}"
            ));
        }
        Ok(())
    }

    pub fn control(&self) -> Result<Arc<Control>> {
        self.controls.take().map_err(|error| self.explain(error))
    }

    /// That of all launches on other libraries' streams.
    pub fn unread_control(self: &Arc<Self>) -> Result<Arc<Control>> {
        if let Some(unread) = self.unread.get() {
            return Ok(unread.control.clone());
        }
        let (control, runtime) = (self.control()?, self.clone());
        let unread = self.unread.get_or_init(|| {
            exit::do_last(move || runtime.look_for_unread());
            Unread::new(control)
        });
        self.poke(false);
        Ok(unread.control.clone())
    }

    /// Prints what those have printed, and where one has panicked. It calls no driver.
    fn look_for_unread(&self) {
        let Some(unread) = self.unread.get() else { return };
        self.log.drain();
        if let Some(panic) = unread.panic() {
            self.fault.get_or_init(|| panic);
        }
    }

    /// On the simulator, the memory that a launch may use.
    ///
    /// # Safety
    ///
    /// `control` and `accesses` must be held until it has ended.
    pub unsafe fn lend(&self, control: &Control, accesses: &[Access]) -> Option<Arc<Lent>> {
        (&*self.heap.driver as &dyn Any).downcast_ref::<Sim>()?;
        let (lent, record) = (Lent::default(), control.launch().control);
        // SAFETY: the caller's promise, and the log outlives every kernel.
        unsafe {
            lent.add(record..record + u64::from(control::LEN) * 4, false);
            [&self.log.record, &self.log.cursor].iter().for_each(|memory| lent.add(memory.span(), true));
            accesses.iter().for_each(|access| access.lend(&lent));
        }
        Some(Arc::new(lent))
    }

    pub fn stream(&self, is_users: bool) -> Result<Arc<StreamState>> {
        let stream = StreamState::new(&self.heap, is_users).map_err(|error| self.explain(error))?;
        lock(&self.streams).push(stream.clone());
        Ok(stream)
    }

    pub fn next_stream(&self) -> Arc<StreamState> {
        let (streams, turn) = &self.own_streams;
        streams[turn.fetch_add(1, Ordering::Relaxed) % STREAMS].clone()
    }

    pub fn add_service(&self, service: Arc<dyn Guest>) {
        lock(&self.services).push(service);
    }

    /// The memory holds anything.
    pub fn allocate(&self, bytes: usize, place: Place) -> Result<Arc<Allocation>> {
        self.healthy()?;
        let memory = self.heap.allocate(bytes, place).or_else(|_| {
            self.workspaces.clear();
            self.retire();
            self.heap.allocate(bytes, place)
        });
        Ok(Allocation::new(memory.map_err(|error| self.explain(error))?))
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

    /// If `end` is that of a resident kernel's stay, tells that to leave, since somebody needs memory that it was lent.
    pub fn recall(&self, end: &Mark) {
        let service = lock(&self.services).iter().find(|service| end.is_on(service.stream())).cloned();
        service.iter().for_each(|service| service.dismiss());
    }

    /// Ends every kernel that has been launched, as soon as it waits for anything. Its work fails with `error`.
    pub fn abort_as(&self, error: Error) {
        *lock(&self.aborts.1) = error.clone();
        self.aborts.0.fetch_add(1, Ordering::Release);
        self.end_kernels(
            if matches!(error, Error::Hang(_)) { control::OVERDUE } else { control::END_WAITS },
            &error,
        );
        self.services().iter().for_each(|service| service.dismiss());
    }

    /// A request during which this count changes has been aborted.
    pub fn aborts(&self) -> u64 {
        self.aborts.0.load(Ordering::Acquire)
    }

    pub fn abort_error(&self) -> Error {
        lock(&self.aborts.1).clone()
    }

    /// Fails everything with `error`, and has the kernels trap. One that runs on keeps its memory.
    pub fn give_up(&self, error: Error) {
        self.fault.get_or_init(|| error.clone());
        self.end_kernels(control::TRAP, &error);
        // The driver may be waiting for that very kernel.
        let heap = self.heap.clone();
        let _ = spawn("gpu-trap", move || heap.driver.trap());
    }

    fn end_kernels(&self, level: u32, error: &Error) {
        for (_, outcome) in self.streams().iter().flat_map(StreamState::unfinished) {
            if let Some(control) = outcome.control() {
                // Whoever aborts knows that work is left half done.
                if control.failure().is_none() {
                    outcome.audience.hear();
                }
                control.abort(level, error);
            }
        }
    }

    /// The end of the first launch on a stream that has panicked and has not ended, with that error.
    fn panicked(stream: &Arc<StreamState>) -> Option<(Mark, Error)> {
        let failure = |(end, outcome): (Mark, Arc<Outcome>)| Some((end, outcome.control()?.failure()?));
        stream
            .unfinished()
            .into_iter()
            .filter_map(failure)
            .find(|(_, error)| matches!(error, Error::Panic(_)))
    }

    /// Gives up on a launch that has panicked and will not end: one of its warps loops, and never waits.
    fn look_for_stuck(&self, busy: &[Arc<StreamState>]) {
        let mut draining = lock(&self.draining);
        let earlier = std::mem::take(&mut *draining);
        // Until its end is to be signalled, it may have ended unseen.
        for (end, error) in busy.iter().filter_map(Self::panicked).filter(|(end, _)| end.is_signalled()) {
            let since =
                earlier.iter().find(|(known, _)| known.is(&end)).map_or_else(Instant::now, |known| known.1);
            if since.elapsed() > DRAINING && self.healthy().is_ok() {
                self.give_up(error);
            }
            draining.push((end, since));
        }
    }

    /// Lets go of all the memory that the device has finished with.
    pub fn retire(&self) {
        self.streams().iter().for_each(|stream| stream.retire());
        self.services().iter().for_each(|service| service.settle(self.fault.get()));
    }

    pub fn services(&self) -> Vec<Arc<dyn Guest>> {
        lock(&self.services).clone()
    }

    fn streams(&self) -> Vec<Arc<StreamState>> {
        lock(&self.streams).clone()
    }

    fn look_for_fault(&self, stream: &StreamState) {
        if let Some(error) = stream.raw.failure() {
            self.log.drain();
            self.look_for_unread();
            // On a GPU, a panic that has trapped shows only as a fault.
            let trapped = || {
                self.streams().iter().find_map(Self::panicked).filter(|_| matches!(error, Error::Fault(_)))
            };
            self.fault.get_or_init(|| trapped().map_or_else(|| error.clone(), |(_, panic)| panic));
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
            self.look_for_stuck(&busy);
            times.1 = now;
        }
        self.log.drain();
        self.look_for_unread();
        self.retire();

        let stays = services.iter().filter(|service| service.stream().is_busy()).count();
        if poked || busy.len() > stays {
            times.0 = now;
        }
        let pauses = services.iter().filter_map(|service| service.clone().tend());
        let pause = pauses.chain((now - times.0 < LINGER).then_some(RELAXED)).min();
        drop((busy, services));
        self.forget_unused(pause.is_none());
        pause.into_iter().chain(self.unread.get().map(|_| WATCHING)).min()
    }

    fn forget_unused(&self, is_idle: bool) {
        // The free waits for every kernel, and a kernel may wait for the reactor. So none may be running.
        if let Some(mut order) = self.try_order()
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
