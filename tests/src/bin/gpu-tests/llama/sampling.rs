//! How tokens are drawn.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures_util::future::try_join_all;
use gpu_host::{Device, Serving};
use gpu_models::{GenerateOptions, Llama};
use gpu_tests::{data, softmax, widen};
use serde_json::{Value, from_value, json};

use super::{Random, SMALLEST, Shape, generate};
use crate::harness::{fails_with, measured, tests};

tests! {
    frequencies_match_the_filters_of_transformers: 1,
    a_filter_changes_only_the_draws_that_it_forbids: 1,
    the_penalty_counts_the_prompt_and_the_answer: 1,
    the_models_own_settings_apply_unless_options_replace_them: 1,
}

/// The temperature, top-k, top-p, min-p and the penalty.
type Settings = (f32, u32, f32, f32, f32);

/// A model that has these logits after any tokens. They must be exact in `bf16`.
fn constant(rng: &mut Rng, logits: &[f32]) -> Result<Random> {
    let mut model = Random::new(rng, Shape { vocabulary: logits.len(), ..SMALLEST });
    ["o_proj", "down_proj", "lm_head"].iter().for_each(|name| model.scale(name, 0.0));
    for (name, (_, values)) in &mut model.tensors {
        if name.contains("embed") || name.contains("model.norm") {
            values.fill(1.0);
        }
    }
    let head = &mut model.tensors.get_mut("lm_head.weight").context("it is there")?.1;
    head.chunks_mut(SMALLEST.hidden).zip(logits).for_each(|(row, &logit)| row[0] = logit);
    Ok(model)
}

/// A generation for each seed, all at once.
async fn draws(
    llama: &Llama,
    prompt: &[u32],
    options: &GenerateOptions,
    seeds: Range<u64>,
) -> Result<Vec<u32>> {
    let one = async |seed| generate(llama, prompt, &options.clone().seed(seed)).await;
    Ok(try_join_all(seeds.map(one)).await?.concat())
}

async fn frequencies_match_the_filters_of_transformers(device: Device, mut rng: Rng) -> Result<()> {
    let table: Value = serde_json::from_slice(&std::fs::read(data("llama/families/filters.json"))?)?;
    let (logits, prompt): (Vec<f32>, Vec<u32>) = from_value(json!([table["logits"], table["prompt"]]))?;
    let llama = constant(&mut rng, &logits)?.start(&device, Serving::new().blocks(2)).await?;
    let cases: Vec<(Settings, Vec<f64>)> = from_value(table["cases"].clone())?;
    for (settings @ (temperature, top_k, top_p, min_p, penalty), chances) in cases {
        // With a penalty, each token would change the next one's chances.
        let total = if device.is_simulated() { 192 } else { 12_800 };
        let count = if penalty == 1.0 { 32 } else { total };
        let options = GenerateOptions::new(total / count)
            .temperature(temperature)
            .top_k(top_k)
            .top_p(top_p)
            .min_p(min_p);
        let first = rng.u32(..).into();
        let tokens =
            draws(&llama, &prompt, &options.repetition_penalty(penalty), first..first + count as u64).await?;
        let mut counts = vec![0.0; chances.len()];
        tokens.iter().for_each(|&token| counts[token as usize] += 1.0);
        let pairs = Vec::from_iter(chances.iter().map(|chance| chance * total as f64).zip(counts));
        ensure!(
            pairs.iter().all(|&(expected, count)| expected > 0.0 || count == 0.0),
            "{settings:?} drew a token that is left out"
        );
        let kept = pairs.iter().filter(|(expected, _)| *expected >= 3.0);
        let (misfit, freedom) = (
            kept.clone().map(|(expected, count)| (count - expected).powi(2) / expected).sum::<f64>(),
            kept.count() as f64,
        );
        measured(format!("{settings:?}: chi-squared is {misfit:.1} over {freedom} tokens"));
        // It is higher less than once in 10,000 times.
        ensure!(
            tokens.len() == total && misfit < freedom + 4.0 * (2.0 * freedom).sqrt() + 9.0,
            "{settings:?} has a misfit of {misfit}"
        );
    }
    Ok(())
}

async fn a_filter_changes_only_the_draws_that_it_forbids(device: Device, mut rng: Rng) -> Result<()> {
    let (vocabulary, mut count) = if device.is_simulated() { (2501, 2) } else { (151_936, 32) };
    let mut logits = Vec::from_iter(
        (0..vocabulary).map(|_| gpu_executor::bf16::from_f32(rng.f32().powi(40) * 9.0 - rng.f32()).to_f32()),
    );
    logits[vocabulary - 1] = 11.0;
    let (llama, options) = (
        constant(&mut rng, &logits)?.start(&device, Serving::new()).await?,
        GenerateOptions::new(8).temperature(1.0),
    );
    let (mut all, chances) = (draws(&llama, &[0], &options, 0..count).await?, softmax(&widen(&logits)));
    let likelier =
        |token: u32| chances.iter().filter(|&&other| other > chances[token as usize]).collect::<Vec<_>>();
    for (top_k, top_p) in [(1, 1.0), (50, 1.0), (0, 0.6), (300, 0.8)] {
        let mut sorted = chances.clone();
        sorted.sort_by(|a, b| b.total_cmp(a));
        let left: f64 = sorted.iter().filter(|&&chance| top_k == 0 || chance >= sorted[top_k - 1]).sum();
        let is_kept = |token| {
            (top_k == 0 || likelier(token).len() < top_k)
                && likelier(token).into_iter().sum::<f64>() < top_p * left
        };
        // Or the filter would have nothing to change.
        while all.iter().all(|&token| is_kept(token)) {
            all.extend(draws(&llama, &[0], &options, count..count + 1).await?);
            count += 1;
        }
        let filtered =
            draws(&llama, &[0], &options.clone().top_k(top_k as u32).top_p(top_p as f32), 0..count).await?;
        for (&free, &token) in all.iter().zip(&filtered) {
            ensure!(
                is_kept(token) && (token == free) == is_kept(free),
                "top-k {top_k} and top-p {top_p} made {token} of {free}"
            );
        }
        ensure!(filtered != all);
    }
    Ok(())
}

const LOGITS: [f32; 5] = [4.0, 3.0, 1.75, -1.0, -1.5];

async fn the_penalty_counts_the_prompt_and_the_answer(device: Device, mut rng: Rng) -> Result<()> {
    let llama = constant(&mut rng, &LOGITS)?.start(&device, Serving::new()).await?;
    let options = |penalty| GenerateOptions::new(3).repetition_penalty(penalty);
    ensure!(generate(&llama, &[4], &options(3.0)).await? == [0, 1, 2]);
    // Its seat has had another sequence's tokens.
    ensure!(generate(&llama, &[0, 3], &options(3.0)).await? == [1, 2, 0]);
    ensure!(generate(&llama, &[2], &options(0.25)).await? == [2, 2, 2]);
    let llama = constant(&mut rng, &[-1.0, -1.5, -4.0])?.start(&device, Serving::new()).await?;
    ensure!(generate(&llama, &[0], &options(2.0)).await? == [1, 0, 0]);
    Ok(())
}

async fn the_models_own_settings_apply_unless_options_replace_them(
    device: Device,
    mut rng: Rng,
) -> Result<()> {
    let mut model = constant(&mut rng, &LOGITS)?;
    let hot = || GenerateOptions::new(12).temperature(50.0);
    for (name, value, replace) in [
        ("top_k", json!(1), (|options| options.top_k(0)) as fn(GenerateOptions) -> GenerateOptions),
        ("top_p", json!(0.1), |options| options.top_p(1.0)),
        ("min_p", json!(0.999), |options| options.min_p(0.0)),
    ] {
        model.config[name] = value;
        let llama = model.start(&device, Serving::new()).await?;
        ensure!(
            generate(&llama, &[4], &hot()).await? == [0; 12]
                && generate(&llama, &[4], &replace(hot())).await? != [0; 12],
            "{name}"
        );
        model.config[name] = Value::Null;
    }
    (model.config["repetition_penalty"], model.config["typical_p"]) = (3.0.into(), 0.5.into());
    let llama = model.start(&device, Serving::new()).await?;
    ensure!(generate(&llama, &[4], &GenerateOptions::new(3)).await? == [0, 1, 2]);
    ensure!(generate(&llama, &[4], &GenerateOptions::new(3).repetition_penalty(1.0)).await? == [0; 3]);
    ensure!((llama.logits(&[0]).await?[0] - LOGITS[0]).abs() < 1e-3);
    fails_with(llama.generate(&[4], &hot()), "`typical_p`")
}
