//! A language model that generates on the device.

mod config;
mod generation;
mod model;
mod options;
mod rows;

use config::Config;
pub use model::LlamaModel;
pub use options::GenerateOptions;

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryFutureExt, TryStreamExt};
use gpu_executor::strip::StripMatrix;
use gpu_executor::{Packed, f16};
use gpu_host::{Buffer, Device, Resident, Serving, Statistics};
use gpu_kernels::llama::{Generation, PASS_TOKENS, Sampler, ballot_of, llama_instances};
use half::bf16;

use crate::instances::only;
use crate::{Error, Result};

/// A [`LlamaModel`] on a device, as one resident kernel.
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
}

/// What the host passes for a [`Generation`].
type Request<Logits> = (Buffer<u64>, u32, Buffer<u32>, Sampler, Buffer<Packed<f16>>, Buffer<u32>, Logits);

impl Llama {
    /// Uploads the weights, and readies the kernel on every SM.
    pub async fn start(device: &Device, model: &LlamaModel) -> Result<Self> {
        Self::start_with(device, model, Serving::new()).await
    }

    /// The same, with its own number of blocks or length of stay. Neither changes any result.
    pub async fn start_with(device: &Device, model: &LlamaModel, serving: Serving) -> Result<Self> {
        let LlamaModel { config, norms, .. } = model;
        let (sizes, mut uploaded) = (config.sizes, model.upload(device).await?);
        let embedding = uploaded.remove(0);
        let turns: Vec<_> = config.turns.iter().flat_map(|&turns| [turns; 2]).collect();
        let weights = (
            embedding,
            device.list::<StripMatrix<bf16>>(uploaded).await?,
            device.upload(norms.len(), norms).await?,
            device.upload(turns.len(), turns).await?,
        );
        let workspace = (
            device.relay::<bf16>((2 * PASS_TOKENS as usize, 2 * sizes.relay_columns() as usize)).await?,
            device.counters(2).await?,
            device.zeros::<f32>((PASS_TOKENS * sizes.hidden) as usize).await?,
            device.zeros::<Packed<f16>>(sizes.query_words() as usize).await?,
        );
        // A caller who does not read must not hold up the others. There are no more tokens than it asked for.
        let serving = serving.unread_items(usize::MAX);
        let kernel = device
            .resident(only(device.shared_bytes(), llama_instances()), (sizes, weights, workspace), serving)
            .await?;
        Ok(Self { device: device.clone(), config: config.clone(), kernel })
    }

    /// The most tokens of a prompt, and of all that a later token attends to.
    pub fn context(&self) -> usize {
        self.config.context
    }

    /// The tokens that follow `prompt`. It starts when first polled, and dropping it stops it.
    ///
    /// It ends after a [stop](GenerateOptions::stops), which is its last token, at the options' limit, or with the
    /// context. Generations queue, and take turns whenever the kernel returns. Each has its own cache from its start on.
    pub fn generate(&self, prompt: &[u32], options: &GenerateOptions) -> Result<Tokens<'_>> {
        self.config.check(prompt, options)?;
        if options.max_tokens == 0 {
            return Ok(Tokens(stream::empty().boxed()));
        }
        let (prompt, options) = (prompt.to_vec(), options.clone());
        let start = async move {
            let request = self.request(&prompt, &options, self.device.unfilled::<f32>(0).await?).await?;
            Ok(self.kernel.stream_team(self.kernel.blocks(), request).err_into())
        };
        Ok(Tokens(start.try_flatten_stream().boxed()))
    }

    /// The logits of the token that follows `prompt`.
    pub async fn logits(&self, prompt: &[u32]) -> Result<Vec<f32>> {
        let options = GenerateOptions::new(1);
        self.config.check(prompt, &options)?;
        let mut logits = self.device.unfilled::<f32>(self.config.sizes.vocabulary as usize).await?;
        self.kernel
            .call_team(self.kernel.blocks(), self.request(prompt, &options, &mut logits).await?)
            .await?;
        Ok(logits.to_host_vec().await?)
    }

    /// The counters of its resident kernel.
    pub fn statistics(&self) -> Statistics {
        self.kernel.statistics()
    }

    /// Waits until the kernel has left the GPU. Dropping a `Llama` has it leave too, without waiting.
    pub async fn shutdown(self) -> Result<()> {
        Ok(self.kernel.shutdown().await?)
    }

    async fn request<L>(&self, prompt: &[u32], options: &GenerateOptions, logits: L) -> Result<Request<L>> {
        // The last token is attended to by none.
        let len = prompt.len().saturating_add(options.max_tokens).min(self.context() + 1);
        let words = self.config.sizes.cache_words();
        if words * len as u64 > u32::MAX.into() {
            return Err(Error::Prompt(format!(
                "the cache for {len} tokens would be over 16 GiB: ask for fewer"
            )));
        }
        let mut ballots: Vec<_> = prompt.iter().map(|&token| ballot_of(token, 0.0)).collect();
        ballots.resize(len, 0);
        let (device, stops) = (&self.device, self.config.stops(options));
        let (ballots, stops, cache, pause) = gpu_host::zip!(
            device.upload(len, ballots),
            device.upload(stops.len(), stops),
            device.unfilled((len, words as usize)),
            device.upload(1, [0])
        )
        .await?;
        let sampler = Sampler { temperature: options.temperature, seed: options.seed };
        Ok((ballots, prompt.len() as u32, stops, sampler, cache, pause, logits))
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
