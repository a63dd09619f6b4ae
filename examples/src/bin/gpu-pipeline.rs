//! Launches the kernel of `pipeline.rs`.

use std::process::ExitCode;

use anstream::println;
use anyhow::{Result, ensure};
use gpu_examples::cli::{Target, exit_code};
use gpu_examples::pipeline::squash;
use gpu_host::Device;

#[tokio::main]
async fn main() -> ExitCode {
    let target = Target::from_args("Streams a matrix through a loader, a computing warpgroup and a storer");
    exit_code(target.run(squash(), run).await)
}

async fn run(device: Device) -> Result<()> {
    let shape @ (rows, columns) = if device.is_simulated() { (1000, 700) } else { (4000, 3000) };
    let values: Vec<_> = (0..rows * columns).map(|_| fastrand::f32() * 8.0 - 4.0).collect();
    let (x, mut y) = (device.upload(shape, &values).await?, device.zeros(shape).await?);
    device.launch(squash(), device.processors(), (&x, &mut y)).await?;

    for (x, y) in values.into_iter().map(f64::from).zip(y.to_host_vec().await?) {
        let expected = x / (1.0 + x * x).sqrt();
        ensure!((f64::from(y) - expected).abs() < 1e-6, "{x} gave {y}, and should give {expected}");
    }
    println!("SUCCESS: all {rows} x {columns} values are within 1e-6 of a float64 reference");
    Ok(())
}
