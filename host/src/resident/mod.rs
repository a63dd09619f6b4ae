//! Kernels that stay on the GPU and are called like a service.

mod handle;
mod kept;
mod line;
mod payloads;
mod pool;
mod request;
mod rings;
mod service;
mod serving;

use handle::Handle;
pub use pool::{DevicePool, Lease};
use request::Request;
use rings::Rings;
use service::Service;
pub use serving::{Serving, Statistics};

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use gpu_executor::{Answer, Message, Requests, Share, abi};

use crate::argument::{Encoder, Purpose};
use crate::driver::Place;
use crate::error::invalid;
use crate::launch::pick;
use crate::runtime::{Allocation, End, Guest};
use crate::{Argument, Device, Error, Instances, Result};

/// The rings of all blocks are addressed in words, by 32 bits.
const MAX_PAYLOAD_BYTES: u64 = 1 << 32;

/// A kernel that answers each request `Q` with an `A`. Any number of tasks and threads can call it at once.
///
/// It leaves the GPU and returns as its [`Serving`] says, and no request is lost by that. Dropping it has the
/// kernel leave for good, and never blocks.
///
/// A task can keep what a request names after it has answered. So a request's buffers are the kernel's until that leaves,
/// and a use that conflicts has it leave first. Host slices and `Payload` answers cost no such trip.
///
/// A panic ends it for good: pending and later calls give that error. The device goes on working.
pub struct Resident<Q, A> {
    handle: Handle,
    /// So that an `Arc` among them stays shared, and cannot be written.
    _arguments: Box<dyn Send + Sync>,
    kinds: PhantomData<fn(Q) -> A>,
}

impl Device {
    /// Loads `kernel` and readies it to serve. The first call launches it.
    ///
    /// It starts from the top each time it returns, with these `arguments`: buffers among them are its state. Of several instances
    /// it takes the first that fits, as a launch does.
    pub async fn resident<P: Message, Q: Message, A: Answer>(
        &self,
        kernel: impl Instances<P, Share<Requests<Q, A>>>,
        mut arguments: impl Argument<P::Wire> + Send + Sync + 'static,
        serving: Serving,
    ) -> Result<Resident<Q, A>> {
        let (runtime, most) = (&self.runtime, self.processors());
        let mut encoder = Encoder::new(runtime, Purpose::Resident);
        arguments.encode(&mut encoder)?;
        let image = pick(runtime, kernel.all(), &encoder.words, encoder.layouts)?.image();
        encoder.cut_outputs(&image, 0)?;
        encoder.map_matrices(&image, 0, false)?;
        let (name, blocks, payload) =
            (image.name, serving.block_limit().unwrap_or(most), serving.payload_bytes);
        if image.paired {
            return invalid(format!("`{name}` has a paired pipe, so it cannot be resident: launch it"));
        }
        if !(1..=most).contains(&blocks) {
            return invalid(format!(
                "`{name}` cannot be resident on {blocks} blocks: all must run at once, so 1 to {most}"
            ));
        }
        if let Some(requests) =
            serving.scheduled.filter(|requests| !(1..=abi::Rings::MAX_SLOTS).contains(requests))
        {
            return invalid(format!(
                "a kernel can schedule 1 to {} requests, not {requests}",
                abi::Rings::MAX_SLOTS
            ));
        }
        let (rings, scheduled) = serving.scheduled.map_or((blocks, 0), |requests| (1, requests));
        let slots = rings * abi::Rings::of::<Q, A>(0, scheduled).slots();
        if (payload as u64).saturating_mul(slots.into()) > MAX_PAYLOAD_BYTES {
            return invalid(format!(
                "payloads of {payload} bytes on {blocks} blocks would pin over 4 GiB: pass buffers instead"
            ));
        }
        let layout = abi::Rings::of::<Q, A>(payload.div_ceil(4) as u32, scheduled);
        let mut memory = runtime
            .heap
            .allocate((rings * layout.words()) as usize * 4, Place::Mapped)
            .map_err(|error| runtime.explain(error))?;
        memory.clear();
        let memory = Allocation::new(memory);
        let own = encoder.words.len();
        encoder.put_words(&memory, rings * layout.words(), true)?;
        encoder.put((layout.payload, scheduled));
        encoder.words.rotate_left(own);
        // It answers before its own outcome is known, so that of its arguments must be known first.
        for access in encoder.accesses.iter().filter(|access| access.doubt().is_some()) {
            access.on_host(runtime, |_| ()).await?;
        }

        runtime.load(&runtime.debugger.equip(image, &mut Vec::new())).await?;
        let rings = Rings::new(memory, layout, rings, name).holding(serving.unread_items);
        // SAFETY: the words are the rings and then a `P`, and the encoder noted all that they name.
        let service = unsafe { Service::start(runtime, (image, blocks, serving.on(self)), encoder, rings) }?;
        Ok(Resident {
            handle: Handle { runtime: runtime.clone(), service, waiting: Arc::default() },
            _arguments: Box::new(arguments),
            kinds: PhantomData,
        })
    }
}

impl<Q: Message, A: Answer> Resident<Q, A> {
    /// How many blocks it runs on.
    pub fn blocks(&self) -> u32 {
        self.handle.service.blocks
    }

    /// Sends a request to the least loaded block, and waits for the answer. Streamed items are skipped.
    ///
    /// If every block has 15 requests, it first waits its turn. Dropping the future after it was sent cancels
    /// the request, which the kernel can see.
    pub async fn call(&self, request: impl Argument<Q::Wire>) -> Result<A::Received> {
        self.call_team(1, request).await
    }

    /// [`call`](Self::call) for a program with no async runtime.
    pub fn call_blocking(&self, request: impl Argument<Q::Wire>) -> Result<A::Received> {
        pollster::block_on(self.call(request))
    }

    /// Sends one request to a team of `size` blocks, and waits until all have answered.
    pub async fn call_team(&self, size: u32, mut request: impl Argument<Q::Wire>) -> Result<A::Received> {
        let mut call = Request::new(&self.handle, size, false);
        // SAFETY: the bound on `request` makes it a `Q`.
        let answer = unsafe { call.next(&mut request) }.await?;
        let (words, _) = answer.ok_or(Error::Unanswered(self.handle.service.name()))?;
        // SAFETY: the kernel wrote an `A`.
        Ok(unsafe { A::receive(&words) })
    }

    /// Sends a request when first polled, and gives each item that the kernel pushes, and then its answer.
    ///
    /// The kernel waits while [too many](Serving::unread_items) are unread. Dropping the stream cancels the request.
    pub fn stream<'a>(&'a self, request: impl Argument<Q::Wire> + Send + 'a) -> Replies<'a, A::Received> {
        self.stream_team(1, request)
    }

    /// The same from a team of `size` blocks. The items are those of rank 0.
    pub fn stream_team<'a>(
        &'a self,
        size: u32,
        request: impl Argument<Q::Wire> + Send + 'a,
    ) -> Replies<'a, A::Received> {
        let state = Some((Request::new(&self.handle, size, true), request));
        Replies(Box::pin(
            stream::unfold(state, async |state| {
                let (mut request, mut body) = state?;
                // SAFETY: the bound on `request` makes it a `Q`, and the kernel wrote an `A`.
                unsafe {
                    Some(match request.next(&mut body).await.transpose()? {
                        Ok((words, is_last)) => {
                            (Ok(A::receive(&words)), (!is_last).then_some((request, body)))
                        }
                        Err(error) => (Err(error), None),
                    })
                }
            })
            .fuse(),
        ))
    }

    /// Whether it has panicked, or its device has failed.
    pub fn has_failed(&self) -> bool {
        self.handle.runtime.healthy().is_err() || self.handle.service.has_failed()
    }

    /// Its counters.
    pub fn statistics(&self) -> Statistics {
        let Handle { service, waiting, .. } = &self.handle;
        service.rings.collect_all();
        let counts = service.rings.counts();
        Statistics {
            requests: counts.sent,
            cancelled: counts.cancelled,
            queue_depth: counts.in_flight + waiting.count(),
            relaunches: service.launches.load(Relaxed).saturating_sub(1),
        }
    }

    /// Refuses new calls, lets the kernel finish those that have begun, and waits until it has left.
    ///
    /// A call that still waits for room must go on being polled, or be dropped.
    pub async fn shutdown(&self) -> Result<()> {
        let Handle { runtime, service, waiting } = &self.handle;
        service.is_shut.store(true, Relaxed);
        loop {
            runtime.wait(&End::Zero(waiting.clone())).await?;
            let Some(end) = service.drain() else { return service.healthy() };
            runtime.wait(&end).await?;
            service.settle(runtime.healthy().err().as_ref());
        }
    }
}

/// The items of a streamed reply. After an error there are no more.
#[must_use = "the request is not sent until this is polled"]
pub struct Replies<'a, T>(BoxStream<'a, Result<T>>);

impl<T> Replies<'_, T> {
    /// Waits for the next item. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Option<Result<T>> {
        self.0.next().await
    }
}

impl<T> Stream for Replies<'_, T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<T>>> {
        self.0.poll_next_unpin(context)
    }
}
