//! What the steps of one operation share while it runs: their stream, and how far they have got in it.

use std::sync::{Arc, Mutex};

use crate::error::invalid;
use crate::runtime::{Access, End, Issue, Mark, Runtime, Work};
use crate::sync::lock;
use crate::{Policy, Result, Stream};

#[derive(Clone)]
pub(crate) struct Chain(Arc<Mutex<State>>);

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
}

#[derive(Clone)]
pub(crate) struct Tail {
    runtime: Arc<Runtime>,
    end: Mark,
    /// The device's count of aborts before the first kernel, if there is one.
    aborts: Option<u64>,
}

/// What a graph's commands need, all told.
#[derive(Default)]
pub(crate) struct Captured {
    pub accesses: Vec<Access>,
    pub processors: u32,
}

impl Chain {
    pub fn new(policy: Option<Policy>) -> Self {
        Self(Arc::new(Mutex::new(State {
            policy,
            stream: None,
            tail: None,
            joined: Vec::new(),
            captured: None,
        })))
    }

    pub fn capturing() -> Self {
        let chain = Self::new(None);
        lock(&chain.0).captured = Some(Captured::default());
        chain
    }

    pub fn is_capturing(&self) -> bool {
        lock(&self.0).captured.is_some()
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The stream that captured commands, if there were any.
    pub fn end_capture(&self) -> Option<(Stream, Captured)> {
        let mut state = lock(&self.0);
        state.captured.take().and_then(|captured| Some((state.stream.take()?, captured)))
    }

    pub fn stream(&self, runtime: &Arc<Runtime>) -> Result<Stream> {
        let mut state = lock(&self.0);
        let stream = match (&state.stream, &state.policy) {
            (Some(stream), _) => stream.clone(),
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
            return invalid(
                "an operation runs on one stream, so all its steps must be on that stream's device",
            );
        }
        Ok(state.stream.get_or_insert(stream).clone())
    }

    /// Gives work to the stream, after the earlier uses of its buffers. Gives its end, unless it was captured.
    pub async fn enqueue(
        &self,
        runtime: &Arc<Runtime>,
        work: Work<'_>,
        issue: impl Issue,
    ) -> Result<Option<Mark>> {
        let (stream, is_capturing) = (self.stream(runtime)?, self.is_capturing());
        // A graph's buffers are waited for when it is replayed.
        let now = if is_capturing { Work { accesses: &[], ..work } } else { work };
        let (end, aborts) = loop {
            let blocker = {
                let (aborts, mut order) = (runtime.control.aborts(), runtime.order());
                match order.blocker(runtime, now)? {
                    Some(blocker) => blocker,
                    None if is_capturing => {
                        drop(order);
                        lock(&self.0).captured.iter_mut().for_each(|captured| captured.add(work));
                        return issue(&*stream.state.raw)
                            .map(|()| None)
                            .map_err(|error| runtime.explain(error));
                    }
                    None => {
                        let end = stream.state.advance(&mut order, work.accesses);
                        let given = order.enqueue(runtime, &end, work, issue);
                        given.inspect_err(|_| _ = order.signal(runtime, &stream.state))?;
                        break (end, (work.processors > 0).then_some(aborts));
                    }
                }
            };
            runtime.wait(&blocker).await?;
        };
        let mut state = lock(&self.0);
        let aborts = state.tail.as_ref().and_then(|tail| tail.aborts).or(aborts);
        state.tail = Some(Tail { runtime: stream.runtime, end: end.clone(), aborts });
        Ok(Some(end))
    }

    /// All that it has been given so far.
    pub fn tails(&self) -> Vec<Tail> {
        let state = lock(&self.0);
        state.tail.iter().chain(&state.joined).cloned().collect()
    }

    /// Has it end only after these.
    pub fn join(&self, tails: &[Tail]) {
        lock(&self.0).joined.extend_from_slice(tails);
    }

    /// Fails if one of its kernels may have been cut short.
    pub fn check_abort(&self) -> Result<()> {
        self.tails().iter().try_for_each(Tail::check_abort)
    }

    /// Waits for all that it has been given.
    pub async fn finish(&self) -> Result<()> {
        for tail in self.tails() {
            let _span = tail.runtime.debugger.span("await", "");
            tail.runtime.wait(&End::Mark(tail.end.clone())).await?;
            tail.end.stream.retire();
            tail.check_abort()?;
        }
        Ok(())
    }

    /// Has its end seen, so that its memory is freed whether or not anybody waits.
    pub fn signal(&self) -> Result<()> {
        lock(&self.0).signal()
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

impl Tail {
    fn check_abort(&self) -> Result<()> {
        let is_aborted = self.aborts.is_some_and(|aborts| aborts != self.runtime.control.aborts());
        if is_aborted { Err(self.runtime.control.abort_error()) } else { Ok(()) }
    }
}

impl Captured {
    fn add(&mut self, work: Work) {
        self.accesses.extend_from_slice(work.accesses);
        self.processors = self.processors.max(work.processors);
    }
}
