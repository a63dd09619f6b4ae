//! From text to a language model's tokens, and back, as `transformers` 5 does it.

mod added;
mod chat;
mod class;
mod decoder;
mod tojson;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use chat::Template;
pub use decoder::Decoder;
use decoder::failed;
use serde_json::{Value, json};

use crate::checkpoint::{Folder, read_json};
use crate::files::{Reason, quote};
use crate::settings::{expect, flag};
use crate::{Error, Result};

/// A model's `tokenizer.json`, with its settings and chat template. It needs the feature `text`.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// The special tokens that have names, such as `bos_token`.
    named: BTreeMap<String, String>,
    /// Raw text needs none.
    template: Result<Template>,
    files: Vec<PathBuf>,
}

impl Tokenizer {
    /// Reads that of a folder, or of the model of that name on Hugging Face.
    pub fn load(source: impl AsRef<Path>) -> Result<Self> {
        let mut folder = Folder::of(source.as_ref(), false)?;
        let config = folder.settings("config.json")?.unwrap_or_default().1;
        let (at, mut settings) =
            folder.settings("tokenizer_config.json")?.unwrap_or((folder.source.clone(), json!({})));
        let refuse = |reason| Error::file(&at, reason);
        let older = added::read_older(&mut folder, &mut settings)?;
        let template =
            Template::find(folder.optional("chat_template.jinja")?, &at, &settings["chat_template"]);
        let path = folder.file("tokenizer.json")?;
        let mut file = read_json(&path)?;

        let in_file = file["added_tokens"].clone();
        class::apply(&mut file, &mut settings, &config)
            .and_then(|()| check(&settings, &file))
            .map_err(refuse)?;
        // Some are saved as they were trained, and would cut a long prompt without a word.
        (file["truncation"], file["padding"]) = (Value::Null, Value::Null);
        let mut inner: tokenizers::Tokenizer =
            (file.to_string().parse::<tokenizers::Tokenizer>()).map_err(|error| {
                Error::file(&path, format!("it is no tokenizer: {}", quote(&error.to_string())))
            })?;
        let special = added::special(&settings).map_err(refuse)?;
        let tokens = added::to_add(&inner, &settings, (older, &in_file), &special).map_err(refuse)?;
        inner.add_tokens(tokens).map_err(failed)?;
        inner.set_encode_special_tokens(flag(&settings, "split_special_tokens", false).map_err(refuse)?);
        let named = special.into_iter().filter(|(name, _)| !name.is_empty());
        let named = named.map(|(name, token)| (name, token.content)).collect();
        Ok(Self { inner, named, template, files: folder.files })
    }

    /// The files that it was read from.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The tokens of raw text, after any that the model starts a text with.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.tokens(text, true)
    }

    /// The prompt for the next reply in a chat, by the model's template. A message is a role, such as `"user"`, and a text.
    pub fn encode_chat(&self, messages: &[(&str, &str)]) -> Result<Vec<u32>> {
        self.tokens(&self.template.as_ref().map_err(Error::clone)?.render(messages, &self.named)?, false)
    }

    /// The token that ends a reply in a chat: its own `eos_token`, which a model's settings do not always name.
    pub fn chat_end(&self) -> Option<u32> {
        self.inner.token_to_id(self.named.get("eos_token")?)
    }

    /// For the text of the tokens that follow `prompt`.
    pub fn decoder(&self, prompt: &[u32]) -> Decoder<'_> {
        Decoder::new(&self.inner, prompt)
    }

    fn tokens(&self, text: &str, adds_special: bool) -> Result<Vec<u32>> {
        Ok(self.inner.encode_fast(text, adds_special).map_err(failed)?.get_ids().to_vec())
    }
}

/// Refuses the settings that would change the tokens or the text, and are not applied.
fn check(settings: &Value, file: &Value) -> Result<(), Reason> {
    // `transformers` itself ignores the plain one there.
    let cleans = match file["model"].get("merges") {
        Some(_) => "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output",
        None => "clean_up_tokenization_spaces",
    };
    for name in [cleans, "fix_mistral_regex", "sanitize_control_tokens"] {
        expect(settings, name, json!([false]))?;
    }
    ["auto_map", "fast_tokenizer_files"].iter().try_for_each(|name| expect(settings, name, json!([null, {}])))
}
