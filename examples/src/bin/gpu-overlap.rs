//! Prepares one batch on the CPU while the GPU computes the one before, and times that against taking turns.

use std::process::ExitCode;
use std::time::Instant;

use anstream::println;
use gpu_examples::classic::gemm;
use gpu_examples::cli::{Target, exit_code};
use gpu_examples::demo::Demo;
use gpu_examples::network::{Network, check};
use gpu_host::Device;

const BATCHES: usize = 12;

#[tokio::main]
async fn main() -> ExitCode {
    let target = Target::from_args("Prepares each batch while the one before computes, and times it");
    exit_code(target.run(gemm(), run).await)
}

async fn run(device: Device) -> anyhow::Result<()> {
    let demo = Demo(if device.is_simulated() { 64 } else { 3072 });
    let network = Network::upload(&device, demo).await?;
    let prepare = move |batch| demo.matrix(|row, column| demo.x(batch, row, column));
    // The kernels' first launches compile them.
    network.forward(prepare(0)).await?;

    let start = Instant::now();
    let in_turn =
        (0..BATCHES).map(|batch| network.forward(prepare(batch)).sync()).collect::<Result<Vec<_>, _>>()?;
    let blocking = start.elapsed();

    let (start, mut overlapped) = (Instant::now(), Vec::new());
    let mut x = prepare(0);
    for next in 1..BATCHES {
        let preparing = tokio::task::spawn_blocking(move || prepare(next));
        overlapped.push(network.forward(x).await?);
        x = preparing.await?;
    }
    overlapped.push(network.forward(x).await?);
    let overlapping = start.elapsed();

    println!("{BATCHES} batches of {0} x {0}", demo.0);
    println!("Blocking:    {blocking:.1?}");
    println!("Overlapping: {overlapping:.1?} ({:.2} times as fast)", blocking.div_duration_f64(overlapping));
    anyhow::ensure!(in_turn == overlapped, "the two ways give different results");
    overlapped.iter().enumerate().try_for_each(|(batch, result)| check(demo, batch, result))?;
    println!("SUCCESS: both ways agree with a float64 reference");
    Ok(())
}
