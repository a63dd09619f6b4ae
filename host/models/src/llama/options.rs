//! How a generation picks its tokens, and when it ends.

/// The settings of one generation.
///
/// ```
/// let options = gpu_models::GenerateOptions::new(100).temperature(0.7).seed(42);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct GenerateOptions {
    pub(super) max_tokens: usize,
    pub(super) temperature: f32,
    pub(super) seed: u64,
    pub(super) stops: Option<Vec<u32>>,
    pub(super) more_stops: Vec<u32>,
    pub(super) filters: Filters,
}

/// Those that are set.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Filters {
    pub penalty: Option<f32>,
    pub top_k: Option<u32>,
    pub top_p: Option<f32>,
    pub min_p: Option<f32>,
}

impl GenerateOptions {
    /// Up to so many tokens, each the likeliest. The generation waits until the KV cache has room for them all.
    pub fn new(max_tokens: usize) -> Self {
        Self {
            max_tokens,
            temperature: 0.0,
            seed: 0,
            stops: None,
            more_stops: Vec::new(),
            filters: Filters::default(),
        }
    }

    /// Draws each token from the softmax of the logits over this. At 0 it takes the likeliest.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature, ..self }
    }

    /// Draws only among so many of the likeliest tokens, and those that tie with the last. 0 keeps all. By default, or with `None`, it is the model's own, as are the next three.
    pub fn top_k(self, count: impl Into<Option<u32>>) -> Self {
        Self { filters: Filters { top_k: count.into(), ..self.filters }, ..self }
    }

    /// Draws only among the fewest of the likeliest that have this part of the chances which `top_k` leaves. 1 keeps all.
    pub fn top_p(self, part: impl Into<Option<f32>>) -> Self {
        Self { filters: Filters { top_p: part.into(), ..self.filters }, ..self }
    }

    /// Draws only among those that have at least this part of the likeliest one's chance. 0 keeps all.
    pub fn min_p(self, part: impl Into<Option<f32>>) -> Self {
        Self { filters: Filters { min_p: part.into(), ..self.filters }, ..self }
    }

    /// Divides the logit of each token that the prompt or the answer has so far by this, or multiplies it if it is negative. That holds at any temperature.
    pub fn repetition_penalty(self, penalty: impl Into<Option<f32>>) -> Self {
        Self { filters: Filters { penalty: penalty.into(), ..self.filters }, ..self }
    }

    /// Fixes the draws. 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Ends with any of these tokens, of which there can be 32. By default they are the model's `eos_token_id`.
    pub fn stops(self, tokens: impl IntoIterator<Item = u32>) -> Self {
        Self { stops: Some(tokens.into_iter().collect()), ..self }
    }

    /// Ends with these too. For a chat, give it `Tokenizer::chat_end`.
    pub fn also_stops(mut self, tokens: impl IntoIterator<Item = u32>) -> Self {
        self.more_stops.extend(tokens);
        self
    }
}
