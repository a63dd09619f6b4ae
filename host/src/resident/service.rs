//! When a resident kernel comes and goes.
//!
//! While a kernel runs, some driver calls wait for it, and it takes up SMs. So it leaves when it is
//! idle, when another kernel needs the room, and after a longest stay. The next call launches it again, and after a longest
//! stay so does the reactor, if that is first.
//! The host decides, and says so through the rings, so every block leaves at the same point.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Condvar, LazyLock, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use gpu_executor::Message;
use gpu_executor::abi::Image;
use gpu_executor_sim::Lent;

use super::kept::Kept;
use super::line::Line;
use super::payloads::{Chunks, Room};
use super::rings::{Mapped, Rings};
use crate::argument::Encoder;
use crate::driver::{Abort, Control, Launch, Place};
use crate::runtime::{
    Access, Allocation, Audience, End, Guest, Mark, Order, Outcome, RELAXED, Runtime, StreamState, URGENT,
    Work, start,
};
use crate::sync::{lock, sleep, spawn};
use crate::{Error, Result, Serving};

/// How often the reactor looks at a kernel for which nobody depends on it. So does its keeper while it is away, in case a launch
/// does not return until the kernel has left, as under a profiler.
const DOZING: Duration = Duration::from_millis(100);
/// How soon the reactor looks again at one that is to return.
const RENEWING: Duration = Duration::from_micros(50);
/// For so long after a stay's time is up it does not sleep at all, if requests wait for the next. A sleep would last as long as a launch takes.
const HURRYING: Duration = Duration::from_millis(10);
/// A kernel leaves early once it alone keeps this much memory of dropped buffers, counting a page for each.
const MAX_KEPT_BYTES: usize = 64 << 20;

/// Whether this process runs under compute-sanitizer. That knows only the memory that existed when a kernel
/// was launched, so a resident one then leaves and returns before it is sent any that is newer.
static SANITIZED: LazyLock<bool> =
    LazyLock::new(|| std::env::vars_os().any(|(name, _)| name.to_string_lossy().starts_with("NV_SANITIZER")));

pub struct Service {
    runtime: Weak<Runtime>,
    image: Image,
    pub(super) blocks: u32,
    arguments: Vec<u32>,
    accesses: Vec<Access>,
    resets: Vec<(Arc<Allocation>, u8)>,
    /// Those and more, for a stay that does not follow one that has gone well.
    all_resets: Vec<(Arc<Allocation>, u8)>,
    /// Whether any of them writes, apart from its answers.
    pub(super) writes: bool,
    limits: Serving,
    stream: Arc<StreamState>,
    pub(super) rings: Rings<Arc<Allocation>>,
    chunks: Chunks,
    pub(super) kept: Kept,
    pub(super) line: Line,
    /// Once set, every call fails with it.
    panic: OnceLock<Error>,
    audience: Arc<Audience>,
    pub(super) launches: AtomicU64,
    /// It takes no new calls, and leaves as soon as it has served the old ones.
    pub(super) is_shut: AtomicBool,
    /// Never held across a driver call, since the keeper needs it.
    state: Mutex<State>,
    keeper: Condvar,
}

#[derive(Default)]
struct State {
    /// From just before its launch until it has been seen to end.
    stay: Option<Stay>,
    /// Its last stay was ended only by its length.
    is_wanted: bool,
    /// A caller waits to begin the next stay. If stays are over as they begin, that is its only way in.
    is_promised: bool,
    /// There has been a stay, and the last is not known to have failed.
    has_gone_well: bool,
    /// Its handle has been dropped.
    is_dropped: bool,
    /// The device's count of aborts, when the last stay began.
    aborts: u64,
    /// The chunks of payloads that a stay has been sent, or may be.
    chunks: Vec<Arc<Allocation>>,
}

struct Stay {
    start: Instant,
    end: Mark,
    control: Arc<Control>,
    outcome: Arc<Outcome>,
    lent: Option<Arc<Lent>>,
    /// The device's count of allocations, at its start.
    allocations: u64,
    new_chunks: usize,
    /// What requests have named. A task can keep a matrix after it has answered, but not after its kernel.
    held: BTreeMap<usize, Arc<Allocation>>,
}

impl Mapped for Arc<Allocation> {
    fn word(&self, index: u32) -> &AtomicU32 {
        self.memory.word(index)
    }

    fn pair(&self, index: u32) -> &AtomicU64 {
        self.memory.pair(index)
    }
}

impl Service {
    /// # Safety
    ///
    /// The encoder's words must be the kernel's arguments, with `rings` as its requests.
    pub(super) unsafe fn start(
        runtime: &Arc<Runtime>,
        (image, blocks, limits): (Image, u32, Serving),
        Encoder { words, accesses, resets, first_resets, .. }: Encoder,
        rings: Rings<Arc<Allocation>>,
    ) -> Result<Arc<Self>> {
        let service = Arc::new(Self {
            runtime: Arc::downgrade(runtime),
            image,
            blocks,
            kept: Kept::default(),
            arguments: words,
            writes: accesses
                .iter()
                .any(|access| access.writes && !Arc::ptr_eq(&access.allocation, &rings.memory)),
            accesses,
            all_resets: [resets.clone(), first_resets].concat(),
            resets,
            limits,
            stream: runtime.stream(false)?,
            chunks: Chunks::new(rings.blocks(), limits.payload_bytes),
            rings,
            panic: OnceLock::new(),
            audience: Arc::default(),
            line: Line::default(),
            launches: AtomicU64::new(0),
            is_shut: AtomicBool::new(false),
            state: Mutex::default(),
            keeper: Condvar::new(),
        });
        let kept = service.clone();
        spawn("gpu-keeper", move || kept.keep())?;
        runtime.add_service(service.clone());
        Ok(service)
    }

    pub fn name(&self) -> &'static str {
        self.image.name
    }

    /// The same, but it finishes long requests too. Gives the end of its stay.
    pub(super) fn drain(&self) -> Option<End> {
        let mut state = lock(&self.state);
        state.is_wanted = false;
        self.close(false);
        state
            .stay
            .as_ref()
            .map(|stay| End::Mark(stay.end.clone()))
            .or_else(|| self.kept.unfinished().map(End::Call))
    }

    /// For a caller, who so hears of a panic.
    pub(super) fn healthy(&self) -> Result<()> {
        self.panic.get().inspect(|_| self.audience.hear()).cloned().map_or(Ok(()), Err)
    }

    /// How many bytes the host slices of one request may have.
    pub(super) fn payload_bytes(&self) -> usize {
        self.limits.payload_bytes.next_multiple_of(128)
    }

    /// Room for a payload of a request to `block`. The caller keeps the chunk until it has sent that.
    pub fn payload_room(&self, runtime: &Runtime, block: u32, bytes: usize) -> Result<Room> {
        self.chunks.take(block, bytes, |bytes| {
            let (chunk, mut state) = (runtime.allocate(bytes, Place::Mapped)?, lock(&self.state));
            state.chunks.push(chunk.clone());
            if let Some(stay) = &mut state.stay {
                stay.lend(&chunk.access(false));
                stay.new_chunks += 1;
                if *SANITIZED || stay.new_chunks >= self.chunks.per_stay(stay.start.elapsed()) {
                    self.close(true);
                }
            }
            Ok(chunk)
        })
    }

    pub(super) fn forget(&self) {
        // First, so that no stay begins for a paused request after the last has been closed.
        lock(&self.state).is_dropped = true;
        self.dismiss();
        self.keeper.notify_one();
    }

    /// Runs `send` while the rings are open, launching the kernel if it is away, and lends it the request's memory.
    /// Gives what to wait for before another try, if it is not sent.
    pub(super) fn visit(
        self: &Arc<Self>,
        runtime: &Arc<Runtime>,
        order: &mut Order,
        accesses: &[Access],
        send: impl Fn() -> bool,
    ) -> Result<Option<End>> {
        self.settle(runtime.healthy().err().as_ref());
        let allocations = runtime.heap.allocations();
        if let State { stay: Some(stay), is_promised, .. } = &mut *lock(&self.state) {
            *is_promised = self.limits.stay().is_zero();
            if *SANITIZED && stay.allocations != allocations {
                self.close(true);
            }
            if self.is_present() {
                stay.hold(accesses);
            }
            return Ok((!send()).then(|| End::Mark(stay.end.clone())));
        }
        self.launch(runtime, order, Some((accesses, &send)))
    }

    /// Begins a stay, of which there is none: for a request's memory and what sends it, or else if one is still wanted.
    /// A caller waits meanwhile, so all that can come later is left to the reactor.
    fn launch(
        self: &Arc<Self>,
        runtime: &Arc<Runtime>,
        order: &mut Order,
        request: Option<(&[Access], &dyn Fn() -> bool)>,
    ) -> Result<Option<End>> {
        self.healthy()?;
        let (blocks, allocations) = (self.blocks, runtime.heap.allocations());
        let kept = self.kept.accesses();
        let mut own = [&self.accesses[..], &kept].concat();
        let image = runtime.debugger.equip(self.image, &mut own);
        let guest: Arc<dyn Guest> = self.clone();
        let work = Work {
            accesses: &own,
            processors: blocks,
            image: Some(&image),
            service: Some(&guest),
            ..Work::default()
        };
        if let Some(blocker) = order.blocker(runtime, work)? {
            return Ok(Some(blocker));
        }
        let control = runtime.control()?;
        // From here on it is locked, so whoever has it leave either prevents this stay or finds it.
        let mut state = lock(&self.state);
        if std::mem::replace(&mut state.aborts, runtime.aborts()) != state.aborts {
            self.rings.abandon(&runtime.abort_error(), false);
            state.has_gone_well = false;
        }
        let Some((accesses, send)) = request.or(self.is_wanted(&state).then_some((&[], &|| true))) else {
            return Ok(None);
        };
        let outcome = Outcome::new(&self.audience, Some(control.clone()), Vec::new());
        let end = order.advance(&self.stream, &own, &outcome);
        // SAFETY: the stream holds these until the stay's end.
        let lent = unsafe { runtime.lend(&control, &own) };
        let mut stay = Stay {
            start: Instant::now(),
            end: end.clone(),
            control: control.clone(),
            outcome: outcome.clone(),
            lent: lent.clone(),
            allocations,
            new_chunks: 0,
            held: BTreeMap::new(),
        };
        state.chunks.iter().for_each(|chunk| stay.lend(&chunk.access(false)));
        // The paused requests' too: once the rings are open, a cancellation no longer keeps the kernel from their memory.
        stay.hold(&kept);
        stay.hold(accesses);
        (state.stay, state.is_wanted) = (Some(stay), false);
        self.rings.open();
        // Before anybody can dismiss it, so that every stay serves a request however short it is.
        assert!(send(), "rings close only under the state's lock");
        if self.is_shut.load(Relaxed) {
            self.close(false);
        } else if self.limits.stay().is_zero() {
            self.close(true);
        }
        let has_gone_well = std::mem::replace(&mut state.has_gone_well, true);
        let resets = if has_gone_well { &self.resets } else { &self.all_resets };
        drop(state);

        let mut words = Vec::with_capacity(4 + self.arguments.len());
        control.launch().encode(&mut |word| words.push(word));
        words.extend(&self.arguments);
        let launch = Launch {
            image,
            shape: image.shape(blocks),
            words,
            maps: Vec::new(),
            control,
            is_cooperative: true,
            lent,
        };
        // SAFETY: promised when the service was made, and each reset is among its accesses.
        let start = unsafe { start(resets, launch) };
        if let Err(error) = order.enqueue(runtime, (&end, &outcome), work, start) {
            lock(&self.state).has_gone_well = false;
            self.rings.abandon(&error, false);
        }
        // Under the lock, or the keeper could miss it.
        let state = lock(&self.state);
        self.launches.fetch_add(1, Relaxed);
        drop(state);
        self.keeper.notify_one();
        Ok(None)
    }

    fn is_wanted(&self, state: &State) -> bool {
        state.is_wanted || (!state.is_dropped && self.rings.has_paused())
    }

    /// Has the stream tell when the stay ends, and begins the next if that is wanted. Only for paused requests does it take anybody's room.
    fn renew(self: &Arc<Self>, runtime: &Arc<Runtime>) {
        let is_due = |state: &State| {
            state.stay.as_ref().map_or(self.is_wanted(state), |stay| !stay.end.is_signalled())
        };
        let Some(mut order) = is_due(&lock(&self.state)).then(|| runtime.try_order()).flatten() else {
            return;
        };
        // If either call fails the device is lost, which the next caller hears.
        let is_free = |state: &mut State| state.stay.is_none() && !std::mem::take(&mut state.is_promised);
        if is_free(&mut lock(&self.state)) {
            let fits = order.processors_taken() + self.blocks <= runtime.heap.driver.processors();
            if (fits || self.rings.has_paused())
                && let Err(error) = self.launch(runtime, &mut order, None)
            {
                self.rings.abandon(&error, false);
            }
            let mut state = lock(&self.state);
            state.is_wanted &= state.stay.is_some();
        }
        if !self.stream.tail().is_signalled() {
            let _ = order.signal(runtime, &self.stream);
        }
    }

    /// Whether a stream has come to its launch, which until then waits for other kernels.
    pub(super) fn has_started(&self) -> bool {
        lock(&self.state).stay.as_ref().is_some_and(|stay| stay.end.has_started())
    }

    /// Closes the rings. The caller holds the state's lock.
    fn close(&self, hurry: bool) {
        self.rings.close(hurry);
        self.keeper.notify_one();
    }

    /// The keeper's thread. It wakes the reactor for each new stay.
    fn keep(&self) {
        let (mut state, mut seen, mut launches) = (lock(&self.state), (0, Instant::now()), 0);
        loop {
            if launches != self.launches.load(Relaxed) {
                launches = self.launches.load(Relaxed);
                drop(state);
                self.runtime.upgrade().iter().for_each(|runtime| runtime.poke(false));
                state = lock(&self.state);
                continue;
            }
            if state.is_dropped {
                return;
            }
            let pause = self.close_if_due(&mut state, &mut seen).unwrap_or(DOZING);
            // A stream that waits for room cannot pause. The reactor would make room, but the driver may be holding it
            // up until this very kernel has left.
            let is_leaving =
                !self.is_present() && state.stay.as_ref().is_some_and(|stay| !stay.end.is_done());
            if is_leaving {
                self.rings.collect_all();
            }
            state = sleep(&self.keeper, state, Some(if is_leaving { RELAXED } else { pause }));
        }
    }

    /// `seen` is the count of requests, and when that last changed. Gives how soon to look again, if it stays.
    fn close_if_due(&self, state: &mut State, seen: &mut (u64, Instant)) -> Option<Duration> {
        let start = state.stay.as_ref().filter(|_| self.is_present())?.start;
        let (counts, now, idle) = (self.rings.counts(), Instant::now(), self.limits.idle);
        if counts.sent != seen.0 || counts.in_flight > 0 {
            *seen = (counts.sent, now);
        }
        let until_idle = idle.saturating_sub(now - seen.1);
        let left = self.limits.until_notice().saturating_sub(now - start).min(until_idle);
        if left.is_zero() {
            self.rings.close(true);
            state.is_wanted = !until_idle.is_zero();
        }
        // A request tells it nothing, so it looks a few times for one.
        (!left.is_zero()).then(|| left.min(idle / 4))
    }
}

impl Guest for Service {
    fn stream(&self) -> &Arc<StreamState> {
        &self.stream
    }

    fn is_present(&self) -> bool {
        self.rings.is_open()
    }

    fn is_gone(&self) -> bool {
        matches!(*lock(&self.state), State { stay: None, is_dropped: true, .. })
    }

    fn should_be_gone(&self) -> bool {
        !self.is_present() && self.rings.counts().in_flight == 0
    }

    fn has_failed(&self) -> bool {
        self.panic.get().is_some()
    }

    fn dismiss(&self) {
        let mut state = lock(&self.state);
        state.is_wanted = false;
        self.close(true);
    }

    fn collect(&self) {
        self.rings.collect_all();
    }

    fn settle(&self, fault: Option<&Error>) {
        let mut state = lock(&self.state);
        let Some(stay) = state.stay.take_if(|stay| stay.end.is_done()) else {
            drop(state);
            return self.kept.prune();
        };
        let failure = stay.outcome.settle();
        state.is_wanted &= failure.is_none();
        if let Some(panic @ Error::Panic(_)) = &failure {
            self.panic.get_or_init(|| panic.clone());
        }
        if self.rings.counts().in_flight > 0 && self.has_failed() {
            self.audience.hear();
        }
        let failure = fault.cloned().or(failure);
        let has_left = failure.is_none();
        state.has_gone_well &= has_left;
        self.rings.abandon(&failure.unwrap_or(Error::Unanswered(self.name())), has_left);
        // It has let go when the lock is next had. A free calls the driver, so that comes after.
        let mut unused: Vec<_> = stay.held.into_values().filter_map(Arc::into_inner).collect();
        // Any other is some block's current chunk, or has a payload that is still to be sent.
        let used = state.chunks.extract_if(.., |chunk| Arc::strong_count(chunk) == 1);
        unused.extend(used.filter_map(Arc::into_inner));
        drop((state, unused));
        self.kept.prune();
    }

    fn tend(self: Arc<Self>) -> Option<Duration> {
        self.renew(&self.runtime.upgrade()?);
        self.rings.collect_all();
        self.line.advance(self.rings.room());
        let state = lock(&self.state);
        let kept =
            state.stay.iter().flat_map(|stay| stay.held.values()).filter(|held| Arc::strong_count(held) == 1);
        // After a panic, blocks that are busy would never look for the abort.
        if kept.map(|held| held.memory.bytes().max(4096)).sum::<usize>() > MAX_KEPT_BYTES
            || state.stay.as_ref().is_some_and(|stay| stay.control.abort_level() != 0)
            || (self.is_present() && self.rings.has_paused())
        {
            self.close(true);
        }
        let is_busy = self.rings.resumes() && self.rings.counts().in_flight > 0;
        let notice = self.limits.until_notice();
        let is_just_over =
            |stay: &Stay| stay.start.elapsed().checked_sub(notice).is_some_and(|over| over < HURRYING);
        match &state.stay {
            Some(stay) if is_busy && is_just_over(stay) => Some(Duration::ZERO),
            _ if !self.line.is_empty() => Some(URGENT),
            None => self.is_wanted(&state).then_some(RENEWING),
            Some(_) if is_busy => Some(RENEWING),
            Some(stay) if !stay.end.is_signalled() => Some(RENEWING),
            Some(stay) if self.is_present() => {
                Some(notice.saturating_sub(stay.start.elapsed()).clamp(RENEWING, DOZING))
            }
            Some(stay) if state.is_wanted => {
                Some((stay.start.elapsed().saturating_sub(notice) / 4).clamp(RENEWING, RELAXED))
            }
            Some(_) => Some(RELAXED),
        }
    }
}

impl Stay {
    /// Makes a request's memory the kernel's until it leaves.
    fn hold(&mut self, accesses: &[Access]) {
        for access @ Access { allocation, .. } in accesses {
            self.held.entry(Arc::as_ptr(allocation).addr()).or_insert_with(|| allocation.clone());
            access.record(&self.end, None);
            self.lend(access);
        }
    }

    fn lend(&self, access: &Access) {
        // SAFETY: the stay or the service holds it until the stay has ended.
        self.lent.iter().for_each(|lent| unsafe { access.lend(lent) });
    }
}
