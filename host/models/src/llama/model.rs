//! A language model in its files, and the streaming of its weights to a device.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpu_host::{Buffer, Device};
use gpu_kernels::llama::PAGE;
use half::bf16;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::config::Config;
use super::options::GenerateOptions;
use super::rows::Rows;
use super::tensors::{Tensors, Vectors};
use crate::checkpoint::{Checkpoint, Folder};
use crate::{Error, Result};

/// A decoder of the Llama or Qwen family, whose weights stay in their files until it is [started](super::Llama::start).
///
/// Meanwhile those can be moved or deleted. If one is written to, the start fails. They are mapped, so one that is cut short
/// in the middle of a load or a start ends the process with `SIGBUS`.
pub struct LlamaModel {
    pub(super) config: Config,
    /// The embedding, the four of all layers, and the head unless that is the embedding.
    matrices: Vec<Rows>,
    pub(super) vectors: Vectors,
    pub(super) cache_tokens: Option<usize>,
    source: PathBuf,
    files: Vec<PathBuf>,
    shows_progress: bool,
}

impl LlamaModel {
    /// Reads a folder as `transformers` saves it, or the model of that name on Hugging Face.
    pub fn load(source: impl AsRef<Path>) -> Result<Self> {
        Self::read(source.as_ref(), false)
    }

    /// The same, with a progress bar on standard error for each download, and for the upload when it is started.
    pub fn load_with_progress(source: impl AsRef<Path>) -> Result<Self> {
        Self::read(source.as_ref(), true)
    }

    /// Gives the KV cache room for so many tokens, of all generations together. It is taken when the model is started, in pages of 64.
    ///
    /// By default it is the lesser of 64 full contexts and half of the memory that is then free. On the simulator it takes at most 256 MiB.
    #[must_use]
    pub fn cache_tokens(self, tokens: usize) -> Self {
        Self { cache_tokens: Some(tokens), ..self }
    }

    /// The files that it was read from.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The bytes of weights that are read for each token.
    pub fn bytes_per_token(&self) -> usize {
        self.matrices[usize::from(!self.is_tied())..].iter().map(Rows::bytes).sum()
    }

    /// Fails as [`generate`](super::Llama::generate) would for this prompt, with no need for a device. Only that knows whether it fits a cache of the default size.
    pub fn check(&self, prompt: &[u32], options: &GenerateOptions) -> Result<()> {
        self.config
            .check(
                prompt,
                options,
                self.cache_tokens.map_or(usize::MAX, |tokens| tokens.div_ceil(PAGE as usize)),
            )
            .map(drop)
    }

    fn is_tied(&self) -> bool {
        self.matrices.len() == 5
    }

    /// Gives the embedding, the four matrices of all layers, and the head.
    pub(super) async fn upload(&self, device: &Device) -> Result<[Arc<Buffer<bf16>>; 6]> {
        let target =
            if self.shows_progress { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let style = ProgressStyle::with_template(
            "Loading the weights {wide_bar} {bytes} of {total_bytes}, {eta} left",
        );
        let bar = ProgressBar::with_draw_target(
            Some(self.matrices.iter().map(Rows::bytes).sum::<usize>() as u64),
            target,
        )
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
        let unchanged = |matrix: &Rows| match matrix.has_changed() {
            true => Err(Error::file(
                &self.source,
                "its weights have been written to since it was loaded: load it again",
            )),
            false => Ok(()),
        };
        let mut uploaded = Vec::new();
        for matrix in &self.matrices {
            unchanged(matrix)?;
            uploaded.push(matrix.upload(device, &bar).arc().await?);
            unchanged(matrix)?;
        }
        Ok(std::array::from_fn(|index| uploaded.get(index).unwrap_or(&uploaded[0]).clone()))
    }

    fn read(source: &Path, shows_progress: bool) -> Result<Self> {
        // Its settings first, so that a model which cannot run is not downloaded.
        let mut folder = Folder::of(source, shows_progress)?;
        let config = Config::load(&mut folder)?;
        let mut tensors = Tensors::new(source, Checkpoint::open(folder)?);
        let (matrices, vectors) = tensors.read(&config)?;
        Ok(Self {
            config,
            matrices,
            vectors,
            cache_tokens: None,
            source: source.into(),
            files: tensors.finish()?,
            shows_progress,
        })
    }
}
