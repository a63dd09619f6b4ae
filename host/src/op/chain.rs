//! What the steps of one operation share while it runs: their stream, and how far they have got in it.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::driver::{Control, cuda};
use crate::error::invalid;
use crate::runtime::{Access, Audience, End, Issue, Mark, Outcome, Runtime, Work};
use crate::sync::lock;
use crate::{Device, Policy, Result, Stream};

const ONE_DEVICE: &str = "an operation runs on one stream, so all its steps must be on that stream's device";

#[derive(Clone)]
pub(crate) struct Chain(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    /// Set if its commands go to another library's stream.
    foreign: Option<Foreign>,
}

#[derive(Default)]
struct State {
    policy: Option<Policy>,
    /// Chosen by the first step that needs one.
    stream: Option<Stream>,
    /// Its own last command, and those of the shared operations that another chain ran for it.
    tail: Option<Tail>,
    joined: Vec<Tail>,
    /// Set if its commands are recorded for a graph.
    captured: Option<Captured>,
    /// That of its launches, from the first on.
    control: Option<Arc<Control>>,
    audience: Arc<Audience>,
    /// Nobody waits for its end.
    is_unawaited: bool,
}

/// Another library's stream.
pub(crate) struct Foreign {
    pub device: Device,
    pub stream: Arc<cuda::Stream>,
}

#[derive(Clone)]
pub(crate) struct Tail {
    runtime: Arc<Runtime>,
    end: Mark,
    outcome: Arc<Outcome>,
}

/// What a graph's commands need, all told.
#[derive(Default)]
pub(crate) struct Captured {
    pub accesses: Vec<Access>,
    pub processors: u32,
    pub control: Option<Arc<Control>>,
}

impl Chain {
    pub fn new(policy: Option<Policy>) -> Self {
        let mut state = State::default();
        state.policy = policy;
        Self(Arc::new(Shared { state: Mutex::new(state), foreign: None }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    pub fn unawaited(policy: Policy) -> Self {
        let chain = Self::new(Some(policy));
        chain.state().is_unawaited = true;
        chain
    }

    /// One on the same stream, whose launches fail apart from this one's. A graph's all fail together.
    pub fn fork(&self) -> Self {
        if self.is_capturing() {
            return self.clone();
        }
        let (own, fork) = (self.state(), Self::new(None));
        {
            let mut state = fork.state();
            (state.policy, state.stream) = (own.policy.clone(), own.stream.clone());
            (state.audience, state.is_unawaited) = (own.audience.clone(), own.is_unawaited);
        }
        fork
    }

    /// Goes on where `fork` has ended, and fails if that does.
    pub fn follow(&self, fork: &Self) {
        let stream = fork.state().stream.clone();
        let tails = fork.tails();
        let mut state = self.state();
        state.stream = state.stream.take().or(stream);
        state.joined.extend(tails);
    }

    pub fn capturing() -> Self {
        let chain = Self::new(None);
        chain.state().captured = Some(Captured::default());
        chain
    }

    pub fn on_foreign(foreign: Foreign) -> Self {
        Self(Arc::new(Shared { state: Mutex::default(), foreign: Some(foreign) }))
    }

    /// Whether its commands may be replayed and cannot be waited for, as in a graph and on another library's stream.
    pub fn is_capturing(&self) -> bool {
        self.is_foreign() || self.state().captured.is_some()
    }

    pub fn is_foreign(&self) -> bool {
        self.0.foreign.is_some()
    }

    /// The stream that a step on `runtime` goes to, if that is another library's.
    pub fn foreign(&self, runtime: &Arc<Runtime>) -> Result<Option<&Foreign>> {
        match &self.0.foreign {
            Some(foreign) if !Arc::ptr_eq(&foreign.device.runtime, runtime) => invalid(ONE_DEVICE),
            foreign => Ok(foreign.as_ref()),
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The stream that captured commands, if there were any.
    pub fn end_capture(&self) -> Option<(Stream, Captured)> {
        let mut state = self.state();
        state.captured.take().and_then(|captured| Some((state.stream.take()?, captured)))
    }

    pub fn stream(&self, runtime: &Arc<Runtime>) -> Result<Stream> {
        let mut state = self.state();
        let stream = match (&state.stream, &state.policy) {
            (Some(stream), _) => stream.clone(),
            (None, _) if self.is_foreign() => {
                return invalid(
                    "this step needs a stream of ours, so it cannot be issued on another library's",
                );
            }
            (None, _) if state.captured.is_some() => Stream::capturing(runtime)?,
            (None, Some(policy)) => policy.next(),
            (None, None) => {
                Stream { runtime: runtime.clone(), state: runtime.next_stream(), captures: false }
            }
        };
        if stream.captures != state.captured.is_some() {
            return invalid("this stream belongs to the capture of a graph, and takes no other operation");
        }
        if !Arc::ptr_eq(&stream.runtime, runtime) {
            return invalid(ONE_DEVICE);
        }
        Ok(state.stream.get_or_insert(stream).clone())
    }

    /// The control record for its launches.
    pub fn control(&self, runtime: &Arc<Runtime>) -> Result<Arc<Control>> {
        if self.is_foreign() {
            return runtime.unread_control();
        }
        let mut state = self.state();
        let control = state.control.clone().map_or_else(|| runtime.control(), Ok)?;
        Ok(state.control.insert(control).clone())
    }

    /// Gives work to the stream, after the earlier uses of its buffers. Gives its end, unless it was captured.
    pub async fn enqueue(
        &self,
        runtime: &Arc<Runtime>,
        work: Work<'_>,
        issue: impl Issue,
    ) -> Result<Option<Mark>> {
        if let Some(Foreign { stream, .. }) = self.foreign(runtime)? {
            return runtime.enqueue_unread(&**stream, work, issue).await.map(|()| None);
        }
        let (stream, is_capturing) = (self.stream(runtime)?, self.is_capturing());
        let (last, audience, is_unawaited) = {
            let state = self.state();
            (state.tail.as_ref().map(|tail| tail.outcome.clone()), state.audience.clone(), state.is_unawaited)
        };
        let (end, outcome) = loop {
            self.healthy()?;
            let blocker = {
                let mut order = runtime.order();
                match order.blocker(runtime, work)? {
                    Some(blocker) => blocker,
                    None if is_capturing => {
                        drop(order);
                        runtime.workspaces.forget(work.accesses);
                        self.state().captured.iter_mut().for_each(|captured| captured.add(work));
                        return issue(&*stream.state.raw)
                            .map(|()| None)
                            .map_err(|error| runtime.explain(error));
                    }
                    None => {
                        let is_unread = is_unawaited && stream.state.is_shared.load(Ordering::Relaxed);
                        work.control.iter().for_each(|control| control.set_unread(is_unread));
                        let earlier = last.into_iter().chain(work.accesses.iter().filter_map(Access::doubt));
                        let outcome = Outcome::new(&audience, work.control.cloned(), earlier.collect());
                        let end = order.advance(&stream.state, work.accesses, &outcome);
                        let given = order.enqueue(runtime, (&end, &outcome), work, issue);
                        given.inspect_err(|_| _ = order.signal(runtime, &stream.state))?;
                        break (end, outcome);
                    }
                }
            };
            runtime.wait(&blocker).await?;
        };
        self.state().tail = Some(Tail { runtime: stream.runtime, end: end.clone(), outcome });
        Ok(Some(end))
    }

    /// All that it has been given so far.
    pub fn tails(&self) -> Vec<Tail> {
        let state = self.state();
        state.tail.iter().chain(&state.joined).cloned().collect()
    }

    /// Has it end only after these.
    pub fn join(&self, tails: &[Tail]) {
        self.state().joined.extend_from_slice(tails);
    }

    /// Fails if one of its launches is known to have.
    pub fn healthy(&self) -> Result<()> {
        let failure = self.state().control.as_ref().and_then(|control| control.failure());
        self.tell(failure.map_or(Ok(()), Err))
    }

    /// Fails if its last command, which must have ended, has.
    pub fn check(&self) -> Result<()> {
        let last = self.state().tail.as_ref().map(|tail| tail.outcome.clone());
        self.tell(last.and_then(|last| last.settle()).map_or(Ok(()), Err))
    }

    /// Notes that its caller is about to get this.
    pub fn tell<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|_| self.state().audience.hear())
    }

    /// Waits for all that it has been given.
    pub async fn finish(&self) -> Result<()> {
        for tail in self.tails() {
            let _span = tail.runtime.debugger.span("await", "");
            tail.runtime.wait(&End::Mark(tail.end.clone())).await?;
            tail.end.stream.retire();
            self.tell(tail.outcome.settle().map_or(Ok(()), Err))?;
        }
        Ok(())
    }

    /// Has its end seen, so that its memory is freed whether or not anybody waits.
    pub fn signal(&self) -> Result<()> {
        self.state().signal()
    }
}

impl State {
    fn signal(&self) -> Result<()> {
        self.tail.iter().try_for_each(|tail| tail.runtime.signal(&tail.end))
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // There is nobody to tell, and a lost device shows at its next use.
        let _ = self.signal();
    }
}

impl Captured {
    fn add(&mut self, work: Work) {
        self.accesses.extend_from_slice(work.accesses);
        self.processors = self.processors.max(work.processors);
        self.control = self.control.take().or(work.control.cloned());
    }
}
