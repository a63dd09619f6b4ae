//! A hang, and the way out of it.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, Error};
use gpu_test_kernels::faults::hangs;
use gpu_test_kernels::queue::relay;

use crate::harness::{abort_soon, ask, digest, fails_with, tests};

tests! {
    a_hang_has_a_way_out: 4,
}

async fn a_hang_has_a_way_out(device: Device, _: Rng) -> Result<()> {
    let hang = device.launch(hangs(), 2, ());
    if device.is_simulated() {
        return fails_with(hang.await, "deadlock in `hangs`");
    }
    ensure!(abort_soon(&device, hang).await == Err(Error::Aborted));
    ensure!(ask(&device, relay(), (5,)).await? == digest(5));
    Ok(())
}
