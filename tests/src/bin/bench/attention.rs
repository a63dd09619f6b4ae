//! Attention beside PyTorch's.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::bf16;
use gpu_host::Device;
use gpu_models::ops::{self, Attention};
use gpu_tests::attention::reference;
use gpu_tests::{relative_error, widen};
use serde_json::{Value, json};

use crate::Measured;
use crate::peers::transformer::Torch;
use crate::timer::{RUNS, Timer};

/// Queries that are checked against `f64`.
const SAMPLES: usize = 32;
/// One of every so many is checked against the peer's.
const STEP: usize = 31;
pub const TOLERANCE: f64 = 6e-3;

/// Nearly normal, with a deviation of 1.
pub fn draws(rng: &mut Rng, len: usize) -> Vec<bf16> {
    (0..len).map(|_| bf16::from_f32((rng.f32() + rng.f32() + rng.f32()) * 2.0 - 3.0)).collect()
}

pub async fn causal(device: &Device) -> Result<Measured> {
    Ok(measure(device, &[([2, 16, 8192, 128], true)]).await?.remove(0))
}

/// The geometric mean of the ratios, for 32,768 tokens of width 2048.
pub async fn shapes(device: &Device) -> Result<Measured> {
    let mut cases = Vec::new();
    for size in [64, 128] {
        for length in [1024, 4096, 16384] {
            cases.extend(
                [false, true].map(|is_causal| ([32768 / length, 2048 / size, length, size], is_causal)),
            );
        }
    }
    let all = measure(device, &cases).await?;
    let value = (all.iter().map(|one| one.value.ln()).sum::<f64>() / all.len() as f64).exp();
    let each = all.into_iter().zip(cases).map(|(one, ([.., length, size], is_causal))| {
        one.report(&format!("{} {length}x{size}", if is_causal { "causal" } else { "full" }))
    });
    Ok(Measured { value, unit: "of PyTorch's fastest", details: json!({ "shapes": Value::from_iter(each) }) })
}

/// Each case has a shape, and is causal or not. All have as many elements, which are more than L2 holds.
async fn measure(device: &Device, cases: &[([usize; 4], bool)]) -> Result<Vec<Measured>> {
    let (len, mut rng, timer) = (cases[0].0.iter().product(), Rng::with_seed(1), Timer::new(device)?);
    let [q, k, v] = &[(); 3].map(|()| draws(&mut rng, len));
    let mut peer = Torch::start(&[("q", q), ("k", k), ("v", v)])?;
    let inputs = [device.upload(len, q).await?, device.upload(len, k).await?, device.upload(len, v).await?];
    let mut all = Vec::new();
    for &(shape @ [.., length, size], is_causal) in cases {
        let views = [inputs[0].tensor(shape)?, inputs[1].tensor(shape)?, inputs[2].tensor(shape)?];
        let (options, mut outputs) = (Attention::new().causal(is_causal), Vec::new());
        for _ in 0..RUNS {
            let mut output = device.full(len, bf16::NAN).await?;
            timer.run(ops::attention(device, views.clone(), output.tensor_mut(shape)?, options)?).await?;
            outputs.push(output);
        }

        let (result, mut error) = (outputs[0].to_host_vec().await?, 0f64);
        for row in (0..SAMPLES).map(|_| rng.usize(..len / size)) {
            let (own, first) = (row * size..(row + 1) * size, row / length * length * size);
            let seen = first..if is_causal { own.end } else { first + length * size };
            let (keys, values) = (k[seen.clone()].chunks(size), v[seen].chunks(size));
            let expected = reference(&q[own.clone()], keys, values, (size as f64).powf(-0.5));
            error += relative_error(&result[own], &expected) / SAMPLES as f64;
        }
        let shapes = json!({ "q": shape, "k": shape, "v": shape });
        let theirs =
            peer.ready(json!({ "case": "attention", "shapes": shapes, "is_causal": is_causal }), STEP)?;
        let difference =
            relative_error(&Vec::from_iter(result.chunks(size).step_by(STEP)).concat(), &widen(&theirs));
        ensure!(
            error < TOLERANCE && difference < TOLERANCE,
            "the error is {error:e}, and the difference from the peer {difference:e}"
        );

        let operations = if is_causal { 2 } else { 4 } * len * length;
        let burst = async || {
            let runs = outputs.iter_mut();
            timer
                .burst(runs.map(|output| {
                    Ok(ops::attention(device, views.clone(), output.tensor_mut(shape)?, options)?)
                }))
                .await
        };
        all.push(peer.compare((operations, error), burst).await?);
    }
    Ok(all)
}
