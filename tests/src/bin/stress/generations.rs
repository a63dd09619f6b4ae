//! Rounds with a language model whose pool of pages is too small for its callers.

use std::time::Duration;

use anyhow::Result;
use gpu_models::Llama;
use gpu_tests::llama::crowd::Crowd;
use gpu_tests::llama::{Random, SMALLEST, Shape};

use crate::Round;
use crate::requests::restless;

pub(crate) async fn crowd(round: &mut Round<'_>) -> Result<()> {
    let family = ["llama", "qwen2", "qwen3"][round.rng.usize(..3)];
    let [layers, width, served] =
        [(1, 3), (2, 40), (2, 9)].map(|(small, large)| round.size(small, large) as usize);
    let head_size = 2 * round.size(40, 64) as usize;
    let shape = Shape { family, layers, hidden: 16 * width, heads: (served, 1), head_size, ..SMALLEST };
    let [callers, prompt, tokens] =
        [(5, 150), (80, 900), (4, 100)].map(|(small, large)| round.size(small, large) as usize);
    // The longest fits, but few beside it.
    let cache = (prompt + tokens) * round.rng.usize(1..=1 + callers / 8);

    let (model, serving) = (Random::new(&mut round.rng, shape).load()?.cache_tokens(cache), restless(round));
    let llama = Llama::start_with(&round.device, &model, serving).await?;
    let crowd = Crowd {
        callers,
        lengths: (prompt, tokens),
        arrivals: Duration::from_micros(round.rng.u64(..50_000)),
    };
    let compared = crowd.meet(&llama, shape.vocabulary as u32, &mut round.rng).await?;
    round.count("tokens as when alone", compared);
    round.count("returns", llama.statistics().relaunches);
    Ok(llama.shutdown().await?)
}
