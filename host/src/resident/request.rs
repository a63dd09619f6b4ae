//! One request, from the wait for room until its outcome.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::rings::{Message, Seats};
use super::{Handle, Service};
use crate::argument::{Encode, Encoder, Payloads, Purpose};
use crate::error::invalid;
use crate::runtime::call::{Call, Outcome};
use crate::runtime::{Access, End, HostSpan};
use crate::{Error, Result};

thread_local! {
    /// The block at which this thread starts to look for the least loaded one.
    static HOME: u32 = {
        static THREADS: AtomicU32 = AtomicU32::new(0);
        THREADS.fetch_add(1, Ordering::Relaxed)
    };
}

/// A request to `size` blocks. Dropping it before its outcome cancels it.
pub struct Request<'a> {
    handle: &'a Handle,
    size: u32,
    keeps_items: bool,
    /// Set once the kernel has paused it.
    progress: Option<u32>,
    /// The device's count of aborts when it was sent.
    aborts: u64,
    sent: Option<(Seats, Arc<Call>)>,
    _span: Option<HostSpan>,
}

/// Why a request has not been sent.
enum Delay {
    Full,
    Until(End),
}

impl<'a> Request<'a> {
    pub fn new(handle: &'a Handle, size: u32, keeps_items: bool) -> Self {
        let _span = handle.runtime.debugger.span("request", handle.service.name());
        Self { handle, size, keeps_items, progress: None, aborts: 0, sent: None, _span }
    }

    /// The words of the next item, and whether it is the last. `None` if the kernel ended with no further one.
    ///
    /// # Safety
    ///
    /// `Wire` must be that of the kernel's requests.
    pub async unsafe fn next<Wire>(
        &mut self,
        body: &mut impl Encode<Wire>,
    ) -> Result<Option<(Vec<u32>, bool)>> {
        let Handle { runtime, service, .. } = self.handle;
        loop {
            let Some((seats, call)) = &self.sent else {
                self.send(body).await?;
                continue;
            };
            let collect = || service.line.advance(service.rings.collect(seats));
            runtime.watch(&End::News(call.clone()), collect).await;
            let outcome = match call.take() {
                Some(Ok(item)) => return Ok(Some((item, false))),
                Some(Err(outcome)) => outcome,
                None => Outcome::Failed(runtime.healthy().err().unwrap_or(Error::Unanswered(service.name()))),
            };
            self.sent = None;
            match outcome {
                Outcome::Answered(words) => return Ok(Some((words, true))),
                Outcome::Ended => return Ok(None),
                Outcome::Paused(_) if runtime.aborts() != self.aborts => {
                    return Err(runtime.abort_error());
                }
                Outcome::Paused(progress) => self.progress = Some(progress),
                Outcome::Failed(error) => return Err(error),
            }
        }
    }

    async fn send<Wire>(&mut self, body: &mut impl Encode<Wire>) -> Result<()> {
        let Handle { runtime, service, waiting } = self.handle;
        let blocks = service.rings.blocks();
        if !(1..=blocks).contains(&self.size) {
            return invalid(format!("a team of this kernel has 1 to {blocks} blocks, not {}", self.size));
        }
        if self.progress.is_none() && service.is_shut.load(Ordering::Relaxed) {
            return Err(Error::ShutDown(service.name()));
        }
        let (mut has_turn, mut counted) = (false, None);
        loop {
            runtime.healthy().and_then(|()| service.healthy())?;
            self.aborts = runtime.aborts();
            let delay =
                if has_turn || service.line.is_empty() { self.try_send(body)? } else { Some(Delay::Full) };
            let Some(delay) = delay else { return Ok(()) };
            counted.get_or_insert_with(|| waiting.enter());
            match delay {
                Delay::Until(end) => runtime.wait(&end).await?,
                Delay::Full => {
                    let (turn, is_first) = service.line.join(has_turn);
                    if is_first {
                        runtime.poke(true);
                    }
                    let _ = turn.await;
                }
            }
            has_turn = true;
        }
    }

    fn try_send<Wire>(&mut self, body: &mut impl Encode<Wire>) -> Result<Option<Delay>> {
        let service = &self.handle.service;
        let Some(seats) = service.rings.reserve(self.size, HOME.with(|home| *home)) else {
            return Ok(Some(Delay::Full));
        };
        let call = Arc::new(Call::new(self.size, self.keeps_items));
        let earlier = self.write(service, &seats, &call, body);
        match earlier {
            Ok(None) => {
                if self.handle.runtime.debugger.is_on() {
                    self.hold_to_deadline(call.clone());
                }
                self.sent = Some((seats, call));
            }
            _ => service.rings.release(&seats),
        }
        Ok(earlier?.map(Delay::Until))
    }

    /// Its time runs while the kernel is there and the host has nothing to read, and starts again with each item.
    fn hold_to_deadline(&self, call: Arc<Call>) {
        let (service, end) = (self.handle.service.clone(), End::Call(call.clone()));
        self.handle.runtime.debugger.watch(service.name(), end, move || {
            (service.has_started() && !call.has_news()).then(|| call.items_offered())
        });
    }

    /// Sends the request, or gives what must end first.
    fn write<Wire>(
        &self,
        service: &Arc<Service>,
        seats: &Seats,
        call: &Arc<Call>,
        body: &mut impl Encode<Wire>,
    ) -> Result<Option<End>> {
        let (runtime, rings) = (&self.handle.runtime, &service.rings);
        let room = |bytes| service.payload_room(runtime, seats.first, bytes);
        let payloads = Payloads {
            room: &room,
            left: service.payload_bytes(),
            written: Vec::new(),
            is_replayed: rings.resumes(),
        };
        let mut encoder = Encoder::new(runtime, Purpose::Request(payloads));
        body.encode(&mut encoder)?;
        let Encoder { words, accesses, purpose, .. } = encoder;
        let writes = service.writes || accesses.iter().any(|access| access.writes);
        let message = Message { body: &words, progress: self.progress.unwrap_or(0), writes };
        let send = || rings.send(seats, call, message);
        let Purpose::Request(Payloads { written, .. }) = purpose else {
            unreachable!("it was made for a request")
        };
        let keep = |accesses| {
            if rings.resumes() {
                service.kept.add(call, accesses, written.iter().map(|(chunk, _)| chunk.clone()).collect());
            }
        };
        if accesses.is_empty() && send() {
            keep(accesses);
            // The device takes two microseconds to ask for the payload, in which a lone caller has nothing to do.
            if !written.is_empty() && rings.load() == 1 {
                written.iter().for_each(|(chunk, bytes)| chunk.memory.share(bytes.clone()));
                // The next one will go behind it, where no cache has been.
                let (first, (chunk, last)) = (written[0].1.start, &written[written.len() - 1]);
                chunk.memory.prefetch(last.end..last.end + last.end.saturating_sub(first));
            }
            return Ok(None);
        }

        let mut order = runtime.order();
        if let Some(earlier) = service.kept.conflict(&accesses) {
            return Ok(Some(End::Call(earlier)));
        }
        if let Some(earlier) = accesses.iter().flat_map(Access::conflicts).next() {
            runtime.recall(&earlier);
            return Ok(Some(End::Mark(earlier)));
        }
        accesses.iter().try_for_each(Access::check)?;
        let earlier = service.visit(runtime, &mut order, &accesses, send)?;
        if earlier.is_none() {
            keep(accesses);
        }
        Ok(earlier)
    }
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        if let Some((seats, call)) = &self.sent {
            self.handle.service.rings.cancel(seats, call);
            // Unread items would make it seem that the kernel waits for the host.
            while let Some(Ok(_)) = call.take() {}
            self.handle.runtime.poke(false);
        }
    }
}
