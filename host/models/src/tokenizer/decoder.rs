//! Text from tokens, as they come.

use tokenizers::{DecodeStreamError, step_decode_stream};

use crate::{Error, Result};

/// Turns tokens into text as they come. Special ones have none.
pub struct Decoder<'a> {
    tokenizer: &'a tokenizers::Tokenizer,
    /// The state of `tokenizers`' stream: the last tokens, the text that has been given for some, and how many those are.
    tokens: Vec<u32>,
    text: String,
    given: usize,
}

impl<'a> Decoder<'a> {
    /// A token's text can depend on those before: the first of a text loses its space.
    pub(super) fn new(tokenizer: &'a tokenizers::Tokenizer, prompt: &[u32]) -> Self {
        // If that fails, so does the first step.
        let text = tokenizer.decode(prompt, true).unwrap_or_default();
        Self { tokenizer, tokens: prompt.to_vec(), text, given: prompt.len() }
    }

    /// The text that this token completes. That of one which ends within a character is held back.
    pub fn push(&mut self, token: u32) -> Result<String> {
        match step_decode_stream(
            self.tokenizer,
            vec![token],
            true,
            &mut self.tokens,
            &mut self.text,
            &mut self.given,
        ) {
            Err(error) if error.is::<DecodeStreamError>() => {
                let text = self.held_back()?;
                *self = Self::new(self.tokenizer, &self.tokens[self.given..]);
                Ok(text)
            }
            step => Ok(step.map_err(failed)?.unwrap_or_default()),
        }
    }

    /// The text that is still held back.
    pub fn finish(self) -> Result<String> {
        self.held_back()
    }

    fn held_back(&self) -> Result<String> {
        let decode = |tokens| self.tokenizer.decode(tokens, true).map_err(failed);
        // Bytes that are no UTF-8 spoil the text of the byte tokens before them, which has been given already.
        (decode(&self.tokens)?.strip_prefix(&self.text))
            .filter(|_| !self.text.ends_with(char::REPLACEMENT_CHARACTER))
            .map_or_else(|| decode(&self.tokens[self.given..]), |new| Ok(new.into()))
    }
}

pub fn failed(error: tokenizers::Error) -> Error {
    Error::Prompt(format!("the tokenizer failed: {error}"))
}
