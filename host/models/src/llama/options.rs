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
}

impl GenerateOptions {
    /// Up to so many tokens, each the likeliest. The generation's cache is sized for them all.
    pub fn new(max_tokens: usize) -> Self {
        Self { max_tokens, temperature: 0.0, seed: 0, stops: None, more_stops: Vec::new() }
    }

    /// Draws each token from the softmax of the logits over this. At 0 it takes the likeliest.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature, ..self }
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
