//! From a checkpoint's tensors to the kernel's matrices and vectors. Each must be there in its shape, and none be left over.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gpu_kernels::llama::{PANEL, Phase, Sizes};

use super::config::{Config, Family};
use super::rows::Rows;
use crate::checkpoint::{Checkpoint, Mapped};
use crate::files::quote;
use crate::{Error, Result};

/// As in the kernel's `Weights`.
#[derive(Default)]
pub struct Vectors {
    pub norms: Vec<f32>,
    pub biases: Vec<f32>,
    pub head_norms: Vec<f32>,
}

pub struct Tensors<'a> {
    source: &'a Path,
    checkpoint: Checkpoint,
    unused: BTreeSet<String>,
}

impl<'a> Tensors<'a> {
    pub fn new(source: &'a Path, checkpoint: Checkpoint) -> Self {
        Self { source, unused: checkpoint.names().map(String::from).collect(), checkpoint }
    }

    /// Gives the embedding, the four matrices of all layers, and the head unless that is the embedding.
    pub fn read(&mut self, config: &Config) -> Result<(Vec<Rows>, Vectors)> {
        let sizes @ Sizes { layers, hidden, vocabulary, .. } = config.sizes;
        // Of two tied tensors, either may be the one that was saved.
        let is_head = config.is_tied && !self.unused.contains("model.embed_tokens.weight");
        let embedding =
            self.matrix(if is_head { "lm_head" } else { "model.embed_tokens" }, vocabulary, hidden)?;
        let mut matrices = [Phase::Qkv, Phase::Output, Phase::GateUp, Phase::Down]
            .map(|phase| Rows::new(sizes.columns(phase)));
        let mut vectors = Vectors::default();
        for layer in (0..layers).map(|layer| format!("model.layers.{layer}")) {
            self.add_matrices(&layer, sizes, &mut matrices)?;
            self.add_vectors(&layer, config, &mut vectors)?;
        }
        vectors.norms.extend(self.vector("model.norm.weight", hidden)?);
        let has_head = !config.is_tied || self.unused.contains("lm_head.weight");
        let head = has_head.then(|| self.matrix("lm_head", vocabulary, hidden)).transpose()?;
        let head =
            head.filter(|head| head.rounded().ne(embedding.rounded())).map(|head| Rows::of(head, hidden));
        Ok(([Rows::of(embedding, hidden)].into_iter().chain(matrices).chain(head).collect(), vectors))
    }

    fn add_matrices(
        &mut self,
        layer: &str,
        sizes: Sizes,
        [qkv, output, gate_up, down]: &mut [Rows; 4],
    ) -> Result<()> {
        let Sizes { hidden, inner, heads, kv_heads, head_size, .. } = sizes;
        let (size, width, columns) = (head_size as usize, sizes.head_width() as usize, hidden as usize);
        let mut find = |name, rows, columns| self.matrix(&format!("{layer}.{name}_proj"), rows, columns);
        // RoPE turns each value of a head's first half with its counterpart in the second.
        for (name, heads) in [("self_attn.q", heads), ("self_attn.k", kv_heads)] {
            let halves = Vec::from_iter(find(name, heads * head_size, hidden)?.chunks(size / 2 * columns));
            halves
                .as_chunks()
                .0
                .iter()
                .for_each(|head: &[_; 2]| qkv.push_by_turns(head.each_ref(), PANEL / 2));
        }
        qkv.push_padded(find("self_attn.v", kv_heads * head_size, hidden)?, size * columns, width * columns);
        output.push_padded(find("self_attn.o", hidden, heads * head_size)?, size, width);
        gate_up.push_by_turns([&find("mlp.gate", inner, hidden)?, &find("mlp.up", inner, hidden)?], PANEL);
        down.push(find("mlp.down", hidden, inner)?);
        Ok(())
    }

    fn add_vectors(&mut self, layer: &str, config: &Config, vectors: &mut Vectors) -> Result<()> {
        let sizes @ Sizes { hidden, heads, kv_heads, head_size, .. } = config.sizes;
        for norm in ["input_layernorm", "post_attention_layernorm"] {
            vectors.norms.extend(self.vector(&format!("{layer}.{norm}.weight"), hidden)?);
        }
        for (part, heads) in [("q", heads), ("k", kv_heads), ("v", kv_heads)] {
            let (name, is_turned) = (format!("{layer}.self_attn.{part}"), part != "v");
            let (all, values) = match config.family {
                Family::Qwen2 => {
                    (&mut vectors.biases, self.vector(&format!("{name}_proj.bias"), heads * head_size)?)
                }
                Family::Qwen3 if is_turned => {
                    (&mut vectors.head_norms, self.vector(&format!("{name}_norm.weight"), head_size)?)
                }
                _ => continue,
            };
            all.extend(values.chunks(head_size as usize).flat_map(|head| as_rows(head, sizes, is_turned)));
        }
        Ok(())
    }

    fn matrix(&mut self, name: &str, rows: u32, columns: u32) -> Result<Mapped> {
        let name = format!("{name}.weight");
        self.take(&name, &[rows, columns]).and_then(|()| self.checkpoint.mapped(&name))
    }

    fn vector(&mut self, name: &str, len: u32) -> Result<Vec<f32>> {
        self.take(name, &[len]).and_then(|()| self.checkpoint.values(name))
    }

    /// Notes that a tensor is used, which must have this shape.
    fn take(&mut self, name: &str, shape: &[u32]) -> Result<()> {
        if !self.unused.remove(name) {
            return Err(Error::file(self.source, format!("it has no tensor `{name}`")));
        }
        let found = self.checkpoint.tensor(name)?.shape;
        if !found.iter().copied().eq(shape.iter().map(|&side| side as usize)) {
            let reason = format!("`{name}` has the shape {found:?}, but config.json makes it {shape:?}");
            return Err(Error::file(self.source, reason));
        }
        Ok(())
    }

    /// Gives the files that were read.
    pub fn finish(mut self) -> Result<Vec<PathBuf>> {
        // Older checkpoints hold RoPE's table.
        self.unused.retain(|name| !name.ends_with("rotary_emb.inv_freq"));
        let Some(first) = self.unused.first() else { return Ok(self.checkpoint.folder.files) };
        let (first, count) = (quote(first), self.unused.len());
        let reason = format!("config.json has no place for {count} of its tensors, such as {first}");
        Err(Error::file(self.source, format!("{reason}. Without them the result would be wrong")))
    }
}

/// A value for each of a head's rows, in the order and with the padding that those get.
fn as_rows(head: &[f32], sizes: Sizes, is_turned: bool) -> impl Iterator<Item = f32> {
    let (run, (first, second)) = (PANEL as usize / 2, head.split_at(head.len() / 2));
    (0..sizes.head_width() as usize).map(move |row| {
        let half = if row / run % 2 == 0 { first } else { second };
        *if is_turned { half.get(row / run / 2 * run + row % run) } else { head.get(row) }.unwrap_or(&0.0)
    })
}
