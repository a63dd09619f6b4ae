//! A model's own settings for generating. Those that change even a greedy answer, and are not applied, are refused.

use gpu_kernels::llama::MAX_STOPS;
use serde_json::{Value, json};

use crate::files::Reason;
use crate::limits;
use crate::settings::expect;

/// Checks the settings, and gives the tokens that end a generation.
pub fn stops(json: &Value) -> Result<Vec<u32>, Reason> {
    for (names, neutral) in [
        (
            &[
                "repetition_penalty",
                "encoder_repetition_penalty",
                "guidance_scale",
                "num_beams",
                "num_beam_groups",
            ][..],
            json!([1]),
        ),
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
    let given = match &json["eos_token_id"] {
        Value::Null => &[],
        Value::Array(several) => several.as_slice(),
        one => std::slice::from_ref(one),
    };
    limits::check("the length of `eos_token_id`", given.len() as u64, MAX_STOPS.into())?;
    let tokens: Option<_> = given.iter().map(|token| u32::try_from(token.as_u64()?).ok()).collect();
    tokens.ok_or_else(|| "`eos_token_id` must be a token or a list of them".into())
}
