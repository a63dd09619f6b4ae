//! Holds each of the everyday kernels to a float64 reference, and on a GPU times it.

use std::process::ExitCode;

use anstream::println;
use anyhow::Result;
use clap::{Parser, ValueEnum};
use gpu_examples::cli::{Target, exit_code};
use gpu_examples::everyday::add::add;
use gpu_examples::trials::{Name, Trial};
use gpu_executor::bf16;
use gpu_host::Device;

/// Checks the everyday kernels at random shapes, and on a GPU times them
#[derive(Parser)]
struct Options {
    /// The kernels [default: all]
    names: Vec<Name>,
    /// Picks the shapes and the values
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many shapes to check for each kernel
    #[arg(long, default_value_t = 6)]
    shapes: u32,
    /// Only check them
    #[arg(long)]
    untimed: bool,
    #[command(flatten)]
    target: Target,
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    exit_code(options.target.clone().run(add::<bf16>(), async |device| run(device, options).await).await)
}

async fn run(device: Device, Options { names, seed, shapes, untimed, .. }: Options) -> Result<()> {
    for &name in if names.is_empty() { Name::value_variants() } else { &names } {
        let (timed, widest) = name.shapes();
        for turn in 0..shapes {
            let mut trial = Trial::random(&device, seed << 16 | u64::from(turn), widest);
            let (rows, columns) = trial.shape;
            name.run(&mut trial, turn)
                .await
                .map_err(|error| anyhow::anyhow!("{name} at {rows} x {columns}: {error}"))?;
        }
        println!("{name}: right at {shapes} shapes");
        for &shape in timed.iter().filter(|_| !untimed && !device.is_simulated()) {
            let time = name.run(&mut Trial::timed(&device, seed, shape, None), 0).await?.unwrap_or_default();
            println!("  {} x {}: {:.1} us", shape.0, shape.1, time.as_secs_f64() * 1e6);
        }
    }
    println!("SUCCESS: all agree with a float64 reference");
    Ok(())
}
