//! The leaf of every library future: a wait for one of two conditions.
//!
//! The conditions must exclude each other, and stay true until the waiter acts. The four warps of a
//! warpgroup then reach the same outcome without talking, so a wait in place costs no barrier. A poll
//! does cost one, since the warps must also agree on whether the outcome is there yet.

use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll};

use crate::queue::{self, Backoff, Condition};
use crate::task::Alone;
use crate::{Group, Task, group};

/// Waits for either of the `conditions` of `state`, and then calls `then` with whether it was the first.
///
/// Nothing is changed until then, so cancelling it loses nothing. The conditions are worked out at each
/// poll, since all that a waiting task keeps takes up registers.
pub fn either<G: Group, S: Copy, A: Condition, B: Condition, T>(
    state: S,
    conditions: impl Fn(S) -> (A, B),
    then: impl FnOnce(S, bool) -> T,
) -> impl Task<Output = T> {
    Wait::<G, _, _, _> { state, conditions, then: Some(then), group: PhantomData }
}

/// Waits for a condition, and then calls `then`.
pub fn until<G: Group, C: Condition, T>(condition: C, then: impl FnOnce(C) -> T) -> impl Task<Output = T> {
    either::<G, _, _, _, _>(condition, |condition| (condition, queue::Never), |condition, _| then(condition))
}

struct Wait<G, S, C, F> {
    state: S,
    conditions: C,
    then: Option<F>,
    group: PhantomData<G>,
}

impl<G, S, C, F> Unpin for Wait<G, S, C, F> {}

impl<G: Group, S: Copy, A: Condition, B: Condition, T, C, F> Future for Wait<G, S, C, F>
where
    C: Fn(S) -> (A, B),
    F: FnOnce(S, bool) -> T,
{
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<T> {
        let (first, second) = (self.conditions)(self.state);
        let is_first = group::all(G::WARPS, first.holds());
        if is_first || (B::POSSIBLE && group::all(G::WARPS, second.holds())) {
            return self.then.take().map_or(Poll::Pending, |then| Poll::Ready(then(self.state, is_first)));
        }
        queue::watch(context, first);
        queue::watch(context, second);
        Poll::Pending
    }
}

impl<G: Group, S: Copy, A: Condition, B: Condition, T, C, F> Task for Wait<G, S, C, F>
where
    C: Fn(S) -> (A, B),
    F: FnOnce(S, bool) -> T,
{
    fn run(self, _: Alone) -> T {
        let Some(then) = self.then else { panic!("a finished future was awaited") };
        let ((first, second), mut backoff) = ((self.conditions)(self.state), Backoff::default());
        let is_first = loop {
            if first.holds_soon() {
                break true;
            }
            if second.holds() {
                break false;
            }
            if backoff.snooze(A::SUSPENDS, A::OUTSIDE || B::OUTSIDE) {
                queue::abort_together(G::WARPS);
            }
        };
        then(self.state, is_first)
    }
}

/// Calls `attempt` until it succeeds. When it fails, it names two conditions, either of which is worth another.
///
/// It is called at every poll, and must have the same outcome on all warps of the task. Such a future keeps only
/// what `attempt` captures, which is much less than an `async` loop would.
pub fn retry<G: Group, A: Condition, B: Condition, T>(
    attempt: impl FnMut() -> Result<T, (A, B)>,
) -> impl Task<Output = T> {
    Retry::<G, _>(attempt, PhantomData)
}

struct Retry<G, F>(F, PhantomData<G>);

impl<G, F> Unpin for Retry<G, F> {}

impl<G: Group, A: Condition, B: Condition, T, F: FnMut() -> Result<T, (A, B)>> Future for Retry<G, F> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<T> {
        (self.0)().map_or_else(
            |(first, second)| {
                queue::watch(context, first);
                queue::watch(context, second);
                Poll::Pending
            },
            Poll::Ready,
        )
    }
}

impl<G: Group, A: Condition, B: Condition, T, F: FnMut() -> Result<T, (A, B)>> Task for Retry<G, F> {
    fn run(mut self, alone: Alone) -> T {
        let mut backoff = Backoff::default();
        loop {
            match (self.0)() {
                Ok(output) => return output,
                // A look at the host is a trip over the bus, and so would be the attempt after it.
                Err(_) if const { A::OUTSIDE && G::WARPS == 1 } => {
                    if backoff.snooze(false, true) {
                        queue::abort_together(1);
                    }
                }
                Err(conditions) => either::<G, _, _, _, _>(conditions, |both| both, |_, _| ()).run(alone),
            }
        }
    }
}
