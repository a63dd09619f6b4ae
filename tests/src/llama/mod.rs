//! Small language models of random weights, and a plain reference in `f64`.

#![allow(missing_docs)]

pub mod crowd;

use std::collections::BTreeMap;

use anyhow::Result;
use fastrand::Rng;
use futures_util::TryStreamExt;
use gpu_executor::bf16;
use gpu_host::{Device, Serving};
use gpu_models::{GenerateOptions, Llama, LlamaModel};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tempfile::TempDir;

const EPSILON: f64 = 1e-5;
pub const THETA: f64 = 500.0;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Its `model_type`.
    pub family: &'static str,
    pub layers: usize,
    pub hidden: usize,
    pub inner: usize,
    /// Of queries, and of keys.
    pub heads: (usize, usize),
    pub head_size: usize,
    pub vocabulary: usize,
    pub is_tied: bool,
}

pub const TINY: Shape = Shape {
    family: "llama",
    layers: 2,
    hidden: 32,
    inner: 24,
    heads: (2, 1),
    head_size: 16,
    vocabulary: 50,
    is_tied: false,
};

pub const SMALLEST: Shape = Shape { layers: 1, hidden: 16, heads: (1, 1), ..TINY };

pub struct Random {
    pub shape: Shape,
    pub config: Value,
    /// Each with its shape. `bf16` holds all values exactly.
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

impl Random {
    pub fn new(rng: &mut Rng, shape: Shape) -> Self {
        let Shape { family, layers, hidden, inner, heads: (heads, kv_heads), head_size, vocabulary, is_tied } =
            shape;
        let mut sides = vec![
            ("model.embed_tokens".into(), vec![vocabulary, hidden]),
            ("model.norm".into(), vec![hidden]),
        ];
        sides.extend((!is_tied).then(|| ("lm_head".into(), vec![vocabulary, hidden])));
        for layer in 0..layers {
            let own = [
                ("input_layernorm", vec![hidden]),
                ("self_attn.q_proj", vec![heads * head_size, hidden]),
                ("self_attn.k_proj", vec![kv_heads * head_size, hidden]),
                ("self_attn.v_proj", vec![kv_heads * head_size, hidden]),
                ("self_attn.o_proj", vec![hidden, heads * head_size]),
                ("post_attention_layernorm", vec![hidden]),
                ("mlp.gate_proj", vec![inner, hidden]),
                ("mlp.up_proj", vec![inner, hidden]),
                ("mlp.down_proj", vec![hidden, inner]),
            ];
            sides.extend(own.map(|(name, sides)| (format!("model.layers.{layer}.{name}"), sides)));
        }
        let mut sides =
            Vec::from_iter(sides.into_iter().map(|(name, sides): (String, _)| (name + ".weight", sides)));
        for (layer, (part, heads)) in (0..layers)
            .flat_map(|layer| [("q", heads), ("k", kv_heads), ("v", kv_heads)].map(|part| (layer, part)))
        {
            let name = format!("model.layers.{layer}.self_attn.{part}");
            match family {
                "qwen2" => sides.push((name + "_proj.bias", vec![heads * head_size])),
                "qwen3" if part != "v" => sides.push((name + "_norm.weight", vec![head_size])),
                _ => {}
            }
        }
        let tensors = sides.into_iter().map(|(name, sides)| {
            let (mean, spread) =
                sides.get(1).map_or((1.0, 0.5), |&inputs| (0.0, (4.0 / inputs as f32).sqrt()));
            let value = |_| bf16::from_f32(mean + spread * (rng.f32() * 2.0 - 1.0)).to_f32();
            let values = (0..sides.iter().product()).map(value).collect();
            (name, (sides, values))
        });
        let config = json!({
            "model_type": family, "num_hidden_layers": layers, "hidden_size": hidden, "intermediate_size": inner,
            "num_attention_heads": heads, "num_key_value_heads": kv_heads, "head_dim": head_size,
            "vocab_size": vocabulary, "tie_word_embeddings": is_tied, "rms_norm_eps": EPSILON, "rope_theta": THETA,
        });
        Self { shape, config, tensors: tensors.collect() }
    }

    /// Multiplies each tensor whose name has these words.
    pub fn scale(&mut self, words: &str, factor: f32) {
        let named = self.tensors.iter_mut().filter(|(name, _)| name.contains(words));
        named.flat_map(|(_, (_, values))| values).for_each(|value| *value *= factor);
    }

    pub fn save(&self) -> Result<TempDir> {
        let folder = tempfile::tempdir()?;
        let bytes = |values: &[f32]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>();
        let all: Vec<_> =
            self.tensors.iter().map(|(name, (sides, values))| (name, sides, bytes(values))).collect();
        let views = all
            .iter()
            .map(|(name, sides, bytes)| Ok((name, TensorView::new(Dtype::F32, sides.to_vec(), bytes)?)));
        let file = safetensors::serialize(views.collect::<Result<Vec<_>>>()?, None)?;
        std::fs::write(folder.path().join("model.safetensors"), file)?;
        std::fs::write(folder.path().join("config.json"), self.config.to_string())?;
        Ok(folder)
    }

    pub fn load(&self) -> Result<LlamaModel> {
        Ok(LlamaModel::load(self.save()?.path())?)
    }

    pub async fn start(&self, device: &Device, serving: Serving) -> Result<Llama> {
        Ok(Llama::start_with(device, &self.load()?, serving).await?)
    }

    pub fn prompt(&self, rng: &mut Rng, len: usize) -> Vec<u32> {
        (0..len).map(|_| rng.u32(..self.shape.vocabulary as u32)).collect()
    }

    /// The logits at each position.
    pub fn reference(&self, tokens: &[u32]) -> Vec<Vec<f64>> {
        let Shape { layers, hidden, heads: (heads, kv_heads), head_size, is_tied, .. } = self.shape;
        let weights = |name: &str| &self.tensors[&format!("{name}.weight")].1;
        let times = |name: &str, x: &[f64]| -> Vec<f64> {
            weights(name)
                .chunks(x.len())
                .map(|row| row.iter().zip(x).map(|(&w, x)| f64::from(w) * x).sum())
                .collect()
        };
        let norm = |name: &str, x: &[f64]| -> Vec<f64> {
            let root = (dot(x, x) / x.len() as f64 + EPSILON).sqrt();
            weights(name).iter().zip(x).map(|(&w, x)| f64::from(w) * x / root).collect()
        };
        let add = |x: &mut [f64], more: Vec<f64>| x.iter_mut().zip(more).for_each(|(x, more)| *x += more);
        let mut cache = vec![Vec::new(); layers];
        let logits = |(position, &token): (usize, &u32)| {
            let mut x = crate::widen(&weights("model.embed_tokens")[token as usize * hidden..][..hidden]);
            for (layer, cache) in cache.iter_mut().enumerate() {
                let name = |part: &str| format!("model.layers.{layer}.{part}");
                let normed = norm(&name("input_layernorm"), &x);
                let [q, k, v] = ["q", "k", "v"].map(|part| {
                    let name = name(&format!("self_attn.{part}"));
                    let mut values = times(&format!("{name}_proj"), &normed);
                    if let Some((_, bias)) = self.tensors.get(&format!("{name}_proj.bias")) {
                        add(&mut values, crate::widen(bias));
                    }
                    match self.tensors.contains_key(&format!("{name}_norm.weight")) {
                        true => values
                            .chunks(head_size)
                            .flat_map(|head| norm(&format!("{name}_norm"), head))
                            .collect(),
                        false => values,
                    }
                });
                cache.push((turn(k, head_size, position), v));
                let q = turn(q, head_size, position);
                let attended = q
                    .chunks(head_size)
                    .enumerate()
                    .flat_map(|(head, query)| attend(query, cache, head / (heads / kv_heads) * head_size));
                add(&mut x, times(&name("self_attn.o_proj"), &attended.collect::<Vec<_>>()));
                let normed = norm(&name("post_attention_layernorm"), &x);
                let [gate, up] = ["mlp.gate_proj", "mlp.up_proj"].map(|part| times(&name(part), &normed));
                let gated: Vec<_> =
                    gate.iter().zip(up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
                add(&mut x, times(&name("mlp.down_proj"), &gated));
            }
            times(if is_tied { "model.embed_tokens" } else { "lm_head" }, &norm("model.norm", &x))
        };
        tokens.iter().enumerate().map(logits).collect()
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn turn(mut values: Vec<f64>, head_size: usize, position: usize) -> Vec<f64> {
    for (first, second) in values.chunks_mut(head_size).map(|head| head.split_at_mut(head_size / 2)) {
        for (pair, (x, y)) in first.iter_mut().zip(second).enumerate() {
            let (sin, cos) = (position as f64 * THETA.powf(-2.0 * pair as f64 / head_size as f64)).sin_cos();
            (*x, *y) = (*x * cos - *y * sin, *y * cos + *x * sin);
        }
    }
    values
}

/// With the head that starts at `first` in each position's keys and values.
fn attend(query: &[f64], cache: &[(Vec<f64>, Vec<f64>)], first: usize) -> Vec<f64> {
    let scores: Vec<_> =
        cache.iter().map(|(keys, _)| dot(query, &keys[first..]) / (query.len() as f64).sqrt()).collect();
    let weights = crate::softmax(&scores);
    let value = |at| weights.iter().zip(cache).map(|(weight, (_, values))| weight * values[first + at]).sum();
    (0..query.len()).map(value).collect()
}

pub async fn generate(llama: &Llama, prompt: &[u32], options: &GenerateOptions) -> Result<Vec<u32>> {
    Ok(llama.generate(prompt, options)?.try_collect().await?)
}
