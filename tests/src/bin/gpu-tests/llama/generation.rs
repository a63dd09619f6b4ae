//! How generations start, queue, pause and end.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use gpu_host::{Device, Serving};

use super::{ENDLESS, Random, SMALLEST, TINY, endless, generate, warm};
use crate::harness::{eventually, fails_with, forever, tests};

tests! {
    tokens_are_the_same_on_any_blocks_and_across_stays: 3,
    callers_queue_and_none_waits_for_a_reader: 2,
    dropping_the_stream_stops_the_generation: 2,
    it_ends_at_a_stop_the_limit_or_the_context: 1,
    a_bad_prompt_is_refused_with_its_cause: 1,
    a_nan_fails_its_generation_alone: 1,
    it_serves_again_after_an_abort: 1,
}

async fn tokens_are_the_same_on_any_blocks_and_across_stays(device: Device, mut rng: Rng) -> Result<()> {
    let model = Random::new(&mut rng, TINY);
    let (prompt, len) = (model.prompt(&mut rng, 19), if device.is_simulated() { 8 } else { 500 });
    let expected = generate(&model.start(&device, forever().blocks(1)).await?, &prompt, &warm(len)).await?;
    for serving in [Serving::new().blocks(3), Serving::new()] {
        let llama = model.start(&device, serving.longest_stay(Duration::ZERO)).await?;
        ensure!(generate(&llama, &prompt, &warm(len)).await? == expected);
        ensure!(llama.statistics().relaunches > 1, "it never left");
    }
    Ok(())
}

async fn callers_queue_and_none_waits_for_a_reader(device: Device, mut rng: Rng) -> Result<()> {
    let model = Random::new(&mut rng, SMALLEST);
    let llama = model.start(&device, forever().blocks(2)).await?;
    // More tokens than a ring holds, and more callers.
    let mut unread = llama.generate(&[1], &warm(40))?;
    let first = unread.next().await.context("it has tokens")??;
    let prompts: Vec<_> = (0..20).map(|caller| model.prompt(&mut rng, 1 + caller % 3)).collect();
    let options = warm(2);
    let together = try_join_all(prompts.iter().map(|prompt| generate(&llama, prompt, &options))).await?;
    for (prompt, tokens) in prompts.iter().zip(together) {
        ensure!(generate(&llama, prompt, &options).await? == tokens);
    }
    ensure!([vec![first], unread.try_collect().await?].concat() == generate(&llama, &[1], &warm(40)).await?);
    Ok(())
}

async fn dropping_the_stream_stops_the_generation(device: Device, mut rng: Rng) -> Result<()> {
    let llama = endless(&mut rng).start(&device, forever()).await?;
    let mut tokens = llama.generate(&[1, 2], &warm(ENDLESS))?;
    let first = tokens.next().await.context("it has tokens")??;
    drop(tokens);
    ensure!(generate(&llama, &[1, 2], &warm(1)).await? == [first]);
    eventually(async || Ok(llama.statistics().queue_depth == 0)).await?;
    ensure!(llama.statistics().cancelled == 1);
    Ok(())
}

async fn it_ends_at_a_stop_the_limit_or_the_context(device: Device, mut rng: Rng) -> Result<()> {
    let mut model = Random::new(&mut rng, SMALLEST);
    model.config["max_position_embeddings"] = 12.into();
    let llama = model.start(&device, Serving::new()).await?;
    let all = generate(&llama, &[3, 4], &warm(usize::MAX)).await?;
    ensure!(all.len() == 11 && generate(&llama, &[3; 12], &warm(5)).await?.len() == 1);
    ensure!(generate(&llama, &[3, 4], &warm(4)).await? == all[..4]);
    ensure!(generate(&llama, &[3, 4], &warm(0)).await?.is_empty());

    let until = &all[..=all.iter().position(|&token| token == all[5]).context("it is there")?];
    ensure!(generate(&llama, &[3, 4], &warm(99).stops([999, all[5]])).await? == until);
    model.config["eos_token_id"] = all[5].into();
    ensure!(generate(&model.start(&device, Serving::new()).await?, &[3, 4], &warm(99)).await? == until);
    Ok(())
}

async fn a_bad_prompt_is_refused_with_its_cause(device: Device, mut rng: Rng) -> Result<()> {
    let llama = Random::new(&mut rng, SMALLEST).start(&device, Serving::new()).await?;
    fails_with(llama.generate(&[], &warm(1)), "has no token")?;
    fails_with(llama.generate(&[0; 2049], &warm(1)), "has 2049 tokens, but the model's context holds 2048")?;
    fails_with(llama.logits(&[50]).await, "token 50, but the model has only 50")?;
    fails_with(llama.generate(&[0], &warm(1).stops(0..33)), "33 stops")?;
    fails_with(llama.generate(&[0], &warm(1).top_p(1.5)), "`top_p` is 1.5")?;
    fails_with(llama.generate(&[0], &warm(1).min_p(f32::NAN)), "`min_p` is NaN")?;
    fails_with(llama.generate(&[0], &warm(1).repetition_penalty(0.0)), "`repetition_penalty` is 0")?;
    for temperature in [-1.0, f32::NAN, f32::INFINITY] {
        fails_with(llama.generate(&[0], &warm(1).temperature(temperature)), "the temperature is")?;
    }
    Ok(())
}

async fn a_nan_fails_its_generation_alone(device: Device, mut rng: Rng) -> Result<()> {
    let mut model = Random::new(&mut rng, SMALLEST);
    model.tensors.get_mut("model.embed_tokens.weight").context("it is there")?.1[0] = f32::NAN;
    let llama = model.start(&device, forever()).await?;
    let before = llama.logits(&[1, 2, 3]).await?;
    fails_with(generate(&llama, &[1, 0, 3, 4], &warm(3)).await, "a logit is NaN")?;
    // It gets the same page, whose later positions still hold NaNs.
    ensure!(llama.logits(&[1, 2, 3]).await? == before);
    let (alone, options) = (llama.logits(&[1]).await?, warm(3));
    let (failed, beside) = futures_util::join!(generate(&llama, &[0], &options), llama.logits(&[1]));
    fails_with(failed, "a logit is NaN")?;
    ensure!(beside? == alone);
    Ok(())
}

async fn it_serves_again_after_an_abort(device: Device, mut rng: Rng) -> Result<()> {
    let llama = endless(&mut rng).start(&device, Serving::new()).await?;
    let before = generate(&llama, &[1, 2], &warm(3)).await?;
    let mut tokens = llama.generate(&[1, 2], &warm(ENDLESS))?;
    tokens.next().await.transpose()?;
    device.abort();
    fails_with(tokens.try_collect::<Vec<_>>().await, "abort")?;
    ensure!(generate(&llama, &[1, 2], &warm(3)).await? == before);
    Ok(())
}
