//! Many sequences at once, and their pool of pages.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures_util::future::try_join_all;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use gpu_host::{Device, Serving};
use gpu_models::{GenerateOptions, Llama};
use gpu_tests::llama::crowd::{Crowd, pages_come_back};

use super::{ENDLESS, Random, SMALLEST, Shape, TINY, endless, generate, warm};
use crate::harness::{eventually, fails_with, forever, measured, tests};

tests! {
    each_of_a_crowd_gets_the_tokens_that_it_gets_alone: 2,
    logits_have_the_same_bits_in_any_batch: 1,
    sixty_four_run_at_once: 1,
    requests_wait_for_pages_in_their_order: 2,
    what_can_never_fit_is_refused_at_once: 1,
    an_unread_stream_goes_on_from_stay_to_stay: 2,
    pages_come_back_while_another_sequence_keeps_the_books_open: 2,
}

async fn with_pages(device: &Device, model: &Random, pages: usize, serving: Serving) -> Result<Llama> {
    Ok(Llama::start_with(device, &model.load()?.cache_tokens(pages * 64), serving).await?)
}

fn brief() -> Serving {
    Serving::new().longest_stay(Duration::ZERO)
}

async fn each_of_a_crowd_gets_the_tokens_that_it_gets_alone(device: Device, mut rng: Rng) -> Result<()> {
    let (shape, crowd, pages) = match device.is_simulated() {
        true => (SMALLEST, Crowd { callers: 12, lengths: (200, 6), arrivals: Duration::from_millis(500) }, 6),
        false => (
            Shape { hidden: 512, inner: 1100, heads: (8, 2), head_size: 64, vocabulary: 5000, ..TINY },
            Crowd { callers: 200, lengths: (3000, 200), arrivals: Duration::from_millis(100) },
            900,
        ),
    };
    let mut model = Random::new(&mut rng, shape);
    model.config["max_position_embeddings"] = 4096.into();
    // In one long stay, no page is freed by a fresh start.
    for serving in [Serving::new().longest_stay(Duration::from_millis(3)), forever()] {
        let llama = with_pages(&device, &model, pages, serving).await?;
        let tokens = crowd.meet(&llama, shape.vocabulary as u32, &mut rng).await?;
        measured(format!(
            "{tokens} tokens of {} callers were alike, over {} stays",
            crowd.callers,
            llama.statistics().relaunches + 1
        ));
    }
    Ok(())
}

async fn logits_have_the_same_bits_in_any_batch(device: Device, mut rng: Rng) -> Result<()> {
    let (shapes, lens) = match device.is_simulated() {
        true => (
            vec![Shape { head_size: 128, inner: 200, ..SMALLEST }],
            [vec![300, 70], vec![1; 17], vec![2, 65, 3]].concat(),
        ),
        false => (
            [64, 128]
                .map(|head_size| Shape {
                    hidden: 2112,
                    inner: 4100,
                    heads: (6, 2),
                    head_size,
                    family: "qwen3",
                    ..TINY
                })
                .to_vec(),
            // Those that end with the first token of a page go through a whole decode.
            (0..70)
                .map(|number| 1 + (rng.usize(..2048 >> (number % 6)) & if number % 5 < 2 { !63 } else { !0 }))
                .collect(),
        ),
    };
    for shape in shapes {
        let model = Random::new(&mut rng, shape);
        let prompts = Vec::from_iter(lens.iter().map(|&len| model.prompt(&mut rng, len)));
        let llama = model.start(&device, Serving::new().blocks(device.processors().min(3))).await?;
        let mut alone = Vec::new();
        for prompt in &prompts {
            alone.push(llama.logits(prompt).await?);
        }
        let llama = model.start(&device, Serving::new()).await?;
        // These fill the first rows of every step.
        let mut others = (0..15).map(|_| llama.generate(&[1], &warm(2000))).collect::<Result<Vec<_>, _>>()?;
        try_join_all(others.iter_mut().map(async |other| other.next().await.transpose())).await?;
        ensure!(
            try_join_all(prompts.iter().map(|prompt| llama.logits(prompt))).await? == alone,
            "for {shape:?}"
        );
    }
    Ok(())
}

async fn sixty_four_run_at_once(device: Device, mut rng: Rng) -> Result<()> {
    let llama = with_pages(&device, &endless(&mut rng), 64 * 65, Serving::new()).await?;
    let (expected, options) = (generate(&llama, &[1], &warm(2)).await?, warm(64 * 64));
    let mut streams = (0..64).map(|_| llama.generate(&[1], &options)).collect::<Result<Vec<_>, _>>()?;
    let firsts =
        try_join_all(streams.iter_mut().map(|stream| stream.take(2).try_collect::<Vec<_>>())).await?;
    ensure!(firsts.iter().all(|tokens| *tokens == expected) && llama.statistics().queue_depth == 64);
    drop(streams);
    pages_come_back(&llama, llama.cache_tokens()).await
}

async fn requests_wait_for_pages_in_their_order(device: Device, mut rng: Rng) -> Result<()> {
    let model = endless(&mut rng);
    for serving in [forever(), brief()] {
        let llama = with_pages(&device, &model, ENDLESS / 64 + 2, serving).await?;
        let mut first = llama.generate(&[1], &warm(ENDLESS))?;
        first.next().await.transpose()?;
        // One page is free. The second needs two, and the third must not get ahead of it.
        let (mut second, mut third) = (llama.generate(&[1; 64], &warm(1))?, llama.generate(&[1], &warm(1))?);
        ensure!(second.next().now_or_never().is_none());
        eventually(async || Ok(llama.statistics().queue_depth == 2)).await?;
        let waits = tokio::time::timeout(
            Duration::from_millis(300),
            futures_util::future::join(second.next(), third.next()),
        );
        ensure!(
            waits.await.is_err()
                && third.next().now_or_never().is_none()
                && llama.free_cache_tokens().await? == 64
        );
        drop(first);
        let (second, third) =
            futures_util::try_join!(second.try_collect::<Vec<_>>(), third.try_collect::<Vec<_>>())?;
        ensure!(second.len() == 1 && third.len() == 1);
    }
    Ok(())
}

async fn what_can_never_fit_is_refused_at_once(device: Device, mut rng: Rng) -> Result<()> {
    let random = Random::new(&mut rng, SMALLEST);
    let (model, words) = (
        random.load()?.cache_tokens(100),
        "a prompt of 2 tokens and 127 more can never fit the KV cache, which holds 128",
    );
    let llama = Llama::start(&device, &model).await?;
    fails_with(llama.generate(&[1, 2], &warm(127)), words)?;
    fails_with(model.check(&[1, 2], &warm(127)), words)?;
    ensure!(generate(&llama, &[1; 126], &warm(2)).await?.len() == 2);
    fails_with(Llama::start(&device, &random.load()?.cache_tokens(0)).await, "at least one token")?;
    // By default it holds 64 contexts, each with the token that follows it.
    ensure!(random.start(&device, Serving::new()).await?.cache_tokens() == 64 * (2048 + 64));
    Ok(())
}

async fn an_unread_stream_goes_on_from_stay_to_stay(device: Device, mut rng: Rng) -> Result<()> {
    let llama = with_pages(&device, &Random::new(&mut rng, SMALLEST), 1, brief()).await?;
    let mut unread = llama.generate(&[1], &warm(30))?;
    let first = unread.next().await.context("it has tokens")??;
    // This needs its page.
    let expected = generate(&llama, &[1], &warm(30)).await?;
    ensure!([vec![first], unread.try_collect().await?].concat() == expected);
    Ok(())
}

async fn pages_come_back_while_another_sequence_keeps_the_books_open(
    device: Device,
    mut rng: Rng,
) -> Result<()> {
    let llama = with_pages(&device, &endless(&mut rng), 2 * ENDLESS / 64 + 9, brief()).await?;
    let mut keeper = llama.generate(&[1], &warm(ENDLESS - 1))?;
    keeper.next().await.transpose()?;
    for pause in 0..if device.is_simulated() { 6 } else { 200 } {
        let mut tokens = llama.generate(&[1, 2], &warm(ENDLESS))?;
        tokens.next().await.transpose()?;
        // Some are dropped in a stay, and some between two.
        std::thread::sleep(Duration::from_micros(pause * 7));
    }
    generate(&llama, &[1, 2], &GenerateOptions::new(2)).await?;
    pages_come_back(&llama, llama.cache_tokens() - ENDLESS).await
}
