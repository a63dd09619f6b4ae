//! The GEMM of 8-bit floats against a float64 reference.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::{F8E4M3, bf16, f16};
use gpu_host::Device;
use gpu_models::Number;
use gpu_models::ops::{self, Scaled};
use gpu_tests::relative_error;
use gpu_tests::scaled::Quantized;

use crate::gemm::tolerance;
use crate::harness::{fails_with, tests};

tests! {
    every_kind_of_scale_at_ragged_and_empty_shapes: 1,
    long_sums_keep_their_bits: 1,
    many_tiles_with_every_kind_of_scale: 0,
    scales_that_do_not_fit_are_refused: 1,
}

/// What a scale of A, and one of B, covers.
type Blocks = [[usize; 2]; 2];

const ALL: usize = usize::MAX;
const KINDS: [Blocks; 4] = [[[ALL; 2]; 2], [[1, ALL]; 2], [[1, ALL], [ALL; 2]], [[1, 128], [128; 2]]];
/// The tensor cores' own error, in a sum of 128 terms.
const SUM_ERROR: f64 = 5e-4;

async fn check<T: Number>(
    device: &Device,
    rng: &mut Rng,
    [m, n, k]: [usize; 3],
    blocks: Blocks,
) -> Result<()> {
    let (a, b) = (Quantized::random(rng, [m, k], blocks[0]), Quantized::random(rng, [n, k], blocks[1]));
    let (on_a, on_b, mut c) =
        (a.upload(device).await?, b.upload(device).await?, device.full((m, n), T::round(f32::NAN)).await?);
    ops::scaled_gemm(device, Scaled::new(&on_a.0, &on_a.1), Scaled::new(&on_b.0, &on_b.1), &mut c)?.await?;
    let (c, step) = (c.to_host_vec().await?, 1 + m * n / 20_000);
    let (actual, expected): (Vec<_>, Vec<_>) =
        (0..m * n).step_by(step).map(|at| (c[at], a.dot(at / n, &b, at % n))).unzip();
    let error = relative_error(&actual, &expected);
    ensure!(error <= tolerance::<T>() + SUM_ERROR, "{m} x {n} x {k} by {blocks:?}: the error is {error:e}");
    Ok(())
}

async fn every_kind_of_scale_at_ragged_and_empty_shapes(device: Device, mut rng: Rng) -> Result<()> {
    for blocks in KINDS {
        check::<bf16>(&device, &mut rng, [259, 520, 272], blocks).await?;
        check::<f16>(&device, &mut rng, [65, 129, 131], blocks).await?;
        for shape in [[1, 1, 1], [7, 200, 100], [0, 9, 9], [9, 0, 9], [9, 9, 0]] {
            check::<f32>(&device, &mut rng, shape, blocks).await?;
        }
    }
    Ok(())
}

async fn long_sums_keep_their_bits(device: Device, mut rng: Rng) -> Result<()> {
    for blocks in KINDS {
        check::<f32>(&device, &mut rng, [5, 130, 8200], blocks).await?;
    }
    Ok(())
}

async fn many_tiles_with_every_kind_of_scale(device: Device, mut rng: Rng) -> Result<()> {
    for blocks in KINDS {
        check::<bf16>(&device, &mut rng, [2817, 3075, 4099], blocks).await?;
    }
    Ok(())
}

async fn scales_that_do_not_fit_are_refused(device: Device, _: Rng) -> Result<()> {
    let (a, mut c) = (device.zeros::<F8E4M3>((4, 256)).await?, device.zeros::<bf16>((4, 4)).await?);
    let (one, blocks) = (device.ones((1, 1)).await?, device.ones((4, 2)).await?);
    fails_with(
        ops::scaled_gemm(&device, Scaled::new(&a, &blocks), Scaled::new(&a, &one), &mut c),
        "both must be by blocks",
    )?;
    let short = Scaled::new(a.window(0..4, 0..128)?, &one);
    fails_with(ops::scaled_gemm(&device, Scaled::new(&a, &one), short, &mut c), "does not give 4 x 4")
}
