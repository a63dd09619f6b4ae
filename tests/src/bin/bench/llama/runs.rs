//! What the cases time. Each time is when a token reaches its caller, in seconds.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use futures_util::future::try_join_all;
use gpu_models::{GenerateOptions, Llama, Tokens};

/// A round times so many tokens.
pub const STEPS: usize = 64;
/// The context of each sequence in a batch.
pub const BATCH_CONTEXT: usize = 1024;

pub struct Runs<'a> {
    pub llama: &'a Llama,
    pub vocabulary: u32,
    pub rng: Rng,
}

impl<'a> Runs<'a> {
    fn start(&mut self, prompt: usize, tokens: usize) -> Result<Tokens<'a>> {
        let prompt = Vec::from_iter((0..prompt).map(|_| self.rng.u32(..self.vocabulary)));
        Ok(self.llama.generate(&prompt, &GenerateOptions::new(tokens).stops([]))?)
    }

    /// Until the first token after a prompt of this length.
    pub async fn first_token(&mut self, prompt: usize) -> Result<f64> {
        let mut tokens = self.start(prompt, 1)?;
        Ok(read(&mut tokens, 1, Instant::now()).await?[0])
    }

    /// A token, where the mean context is this long.
    pub async fn token(&mut self, context: usize) -> Result<f64> {
        each_token(&mut self.start(context - STEPS / 2, 1 + STEPS)?).await
    }

    /// Starts so many sequences, and waits until all are decoding. Their mean context is then a little over that of a batch.
    async fn crowd(&mut self, count: usize) -> Result<Vec<Tokens<'a>>> {
        let mut all =
            (0..count).map(|_| self.start(BATCH_CONTEXT - STEPS, 1000)).collect::<Result<Vec<_>>>()?;
        try_join_all(all.iter_mut().map(|tokens| read(tokens, 1, Instant::now()))).await?;
        Ok(all)
    }

    /// A step of 32 sequences, as the last to come sees it.
    pub async fn batch(&mut self) -> Result<f64> {
        let _others = self.crowd(31).await?;
        each_token(&mut self.start(BATCH_CONTEXT - STEPS / 2, 1 + STEPS)?).await
    }

    /// Until the first token of prompts of 128, which come one by one and at any moment while 31 sequences decode.
    pub async fn joins(&mut self) -> Result<Vec<f64>> {
        let (_others, mut seconds) = (self.crowd(31).await?, Vec::new());
        for _ in 0..31 {
            std::thread::sleep(Duration::from_micros(self.rng.u64(1000..5000)));
            seconds.push(self.first_token(128).await?);
        }
        Ok(seconds)
    }

    /// Requests with prompts of 16 to 1024 and 16 to 256 tokens, which come evenly over some time. Gives when each came, and then the time of each token.
    pub async fn mixed(&mut self, count: u32, arrivals: Duration) -> Result<Vec<(f64, Vec<f64>)>> {
        let lengths =
            Vec::from_iter((0..count).map(|_| (self.rng.usize(16..=1024), self.rng.usize(16..=256))));
        let all = lengths
            .iter()
            .map(|&(prompt, tokens)| Ok((self.start(prompt, tokens)?, tokens)))
            .collect::<Result<Vec<_>>>()?;
        let start = Instant::now();
        try_join_all((0..).zip(all).map(async |(number, (mut tokens, len))| {
            tokio::time::sleep(arrivals * number / count).await;
            Ok((start.elapsed().as_secs_f64(), read(&mut tokens, len, start).await?))
        }))
        .await
    }

    /// How long each of another library's synchronizations takes while 32 sequences decode, and how long their last steps take.
    pub async fn synchronizations(&mut self) -> Result<(Vec<f64>, f64)> {
        let (context, is_over) =
            (cudarc::driver::CudaContext::new(0)?, std::sync::Arc::new(AtomicBool::new(false)));
        let (_others, told) = (self.crowd(31).await?, is_over.clone());
        let mut own = self.start(BATCH_CONTEXT, 400)?;
        read(&mut own, 1, Instant::now()).await?;
        let library = std::thread::spawn(move || {
            let mut seconds = Vec::new();
            while !told.load(Ordering::Relaxed) {
                let start = Instant::now();
                context.synchronize()?;
                seconds.push(start.elapsed().as_secs_f64());
                std::thread::sleep(Duration::from_micros(fastrand::u64(..500)));
            }
            anyhow::Ok(seconds)
        });
        let step = read(&mut own, 398 - STEPS, Instant::now()).await.and(each_token(&mut own).await);
        is_over.store(true, Ordering::Relaxed);
        Ok((library.join().expect("it does not panic")?, step?))
    }
}

/// The times of so many tokens.
async fn read(tokens: &mut Tokens<'_>, count: usize, start: Instant) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    while times.len() < count {
        ensure!(tokens.next().await.transpose()?.is_some(), "only {} of {count} tokens came", times.len());
        times.push(start.elapsed().as_secs_f64());
    }
    Ok(times)
}

async fn each_token(tokens: &mut Tokens<'_>) -> Result<f64> {
    let times = read(tokens, 1 + STEPS, Instant::now()).await?;
    Ok((times[STEPS] - times[0]) / STEPS as f64)
}
