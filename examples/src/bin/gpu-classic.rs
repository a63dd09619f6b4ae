//! The demo MLP the classic way: a launch for each layer, and a stream for each batch.

use std::process::ExitCode;

use anstream::println;
use clap::Parser;
use gpu_examples::classic::gemm;
use gpu_examples::cli::{Target, exit_code};
use gpu_examples::demo::{BATCHES, Demo};
use gpu_examples::network::{Network, check};
use gpu_host::{Device, Error, Policy};

/// This batch arrives cut short the first time.
const DAMAGED: usize = 2;

/// Runs GEMM, MatVec, ReLU and softmax as a chain of launches, for four batches on four streams.
#[derive(Parser)]
struct Options {
    /// The rows and columns of a batch, and of the first layer
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=8192))]
    dim: u16,
    #[command(flatten)]
    target: Target,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Options { dim, target } = Options::parse();
    exit_code(target.run(gemm(), async |device| run(device, Demo(dim.into())).await).await)
}

async fn run(device: Device, demo: Demo) -> anyhow::Result<()> {
    let (network, streams) = (Network::upload(&device, demo).await?, Policy::round_robin(&device, BATCHES)?);
    let input = |batch| demo.matrix(|row, column| demo.x(batch, row, column));

    let tasks = (0..BATCHES).map(|batch| {
        let mut x = input(batch);
        x.truncate(x.len() - usize::from(batch == DAMAGED));
        tokio::spawn(network.forward(x).schedule(&streams))
    });
    for (batch, task) in tasks.collect::<Vec<_>>().into_iter().enumerate() {
        let result = match task.await? {
            // Such an error ends its own chain. The device and the other batches go on.
            Err(error @ Error::Invalid(_)) => {
                println!("Batch {batch} failed, and is tried again: {error}");
                network.forward(input(batch)).schedule(&streams).await?
            }
            result => result?,
        };
        check(demo, batch, &result)?;
        println!(
            "Batch {batch}: {} probabilities, first = {:?}",
            result.len(),
            &result[..result.len().min(4)]
        );
    }
    println!("SUCCESS: all batches agree with a float64 reference");
    Ok(())
}
