//! A language model that generates on the device.

mod config;
mod generation;
mod model;
mod options;
mod rows;
mod start;
mod tensors;

use config::Config;
use generation::Plan;
pub use model::LlamaModel;
pub use options::GenerateOptions;

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use gpu_host::{Buffer, Device, Resident, Serving, Statistics};
use gpu_kernels::llama::{Generation, PAGE};

use crate::Result;

/// A [`LlamaModel`] on a device, as one resident kernel that batches up to 64 generations.
///
/// ```no_run
/// # async fn example(device: gpu_host::Device, prompt: &[u32]) -> gpu_models::Result<()> {
/// use gpu_models::{GenerateOptions, Llama, LlamaModel};
///
/// let llama = Llama::start(&device, &LlamaModel::load("HuggingFaceTB/SmolLM2-135M-Instruct")?).await?;
/// let mut tokens = llama.generate(prompt, &GenerateOptions::new(100))?;
/// while let Some(token) = tokens.next().await {
///     println!("{}", token?);
/// }
/// # Ok(())
/// # }
/// ```
pub struct Llama {
    device: Device,
    config: Config,
    kernel: Resident<Generation, u32>,
    pages: u32,
}

impl Llama {
    /// Uploads the weights, takes [the KV cache](LlamaModel::cache_tokens), and readies the kernel on every SM.
    pub async fn start(device: &Device, model: &LlamaModel) -> Result<Self> {
        Self::start_with(device, model, Serving::new()).await
    }

    /// The same, with its own number of blocks or length of stay. Neither changes any result.
    pub async fn start_with(device: &Device, model: &LlamaModel, serving: Serving) -> Result<Self> {
        let (kernel, pages) = start::start(device, model, serving).await?;
        Ok(Self { device: device.clone(), config: model.config.clone(), kernel, pages })
    }

    /// The most tokens of a prompt, and of all that a later token attends to.
    pub fn context(&self) -> usize {
        self.config.context
    }

    /// How many tokens the KV cache holds.
    pub fn cache_tokens(&self) -> usize {
        (self.pages * PAGE) as usize
    }

    /// How many of those no generation has reserved. One that has ended gives its pages back with the step that is under way.
    pub async fn free_cache_tokens(&self) -> Result<usize> {
        let Plan { limit, stops, sampler } = self.plan(&[0], &GenerateOptions::new(0).stops([]))?;
        let pages = self.kernel.call((None::<&Buffer<u32>>, limit, stops, sampler, None)).await?;
        Ok((pages * PAGE) as usize)
    }

    /// The tokens that follow `prompt`. It starts when first polled, and dropping it stops it.
    ///
    /// It ends after a [stop](GenerateOptions::stops), which is its last token, at the options' limit, or with the context. It waits its turn until the
    /// cache has room for the most tokens that it can have, and is refused if that can never be. Other generations change none of its tokens.
    pub fn generate(&self, prompt: &[u32], options: &GenerateOptions) -> Result<Tokens<'_>> {
        let Plan { limit, stops, sampler } = self.plan(prompt, options)?;
        if options.max_tokens == 0 {
            return Ok(Tokens(stream::empty().boxed()));
        }
        Ok(Tokens(self.kernel.stream((prompt.to_vec(), limit, stops, sampler, None)).err_into().boxed()))
    }

    /// The logits of the token that follows `prompt`, with no penalty.
    pub async fn logits(&self, prompt: &[u32]) -> Result<Vec<f32>> {
        let (Plan { limit, stops, sampler }, len) =
            (self.plan(prompt, &GenerateOptions::new(1))?, self.config.sizes.vocabulary as usize);
        let mut buffer = self.device.unfilled::<f32>(len.next_multiple_of(4)).await?;
        self.kernel.call((prompt, limit, stops, sampler, Some(&mut buffer))).await?;
        let mut logits = buffer.to_host_vec().await?;
        logits.truncate(len);
        Ok(logits)
    }

    /// The counters of its resident kernel.
    pub fn statistics(&self) -> Statistics {
        self.kernel.statistics()
    }

    /// Waits until the kernel has left the GPU. Dropping a `Llama` has it leave too, without waiting.
    pub async fn shutdown(self) -> Result<()> {
        Ok(self.kernel.shutdown().await?)
    }

    fn plan(&self, prompt: &[u32], options: &GenerateOptions) -> Result<Plan> {
        self.config.check(prompt, options, self.pages as usize)
    }
}

/// The tokens of a generation, as they come. After an error there are no more.
#[must_use = "nothing is generated until this is polled"]
pub struct Tokens<'a>(BoxStream<'a, Result<u32>>);

impl Tokens<'_> {
    /// Waits for the next token. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Option<Result<u32>> {
        self.0.next().await
    }
}

impl Stream for Tokens<'_> {
    type Item = Result<u32>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<u32>>> {
        self.0.poll_next_unpin(context)
    }
}
