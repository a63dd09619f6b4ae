//! What the model computes.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, Serving, Simulator};
use gpu_models::{GenerateOptions, Llama, LlamaModel};
use gpu_tests::{data, relative_error};
use serde_json::{Value, from_value};

use super::{Random, Shape, TINY, generate};
use crate::harness::{measured, tests};

tests! {
    logits_match_a_plain_reference: 2,
    a_long_context_is_attended_to_in_parts: 1,
    logits_match_transformers: 1,
    each_generated_token_is_the_likeliest: 3,
    each_family_errs_at_most_twice_as_much_as_transformers: 1,
    activations_can_lie_beyond_the_range_of_f16: 1,
    smollm2_lists_primes_as_in_transformers: 1 heavy,
    smollm2_writes_code_as_in_transformers: 1 heavy,
}

/// Activations are rounded to `bf16`, which costs up to half of this.
const TOLERANCE: f64 = 2.5e-2;

async fn compare(device: &Device, rng: &mut Rng, shape: Shape, lens: &[usize]) -> Result<()> {
    let mut model = Random::new(rng, shape);
    // Or one key too many or too few would not show.
    model.scale("o_proj", 8.0);
    let (llama, prompt) =
        (model.start(device, Serving::new()).await?, model.prompt(rng, lens[lens.len() - 1]));
    let expected = model.reference(&prompt);
    for &len in lens {
        // A logit is of about 1, but the lone one of the smallest vocabulary can be near zero by chance.
        let norm = expected[len - 1].iter().map(|logit| logit * logit).sum::<f64>().sqrt();
        let error = relative_error(&llama.logits(&prompt[..len]).await?, &expected[len - 1]) * norm.min(1.0);
        ensure!(error < TOLERANCE, "the error is {error:e} after {len} tokens, for {shape:?}");
    }
    Ok(llama.shutdown().await?)
}

async fn logits_match_a_plain_reference(device: Device, mut rng: Rng) -> Result<()> {
    compare(&device, &mut rng, TINY, &[1, 2, 3, 64, 65, 66]).await?;
    for shape in [
        Shape { hidden: 16, inner: 1, heads: (1, 1), vocabulary: 1, layers: 1, ..TINY },
        Shape {
            family: "qwen2",
            hidden: 80,
            inner: 301,
            heads: (6, 2),
            head_size: 48,
            vocabulary: 333,
            is_tied: true,
            ..TINY
        },
        Shape { hidden: 272, heads: (3, 3), head_size: 64, ..TINY },
        Shape { family: "qwen3", heads: (11, 1), head_size: 6, ..TINY },
        Shape { family: "qwen3", heads: (4, 2), head_size: 80, ..TINY },
        // Wider than a strip, both ways.
        Shape { hidden: 2064, inner: 20, heads: (1, 1), head_size: 32, vocabulary: 20, ..TINY },
        Shape { inner: 2100, heads: (2, 1), head_size: 128, ..TINY },
    ] {
        // The first token of a page is decoded through all layers, and any other through the last.
        compare(&device, &mut rng, shape, &[1, 10, 65][..3 - usize::from(device.is_simulated())]).await?;
    }
    Ok(())
}

async fn a_long_context_is_attended_to_in_parts(device: Device, mut rng: Rng) -> Result<()> {
    // A part has up to 256 positions of a head of 128, and twice as many of one of 64.
    let shape = Shape { hidden: 16, heads: (1, 1), head_size: 128, ..TINY };
    compare(&device, &mut rng, shape, &[257, 258]).await?;
    compare(&device, &mut rng, Shape { head_size: 64, ..shape }, &[129, 514]).await
}

async fn each_family_errs_at_most_twice_as_much_as_transformers(device: Device, _: Rng) -> Result<()> {
    let expected: Value = serde_json::from_slice(&std::fs::read(data("llama/families/expected.json"))?)?;
    let tokens: Vec<u32> = from_value(expected["tokens"].clone())?;
    for family in ["llama", "mistral", "qwen2", "qwen3"] {
        let (llama, mut worst) =
            (Llama::start(&device, &LlamaModel::load(data("llama/families").join(family))?).await?, 0.0f64);
        let cases: Vec<(usize, f64, Vec<f64>)> = from_value(expected[family].clone())?;
        for (len, theirs, logits) in
            cases.into_iter().filter(|case| !device.is_simulated() || [1, 65, 66, 258].contains(&case.0))
        {
            let error = relative_error(&llama.logits(&tokens[..len]).await?, &logits);
            ensure!(
                error <= 2.0 * theirs,
                "{family} errs by {error:e} after {len} tokens, and transformers by {theirs:e}"
            );
            worst = worst.max(error / theirs);
        }
        measured(format!("{family} errs at most {worst:.2} times as much"));
    }
    Ok(())
}

async fn activations_can_lie_beyond_the_range_of_f16(device: Device, mut rng: Rng) -> Result<()> {
    let mut model = Random::new(&mut rng, Shape { family: "qwen2", ..TINY });
    let prompt = model.prompt(&mut rng, 5);
    let expected = model.start(&device, Serving::new()).await?.logits(&prompt).await?;
    // Powers of two change no digit.
    for (large, small) in [("k_proj", "q_proj"), ("v_proj", "o_proj"), ("up_proj", "down_proj")] {
        model.scale(large, 2f32.powi(30));
        model.scale(small, 2f32.powi(-30));
    }
    ensure!(model.start(&device, Serving::new()).await?.logits(&prompt).await? == expected);
    for name in ["embed_tokens", "o_proj", "down_proj"] {
        model.scale(name, 2f32.powi(30));
    }
    let error = relative_error(
        &model.start(&device, Serving::new()).await?.logits(&prompt).await?,
        &model.reference(&prompt)[4],
    );
    ensure!(error < TOLERANCE, "the error is {error:e}");
    Ok(())
}

async fn logits_match_transformers(device: Device, _: Rng) -> Result<()> {
    let expected: Value = serde_json::from_slice(&std::fs::read(data("llama/tiny/expected.json"))?)?;
    let llama = Llama::start(&device, &LlamaModel::load(data("llama/tiny"))?).await?;
    let logits = llama.logits(&from_value::<Vec<u32>>(expected["prompt_tokens"].clone())?).await?;
    let error = relative_error(&logits, &from_value::<Vec<f64>>(expected["logits"].clone())?);
    measured(format!("the error is {error:.1e}"));
    ensure!(error < TOLERANCE);
    Ok(())
}

async fn each_generated_token_is_the_likeliest(device: Device, mut rng: Rng) -> Result<()> {
    let model = Random::new(&mut rng, TINY);
    let (llama, prompt) = (model.start(&device, Serving::new()).await?, model.prompt(&mut rng, 11));
    let tokens = generate(&llama, &prompt, &GenerateOptions::new(12)).await?;
    ensure!(tokens.len() == 12);
    for (logits, &token) in model.reference(&[&prompt[..], &tokens].concat())[10..].iter().zip(&tokens) {
        let gap = logits.iter().copied().fold(f64::MIN, f64::max) - logits[token as usize];
        ensure!(gap < 0.05, "token {token} is {gap} below the best");
    }
    Ok(())
}

async fn smollm2_lists_primes_as_in_transformers(device: Device, _: Rng) -> Result<()> {
    follows_greedy_reference(device, 0).await
}

async fn smollm2_writes_code_as_in_transformers(device: Device, _: Rng) -> Result<()> {
    follows_greedy_reference(device, 1).await
}

async fn follows_greedy_reference(mut device: Device, line: usize) -> Result<()> {
    if device.is_simulated() {
        device = Device::simulate(Simulator::from_env()?.quick())?;
    }
    let cases = std::fs::read_to_string(data("llama/greedy.jsonl"))?;
    let case: Value = serde_json::from_str(cases.lines().nth(line).context("there is no such case")?)?;
    let llama = Llama::start(&device, &LlamaModel::load(case["model"].as_str().unwrap_or_default())?).await?;
    let [prompt, expected] =
        ["prompt_tokens", "tokens"].map(|name| from_value::<Vec<u32>>(case[name].clone()));
    let (prompt, expected, mut done) = (prompt?, expected?, 0);
    // Where the margin is narrow it may choose otherwise, and starts again from the reference's token.
    while done < expected.len() {
        let known = [&prompt, &expected[..done]].concat();
        let mut tokens = llama.generate(&known, &GenerateOptions::new(expected.len() - done))?;
        while done < expected.len() {
            let token = tokens.next().await.context("it ended early")??;
            done += 1;
            if token != expected[done - 1] {
                let margin = &case["margins"][done - 1];
                ensure!(margin.as_f64() < Some(0.25), "token {done} is {token}, with a margin of {margin}");
                measured(format!("token {done} differs, at a margin of {margin}"));
                break;
            }
        }
    }
    Ok(())
}
