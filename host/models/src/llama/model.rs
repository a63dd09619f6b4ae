//! The weights of a language model: checked in their files, and streamed to a device in the order that the kernel wants.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpu_executor::strip::PATCH_SIDE;
use gpu_host::{Buffer, Device};
use gpu_kernels::llama::Sizes;
use half::bf16;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::config::Config;
use super::options::GenerateOptions;
use super::rows::Rows;
use crate::checkpoint::{Checkpoint, Folder, Mapped};
use crate::files::quote;
use crate::{Error, Result};

/// A decoder of the Llama family, whose weights stay in their files until it is [started](super::Llama::start).
///
/// Meanwhile those can be moved or deleted. If one is written to, the start fails.
pub struct LlamaModel {
    pub(super) config: Config,
    /// The embedding, four for each layer, and the head unless that is the embedding.
    matrices: Vec<Rows>,
    is_tied: bool,
    pub(super) norms: Vec<f32>,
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

    /// The files that it was read from.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The bytes of weights that are read for each token.
    pub fn bytes_per_token(&self) -> usize {
        self.matrices[usize::from(!self.is_tied)..].iter().map(Rows::bytes).sum()
    }

    /// Fails as [`generate`](super::Llama::generate) would for this prompt, with no need for a device.
    pub fn check(&self, prompt: &[u32], options: &GenerateOptions) -> Result<()> {
        self.config.check(prompt, options)
    }

    /// Gives the embedding, four matrices for each layer, and the head.
    pub(super) async fn upload(&self, device: &Device) -> Result<Vec<Arc<Buffer<bf16>>>> {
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
        uploaded.extend(self.is_tied.then(|| uploaded[0].clone()));
        Ok(uploaded)
    }

    fn read(source: &Path, shows_progress: bool) -> Result<Self> {
        // Its settings first, so that a model which cannot run is not downloaded.
        let mut folder = Folder::of(source, shows_progress)?;
        let config = Config::load(&mut folder)?;
        let Sizes { layers, hidden, vocabulary, .. } = config.sizes;
        let checkpoint = Checkpoint::open(folder)?;
        let mut tensors =
            Tensors { source, unused: checkpoint.names().map(String::from).collect(), checkpoint };

        // Of two tied tensors, either may be the one that was saved.
        let is_head = config.is_tied && !tensors.unused.contains("model.embed_tokens.weight");
        let embedding =
            tensors.matrix(if is_head { "lm_head" } else { "model.embed_tokens" }, vocabulary, hidden)?;
        let (mut matrices, mut norms) = (vec![Rows::new(hidden).and(embedding.clone())], Vec::new());
        for layer in (0..layers).map(|layer| format!("model.layers.{layer}")) {
            matrices.extend(tensors.layer(&layer, config.sizes)?);
            for norm in ["input_layernorm", "post_attention_layernorm"] {
                norms.extend(tensors.vector(&format!("{layer}.{norm}"), hidden)?);
            }
        }
        norms.extend(tensors.vector("model.norm", hidden)?);
        let has_head = !config.is_tied || tensors.unused.contains("lm_head.weight");
        let head = has_head.then(|| tensors.matrix("lm_head", vocabulary, hidden)).transpose()?;
        let head = head.filter(|head| head.rounded().ne(embedding.rounded()));
        let (is_tied, files) = (head.is_none(), tensors.finish()?);
        matrices.extend(head.map(|head| Rows::new(hidden).and(head)));
        Ok(Self { config, matrices, is_tied, norms, source: source.into(), files, shows_progress })
    }
}

struct Tensors<'a> {
    source: &'a Path,
    checkpoint: Checkpoint,
    unused: BTreeSet<String>,
}

impl Tensors<'_> {
    fn layer(&mut self, layer: &str, sizes: Sizes) -> Result<[Rows; 4]> {
        let Sizes { hidden, inner, heads, kv_heads, head_size, .. } = sizes;
        let mut find = |name, rows, columns| self.matrix(&format!("{layer}.{name}_proj"), rows, columns);

        // RoPE turns each value of a head's first half with its counterpart in the second.
        let mut qkv = Rows::new(hidden);
        for (name, heads) in [("self_attn.q", heads), ("self_attn.k", kv_heads)] {
            let matrix = find(name, heads * head_size, hidden)?;
            let halves = Vec::from_iter(matrix.chunks(head_size as usize / 2 * hidden as usize));
            qkv = halves
                .as_chunks()
                .0
                .iter()
                .fold(qkv, |rows, head: &[_; 2]| rows.and_by_turns(head.each_ref(), 1));
        }
        let qkv = qkv.and(find("self_attn.v", kv_heads * head_size, hidden)?);
        let (gate, up) = (find("mlp.gate", inner, hidden)?, find("mlp.up", inner, hidden)?);
        Ok([
            qkv,
            Rows::new(heads * head_size).and(find("self_attn.o", hidden, heads * head_size)?),
            Rows::new(hidden).and_by_turns([&gate, &up], PATCH_SIDE as usize),
            Rows::new(inner).and(find("mlp.down", hidden, inner)?),
        ])
    }

    fn matrix(&mut self, name: &str, rows: u32, columns: u32) -> Result<Mapped> {
        let name = self.take(name, &[rows, columns])?;
        self.checkpoint.mapped(&name)
    }

    fn vector(&mut self, name: &str, len: u32) -> Result<Vec<f32>> {
        let name = self.take(name, &[len])?;
        self.checkpoint.values(&name)
    }

    /// Gives the whole name of a weight that has this shape, and notes that it is used.
    fn take(&mut self, name: &str, shape: &[u32]) -> Result<String> {
        let name = format!("{name}.weight");
        if !self.unused.remove(&name) {
            return Err(Error::file(self.source, format!("it has no tensor `{name}`")));
        }
        let found = self.checkpoint.tensor(&name)?.shape;
        if !found.iter().copied().eq(shape.iter().map(|&side| side as usize)) {
            let reason = format!("`{name}` has the shape {found:?}, but config.json makes it {shape:?}");
            return Err(Error::file(self.source, reason));
        }
        Ok(name)
    }

    /// Gives the files that were read.
    fn finish(mut self) -> Result<Vec<PathBuf>> {
        // Older checkpoints hold RoPE's table.
        self.unused.retain(|name| !name.ends_with("rotary_emb.inv_freq"));
        let Some(first) = self.unused.first() else { return Ok(self.checkpoint.folder.files) };
        let (first, count) = (quote(first), self.unused.len());
        let reason = format!("config.json has no place for {count} of its tensors, such as {first}");
        Err(Error::file(self.source, format!("{reason}. Without them the result would be wrong")))
    }
}
