//! A mixture-of-experts (MoE) layer in one launch.

use std::process::ExitCode;

use anstream::println;
use anyhow::{Result, ensure};
use gpu_examples::cli::{Target, exit_code};
use gpu_executor::bf16;
use gpu_host::Device;
use gpu_models::{Activation, ExpertWeights, Experts, Routing};

const EXPERTS: usize = 8;
const WIDTH: usize = 64;
const INNER: usize = 32;

#[tokio::main]
async fn main() -> ExitCode {
    let target = Target::from_args("Takes tokens through a mixture of experts, and checks the first");
    exit_code(target.run(gpu_kernels::experts::experts::<bf16, 128, 64, 2>(), run).await)
}

async fn run(device: Device) -> Result<()> {
    let (tokens, mut rng) = (if device.is_simulated() { 50 } else { 50_000 }, fastrand::Rng::with_seed(1));
    let shapes = [(EXPERTS, WIDTH), (EXPERTS * INNER, WIDTH), (EXPERTS * WIDTH, INNER), (tokens, WIDTH)];
    let [router, up, down, x] = shapes.map(|(rows, columns)| {
        (0..rows * columns).map(|_| bf16::from_f32(rng.f32() - 0.5)).collect::<Vec<_>>()
    });
    let weights = ExpertWeights::new(
        device.upload(shapes[0], &router).await?,
        device.upload(shapes[1], &up).await?,
        device.upload(shapes[2], &down).await?,
    );
    let layer = Experts::new(&device, weights, Activation::Relu, Routing::top(2))?;
    let (input, mut y) = (device.upload(shapes[3], &x).await?, device.unfilled(shapes[3]).await?);
    layer.forward(&input, &mut y)?.await?;
    println!("{tokens} tokens went through 2 of {EXPERTS} experts each");

    let token: Vec<_> = x[..WIDTH].iter().map(|&x| f64::from(x)).collect();
    let mut ranked: Vec<_> = product(&router, &token).into_iter().map(f64::exp).zip(0..).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut expected = vec![0.0; WIDTH];
    for &(weight, expert) in &ranked[..2] {
        let own = expert * INNER * WIDTH..(expert + 1) * INNER * WIDTH;
        let hidden: Vec<_> = product(&up[own.clone()], &token).into_iter().map(|x| x.max(0.0)).collect();
        let share = weight / (ranked[0].0 + ranked[1].0);
        expected.iter_mut().zip(product(&down[own], &hidden)).for_each(|(sum, x)| *sum += share * x);
    }
    for (actual, expected) in y.to_host_vec().await?.into_iter().zip(expected) {
        ensure!((f64::from(actual) - expected).abs() < 2e-2, "a value is {actual}, not {expected}");
    }
    println!("SUCCESS: the first agrees with a float64 reference");
    Ok(())
}

fn product(matrix: &[bf16], vector: &[f64]) -> Vec<f64> {
    matrix
        .chunks(vector.len())
        .map(|row| row.iter().zip(vector).map(|(&w, x)| f64::from(w) * x).sum())
        .collect()
}
