//! Launches the kernel of `deadlock.rs`, which hangs, and prints the report.

use std::process::ExitCode;
use std::time::Duration;

use anstream::println;
use anyhow::{Result, ensure};
use gpu_examples::cli::{Target, exit_code};
use gpu_examples::deadlock::smooth;
use gpu_host::Device;

#[tokio::main]
async fn main() -> ExitCode {
    // The simulator proves a deadlock by itself. A GPU needs the deadline.
    let target = Target::from_args("Runs a kernel that hangs, and prints which task waits for what");
    exit_code(target.with_deadline(Duration::from_secs(1)).run(smooth(), run).await)
}

async fn run(device: Device) -> Result<()> {
    let (x, mut y) = (device.ones((384, 64)).await?, device.zeros((256, 64)).await?);
    device.launch(smooth(), 4, (&x, &mut y)).await?;
    ensure!(
        y.to_host_vec().await?.iter().all(|&mean: &f32| (mean - 1.0).abs() < 1e-6),
        "the means are wrong"
    );
    println!("SUCCESS: the kernel has been mended");
    Ok(())
}
