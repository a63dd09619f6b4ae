//! Vector addition and SAXPY as lazy operations.

use std::process::ExitCode;

use anstream::println;
use anyhow::ensure;
use gpu_examples::cli::{Target, exit_code};
use gpu_examples::vectors::{add, saxpy};
use gpu_host::{Device, LaunchConfig, PerTile, value, zip};

const LEN: usize = 10_001;

#[tokio::main]
async fn main() -> ExitCode {
    let target = Target::from_args("Adds two vectors, and runs SAXPY, as lazy operations");
    exit_code(target.run(add(), run).await)
}

async fn run(device: Device) -> anyhow::Result<()> {
    // Borrowed inputs. Nothing runs until the await.
    let (a, b) = zip!(device.arange::<f32>(LEN), device.full(LEN, 0.5f32)).await?;
    let sum =
        device.launch(add(), LaunchConfig::for_num_elems(LEN as u32), (&a, &b, device.zeros::<f32>(LEN)));
    let sum = sum.map(|(_, _, c)| c).to_host_vec().await?;
    println!("a + b = {:?} ...", &sum[..4]);
    ensure!(sum.into_iter().eq((0..LEN).map(|at| at as f32 + 0.5)), "the sum is wrong");

    // Owned ones, so that it can be a task of its own.
    let operands = zip!(value(2.0f32), value(a).arc(), device.ones::<f32>(LEN).partition((1, 4)));
    let y = operands.apply(|operands| device.launch(saxpy(), PerTile, operands)).map(|(_, _, y)| y);
    let y = tokio::spawn(y.to_host_vec().into_future()).await??;
    println!("2 a + 1 = {:?} ...", &y[..4]);
    ensure!(y.into_iter().eq((0..LEN).map(|at| 2.0 * at as f32 + 1.0)), "SAXPY is wrong");

    println!("SUCCESS: all {LEN} values of both are exact");
    Ok(())
}
