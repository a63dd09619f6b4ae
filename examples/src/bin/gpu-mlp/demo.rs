//! `relu((X @ W0) @ w1)` for four batches at once, on the inputs of cuda-oxide's `async_mlp` example.

use std::sync::Arc;

use anstream::println;
use anyhow::ensure;
use gpu_examples::demo::{BATCHES, Demo};
use gpu_host::Device;
use gpu_models::{Activation, Array, Dtype, Linear, Mlp, Model};

const DIM: usize = 64;
const DEMO: Demo = Demo(DIM);
/// True `f32` lands within this of the exact values. `tf32` would not.
const TOLERANCE: f64 = 1e-8;

pub async fn run(device: Device) -> anyhow::Result<()> {
    // A layer's weights have a row for each output.
    let layer = |name: &str, weight, activation| Linear { name: name.into(), weight, bias: None, activation };
    let model = Model::new(vec![
        layer(
            "W0",
            Array::from_fn(DIM, DIM, |output, input| DEMO.w0(input, output) as f32),
            Activation::None,
        ),
        layer("w1", Array::from_fn(1, DIM, |_, input| DEMO.w1(input) as f32), Activation::Relu),
    ])?;
    let mlp = Arc::new(Mlp::start(&device, &model, Dtype::F32).await?);

    let requests = (0..BATCHES).map(|batch| {
        let (mlp, input) =
            (mlp.clone(), Array::from_fn(DIM, DIM, |row, column| DEMO.x(batch, row, column) as f32));
        tokio::spawn(async move { mlp.infer(&input).await })
    });
    for (batch, request) in requests.collect::<Vec<_>>().into_iter().enumerate() {
        let output = request.await??;
        let values = output.values();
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
