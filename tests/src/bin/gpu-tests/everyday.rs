//! The everyday kernels, each held to a float64 reference at random shapes by their program.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::Device;

use crate::harness::tests;
use crate::programs::{program, succeeds};

tests! {
    each_agrees_with_its_reference: 1,
}

async fn each_agrees_with_its_reference(device: Device, mut rng: Rng) -> Result<()> {
    let (seed, shapes) = (rng.u32(..).to_string(), if device.is_simulated() { "9" } else { "60" });
    let text =
        succeeds(program(&device, "gpu-everyday").args(["--untimed", "--seed", &seed, "--shapes", shapes]))?;
    ensure!(text.matches(&format!("right at {shapes} shapes")).count() == 11, "{text}");
    Ok(())
}
