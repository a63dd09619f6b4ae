//! An operation that runs once, however many others go on from it.

use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

use super::chain::{Chain, Tail};
use crate::error::invalid;
use crate::{DeviceFuture, DeviceOp, Result};

/// An operation that can be cloned. It runs on the stream of the first clone to be polled, and each gets a
/// clone of its value. Await it, pass it to a launch or to [`zip!`](crate::zip), or convert it into a [`DeviceOp`].
#[derive(Clone)]
#[must_use = "an operation does nothing until it is awaited"]
pub struct SharedOp<'a, T> {
    /// The chain that runs it, and whether that is captured.
    first: Arc<OnceLock<(Chain, bool)>>,
    ran: Shared<BoxFuture<'a, Ran<T>>>,
}

/// Its value, and what must end before that is whole.
type Ran<T> = Result<(T, Vec<Tail>)>;

impl<'a, T: Clone + Send + Sync + 'a> DeviceOp<'a, T> {
    /// Lets it be cloned. For a buffer, call [`arc`](Self::arc) first.
    pub fn shared(self) -> SharedOp<'a, T> {
        let first = Arc::new(OnceLock::<(Chain, bool)>::new());
        let chosen = first.clone();
        let run = async move {
            let (chain, _) = chosen.get().expect("it is chosen before the first poll");
            let own = chain.fork();
            let value = self.run(own.clone()).await?;
            chain.follow(&own);
            own.signal().map(|()| (value, own.tails()))
        };
        SharedOp { first, ran: run.boxed().shared() }
    }
}

impl<'a, T: Clone + Send + Sync + 'a> From<SharedOp<'a, T>> for DeviceOp<'a, T> {
    fn from(SharedOp { first, ran }: SharedOp<'a, T>) -> Self {
        Self::new(async move |chain: Chain| {
            let (first, is_captured) = first.get_or_init(|| (chain.clone(), chain.is_capturing()));
            if *is_captured && !first.is(&chain) {
                return invalid("this shared operation is part of a graph, so only that graph can use it");
            }
            let (value, tails) = ran.await?;
            if !first.is(&chain) {
                chain.join(&tails);
            }
            Ok(value)
        })
    }
}

impl<'a, T: Clone + Send + Sync + 'a> IntoFuture for SharedOp<'a, T> {
    type Output = Result<T>;
    type IntoFuture = DeviceFuture<'a, T>;

    fn into_future(self) -> DeviceFuture<'a, T> {
        DeviceOp::from(self).into_future()
    }
}
