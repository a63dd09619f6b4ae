//! Many generations at once, which come, dawdle and go at random. Each must give the tokens that it gives alone.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use futures_util::future::try_join_all;
use gpu_models::{GenerateOptions, Llama};
use tokio::time::sleep;

use super::generate;

#[derive(Clone, Copy)]
pub struct Crowd {
    pub callers: usize,
    /// The longest prompt, and the most tokens after it.
    pub lengths: (usize, usize),
    /// The time over which they arrive.
    pub arrivals: Duration,
}

struct Caller {
    prompt: Vec<u32>,
    options: GenerateOptions,
    arrival: Duration,
    /// It goes after so many tokens, or after so long.
    patience: (usize, Duration),
    /// How long it takes over its first token.
    dawdles: Duration,
}

impl Crowd {
    /// Gives how many tokens were compared. Afterwards every page must be free.
    pub async fn meet(self, llama: &Llama, vocabulary: u32, rng: &mut Rng) -> Result<usize> {
        let callers = Vec::from_iter((0..self.callers).map(|_| self.caller(vocabulary, rng)));
        let answers = try_join_all(callers.iter().map(|caller| caller.listen(llama))).await?;
        pages_come_back(llama, llama.cache_tokens()).await?;
        for (number, (caller, (tokens, has_ended))) in callers.iter().zip(&answers).enumerate() {
            let alone = generate(llama, &caller.prompt, &caller.options).await?;
            ensure!(
                if *has_ended { alone == *tokens } else { alone.starts_with(tokens) },
                "caller {number}, with a prompt of {} and {:?}, got {tokens:?} in the crowd and {alone:?} alone",
                caller.prompt.len(),
                caller.options
            );
        }
        Ok(answers.iter().map(|(tokens, _)| tokens.len()).sum())
    }

    fn caller(self, vocabulary: u32, rng: &mut Rng) -> Caller {
        let (longest, most) = (self.lengths.0 >> rng.u32(..4), rng.usize(1..=self.lengths.1));
        let options =
            GenerateOptions::new(most).seed(rng.u64(..)).stops(rng.bool().then(|| rng.u32(..vocabulary)));
        let options = match rng.u32(..5) {
            0 => options,
            1 => options.repetition_penalty(1.3),
            2 => options.temperature(0.8).top_k(rng.u32(1..20)).top_p(0.9),
            _ => options.temperature(1.0),
        };
        let [arrival, late, pause] = [(); 3].map(|()| self.arrivals.mul_f32(rng.f32()));
        Caller {
            prompt: (0..rng.usize(1..=longest.max(1))).map(|_| rng.u32(..vocabulary)).collect(),
            options,
            arrival,
            patience: match rng.u32(..8) {
                0 => (rng.usize(1..=most), Duration::MAX),
                1 => (usize::MAX, late / 4),
                _ => (usize::MAX, Duration::MAX),
            },
            dawdles: if rng.u32(..6) == 0 { pause } else { Duration::ZERO },
        }
    }
}

impl Caller {
    /// Gives its tokens, and whether those were all.
    async fn listen(&self, llama: &Llama) -> Result<(Vec<u32>, bool)> {
        sleep(self.arrival).await;
        let (mut stream, mut tokens) = (llama.generate(&self.prompt, &self.options)?, Vec::new());
        let read = async {
            while tokens.len() < self.patience.0 {
                let Some(token) = stream.next().await.transpose()? else { return anyhow::Ok(true) };
                tokens.push(token);
                if tokens.len() == 1 && !self.dawdles.is_zero() {
                    sleep(self.dawdles).await;
                }
            }
            Ok(false)
        };
        let has_ended = tokio::time::timeout(self.patience.1, read).await.unwrap_or(Ok(false))?;
        Ok((tokens, has_ended))
    }
}

/// Waits until so many tokens of the cache are free.
pub async fn pages_come_back(llama: &Llama, free: usize) -> Result<()> {
    for _ in 0..2000 {
        if llama.free_cache_tokens().await.context("the kernel was asked for its free pages")? == free {
            return Ok(());
        }
        sleep(Duration::from_millis(5)).await;
    }
    bail!("{} tokens of the cache are free, and not {free}", llama.free_cache_tokens().await?)
}
