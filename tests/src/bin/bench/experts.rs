//! A mixture of gated experts beside PyTorch's grouped GEMMs.

use anyhow::{Context, Result, ensure};
use gpu_executor::bf16;
use gpu_host::Device;
use gpu_models::{Activation, Routing};
use gpu_tests::experts::Mixture;
use gpu_tests::{random, relative_error, widen};
use serde_json::json;

use crate::peers::transformer::Torch;
use crate::timer::{RUNS, Timer};
use crate::{Measured, percentile};

const TOKENS: usize = 8192;
/// Experts, width and inner width. The weights are over ten times L2.
const SIZES: [usize; 3] = [64, 2048, 1024];
/// Tokens that are checked against `f64`. All are checked against the peer's.
const SAMPLES: usize = 32;
const TOLERANCE: f64 = 1e-2;

/// Every token's first value is 1, so the router's first column is a bias. It makes the experts' shares fall off about as
/// one over their ranks.
fn problem() -> (Mixture<bf16>, Vec<bf16>) {
    let ([experts, width, _], mut rng) = (SIZES, fastrand::Rng::with_seed(1));
    let (mut mixture, mut ranks) =
        (Mixture::random(&mut rng, SIZES, Routing::top(2)), Vec::from_iter(1..=experts));
    mixture.add_gates(&mut rng);
    mixture.activation = Activation::Silu;
    rng.shuffle(&mut ranks);
    for (bias, rank) in mixture.router.iter_mut().step_by(width).zip(ranks) {
        *bias = bf16::from_f32(-0.5 * (rank as f32).ln());
    }
    let mut x = random(&mut rng, TOKENS * width);
    x.iter_mut().step_by(width).for_each(|first| *first = bf16::ONE);
    (mixture, x)
}

pub async fn measure(device: &Device) -> Result<Measured> {
    let ([experts, width, inner], (mixture, tokens), timer) = (SIZES, problem(), Timer::new(device)?);
    let (layer, x, mut outputs) =
        (mixture.upload(device).await?, device.upload((TOKENS, width), &tokens).await?, Vec::new());
    for _ in 0..RUNS {
        let mut y = device.full((TOKENS, width), bf16::NAN).await?;
        timer.run(layer.forward(&x, &mut y)?).await?;
        outputs.push(y);
    }
    let result = outputs[0].to_host_vec().await?;
    let samples = tokens.chunks(width).zip(result.chunks(width)).step_by(TOKENS / SAMPLES - 1);
    let error =
        samples.map(|(token, actual)| relative_error(actual, &mixture.reference(token))).fold(0.0, f64::max);
    ensure!(error < TOLERANCE, "the error is {error:e}");

    let Mixture { router, gate, up, down, .. } = &mixture;
    let gate = gate.as_ref().context("it has gates")?;
    let mut peer =
        Torch::start(&[("x", &tokens), ("router", router), ("gate", gate), ("up", up), ("down", down)])?;
    let shapes = json!({
        "x": [TOKENS, width], "router": [experts, width],
        "gate": [experts, inner, width], "up": [experts, inner, width], "down": [experts, width, inner],
    });
    let theirs = peer.ready(json!({ "case": "experts", "shapes": shapes, "top": 2 }), 1)?;
    // The peer rounds its logits, and so picks other experts for a few tokens.
    let differences = result
        .chunks(width)
        .zip(theirs.chunks(width))
        .map(|(ours, theirs)| relative_error(ours, &widen(theirs)));
    let difference = percentile(&Vec::from_iter(differences), 0.9);
    ensure!(difference < 2.0 * TOLERANCE, "the difference from the peer is {difference:e}");
    let burst = async || timer.burst(outputs.iter_mut().map(|y| Ok(layer.forward(&x, y)?))).await;
    peer.compare((6 * 2 * TOKENS * width * inner, error), burst).await
}
