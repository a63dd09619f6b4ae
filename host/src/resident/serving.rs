//! A resident kernel's settings, and its counters.

use std::sync::LazyLock;
use std::time::Duration;

use crate::Device;

/// The longest stay by default: on a GPU, and on the simulator, where a request takes milliseconds.
const STAY: (Duration, Duration) = (Duration::from_millis(3), Duration::from_secs(1));
/// What a stay takes beyond the work in hand, once it is due to end: the keeper's waking, and the kernel's exit.
const LEAVING: Duration = Duration::from_micros(250);

/// Whether the driver returns from a launch only when the kernel has ended.
static LAUNCHES_BLOCK: LazyLock<bool> =
    LazyLock::new(|| std::env::var("CUDA_LAUNCH_BLOCKING").is_ok_and(|value| value.trim().parse() == Ok(1)));

/// How a resident kernel is run.
///
/// ```
/// # use std::time::Duration;
/// let serving = gpu_host::Serving::new().blocks(8).idle(Duration::from_secs(1));
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Serving {
    blocks: Option<u32>,
    pub(crate) idle: Duration,
    longest_stay: Option<Duration>,
    pub(crate) payload_bytes: usize,
    pub(crate) unread_items: usize,
    pub(crate) scheduled: Option<u32>,
}

impl Serving {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            blocks: None,
            idle: Duration::from_millis(100),
            longest_stay: None,
            payload_bytes: 4096,
            unread_items: 16,
            scheduled: None,
        }
    }

    /// Runs on this many blocks, which take an SM each. By default there is one on each.
    ///
    /// Other kernels run beside it on the rest. Where they do not fit, it leaves for them.
    pub fn blocks(self, blocks: u32) -> Self {
        Self { blocks: Some(blocks), ..self }
    }

    /// What [`blocks`](Self::blocks) was given, if it was called.
    pub fn block_limit(self) -> Option<u32> {
        self.blocks
    }

    /// Stays away after this long with no request, until the next. 100 ms by default.
    pub fn idle(self, idle: Duration) -> Self {
        Self { idle, ..self }
    }

    /// Leaves after this long even under load, and returns at once unless it is [idle](Self::idle). 3 ms by default, and 1 s
    /// on the simulator. With zero, and under `CUDA_LAUNCH_BLOCKING=1`, it stays only for the request that has launched it.
    ///
    /// Other libraries' synchronizations, frees and first launches wait until it leaves, so with no limit they can wait for ever.
    pub fn longest_stay(self, longest_stay: Duration) -> Self {
        Self { longest_stay: Some(longest_stay), ..self }
    }

    /// With the stay that holds on this device.
    pub(super) fn on(self, device: &Device) -> Self {
        self.longest_stay(match self.longest_stay {
            stay if device.is_simulated() => stay.unwrap_or(STAY.1),
            _ if *LAUNCHES_BLOCK => Duration::ZERO,
            _ => self.stay(),
        })
    }

    pub(super) fn stay(self) -> Duration {
        self.longest_stay.unwrap_or(STAY.0)
    }

    /// How long after its start a stay is told to end. Leaving is part of it, but takes at most an eighth of a short one.
    pub(super) fn until_notice(self) -> Duration {
        self.stay() - LEAVING.min(self.stay() / 8)
    }

    /// The room for the host slices of a request, and for a `Payload` answer. 4 KiB by default.
    ///
    /// Each block pins 16 times this much host memory for answers. No slice is overwritten during a stay, so the kernel
    /// leaves and returns after 16 to 48 MiB of them, or 16 times this much.
    pub fn payload_bytes(self, payload_bytes: usize) -> Self {
        Self { payload_bytes, ..self }
    }

    /// A kernel waits while so many items of a stream are unread, and so may the requests behind that one. It is 16 by
    /// default, and never less.
    pub fn unread_items(self, unread_items: usize) -> Self {
        Self { unread_items, ..self }
    }

    /// For a kernel that schedules its own work. All requests go to its last block, which has the least of a [`share`](gpu_executor::Group::share),
    /// and that takes so many at once, up to 128. The other blocks get `None` from `recv`.
    ///
    /// A request that is paused keeps its place and its buffers. It comes back at the start of the next stay, whether or not its caller
    /// is polled, and that stay follows at once. A stream fails once over 65,536 of its items are unread, or over [`unread_items`](Self::unread_items) if that is more.
    #[doc(alias = "continuous batching")]
    pub fn scheduled(self, requests: u32) -> Self {
        Self { scheduled: Some(requests), ..self }
    }
}

impl Default for Serving {
    fn default() -> Self {
        Self::new()
    }
}

/// What a resident kernel has done, and has in hand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Requests sent to it. One that was paused counts each time.
    pub requests: u64,
    /// Those of them whose caller stopped waiting.
    pub cancelled: u64,
    /// Requests that it has not finished, and calls that wait to be sent.
    pub queue_depth: u64,
    /// How often it has come back after leaving.
    pub relaunches: u64,
}

#[test]
fn a_stay_has_time_to_leave_and_to_serve() {
    let notice =
        |micros| Serving::new().longest_stay(Duration::from_micros(micros)).until_notice().as_micros();
    assert_eq!([0, 80, 3000, 1_000_000].map(notice), [0, 70, 2750, 999_750]);
    assert!(Serving::new().longest_stay(Duration::MAX).until_notice() > Duration::MAX / 2);
}
