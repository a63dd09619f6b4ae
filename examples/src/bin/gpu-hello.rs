//! Launches the kernel of `hello.rs`.

use std::process::ExitCode;

use anstream::println;
use anyhow::{Result, ensure};
use gpu_examples::cli::{Target, exit_code};
use gpu_examples::hello::hello;
use gpu_host::Device;

#[tokio::main]
async fn main() -> ExitCode {
    let target = Target::from_args("Two async tasks on one warp say hello");
    exit_code(target.run(hello(), run).await)
}

async fn run(device: Device) -> Result<()> {
    let mut total = device.zeros(1).await?;
    device.launch(hello(), 1, (3, &mut total)).await?;

    let (total, expected) = (total.to_host_vec().await?[0], (1..=3).sum::<u32>() * (0..32).sum::<u32>());
    ensure!(total == expected, "the total is {total}, and should be {expected}");
    println!("SUCCESS: the total is {total}");
    Ok(())
}
