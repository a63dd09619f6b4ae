//! Holds each of the everyday kernels to a float64 reference, and on a GPU times it.

mod canvas;
mod layouts;
mod norms;
mod vectors;

use std::process::ExitCode;
use std::time::Duration;

use anstream::println;
use anyhow::{Context, Result};
use canvas::Trial;
use clap::{Parser, ValueEnum};
use gpu_examples::cli::{Target, exit_code};
use gpu_examples::everyday::add::add;
use gpu_executor::{bf16, f16};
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

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Name {
    Add,
    Softmax,
    RmsNorm,
    LayerNormBackward,
    PrefixSum,
    Histogram,
    Transpose,
    TopK,
    Quantize,
    RopeAppend,
    Swiglu,
}

impl Name {
    /// The rows and columns at which it is timed, and the most columns at which it is checked.
    fn shapes(self) -> (&'static [(usize, usize)], usize) {
        match self {
            Self::Add | Self::PrefixSum => (&[(1, 1 << 26)], 40_000),
            Self::Softmax => (&[(16384, 4096), (512, 128_256)], 20_000),
            Self::RmsNorm => (&[(16384, 4096), (65536, 896)], 8192),
            Self::LayerNormBackward => (&[(16384, 4096)], 4096),
            Self::Histogram => (&[(1, 1 << 28)], 10_000),
            Self::Transpose => (&[(16384, 8192)], 300),
            Self::TopK => (&[(16384, 256)], 1024),
            Self::Quantize => (&[(16384, 7168)], 600),
            Self::RopeAppend => (&[(16384, 128)], 128),
            Self::Swiglu => (&[(4096, 14336)], 300),
        }
    }

    /// Gives its time, if the trial is timed. That is in `bf16`, and the other trials take the types in turn.
    async fn run(self, trial: &mut Trial, turn: u32) -> Result<Option<Duration>> {
        match (self, turn % 3) {
            (Self::Add, 0) => vectors::add::<bf16>(trial).await,
            (Self::Add, 1) => vectors::add::<f32>(trial).await,
            (Self::Add, _) => vectors::add::<f16>(trial).await,
            (Self::Softmax, 0) => norms::softmax::<bf16>(trial).await,
            (Self::Softmax, 1) => norms::softmax::<f32>(trial).await,
            (Self::Softmax, _) => norms::softmax::<f16>(trial).await,
            (Self::RmsNorm, 0) => norms::rms_norm::<bf16>(trial).await,
            (Self::RmsNorm, 1) => norms::rms_norm::<f32>(trial).await,
            (Self::RmsNorm, _) => norms::rms_norm::<f16>(trial).await,
            (Self::LayerNormBackward, 1) => norms::layer_norm_backward::<f32>(trial).await,
            (Self::LayerNormBackward, _) => norms::layer_norm_backward::<bf16>(trial).await,
            (Self::PrefixSum, _) => vectors::prefix_sum(trial).await,
            (Self::Histogram, _) => vectors::histogram(trial).await,
            (Self::Transpose, 1) => layouts::transpose::<f32>(trial).await,
            (Self::Transpose, _) => layouts::transpose::<bf16>(trial).await,
            (Self::TopK, 1) => vectors::top_k::<f32>(trial).await,
            (Self::TopK, _) => vectors::top_k::<bf16>(trial).await,
            (Self::Quantize, 1) => layouts::quantize::<f32>(trial).await,
            (Self::Quantize, _) => layouts::quantize::<bf16>(trial).await,
            (Self::RopeAppend, _) => layouts::rope_append(trial).await,
            (Self::Swiglu, _) => layouts::swiglu(trial).await,
        }
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    exit_code(options.target.clone().run(add::<bf16>(), async |device| run(device, options).await).await)
}

async fn run(device: Device, Options { names, seed, shapes, untimed, .. }: Options) -> Result<()> {
    for &name in if names.is_empty() { Name::value_variants() } else { &names } {
        let (text, (timed, widest)) = (name.to_possible_value().context("it has a name")?, name.shapes());
        let text = text.get_name();
        for turn in 0..shapes {
            let mut trial = Trial::random(&device, seed << 16 | u64::from(turn), widest);
            let (rows, columns) = trial.shape;
            name.run(&mut trial, turn)
                .await
                .map_err(|error| anyhow::anyhow!("{text} at {rows} x {columns}: {error}"))?;
        }
        println!("{text}: right at {shapes} shapes");
        for &shape in timed.iter().filter(|_| !untimed && !device.is_simulated()) {
            let time = name.run(&mut Trial::timed(&device, seed, shape), 0).await?.unwrap_or_default();
            println!("  {} x {}: {:.1} us", shape.0, shape.1, time.as_secs_f64() * 1e6);
        }
    }
    println!("SUCCESS: all agree with a float64 reference");
    Ok(())
}
