//! Lazy operations: making them, joining them and running them.

mod chain;
mod graph;
mod issue;
mod sequence;
mod shared;
mod stream;
mod time;
mod tuple;

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

pub(crate) use chain::{Chain, Foreign};
use futures_util::future::BoxFuture;
pub use graph::Graph;
pub use issue::is_issued;
pub use sequence::{Sequence, sequence};
pub use shared::SharedOp;
pub use stream::{Policy, Stream};
pub(crate) use time::Saved;
pub use tuple::Zip;

use crate::Result;

/// A description of work for a device, which yields a `T`. Nothing happens until it is first polled.
///
/// Its steps then go to one stream, one after another, and the host waits only at the end: the closure of
/// [`and_then`](Self::and_then) gets its buffers while the GPU is still filling them. That is safe, since each
/// use of a buffer comes after the earlier ones that conflict with it, on whatever stream.
///
/// `'a` is how long what it borrows lasts. One that owns its inputs, or has them in an `Arc`, is `'static`, and
/// `tokio::spawn(operation.into_future())` runs it.
///
/// ```
/// use gpu_host::{Backend, Device, zip};
///
/// let device = Device::open(Backend::Auto)?;
/// let both = zip!(device.arange::<u32>(3).to_host_vec(), device.ones::<f32>(2).to_host_vec());
/// assert_eq!(both.sync()?, (vec![0, 1, 2], vec![1.0, 1.0]));
/// # Ok::<(), gpu_host::Error>(())
/// ```
#[must_use = "an operation does nothing until it is awaited or synced"]
pub struct DeviceOp<'a, T>(Box<dyn Steps<T> + 'a>);

/// Gives its commands to a chain, and yields its value without waiting for them.
trait Steps<T>: Send {
    fn run<'s>(self: Box<Self>, chain: Chain) -> BoxFuture<'s, Result<T>>
    where
        Self: 's,
        T: 's;
}

/// Names the future of a closure, which shows that it lasts as long as the closure does.
pub(crate) trait Start<T>: Send {
    type Future: Future<Output = Result<T>> + Send;

    fn start(self, chain: Chain) -> Self::Future;
}

impl<T, F: FnOnce(Chain) -> R + Send, R: Future<Output = Result<T>> + Send> Start<T> for F {
    type Future = R;

    fn start(self, chain: Chain) -> R {
        self(chain)
    }
}

impl<T, S: Start<T>> Steps<T> for S {
    fn run<'s>(self: Box<Self>, chain: Chain) -> BoxFuture<'s, Result<T>>
    where
        Self: 's,
        T: 's,
    {
        Box::pin(self.start(chain))
    }
}

/// An operation that yields `value`, and gives the device nothing to do.
pub fn value<'a, T: Send + 'a>(value: T) -> DeviceOp<'a, T> {
    Ok(value).into()
}

/// An operation that yields a value, or fails.
impl<'a, T: Send + 'a> From<Result<T>> for DeviceOp<'a, T> {
    fn from(result: Result<T>) -> Self {
        Self::new(|_| std::future::ready(result))
    }
}

impl<'a, T: Send + 'a> DeviceOp<'a, T> {
    pub(crate) fn new<R>(steps: impl FnOnce(Chain) -> R + Send + 'a) -> Self
    where
        R: Future<Output = Result<T>> + Send,
    {
        Self(Box::new(steps))
    }

    pub(crate) fn run(self, chain: Chain) -> BoxFuture<'a, Result<T>> {
        self.0.run(chain)
    }

    /// Goes on with the operation that `next` makes of the value, on the same stream and with no wait.
    pub fn and_then<U: Send + 'a>(
        self,
        next: impl FnOnce(T) -> DeviceOp<'a, U> + Send + 'a,
    ) -> DeviceOp<'a, U> {
        DeviceOp::new(async move |chain: Chain| {
            let next = next(self.run(chain.clone()).await?);
            next.run(chain).await
        })
    }

    /// Changes the value on the host.
    pub fn map<U: Send + 'a>(self, f: impl FnOnce(T) -> U + Send + 'a) -> DeviceOp<'a, U> {
        DeviceOp::new(async move |chain| self.run(chain).await.map(f))
    }

    /// Gives this operation to a function that makes another of it: `zip!(a, x, y).apply(saxpy)`.
    pub fn apply<U>(self, f: impl FnOnce(Self) -> DeviceOp<'a, U>) -> DeviceOp<'a, U> {
        f(self)
    }

    /// Puts the value in an `Arc`, so that many operations can read it.
    pub fn arc(self) -> DeviceOp<'a, Arc<T>>
    where
        T: Sync,
    {
        self.map(Arc::new)
    }

    /// Runs it on the next stream of `policy`, and not of its device's own.
    pub fn schedule(self, policy: &Policy) -> DeviceFuture<'a, T> {
        self.finish_on(Some(policy.clone()))
    }

    /// Runs it, and blocks the thread until it has ended. It needs no async runtime.
    pub fn sync(self) -> Result<T> {
        pollster::block_on(self.into_future())
    }

    /// The same on this stream.
    pub fn sync_on(self, stream: &Stream) -> Result<T> {
        pollster::block_on(self.schedule(&Policy::single(stream)))
    }

    /// Gives all its steps to the next stream of `policy`, and yields its value without waiting for them.
    ///
    /// Later work on its buffers waits by itself, and fails if this does. [`Stream::finish`] waits for all.
    ///
    /// On a stream whose [handle](Stream::cuda_stream) has been given out, another library may use the results with no
    /// await between. So there a panic traps, which ruins the process's CUDA context.
    pub fn start(self, policy: &Policy) -> DeviceFuture<'a, T> {
        let chain = Chain::unawaited(policy.clone());
        DeviceFuture(Box::pin(async move {
            let value = self.run(chain.clone()).await?;
            chain.signal().map(|()| value)
        }))
    }

    fn finish_on(self, policy: Option<Policy>) -> DeviceFuture<'a, T> {
        let chain = Chain::new(policy);
        DeviceFuture(Box::pin(async move {
            let value = self.run(chain.clone()).await?;
            chain.finish().await.map(|()| value)
        }))
    }
}

impl<'a, T: Send + 'a> IntoFuture for DeviceOp<'a, T> {
    type Output = Result<T>;
    type IntoFuture = DeviceFuture<'a, T>;

    fn into_future(self) -> DeviceFuture<'a, T> {
        self.finish_on(None)
    }
}

/// A [`DeviceOp`] as a future, for any async runtime. Dropping it does not stop what the device has been given.
#[must_use = "an operation does nothing until it is awaited"]
pub struct DeviceFuture<'a, T>(BoxFuture<'a, Result<T>>);

impl<T> Future for DeviceFuture<'_, T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut std::task::Context) -> Poll<Result<T>> {
        self.0.as_mut().poll(context)
    }
}
