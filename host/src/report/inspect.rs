//! What a report needs of a device.

use std::time::Instant;

use gpu_executor_sim::WarpState;

use crate::Result;

/// Looks into a device while its kernels run.
pub trait Inspect: Sync {
    /// The tables of the warps that keep one and are running.
    fn snapshot(&self) -> Result<Vec<WarpState>>;

    /// # Safety
    ///
    /// These must be bytes that the device can read, and that do not change.
    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()>;

    /// A word of device memory, unless that has been freed.
    fn word(&self, address: u64) -> Option<u32>;

    /// One moment by the host's clock, and by that of the device's logs. It may block until no kernel is running.
    fn clocks(&self) -> Result<(Instant, u64)>;
}
