//! Operations whose steps are written as one `async` block.

use std::marker::PhantomData;

use futures_util::future::BoxFuture;

use super::{Chain, DeviceOp};
use crate::Result;

/// An operation with loops, or with steps that borrow what earlier ones have made. It is otherwise like a chain of
/// [`and_then`](DeviceOp::and_then).
///
/// ```
/// use gpu_host::{Backend, Device, sequence};
///
/// let device = &Device::open(Backend::Auto)?;
/// let lengths = sequence(|steps| {
///     Box::pin(async move {
///         let mut lengths = Vec::new();
///         for len in [2, 3] {
///             lengths.push(steps.run(device.zeros::<f32>(len)).await?.len());
///         }
///         Ok(lengths)
///     })
/// });
/// assert_eq!(lengths.sync()?, [2, 3]);
/// # Ok::<(), gpu_host::Error>(())
/// ```
pub fn sequence<'a, T: Send + 'a>(
    body: impl for<'s> FnOnce(&'s mut Sequence<'a>) -> BoxFuture<'s, Result<T>> + Send + 'a,
) -> DeviceOp<'a, T> {
    DeviceOp::new(async move |chain: Chain| body(&mut Sequence { chain, borrows: PhantomData }).await)
}

/// The steps of a [`sequence`] so far. `'a` is how long what its block borrows lasts.
pub struct Sequence<'a> {
    chain: Chain,
    borrows: PhantomData<&'a ()>,
}

impl Sequence<'_> {
    /// Gives `step` to the stream, and yields its value without waiting for the device.
    pub async fn run<T: Send>(&mut self, step: DeviceOp<'_, T>) -> Result<T> {
        step.run(self.chain.clone()).await
    }
}
