//! Waiting for two futures at once.
//!
//! These poll their futures as state machines, so they belong around a wait and not around a whole compute
//! loop. The combinators of `futures-util` and `embassy-futures` work as well. The warps of a warpgroup always
//! agree on which future is ready.

use core::pin::Pin;
use core::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::Task;
use crate::raw::probe::Polling;
use crate::task::forms::{Alone, block_on};

/// Waits for both futures. Cancelling it cancels those that have not ended, and drops the output of one that has.
pub fn join<A: IntoFuture, B: IntoFuture>(first: A, second: B) -> impl Task<Output = (A::Output, B::Output)> {
    Join { first: Some(first.into_future()), second: Some(second.into_future()), outputs: (None, None) }
}

/// Waits for either future, and cancels the other. If both are ready, the first wins and the second is not polled.
pub fn select<A: IntoFuture, B: IntoFuture>(
    first: A,
    second: B,
) -> impl Task<Output = Either<A::Output, B::Output>> {
    Select { first: first.into_future(), second: second.into_future() }
}

/// Which future of a [`select`] ended, and its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Either<A, B> {
    /// The first.
    First(A),
    /// The second.
    Second(B),
}

pin_project! {
    struct Join<A: Future, B: Future> {
        #[pin]
        first: Option<A>,
        #[pin]
        second: Option<B>,
        outputs: (Option<A::Output>, Option<B::Output>),
    }
}

/// Polls a future that has not ended, and drops it when it does.
#[track_caller]
fn advance<F: Future>(
    mut future: Pin<&mut Option<F>>,
    output: &mut Option<F::Output>,
    context: &mut Context,
) {
    if let Some(pending) = future.as_mut().as_pin_mut()
        && let Poll::Ready(value) = pending.poll(context)
    {
        *output = Some(value);
        future.set(None);
    }
}

impl<A: Future, B: Future> Future for Join<A, B> {
    type Output = (A::Output, B::Output);

    #[track_caller]
    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let (this, polling) = (self.project(), Polling::begin());
        let (first, second) = this.outputs;
        advance(this.first, first, context);
        advance(this.second, second, context);
        let both = (first.is_some() && second.is_some()).then(|| first.take().zip(second.take()));
        polling.end(both.flatten().map_or(Poll::Pending, Poll::Ready))
    }
}

impl<A: Future, B: Future> Task for Join<A, B> {
    #[track_caller]
    fn run(self, alone: Alone) -> Self::Output {
        block_on(self, alone)
    }
}

pin_project! {
    struct Select<A, B> {
        #[pin]
        first: A,
        #[pin]
        second: B,
    }
}

impl<A: Future, B: Future> Future for Select<A, B> {
    type Output = Either<A::Output, B::Output>;

    #[track_caller]
    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let (this, polling) = (self.project(), Polling::begin());
        match this.first.poll(context) {
            Poll::Ready(value) => Poll::Ready(Either::First(value)),
            Poll::Pending => polling.end(this.second.poll(context)).map(Either::Second),
        }
    }
}

impl<A: Future, B: Future> Task for Select<A, B> {
    #[track_caller]
    fn run(self, alone: Alone) -> Self::Output {
        block_on(self, alone)
    }
}
