//! `relu((X @ W0) @ w1)` for four batches at once, on the inputs of cuda-oxide's `async_mlp` example.

use std::sync::Arc;
use std::vec::Vec;

use anstream::println;
use anyhow::{Result, ensure};
use gpu_host::{Device, Rows, Serving};
use gpu_kernels::Activation;
use gpu_kernels::mlp::narrow::narrow;

use crate::cli::Target;
use crate::demo::{BATCHES, Demo};

const DIM: usize = 64;
const DEMO: Demo = Demo(DIM);
/// True `f32` lands within this of the exact values. `tf32` would not.
const TOLERANCE: f64 = 1e-8;

/// Serves the batches from one resident kernel, and checks its answers.
pub async fn run(target: Target) -> Result<()> {
    target.run(narrow::<f32, 32, 2>(), serve).await
}

async fn serve(device: Device) -> Result<()> {
    // A layer's weights have a row for each output.
    let w0 = device.upload((DIM, DIM), DEMO.matrix(|output, input| DEMO.w0(input, output))).arc().await?;
    let w1 = device
        .upload((1, DIM), (0..DIM).map(|input| DEMO.w1(input) as f32).collect::<Vec<_>>())
        .arc()
        .await?;
    let no_bias = device.zeros::<f32>(0).arc().await?;
    let layers = device
        .list([(w0, no_bias.clone(), Activation::None), (w1, no_bias, Activation::Relu)].to_vec())
        .await?;
    let serving = Serving::new()
        .blocks(device.processors().min(BATCHES as u32))
        .payload_bytes(size_of::<[[f32; DIM]; DIM]>());
    let mlp = Arc::new(device.resident(narrow::<f32, 32, 2>(), (layers,), serving).await?);

    let requests = (0..BATCHES).map(|batch| {
        let (mlp, x) = (mlp.clone(), DEMO.matrix(|row, column| DEMO.x(batch, row, column)));
        tokio::spawn(async move { mlp.call(Rows::new((DIM, DIM), &x)).await })
    });
    for (batch, request) in requests.collect::<Vec<_>>().into_iter().enumerate() {
        let values = request.await??;
        ensure!(values.len() == DIM, "batch {batch} has {} values", values.len());
        let relu = if values.iter().all(|&value| value >= 0.0) { "OK" } else { "FAILED" };
        println!("Batch {batch}: {} elements, first 8 = {:?} [ReLU {relu}]", values.len(), &values[..8]);
        for (row, (&value, expected)) in values.iter().zip(DEMO.reference(batch)).enumerate() {
            let close = (f64::from(value) - expected).abs() <= TOLERANCE && value >= 0.0;
            ensure!(
                close,
                "row {row} of batch {batch} is {value}, and the float64 reference gives {expected}"
            );
        }
    }
    if let Some(mlp) = Arc::into_inner(mlp) {
        mlp.shutdown().await?;
    }
    println!("SUCCESS: all {} values are within {TOLERANCE:e} of a float64 reference", BATCHES * DIM);
    Ok(())
}
