//! Causal attention with grouped queries, straight from a fused projection.

use std::process::ExitCode;

use anstream::println;
use anyhow::{Result, ensure};
use gpu_examples::cli::{Target, exit_code};
use gpu_executor::bf16;
use gpu_host::Device;
use gpu_models::ops::{self, Attention};

const HEADS: usize = 4;
const SIZE: usize = 64;

#[tokio::main]
async fn main() -> ExitCode {
    let target = Target::from_args("Computes causal attention, and checks its last query");
    exit_code(target.run(gpu_kernels::attention::attention::<bf16, 64, 128, 3, 1>(), run).await)
}

async fn run(device: Device) -> Result<()> {
    // Each token's row has its heads of queries, and then one head of keys and one of values.
    let (length, mut rng) = (if device.is_simulated() { 100 } else { 4000 }, fastrand::Rng::with_seed(1));
    let width = (HEADS + 2) * SIZE;
    let values: Vec<_> = (0..length * width).map(|_| bf16::from_f32(rng.f32() * 4.0 - 2.0)).collect();
    let (qkv, mut output) =
        (device.upload((length, width), &values).await?, device.zeros((length, HEADS * SIZE)).await?);

    // Views make batch x heads x length x size of that. Nothing is copied.
    let heads = |range| qkv.tensor([1, length, HEADS + 2, SIZE])?.transpose(1, 2)?.narrow(1, range);
    let inputs = [heads(0..HEADS)?, heads(HEADS..HEADS + 1)?, heads(HEADS + 1..HEADS + 2)?];
    let to = output.tensor_mut([1, length, HEADS, SIZE])?.transpose(1, 2)?;
    ops::attention(&device, inputs, to, Attention::new().causal(true))?.await?;
    println!("{length} queries of {HEADS} heads have seen the keys before them");

    let at = |token: usize, head: usize, index: usize| f64::from(values[token * width + head * SIZE + index]);
    let score = |key| (0..SIZE).map(|index| at(length - 1, 0, index) * at(key, HEADS, index)).sum::<f64>();
    let weights: Vec<_> = (0..length).map(|key| (score(key) / (SIZE as f64).sqrt()).exp()).collect();
    let output = output.to_host_vec().await?;
    for (index, &actual) in output[(length - 1) * HEADS * SIZE..][..SIZE].iter().enumerate() {
        let sum: f64 = (0..length).map(|key| weights[key] * at(key, HEADS + 1, index)).sum();
        let expected = sum / weights.iter().sum::<f64>();
        ensure!((f64::from(actual) - expected).abs() < 5e-3, "value {index} is {actual}, not {expected}");
    }
    println!("SUCCESS: the last agrees with a float64 reference");
    Ok(())
}
