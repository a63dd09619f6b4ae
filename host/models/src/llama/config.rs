//! A model's `config.json`. What would change the result, and is not done here, is refused by its name.

use std::f64::consts::TAU;

use gpu_kernels::llama::{MAX_HEAD_SIZE, PAGE, Sizes};
use serde_json::{Value, json};

use super::generation::{Defaults, Plan};
use super::options::GenerateOptions;
use crate::checkpoint::{Folder, read_json};
use crate::files::{Reason, quote};
use crate::limits::{self, LAYERS};
use crate::settings::{count, expect, flag, number};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Llama,
    Mistral,
    /// With biases for queries, keys and values.
    Qwen2,
    /// With an RMSNorm for each head of queries and keys.
    Qwen3,
}

#[derive(Clone)]
pub struct Config {
    pub family: Family,
    pub sizes: Sizes,
    /// The most positions.
    pub context: usize,
    pub is_tied: bool,
    /// RoPE's whole turns from one position to the next, for each pair of a head.
    pub turns: Vec<f32>,
    defaults: Defaults,
}

impl Config {
    pub fn load(folder: &mut Folder) -> Result<Self> {
        let own = folder.settings("generation_config.json")?;
        let path = folder.file("config.json")?;
        let json = read_json(&path)?;
        let config = Self::parse(&json).map_err(|why| Error::file(&path, why))?;
        // As in `transformers`, one file says it all.
        let (path, json) = own.unwrap_or((path, json));
        Ok(Self { defaults: Defaults::parse(&json).map_err(|why| Error::file(&path, why))?, ..config })
    }

    /// Gives what the kernel is to do, if that is right and fits so many pages.
    pub fn check(&self, prompt: &[u32], options: &GenerateOptions, pages: usize) -> Result<Plan> {
        let (len, context, vocabulary) = (prompt.len(), self.context, self.sizes.vocabulary);
        // The last token is attended to by none.
        let (limit, room) =
            (len.saturating_add(options.max_tokens).min(context + 1), pages.saturating_mul(PAGE as usize));
        Err(Error::Prompt(match prompt.iter().find(|&&token| token >= vocabulary) {
            _ if len == 0 => "the prompt has no token, and needs at least one".into(),
            _ if len > context => {
                format!("the prompt has {len} tokens, but the model's context holds {context}")
            }
            Some(token) => format!("the prompt holds token {token}, but the model has only {vocabulary}"),
            _ if limit > room => format!(
                "a prompt of {len} tokens and {} more can never fit the KV cache, which holds {room}: ask for fewer, or make it larger",
                limit - len
            ),
            _ => return self.defaults.plan(options, limit as u32).map_err(Error::Prompt),
        }))
    }

    /// The defaults are those of `transformers`.
    fn parse(json: &Value) -> Result<Self, Reason> {
        if json["model_type"].is_null() {
            return Err("it has no `model_type`".into());
        }
        for (name, supported) in [
            ("model_type", json!(["llama", "mistral", "qwen2", "qwen3"])),
            ("hidden_act", json!(["silu", "swish"])),
            ("mlp_bias", json!([false])),
            ("is_causal", json!([true])),
            ("rope_interleaved", json!([false])),
            ("partial_rotary_factor", json!([1])),
            ("use_sliding_window", json!([false])),
            ("attention_chunk_size", json!([null])),
            ("quantization_config", json!([null])),
            // These name other code, settings or weights.
            ("auto_map", json!([null, {}])),
            ("per_layer_config", json!([null, {}])),
            ("configuration_files", json!([null])),
            ("transformers_weights", json!([null])),
        ] {
            expect(json, name, supported)?;
        }
        // With its `intermediate_size`, `max_position_embeddings` and `vocab_size`.
        let (family, [inner, context, vocabulary]) = match json["model_type"].as_str() {
            Some("mistral") => (Family::Mistral, [14_336, 131_072, 32_000]),
            Some("qwen2") => (Family::Qwen2, [22_016, 32_768, 151_936]),
            Some("qwen3") => (Family::Qwen3, [22_016, 32_768, 151_936]),
            _ => (Family::Llama, [11_008, 2048, 32_000]),
        };
        // Qwen names a window even where it uses none, and Qwen2 has its biases whatever is said.
        if matches!(family, Family::Llama | Family::Mistral) {
            expect(json, "sliding_window", json!([null]))?;
        }
        if family != Family::Qwen2 {
            expect(json, "attention_bias", json!([false]))?;
        }
        if family == Family::Mistral && json.get("sliding_window").is_none() {
            return Err("Mistral's `sliding_window` is not supported, and is on unless it is null".into());
        }
        if json["layer_types"]
            .as_array()
            .is_some_and(|kinds| kinds.iter().any(|kind| kind != "full_attention"))
        {
            return Err("`layer_types` is not supported, unless each is `full_attention`".into());
        }
        let (hidden, heads) = (count(json, "hidden_size", 4096)?, count(json, "num_attention_heads", 32)?);
        let kv_heads = match (family, json.get("num_key_value_heads")) {
            (Family::Mistral, None) => 8,
            (Family::Qwen2 | Family::Qwen3, None) => 32,
            _ => heads,
        };
        let sizes = Sizes {
            layers: count(json, "num_hidden_layers", 32)?,
            hidden,
            inner: count(json, "intermediate_size", inner)?,
            heads,
            kv_heads: count(json, "num_key_value_heads", kv_heads)?,
            head_size: count(json, "head_dim", if family == Family::Qwen3 { 128 } else { hidden / heads })?,
            vocabulary: count(json, "vocab_size", vocabulary)?,
            epsilon: number(json, "rms_norm_eps", Some(1e-6))? as f32,
        };
        check(sizes)?;
        let context = count(json, "max_position_embeddings", context)?;
        Ok(Self {
            family,
            sizes,
            context: context as usize,
            is_tied: flag(json, "tie_word_embeddings", false)?,
            turns: turns(json, sizes.head_size, context)?,
            defaults: Defaults::default(),
        })
    }
}

fn check(Sizes { layers, hidden, heads, kv_heads, head_size, .. }: Sizes) -> Result<(), Reason> {
    limits::check("`num_hidden_layers`", layers.into(), LAYERS)?;
    limits::check("`num_attention_heads`", heads.into(), limits::HEADS)?;
    if !hidden.is_multiple_of(16) {
        Err(format!("`hidden_size` is {hidden}, and must be a multiple of 16"))
    } else if !(head_size.is_multiple_of(2) && (1..=MAX_HEAD_SIZE).contains(&head_size)) {
        Err(format!("`head_dim` is {head_size}, and must be an even number up to {MAX_HEAD_SIZE}"))
    } else if !heads.is_multiple_of(kv_heads) {
        Err(format!("`num_key_value_heads` is {kv_heads}, and must divide the {heads} attention heads"))
    } else {
        Ok(())
    }
}

fn turns(json: &Value, head_size: u32, context: u32) -> Result<Vec<f32>, Reason> {
    // Version 5 of `transformers` has them all under the second name.
    let is_new = json["rope_scaling"].is_null() || json["rope_scaling"] == json!({});
    let name = if is_new { "rope_parameters" } else { "rope_scaling" };
    let rope = &json[name];
    let kind = if rope["rope_type"].is_null() { "type" } else { "rope_type" };
    if !(rope.is_null() || rope.as_object().is_some_and(|all| !all.values().any(Value::is_object))) {
        return Err(format!(
            "`{name}` is {}, and must be one object, with none nested in it",
            quote(&rope.to_string())
        ));
    }
    expect(rope, kind, json!(["default", "linear", "llama3"]))?;
    expect(rope, "partial_rotary_factor", json!([1]))?;
    let first_context = "original_max_position_embeddings";
    let first_context =
        number(json, first_context, Some(number(rope, first_context, Some(context.into()))?))?;
    let theta = number(rope, "rope_theta", Some(number(json, "rope_theta", Some(10_000.0))?))?;
    let scaled = |pair: u32| {
        let turns = theta.powf(-f64::from(2 * pair) / f64::from(head_size)) / TAU;
        let get = |name| number(rope, name, None);
        // How much of its speed it keeps. Llama 3 slows the pairs that turn too little within its first context.
        let kept = match rope[kind].as_str() {
            Some("linear") => 0.0,
            Some("llama3") => {
                let (low, high) = (get("low_freq_factor")?, get("high_freq_factor")?);
                if low >= high {
                    return Err("`low_freq_factor` must be below `high_freq_factor`".into());
                }
                ((turns * first_context - low) / (high - low)).clamp(0.0, 1.0)
            }
            _ => return Ok(turns as f32),
        };
        Ok((turns * (kept + (1.0 - kept) / get("factor")?)) as f32)
    };
    (0..head_size / 2).map(scaled).collect()
}
