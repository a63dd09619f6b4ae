//! The leaf of every library future: a wait for one of two conditions.
//!
//! The conditions must exclude each other, and stay true until the waiter acts. The four warps of a
//! warpgroup then reach the same outcome without talking, so a wait in place costs no barrier. A poll
//! does cost one, since the warps must also agree on whether the outcome is there yet.
//!
//! Each wait has a `kind`, for reports. That is a closure, which takes no room in a future.

use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll};

use gpu_executor_abi::probe::Record;

use crate::raw::arch;
use crate::raw::probe::{self, Kind};
use crate::task::forms::Alone;
use crate::task::group;
use crate::task::queue::{self, Backoff, Condition};
use crate::{Group, Task};

/// About half a microsecond.
const LOOKS: u32 = 16;

/// Waits for either of the `conditions` of `state`, and then calls `then` with whether it was the first.
///
/// Nothing is changed until then, so cancelling it loses nothing. The conditions are worked out at each
/// poll, since all that a waiting task keeps takes up registers.
pub fn either<G: Group, S: Copy, A: Condition, B: Condition, T>(
    kind: impl Fn() -> Kind,
    state: S,
    conditions: impl Fn(S) -> (A, B),
    then: impl FnOnce(S, bool) -> T,
) -> impl Task<Output = T> {
    Wait::<G, _, _, _, _> { kind, state, conditions, then: Some(then), group: PhantomData }
}

/// Waits for a condition, and then calls `then`.
pub fn until<G: Group, C: Condition, T>(
    kind: impl Fn() -> Kind,
    condition: C,
    then: impl FnOnce(C) -> T,
) -> impl Task<Output = T> {
    either::<G, _, _, _, _>(
        kind,
        condition,
        |condition| (condition, queue::Never),
        |condition, _| then(condition),
    )
}

struct Wait<G, K, S, C, F> {
    kind: K,
    state: S,
    conditions: C,
    then: Option<F>,
    group: PhantomData<G>,
}

impl<G, K, S, C, F> Unpin for Wait<G, K, S, C, F> {}

impl<G: Group, S: Copy, A: Condition, B: Condition, T, K, C, F> Future for Wait<G, K, S, C, F>
where
    K: Fn() -> Kind,
    C: Fn(S) -> (A, B),
    F: FnOnce(S, bool) -> T,
{
    type Output = T;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<T> {
        let (first, second) = (self.conditions)(self.state);
        // A warpgroup takes five barriers to suspend and resume. So a stage that is only just late is worth a few looks.
        let looks =
            if G::WARPS > 1 && A::SUSPENDS && queue::is_alone(context) { arch::opaque(LOOKS) } else { 1 };
        let is_first = group::all(G::WARPS, (0..looks).any(|_| first.holds()));
        if is_first || (B::POSSIBLE && group::all(G::WARPS, second.holds())) {
            return self.then.take().map_or(Poll::Pending, |then| Poll::Ready(then(self.state, is_first)));
        }
        pend(context, (self.kind)(), (first, second))
    }
}

impl<G: Group, S: Copy, A: Condition, B: Condition, T, K, C, F> Task for Wait<G, K, S, C, F>
where
    K: Fn() -> Kind,
    C: Fn(S) -> (A, B),
    F: FnOnce(S, bool) -> T,
{
    #[track_caller]
    fn run(self, _: Alone) -> T {
        let Some(then) = self.then else { panic!("a finished future was awaited") };
        let ((first, second), mut backoff) = ((self.conditions)(self.state), Backoff::default());
        probe::block((self.kind)(), first.subject());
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
        // A probe on each way out of the loop would make ptxas doubt that the warp is converged.
        arch::stay_joined();
        probe::resume(0);
        then(self.state, is_first)
    }
}

#[inline]
#[track_caller]
fn pend<T>(context: &Context, kind: Kind, (first, second): (impl Condition, impl Condition)) -> Poll<T> {
    probe::wait(kind, first.subject());
    queue::watch(context, first);
    queue::watch(context, second);
    Poll::Pending
}

/// Calls `attempt` until it succeeds. When it fails, it names two conditions, either of which is worth another.
///
/// It is called at every poll, and must have the same outcome on all warps of the task. Such a future keeps only
/// what `attempt` captures, which is much less than an `async` loop would.
pub fn retry<G: Group, A: Condition, B: Condition, T>(
    kind: impl Fn() -> Kind,
    attempt: impl FnMut() -> Result<T, (A, B)>,
) -> impl Task<Output = T> {
    Retry::<G, _, _> { kind, attempt, group: PhantomData }
}

struct Retry<G, K, F> {
    kind: K,
    attempt: F,
    group: PhantomData<G>,
}

impl<G, K, F> Unpin for Retry<G, K, F> {}

impl<G: Group, A: Condition, B: Condition, T, K, F> Future for Retry<G, K, F>
where
    K: Fn() -> Kind,
    F: FnMut() -> Result<T, (A, B)>,
{
    type Output = T;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<T> {
        match (self.attempt)() {
            Ok(output) => Poll::Ready(output),
            Err(conditions) => pend(context, (self.kind)(), conditions),
        }
    }
}

impl<G: Group, A: Condition, B: Condition, T, K, F> Task for Retry<G, K, F>
where
    K: Fn() -> Kind,
    F: FnMut() -> Result<T, (A, B)>,
{
    #[track_caller]
    fn run(mut self, alone: Alone) -> T {
        // A look at the host is a trip over the bus, and so would be the attempt after it.
        let only_attempts = const { (A::OUTSIDE && G::WARPS == 1) || !A::WATCHED };
        if only_attempts {
            probe::block((self.kind)(), (Record::pack(A::WHAT), 0));
        }
        let mut backoff = Backoff::default();
        loop {
            match (self.attempt)() {
                Ok(output) => {
                    if only_attempts {
                        probe::resume(0);
                    }
                    return output;
                }
                Err(_) if only_attempts => {
                    if backoff.snooze(false, A::OUTSIDE) {
                        queue::abort_together(G::WARPS);
                    }
                }
                Err(both) => either::<G, _, _, _, _>(&self.kind, both, |both| both, |_, _| ()).run(alone),
            }
        }
    }
}
