//! Giving work to streams: what it must come after, and which resident kernels make way for it.

use std::sync::{Arc, OnceLock};

use gpu_executor::Scalar;
use gpu_executor::abi::Image;

use super::order::Tenant;
use super::{Access, Allocation, End, Guest, Mark, Order, Outcome, Runtime, StreamState};
use crate::Result;
use crate::driver::{Command, Control, Launch, Place, RawStream, variant};
use crate::error::{GRAPH, invalid};
use crate::sync::spawn;

/// What a command needs.
#[derive(Clone, Copy, Default)]
pub struct Work<'a> {
    pub accesses: &'a [Access],
    /// The SMs that it must have at once. None, for a copy.
    pub processors: u32,
    pub image: Option<&'a Image>,
    pub service: Option<&'a Arc<dyn Guest>>,
    /// The driver runs it as a small kernel of its own.
    pub is_fill: bool,
    /// It replays a graph.
    pub is_graph: bool,
    /// That of its kernels.
    pub control: Option<&'a Arc<Control>>,
}

/// How work gets into a stream.
pub trait Issue: FnOnce(&dyn RawStream) -> Result<()> + Send {}

impl<F: FnOnce(&dyn RawStream) -> Result<()> + Send> Issue for F {}

/// # Safety
///
/// The command may name no memory but that of its work's accesses, and write only what they say it does. A
/// launch's words must be the kernel's parameters.
pub unsafe fn issue(command: Command) -> impl Issue {
    // SAFETY: the caller's promise, and `Order::enqueue` holds that memory and orders its uses.
    move |stream: &dyn RawStream| unsafe { stream.enqueue(command) }
}

/// The command that fills an allocation, unless that is empty.
pub fn filling<T: Scalar>(allocation: &Allocation, value: T) -> Option<Command> {
    let (address, size) = (allocation.memory.address(), size_of::<T>());
    let count = allocation.memory.bytes() / size;
    (count > 0).then(|| Command::Fill { address, count, size, bits: value.to_raw() })
}

/// Fills each of `resets` with its byte, and launches a kernel. Nothing can come between.
///
/// # Safety
///
/// As for [`issue`], and each reset must be among the accesses that write.
pub unsafe fn start(resets: &[(Arc<Allocation>, u8)], launch: Launch) -> impl Issue + use<> {
    let resets: Vec<_> = resets.iter().filter_map(|(allocation, byte)| filling(allocation, *byte)).collect();
    move |stream: &dyn RawStream| {
        // SAFETY: as in `issue`.
        resets
            .into_iter()
            .chain([Command::Launch(launch)])
            .try_for_each(|command| unsafe { stream.enqueue(command) })
    }
}

impl Runtime {
    /// Waits until a kernel has been compiled, in this very form.
    pub async fn load(self: &Arc<Self>, image: &Image) -> Result<()> {
        let load = Work { processors: 1, image: Some(image), ..Work::default() };
        while let Some(blocker) = { self.order().blocker(self, load)? } {
            self.wait(&blocker).await?;
        }
        Ok(())
    }

    /// Gives work to another library's stream, once this device's own uses of its buffers have ended.
    pub async fn enqueue_unread(
        self: &Arc<Self>,
        stream: &dyn RawStream,
        work: Work<'_>,
        issue: impl Issue,
    ) -> Result<()> {
        if work.is_graph
            || work.accesses.iter().any(|access| access.allocation.memory.place() == Place::Mapped)
        {
            return invalid(
                "another library's stream takes launches and fills, but no replay and nothing in host memory",
            );
        }
        for access in work.accesses {
            access.on_host(self, |_| ()).await?;
        }
        loop {
            let blocker = {
                let mut order = self.order();
                order.make_gap(self);
                order.blocker(self, work)?
            };
            let Some(blocker) = blocker else { break };
            self.wait(&blocker).await?;
        }
        issue(stream).map_err(|error| self.explain(error))
    }
}

impl Order {
    /// What the host must wait for before it can give `work` to a stream.
    pub fn blocker(&mut self, runtime: &Arc<Runtime>, work: Work) -> Result<Option<End>> {
        runtime.healthy()?;
        if work.processors > 0 {
            if let Some(earlier) = work.image.and_then(|image| self.ahead_of_first_launch(runtime, image)) {
                return Ok(Some(End::Mark(earlier)));
            }
            return self.load(runtime, work.image);
        }
        Ok(None)
    }

    /// Gives `work`, which has no [`blocker`](Self::blocker), to a stream. `end` is its `advance` with `outcome`.
    pub fn enqueue(
        &mut self,
        runtime: &Arc<Runtime>,
        (end, outcome): (&Mark, &Arc<Outcome>),
        work: Work,
        issue: impl Issue,
    ) -> Result<()> {
        let mut earlier: Vec<_> = work.accesses.iter().flat_map(Access::conflicts).collect();
        earlier.iter().filter(|mark| !mark.is_on(&end.stream)).for_each(|mark| runtime.recall(mark));
        if work.processors > 0 {
            earlier.extend(self.admit(runtime, end, work));
        } else if work.is_fill {
            self.make_gap(runtime);
        }
        earlier.retain(|mark| !mark.is_on(&end.stream));
        earlier.sort_by_key(|mark| Arc::as_ptr(&mark.stream));
        earlier.dedup_by_key(|mark| Arc::as_ptr(&mark.stream));
        work.accesses.iter().for_each(|access| access.record(end, Some(outcome)));

        let stream = &*end.stream.raw;
        let followed = earlier.iter().try_for_each(|mark| stream.follow(&*mark.stream.raw));
        let issued = match work.image.map(|image| image.name).or(work.is_graph.then_some(GRAPH)) {
            Some(name) if runtime.debugger.is_on() => {
                followed.and_then(|()| self.issue_observed(runtime, (name, end), work.service, issue))
            }
            _ => followed.and_then(|()| issue(stream)),
        };
        issued.map_err(|error| runtime.explain(error))
    }

    /// Issues a launch for the trace to show, and the deadline to hold for.
    fn issue_observed(
        &mut self,
        runtime: &Arc<Runtime>,
        (name, end): (&'static str, &Mark),
        service: Option<&Arc<dyn Guest>>,
        issue: impl Issue,
    ) -> Result<()> {
        let (_span, mark) = (runtime.debugger.span("launch", name), end.clone());
        if !runtime.debugger.has_deadline() {
            return issue(&*end.stream.raw);
        }
        end.signal_start()?;
        issue(&*end.stream.raw)?;
        self.signal(runtime, &end.stream)?;
        // A resident kernel's time runs from when it has been told to leave, and has no request in hand.
        let service = service.cloned();
        let is_due =
            move || mark.has_started() && service.as_ref().is_none_or(|service| service.should_be_gone());
        runtime.debugger.watch(name, End::Mark(end.clone()), move || is_due().then_some(0));
        Ok(())
    }

    pub fn signal(&mut self, runtime: &Arc<Runtime>, stream: &StreamState) -> Result<()> {
        let signalled = stream.signal().map_err(|error| runtime.explain(error));
        runtime.poke(false);
        signalled
    }

    /// The driver has a new kernel wait for all others, and could not be asked about one that hangs meanwhile. So with
    /// a deadline the host waits first: for those that were there when it came, so that later ones cannot starve it.
    fn ahead_of_first_launch(&mut self, runtime: &Runtime, image: &Image) -> Option<Mark> {
        if !runtime.debugger.has_deadline() || self.loaded.get(&variant(image)) == Some(&true) {
            return None;
        }
        let launched = self.tenants.iter().filter(|tenant| tenant.service.is_none());
        let ahead = self
            .ahead
            .entry(variant(image))
            .or_insert_with(|| launched.map(|tenant| tenant.end.clone()).collect());
        ahead.retain(|end| !end.is_done());
        ahead.first().cloned()
    }

    /// Has a resident kernel leave if they take every SM. One can leave no room there for even the smallest block.
    fn make_gap(&self, runtime: &Runtime) {
        let present = || {
            self.tenants.iter().filter(|tenant| {
                !tenant.end.is_done() && tenant.service.as_ref().is_some_and(|service| service.is_present())
            })
        };
        if present().map(|tenant| tenant.processors).sum::<u32>() >= runtime.heap.driver.processors() {
            present().take(1).flat_map(|tenant| &tenant.service).for_each(|service| service.dismiss());
        }
    }

    /// Makes a tenant of `work`, and gives the ends of those that it must wait for.
    fn admit(&mut self, runtime: &Runtime, end: &Mark, work: Work) -> Vec<Mark> {
        let is_first =
            work.image.is_some_and(|image| self.loaded.insert(variant(image), true) == Some(false));
        if is_first {
            self.dismiss_all();
        }
        // Those on its own stream end before it starts, and it stands for any of them that is no larger.
        let (processors, is_beside) = (work.processors, |tenant: &Tenant| !tenant.end.is_on(&end.stream));
        self.tenants
            .retain(|tenant| !tenant.end.is_done() && (is_beside(tenant) || tenant.processors > processors));

        let mut others: Vec<_> = self.tenants.iter().filter(|tenant| is_beside(tenant)).collect();
        others.sort_by_key(|tenant| tenant.service.as_ref().is_some_and(|service| service.is_present()));
        let mut wanted = processors + others.iter().map(|tenant| tenant.processors).sum::<u32>();
        let mut earlier = Vec::new();
        for tenant in others {
            if wanted > runtime.heap.driver.processors() {
                wanted -= tenant.processors;
                tenant.service.iter().for_each(|service| service.dismiss());
                earlier.push(tenant.end.clone());
            }
        }
        self.tenants.push(Tenant { processors, end: end.clone(), service: work.service.cloned() });
        earlier
    }

    /// Starts to load `image` if need be, and gives the load that is under way.
    ///
    /// A load waits for running kernels, so none starts meanwhile. It can take seconds, so it has a thread.
    fn load(&mut self, runtime: &Arc<Runtime>, image: Option<&Image>) -> Result<Option<End>> {
        if let Some((loading, outcome)) = &self.loading {
            let Some(result) = outcome.get().cloned() else { return Ok(Some(End::Load(outcome.clone()))) };
            let loading = *loading;
            self.loading = None;
            match result {
                Ok(()) => _ = self.loaded.insert(loading, false),
                Err(error) if image.map(variant) == Some(loading) => return Err(runtime.explain(error)),
                Err(_) => {}
            }
        }
        let Some(&image) = image.filter(|image| !self.loaded.contains_key(&variant(image))) else {
            return Ok(None);
        };
        self.dismiss_all();
        let (heap, outcome) = (runtime.heap.clone(), Arc::new(OnceLock::new()));
        let loading = (variant(&image), outcome.clone());
        spawn("gpu-loader", move || _ = outcome.set(heap.driver.load(&image)))?;
        Ok(Some(End::Load(self.loading.insert(loading).1.clone())))
    }
}
