//! What the layers cost at ten times the size.

use std::time::Instant;

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::{F8E4M3, bf16};
use gpu_host::Device;
use gpu_models::Routing;
use gpu_models::ops::{self, Attention, Gemm, Pages, Scaled, Starts};
use gpu_tests::experts::Mixture;

use crate::harness::{measured, tests};

tests! {
    ten_times_the_work_takes_at_most_ten_times_as_much: 0 alone,
}

/// The least seconds of several runs, and the memory in use after them.
async fn cost(device: &Device, mut run: impl AsyncFnMut() -> Result<()>) -> Result<(f64, u64)> {
    let mut seconds = f64::INFINITY;
    for _ in 0..5 {
        let start = Instant::now();
        run().await?;
        seconds = seconds.min(start.elapsed().as_secs_f64());
    }
    Ok((seconds, device.memory_in_use()))
}

async fn gemm(device: &Device, [m, n, k]: [usize; 3]) -> Result<(f64, u64)> {
    let (a, b, mut c) =
        (device.ones::<bf16>((m, k)).await?, device.ones((k, n)).await?, device.zeros((m, n)).await?);
    cost(device, async || Ok(ops::gemm(device, &a, &b, &mut c, Gemm::new())?.await?)).await
}

async fn scaled(device: &Device, rows: usize) -> Result<(f64, u64)> {
    let (a, b) = (device.zeros::<F8E4M3>((rows, 4096)).await?, device.zeros((4096, 4096)).await?);
    let (of_a, of_b, mut c) = (
        device.ones((rows, 32)).await?,
        device.ones((32, 32)).await?,
        device.zeros::<bf16>((rows, 4096)).await?,
    );
    cost(device, async || {
        Ok(ops::scaled_gemm(device, Scaled::new(&a, &of_a), Scaled::new(&b, &of_b), &mut c)?.await?)
    })
    .await
}

async fn packed(device: &Device, sequences: usize, length: usize) -> Result<(f64, u64)> {
    let (shape, options) = ([sequences * length, 8, 128], Attention::new().causal(true).window(512));
    let (x, mut y) = (device.ones::<bf16>(shape[0] * 1024).await?, device.zeros(shape[0] * 1024).await?);
    let starts = &device
        .upload(sequences + 1, Vec::from_iter((0..=sequences).map(|index| (index * length) as u32)))
        .await?;
    cost(device, async || {
        let (inputs, starts) = (
            [x.tensor(shape)?, x.tensor(shape)?, x.tensor(shape)?],
            Starts { queries: starts, keys: starts },
        );
        Ok(ops::packed_attention(device, inputs, starts, y.tensor_mut(shape)?, options)?.await?)
    })
    .await
}

async fn paged(device: &Device, sequences: usize, each: usize) -> Result<(f64, u64)> {
    let shape @ [pages, ..] = [sequences * each, 16, 8, 128];
    let (q, cache) = (device.ones::<bf16>(sequences * 1024).await?, device.ones((pages, 16 * 1024)).await?);
    let (table, mut y) = (
        device.upload((sequences, each), Vec::from_iter(0..pages as u32)).await?,
        device.zeros((sequences * 8, 128)).await?,
    );
    let lengths = &device.full(sequences, 16 * each as u32).await?;
    cost(device, async || {
        let inputs = [q.tensor([sequences, 8, 128])?, cache.tensor(shape)?, cache.tensor(shape)?];
        Ok(ops::paged_attention(
            device,
            inputs,
            Pages { table: (&table).into(), lengths },
            &mut y,
            Attention::new(),
        )?
        .await?)
    })
    .await
}

async fn experts(device: &Device, rng: &mut Rng, tokens: usize) -> Result<(f64, u64)> {
    let mut mixture = Mixture::<bf16>::random(rng, [8, 512, 256], Routing::top(4));
    mixture.add_gates(rng);
    let (layer, x, mut y) = (
        mixture.upload(device).await?,
        device.randn((tokens, 512), 1).await?,
        device.zeros((tokens, 512)).await?,
    );
    cost(device, async || Ok(layer.forward(&x, &mut y)?.await?)).await
}

async fn ten_times_the_work_takes_at_most_ten_times_as_much(device: Device, mut rng: Rng) -> Result<()> {
    let cases = [
        "repacked GEMM",
        "split GEMM",
        "fp8 GEMM",
        "packed sequences",
        "window",
        "paged sequences",
        "paged context",
        "experts",
    ];
    for (number, case) in cases.into_iter().enumerate() {
        let mut costs = Vec::new();
        for times in [1, 10] {
            device.release_unused_memory()?;
            let before = device.memory_in_use();
            let (seconds, after) = match number {
                0 => gemm(&device, [4097 * times, 1025, 4097]).await?,
                1 => gemm(&device, [256, 256, 65536 * times]).await?,
                2 => scaled(&device, 1024 * times).await?,
                3 => packed(&device, 200 * times, 100).await?,
                4 => packed(&device, 1, 20_000 * times).await?,
                5 => paged(&device, 200 * times, 8).await?,
                6 => paged(&device, 1, 2048 * times).await?,
                _ => experts(&device, &mut rng, 8192 * times).await?,
            };
            costs.push((seconds, (after - before) as f64));
        }
        let (time, memory) = (costs[1].0 / costs[0].0, costs[1].1 / costs[0].1);
        let figures = format!("{case}: {time:.1} times the time and {memory:.1} times the memory");
        // Buffers are rounded up by as much as an eighth.
        ensure!(memory > 2.0 && memory < 12.0 && time < 12.0, figures);
        measured(figures);
    }
    Ok(())
}
