//! Sleeping, and giving up. In the simulator, time leaps ahead whenever every task waits for it.

pub use core::time::Duration;

pub use super::instant::Instant;

use crate::future::{Either, select};
use crate::raw::probe::Kind;
use crate::task::queue::{self, Deadline};
use crate::task::{forms, wait};
use crate::{Group, Task};

/// Waits until `duration` after this call. Other tasks of the warp run meanwhile. Cancelling it has no effect.
pub fn sleep(group: impl Group, duration: Duration) -> impl Task<Output = ()> {
    sleep_until(group, group.now() + duration)
}

/// Waits until `deadline`. Cancelling it has no effect.
pub fn sleep_until<G: Group>(_: G, deadline: Instant) -> impl Task<Output = ()> {
    wait::until::<G, _, _>(
        || Kind::Time,
        Deadline::<false>(deadline.0),
        |Deadline(ended)| queue::abort_at_times(G::WARPS, ended),
    )
}

/// The time of a [`timeout`] ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Elapsed;

/// Waits for `future`, but cancels it `duration` after this call. A future that is ready wins, even late.
pub fn timeout<F: IntoFuture>(
    group: impl Group,
    duration: Duration,
    future: F,
) -> impl Task<Output = Result<F::Output, Elapsed>> {
    forms::map(select(future, sleep(group, duration)), |ended| match ended {
        Either::First(output) => Ok(output),
        Either::Second(()) => Err(Elapsed),
    })
}
