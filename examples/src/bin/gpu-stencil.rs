//! Launches the kernel of `stencil.rs`.

use std::process::ExitCode;

use anstream::println;
use anyhow::{Result, ensure};
use gpu_examples::cli::{Target, exit_code};
use gpu_examples::stencil::stencil;
use gpu_host::Device;

const WEIGHTS: [[f32; 3]; 3] = [[0.1, 0.2, 0.3], [-0.4, 0.5, 0.6], [0.7, -0.8, 0.9]];

#[tokio::main]
async fn main() -> ExitCode {
    let target =
        Target::from_args("Filters an image with a 3 x 3 stencil, whose tiles are loaded with their halos");
    exit_code(target.run(stencil(), run).await)
}

async fn run(device: Device) -> Result<()> {
    let shape @ (rows, columns) = if device.is_simulated() { (300, 500) } else { (1500, 2000) };
    let pixels: Vec<_> = (0..rows * columns).map(|_| fastrand::f32()).collect();
    let (image, mut result) = (device.upload(shape, &pixels).await?, device.zeros(shape).await?);
    device.launch(stencil(), device.processors(), (&image, WEIGHTS, &mut result)).await?;

    for (at, found) in result.to_host_vec().await?.into_iter().enumerate() {
        let term = |tap: usize| {
            let row = (at / columns + tap / 3).checked_sub(1).filter(|&row| row < rows)?;
            let column = (at % columns + tap % 3).checked_sub(1).filter(|&column| column < columns)?;
            Some(f64::from(pixels[row * columns + column]) * f64::from(WEIGHTS[tap / 3][tap % 3]))
        };
        let expected: f64 = (0..9).filter_map(term).sum();
        ensure!(
            (f64::from(found) - expected).abs() < 1e-5,
            "pixel {at} is {found}, and should be {expected}"
        );
    }
    println!("SUCCESS: all {rows} x {columns} pixels are within 1e-5 of a float64 reference");
    Ok(())
}
