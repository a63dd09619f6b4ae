//! A language model beside a compiled PyTorch decoder, with the same random weights.

mod runs;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gpu_host::Device;
use gpu_models::{Llama, LlamaModel};
use gpu_tests::relative_error;
use serde_json::{Value, json};

use crate::peers::python::Python;
use crate::{Measured, median};
use runs::{BATCH_CONTEXT, Runs};

const ROUNDS: usize = 7;
/// That of a token in the middle of a round, after a prompt of 128.
const SHORT_CONTEXT: usize = 128 + runs::STEPS / 2;
/// Long enough for the resident kernel to leave, so that the peer has the GPU to itself.
const REST: Duration = Duration::from_millis(150);

/// The model that a case runs, and the lengths at which its logits are checked.
fn model_of(case: &str) -> (Value, &'static [usize]) {
    let llama3 = |sizes: [u32; 3], factor: f64, is_tied: bool| {
        json!({
            "hidden_size": sizes[0], "intermediate_size": sizes[1], "num_hidden_layers": sizes[2], "num_attention_heads": 32,
            "num_key_value_heads": 8, "vocab_size": 128_256, "max_position_embeddings": 131_072,
            "rms_norm_eps": 1e-5, "tie_word_embeddings": is_tied, "rope_theta": 500_000.0,
            "rope_scaling": {
                "rope_type": "llama3", "factor": factor, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
                "original_max_position_embeddings": 8192,
            },
        })
    };
    let small = json!({
        "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "num_attention_heads": 9,
        "num_key_value_heads": 3, "vocab_size": 49_152, "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5, "tie_word_embeddings": true, "rope_theta": 100_000.0,
        "initializer_range": 1.0 / 24.0,
    });
    match case {
        "llama_8b" => (llama3([4096, 14_336, 32], 8.0, false), &[1, 65, 1026]),
        "llama_small" => (small, &[1, 65, 66, 2050, 8192]),
        _ => (llama3([2048, 8192, 16], 32.0, true), &[1, 65, 66, 2049, 2050, 8192]),
    }
}

/// This case, and those of the `wanted` ones that have the same model.
pub async fn measure(device: &Device, case: &str, wanted: &[String]) -> Result<Vec<(String, Measured)>> {
    let ((config, lengths), folder, mut rng) =
        (model_of(case), tempfile::tempdir()?, fastrand::Rng::with_seed(1));
    let vocabulary = config["vocab_size"].as_u64().context("it has a vocabulary")? as u32;
    let tokens: Vec<_> = (0..lengths[lengths.len() - 1]).map(|_| rng.u32(..vocabulary)).collect();
    let mut peer = Python::start(include_str!("../peers/llama.py"))?;
    let job = json!({ "config": config, "folder": folder.path(), "tokens": tokens, "lengths": lengths });
    let expected: Vec<(Vec<f64>, f64)> = serde_json::from_value(peer.ask(&job)?)?;

    let (llama, mut errors) = (Llama::start(device, &LlamaModel::load(folder.path())?).await?, Vec::new());
    for (&len, (expected, theirs)) in lengths.iter().zip(expected) {
        let error = relative_error(&llama.logits(&tokens[..len]).await?, &expected);
        ensure!(
            error <= 2.0 * theirs,
            "the error after {len} tokens is {error:e}, and that of transformers in bf16 {theirs:e}"
        );
        errors.push((len, error, theirs));
    }
    let (mut runs, mut results) = (Runs { llama: &llama, vocabulary, rng }, Vec::new());
    for case in wanted.iter().filter(|other| other.starts_with("llama_") && model_of(other).0 == config) {
        let mut measured = measure_one(case, &mut runs, &mut peer).await?;
        measured.details["errors"] = json!(errors);
        measured.details["error_over_bf16"] =
            errors.iter().map(|(_, ours, theirs)| ours / theirs).fold(0.0, f64::max).into();
        results.push((case.clone(), measured));
    }
    llama.shutdown().await?;
    Ok(results)
}

async fn measure_one(case: &str, runs: &mut Runs<'_>, peer: &mut Python) -> Result<Measured> {
    // The peer's sequences, their new tokens and their context.
    let (batch, new, context) = match case {
        "llama_join" => {
            let seconds = runs.joins().await?;
            let details = json!({ "longest_milliseconds": longest(&seconds) * 1e3, "seconds": seconds });
            return Ok(Measured { value: median(&seconds) * 1e3, unit: "ms", details });
        }
        "llama_sync" => {
            let (seconds, step) = runs.synchronizations().await?;
            let details = json!({ "median_milliseconds": median(&seconds) * 1e3, "step_milliseconds": step * 1e3, "seconds": seconds });
            return Ok(Measured { value: longest(&seconds) * 1e3, unit: "ms", details });
        }
        "llama_mixed" => return mixed(runs).await,
        "llama_long" => (1, 1, 8192),
        "llama_batch" => (32, 1, BATCH_CONTEXT),
        "llama_prefill" => (1, 2048, 2048),
        _ => (1, 1, SHORT_CONTEXT),
    };
    let (mut seconds, mut peer_seconds) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        tokio::time::sleep(REST).await;
        peer_seconds
            .push(peer.ask(&json!([batch, new, context]))?.as_f64().context("the peer gave no time")?);
        tokio::time::sleep(REST).await;
        seconds.push(match (batch, new) {
            (1, 1) => runs.token(context).await?,
            // As for the peer, one run comes before that which is timed.
            (1, _) => runs.first_token(new).await.and(runs.first_token(new).await)?,
            _ => runs.batch().await?,
        });
    }
    let (ours, theirs) = (median(&seconds), median(&peer_seconds));
    let details = json!({ "microseconds": ours * 1e6, "peer_microseconds": theirs * 1e6, "seconds": seconds, "peer_seconds": peer_seconds });
    Ok(match case {
        "llama_small" => Measured { value: ours * 1e6, unit: "microseconds", details },
        _ => Measured { value: theirs / ours, unit: "of compiled PyTorch", details },
    })
}

/// Requests that all come at once, and for the picture a few that come one by one.
async fn mixed(runs: &mut Runs<'_>) -> Result<Measured> {
    let all = runs.mixed(256, Duration::ZERO).await?;
    let times = Vec::from_iter(all.into_iter().flat_map(|(_, times)| times));
    let details = json!({ "tokens": times.len(), "all_seconds": longest(&times), "sequences": runs.mixed(24, Duration::from_millis(300)).await? });
    Ok(Measured { value: times.len() as f64 / longest(&times), unit: "tokens a second", details })
}

fn longest(seconds: &[f64]) -> f64 {
    seconds.iter().copied().fold(0.0, f64::max)
}
