//! Running one test over many interleavings.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;

use crate::{Device, Simulator};

/// For a hang that the simulator cannot prove, such as a loop that touches nothing.
const DEADLINE: Duration = Duration::from_secs(60);

/// The first seed with which a test failed.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("with seed {seed} (GPU_EXECUTOR_SEED={seed} starts there): {message}")]
#[non_exhaustive]
pub struct SeedFailure {
    /// The seed.
    pub seed: u64,
    /// The test's error, or its panic's message.
    pub message: String,
}

/// As it displays, so that `unwrap` shows a report in lines.
impl fmt::Debug for SeedFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Runs `test` on `count` simulated devices, each with the next seed, and stops at the first error or panic.
///
/// The seeds start at `GPU_EXECUTOR_SEED`, or 0. The test is given its seed, to draw its data from. Each device has
/// a [deadline](Device::set_deadline) of a minute, unless `GPU_EXECUTOR_DEADLINE` gives another.
///
/// ```
/// # pollster::block_on(async {
/// gpu_host::for_each_seed(8, async |device, seed| {
///     let values = device.full(3, seed as u32).to_host_vec().await?;
///     assert_eq!(values, [seed as u32; 3]);
///     gpu_host::Result::<()>::Ok(())
/// })
/// .await
/// .unwrap();
/// # })
/// ```
pub async fn for_each_seed<E: fmt::Display>(
    count: u64,
    mut test: impl AsyncFnMut(Device, u64) -> Result<(), E>,
) -> Result<(), SeedFailure> {
    let settings =
        Simulator::from_env().map_err(|error| SeedFailure { seed: 0, message: error.to_string() })?;
    for seed in (0..count).map(|step| settings.seed.wrapping_add(step)) {
        let fail = |message| SeedFailure { seed, message };
        let device = Device::simulate(Simulator { seed, ..settings }).and_then(|device| {
            let has_one = device.runtime.debugger.has_deadline();
            if has_one { Ok(()) } else { device.set_deadline(Some(DEADLINE)) }.map(|()| device)
        });
        let device = device.map_err(|error| fail(error.to_string()))?;
        match AssertUnwindSafe(async { test(device.clone(), seed).await }).catch_unwind().await {
            // Work that was started and never awaited may have failed too.
            Ok(Ok(())) => device.runtime.healthy().map_err(|error| fail(error.to_string()))?,
            Ok(Err(error)) => return Err(fail(format!("{error:#}"))),
            Err(panic) => {
                let text =
                    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                return Err(fail(text.unwrap_or("the test panicked").into()));
            }
        }
    }
    Ok(())
}
