//! A model's own settings for generating, and what a generation's options make of them.

use gpu_executor::heapless;
use gpu_kernels::llama::{MAX_STOPS, Sampler};
use serde_json::{Value, json};

use super::options::{Filters, GenerateOptions};
use crate::files::{Reason, quote};
use crate::limits;
use crate::settings::expect;

#[derive(Clone, Default)]
pub struct Defaults {
    stops: Vec<u32>,
    filters: Filters,
    /// Why it cannot draw tokens as the model asks, if it cannot.
    cannot_draw: Option<Reason>,
}

/// As in the kernel's `Generation`.
pub struct Plan {
    pub limit: u32,
    pub stops: heapless::Vec<u32, MAX_STOPS>,
    pub sampler: Sampler,
}

impl Defaults {
    pub fn parse(json: &Value) -> Result<Self, Reason> {
        check_greedy(json)?;
        let number = |name: &str| match &json[name] {
            Value::Null => Ok(None),
            value => value
                .as_f64()
                .map(Some)
                .ok_or_else(|| format!("`{name}` is {}, and must be a number", quote(&value.to_string()))),
        };
        let [penalty, top_p, min_p] = ["repetition_penalty", "top_p", "min_p"]
            .map(|name| Ok::<_, Reason>(number(name)?.map(|value| value as f32)));
        // Some models say -1 for none.
        let top_k = number("top_k")?.map(|count| count as u32);
        let filters = Filters { penalty: penalty?, top_k, top_p: top_p?, min_p: min_p? };
        check_penalty(filters)?;
        let others = [
            ("typical_p", json!([1])),
            ("epsilon_cutoff", json!([0])),
            ("eta_cutoff", json!([0])),
            ("top_h", json!([null])),
        ];
        let cannot_draw = others.into_iter().find_map(|(name, neutral)| expect(json, name, neutral).err());
        Ok(Self { stops: stops(json)?, filters, cannot_draw })
    }

    /// For a sequence of at most `limit` tokens in all.
    pub fn plan(&self, options: &GenerateOptions, limit: u32) -> Result<Plan, Reason> {
        let GenerateOptions { temperature, seed, filters: asked, .. } = *options;
        if !(0.0..f32::INFINITY).contains(&temperature) {
            return Err(format!("the temperature is {temperature}, and must be a number from 0 up"));
        }
        if let Some(reason) = self.cannot_draw.as_ref().filter(|_| temperature > 0.0) {
            return Err(format!(
                "the model's {reason}. Remove it from generation_config.json, or set no temperature"
            ));
        }
        let own = if temperature > 0.0 {
            self.filters
        } else {
            Filters { penalty: self.filters.penalty, ..Filters::default() }
        };
        let part = |name: &str, value: Option<f32>, neutral| match value.unwrap_or(neutral) {
            value @ 0.0..=1.0 => Ok(value),
            value => Err(format!("`{name}` is {value}, and must be from 0 to 1")),
        };
        check_penalty(asked)?;
        let sampler = Sampler {
            temperature,
            penalty: asked.penalty.or(own.penalty).unwrap_or(1.0),
            seed,
            top_k: asked.top_k.or(own.top_k).filter(|&count| count > 0).unwrap_or(u32::MAX),
            top_p: part("top_p", asked.top_p.or(own.top_p), 1.0)?,
            min_p: part("min_p", asked.min_p.or(own.min_p), 0.0)?,
        };
        let stops = [options.stops.as_ref().unwrap_or(&self.stops), &options.more_stops[..]].concat();
        let too_many = |_| format!("there are {} stops, and can be {MAX_STOPS}", stops.len());
        Ok(Plan { limit, stops: heapless::Vec::from_slice(&stops).map_err(too_many)?, sampler })
    }
}

fn check_penalty(filters: Filters) -> Result<(), Reason> {
    match filters.penalty {
        Some(penalty) if !(penalty.is_normal() && penalty > 0.0) => {
            Err(format!("`repetition_penalty` is {penalty}, and must be a number above zero"))
        }
        _ => Ok(()),
    }
}

/// Refuses what would change even a greedy answer, and is not applied.
fn check_greedy(json: &Value) -> Result<(), Reason> {
    for (names, neutral) in [
        (&["encoder_repetition_penalty", "guidance_scale", "num_beams", "num_beam_groups"][..], json!([1])),
        (
            &["no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "min_new_tokens", "penalty_alpha"],
            json!([0]),
        ),
        (&["min_length"], json!([0, 1])),
        (
            &["suppress_tokens", "begin_suppress_tokens", "bad_words_ids", "force_words_ids", "stop_strings"],
            json!([null, []]),
        ),
        (&["sequence_bias", "constraints", "dola_layers", "watermarking_config", "max_time"], json!([null])),
        (&["forced_bos_token_id", "forced_eos_token_id", "exponential_decay_length_penalty"], json!([null])),
        (&["token_healing", "force_bos_token_to_be_generated"], json!([false])),
        (
            &["cache_implementation"],
            json!(["dynamic", "static", "offloaded", "offloaded_static", "hybrid", "sliding_window"]),
        ),
    ] {
        names.iter().try_for_each(|name| expect(json, name, neutral.clone()))?;
    }
    Ok(())
}

/// The tokens that end a generation.
fn stops(json: &Value) -> Result<Vec<u32>, Reason> {
    let given = match &json["eos_token_id"] {
        Value::Null => &[],
        Value::Array(several) => several.as_slice(),
        one => std::slice::from_ref(one),
    };
    limits::check("the length of `eos_token_id`", given.len() as u64, MAX_STOPS as u64)?;
    let tokens: Option<_> = given.iter().map(|token| u32::try_from(token.as_u64()?).ok()).collect();
    tokens.ok_or_else(|| "`eos_token_id` must be a token or a list of them".into())
}
