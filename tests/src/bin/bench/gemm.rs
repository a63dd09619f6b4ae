//! GEMM beside cuBLAS.

use anyhow::{Result, ensure};
use gpu_executor::bf16;
use gpu_host::{Buffer, Device, Policy};
use gpu_models::ops::{self, Gemm};
use gpu_tests::relative_error;
use serde_json::json;

use crate::cuda::{Cublas, burst};
use crate::{Measured, median};

const ROUNDS: usize = 15;
/// Elements of C that are checked against `f64`. All are checked against the peer's.
const SAMPLES: usize = 4096;

/// `A * B^T` in `bf16`. The operands of these sizes do not fit in L2.
pub async fn against_cublas(device: &Device, [m, n, k]: [usize; 3]) -> Result<Measured> {
    let mut rng = fastrand::Rng::with_seed(1);
    // Normally distributed, as in PyTorch: a GEMM's power, and so its speed, depends on the data.
    let (a, b) = (device.randn::<bf16>((m, k), 1).await?, device.randn::<bf16>((n, k), 2).await?);
    let (host_a, host_b) = (a.to_host_vec().await?, b.to_host_vec().await?);
    let (mut ours, mut theirs) =
        (device.full((m, n), bf16::NAN).await?, device.full((m, n), bf16::NAN).await?);
    let stream = device.stream()?;
    let (cublas, policy) = (Cublas::new(&stream)?, Policy::single(&stream));
    let options = Gemm { transpose_b: true, ..Gemm::default() };
    let product =
        async |c: &mut Buffer<bf16>| Ok(ops::gemm(device, &a, &b, c, options)?.start(&policy).await?);
    // SAFETY: the shapes fit, and `finish` or the end of a burst comes before any other use.
    let peer = |c: &mut Buffer<bf16>| unsafe { cublas.gemm(&a, &b, c) };

    product(&mut ours).await?;
    peer(&mut theirs)?;
    cublas.finish()?;
    let (result, peer_result) = (ours.to_host_vec().await?, theirs.to_host_vec().await?);
    let places: Vec<_> = (0..SAMPLES).map(|_| rng.usize(..m * n)).collect();
    let dot = |&at: &usize| {
        host_a[at / n * k..][..k]
            .iter()
            .zip(&host_b[at % n * k..])
            .map(|(a, b)| a.to_f64() * b.to_f64())
            .sum()
    };
    let sampled: Vec<_> = places.iter().map(|&at| result[at]).collect();
    let error = relative_error(&sampled, &places.iter().map(dot).collect::<Vec<_>>());
    let difference = relative_error(&result, &gpu_tests::widen(&peer_result));
    ensure!(
        error < 4e-3 && difference < 4e-3,
        "the error is {error:e}, and the difference from cuBLAS {difference:e}"
    );

    let (mut seconds, mut peer_seconds) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        peer_seconds.push(burst(&stream, async || peer(&mut theirs)).await?);
        seconds.push(burst(&stream, async || product(&mut ours).await).await?);
    }
    let tflops = |seconds: &[f64]| 2.0 * (m * n * k) as f64 / median(seconds) / 1e12;
    Ok(Measured {
        value: median(&peer_seconds) / median(&seconds),
        unit: "of cuBLAS",
        details: json!({
            "tflops": tflops(&seconds), "peer_tflops": tflops(&peer_seconds), "error": error,
            "seconds": seconds, "peer_seconds": peer_seconds,
        }),
    })
}
