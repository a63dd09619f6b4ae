//! The weights of a language model, read and put in the order that the kernel wants.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gpu_executor::strip::PATCH_SIDE;
use gpu_kernels::llama::Sizes;
use half::bf16;

use super::config::Config;
use crate::checkpoint::{Checkpoint, Folder};
use crate::files::quote;
use crate::{Error, Result};

/// A decoder of the Llama family in the host's memory, with its weights rounded to `bf16`.
pub struct LlamaModel {
    pub(super) config: Config,
    pub(super) embedding: Rows,
    /// Four for each layer.
    pub(super) matrices: Vec<Rows>,
    /// Unless it is the embedding.
    pub(super) head: Option<Rows>,
    pub(super) norms: Vec<f32>,
    files: Vec<PathBuf>,
}

#[derive(PartialEq)]
pub struct Rows {
    pub columns: usize,
    pub values: Vec<bf16>,
}

impl LlamaModel {
    /// Reads a folder as `transformers` saves it, or the model of that name on Hugging Face.
    pub fn load(source: impl AsRef<Path>) -> Result<Self> {
        Self::read(source.as_ref(), false)
    }

    /// The same, with a progress bar on standard error for each download.
    pub fn load_with_progress(source: impl AsRef<Path>) -> Result<Self> {
        Self::read(source.as_ref(), true)
    }

    /// The files that it was read from.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The bytes of weights that are read for each token.
    pub fn bytes_per_token(&self) -> usize {
        let matrices = self.matrices.iter().chain([self.head.as_ref().unwrap_or(&self.embedding)]);
        matrices.map(|matrix| size_of_val(&matrix.values[..])).sum()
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
            tensors.rows(if is_head { "lm_head" } else { "model.embed_tokens" }, vocabulary, hidden)?;
        let (mut matrices, mut norms) = (Vec::new(), Vec::new());
        for layer in (0..layers).map(|layer| format!("model.layers.{layer}")) {
            matrices.extend(tensors.layer(&layer, config.sizes)?);
            for norm in ["input_layernorm", "post_attention_layernorm"] {
                norms.extend(tensors.values(&format!("{layer}.{norm}"), &[hidden])?);
            }
        }
        norms.extend(tensors.values("model.norm", &[hidden])?);
        let has_head = !config.is_tied || tensors.unused.contains("lm_head.weight");
        let head = has_head.then(|| tensors.rows("lm_head", vocabulary, hidden)).transpose()?;
        let files = tensors.finish()?;
        Ok(Self { config, head: head.filter(|head| *head != embedding), embedding, matrices, norms, files })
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
        let mut read = |name, rows, columns| self.rows(&format!("{layer}.{name}_proj"), rows, columns);
        let columns = hidden as usize;

        // RoPE turns each value of a head's first half with its counterpart in the second.
        let (half, mut qkv) = (head_size as usize / 2 * columns, Vec::new());
        for (name, heads) in [("self_attn.q", heads), ("self_attn.k", kv_heads)] {
            for head in read(name, heads * head_size, hidden)?.values.chunks(2 * half) {
                interleave(&mut qkv, head.split_at(half), columns);
            }
        }
        qkv.extend(read("self_attn.v", kv_heads * head_size, hidden)?.values);

        let (gate, up, mut gate_up) =
            (read("mlp.gate", inner, hidden)?, read("mlp.up", inner, hidden)?, Vec::new());
        interleave(&mut gate_up, (&gate.values, &up.values), PATCH_SIDE as usize * columns);
        Ok([
            Rows { columns, values: qkv },
            read("self_attn.o", hidden, heads * head_size)?,
            Rows { columns, values: gate_up },
            read("mlp.down", hidden, inner)?,
        ])
    }

    fn rows(&mut self, name: &str, rows: u32, columns: u32) -> Result<Rows> {
        let values = self.values(name, &[rows, columns])?.into_iter().map(bf16::from_f32).collect();
        Ok(Rows { columns: columns as usize, values })
    }

    fn values(&mut self, name: &str, shape: &[u32]) -> Result<Vec<f32>> {
        let name = format!("{name}.weight");
        if !self.unused.remove(&name) {
            return Err(Error::file(self.source, format!("it has no tensor `{name}`")));
        }
        let found = self.checkpoint.tensor(&name)?.shape;
        if !found.iter().copied().eq(shape.iter().map(|&side| side as usize)) {
            let reason = format!("`{name}` has the shape {found:?}, but config.json makes it {shape:?}");
            return Err(Error::file(self.source, reason));
        }
        self.checkpoint.values(&name)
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

/// Appends runs of `len` values from each by turns. Short ones are padded with zeros.
fn interleave(to: &mut Vec<bf16>, (first, second): (&[bf16], &[bf16]), len: usize) {
    for run in first.chunks(len).zip(second.chunks(len)).flat_map(<[_; 2]>::from) {
        to.extend(run);
        to.resize(to.len() + len - run.len(), bf16::ZERO);
    }
}
