//! Sleeping, and giving up. In the simulator, time leaps ahead whenever every task waits for it.

use core::ops::{Add, Sub};
pub use core::time::Duration;

use crate::future::{Either, select};
use crate::probe::Kind;
use crate::queue::{self, Deadline};
use crate::{Group, Plain, Task, task, wait};

/// A time on the clock that all blocks share, from [`Group::now`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Plain)]
pub struct Instant(pub(crate) u64);

impl Add<Duration> for Instant {
    type Output = Self;

    /// Stops at the end of time.
    fn add(self, duration: Duration) -> Self {
        let whole = duration.as_secs().saturating_mul(1_000_000_000);
        Self(self.0.saturating_add(whole).saturating_add(duration.subsec_nanos().into()))
    }
}

impl Sub for Instant {
    type Output = Duration;

    /// Zero if `earlier` is later.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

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
    task::map(select(future, sleep(group, duration)), |ended| match ended {
        Either::First(output) => Ok(output),
        Either::Second(()) => Err(Elapsed),
    })
}
