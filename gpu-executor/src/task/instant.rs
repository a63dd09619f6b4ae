//! Times on the GPU's clock.

use core::ops::{Add, Sub};
use core::time::Duration;

use crate::Plain;

/// A time on the clock that all blocks share, from [`Group::now`](crate::Group::now).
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
