//! The GEMM of 8-bit floats beside cuBLASLt.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::bf16;
use gpu_host::{Buffer, Device};
use gpu_models::ops::{self, Scaled};
use gpu_tests::relative_error;
use gpu_tests::scaled::Quantized;

use crate::Measured;
use crate::gemm::{ROUNDS, Shape, ratio};
use crate::peers::cublas::{Matmul, Scales};
use crate::timer::{RUNS, Timer};

const SAMPLES: usize = 1024;

/// The operands of each shape are more than L2 holds.
pub async fn measure(device: &Device, shape @ [m, n, k]: Shape, by_blocks: bool) -> Result<Measured> {
    let (timer, mut rng) = (&Timer::new(device)?, Rng::with_seed(1));
    let blocks = if by_blocks { [[1, 128], [128; 2]] } else { [[usize::MAX; 2]; 2] };
    let (a, b) =
        (Quantized::random(&mut rng, [m, k], blocks[0]), Quantized::random(&mut rng, [n, k], blocks[1]));
    let (on_a, on_b, (rows, columns)) = (&a.upload(device).await?, &b.upload(device).await?, a.blocks());
    let by_columns = Vec::from_iter((0..rows * columns).map(|at| a.scales[at % rows * columns + at / rows]));
    let by_columns = device.upload(by_columns.len(), by_columns).await?;
    let matmul = &Matmul::new(
        shape,
        Some(Scales { input: by_columns.address(), weights: on_b.1.address(), by_blocks }),
    )?;
    let mut outputs = Vec::new();
    for _ in 0..RUNS {
        outputs.push(device.full((m, n), bf16::NAN).await?);
    }
    // Ours, or one of the peer's algorithms.
    let time = async |rank: Option<usize>, outputs: &mut [Buffer<bf16>]| {
        let each = outputs.iter_mut().map(|c| match rank {
            None => {
                Ok(ops::scaled_gemm(device, Scaled::new(&on_a.0, &on_a.1), Scaled::new(&on_b.0, &on_b.1), c)?)
            }
            // SAFETY: the stream is the timer's, and the operands are dense and outlast the burst.
            Some(rank) => Ok(timer.foreign(move |stream| unsafe {
                matmul.run(stream, [on_a.0.address(), on_b.0.address(), c.address()], rank)
            })),
        });
        timer.burst(each).await
    };

    let places = Vec::from_iter((0..SAMPLES).map(|_| rng.usize(..m * n)));
    let (expected, mut errors) =
        (Vec::from_iter(places.iter().map(|at| a.dot(at / n, &b, at % n))), Vec::new());
    for rank in [None, Some(0)] {
        time(rank, &mut outputs).await?;
        let c = outputs[0].to_host_vec().await?;
        errors.push(relative_error(&Vec::from_iter(places.iter().map(|&at| c[at])), &expected));
    }
    ensure!(errors[0] <= 1.05 * errors[1] && errors[1] < 4e-3, "our error and the peer's are {errors:?}");

    let mut ranked = Vec::new();
    for rank in 0..matmul.algorithms.len() {
        ranked.push((time(Some(rank), &mut outputs).await?.min(time(Some(rank), &mut outputs).await?), rank));
    }
    let (fastest, mut seconds) =
        (ranked.iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|&(_, rank)| rank), [Vec::new(), Vec::new()]);
    for _ in 0..ROUNDS {
        for (rank, seconds) in [None, fastest].into_iter().zip(&mut seconds) {
            seconds.push(time(rank, &mut outputs).await?);
        }
    }
    Ok(ratio(shape, seconds, errors[0], "of cuBLASLt"))
}
