//! `transformers` 5 takes only the vocabulary from `tokenizer.json` for most of its classes, and builds the rest anew.

use serde_json::{Value, json};

use crate::files::{Reason, quote};
use crate::settings::flag;

/// Qwen2's pieces of text.
const PIECES: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// Does that to a `file`, and gives `settings` the special tokens of the class. `config` is the model's.
pub fn apply(file: &mut Value, settings: &mut Value, config: &Value) -> Result<(), Reason> {
    let class = settings["tokenizer_class"].as_str().or(config["tokenizer_class"].as_str());
    let class = class.filter(|_| config["model_type"] != "mistral").unwrap_or("TokenizersBackend");
    let byte_level = |adds_space: bool, splits: bool| json!({ "type": "ByteLevel", "add_prefix_space": adds_space, "trim_offsets": true, "use_regex": splits });
    let is_byte_level =
        ["pre_tokenizer", "decoder"].iter().any(|part| file[part].to_string().contains("\"ByteLevel\""));
    let (end, mut model) = ("<|endoftext|>", json!({ "type": "BPE" }));
    let (normalizer, pre_tokenizer, decoder, tokens) = match class.trim_end_matches("Fast") {
        "TokenizersBackend" | "PreTrainedTokenizer" | "PythonBackend" | "BloomTokenizer" => return Ok(()),
        "LlamaTokenizer" if is_byte_level => return Ok(()),
        "LlamaTokenizer" => {
            let adds_space = flag(settings, "add_prefix_space", true)?;
            let scheme = match (adds_space, flag(settings, "legacy", false)?) {
                (false, _) => "never",
                (true, false) => "first",
                (true, true) => "always",
            };
            (model["fuse_unk"], model["byte_fallback"]) = (true.into(), true.into());
            let decoders = json!([
                { "type": "Replace", "pattern": { "String": "\u{2581}" }, "content": " " },
                { "type": "ByteFallback" },
                { "type": "Fuse" },
                { "type": "Strip", "content": " ", "start": u8::from(adds_space), "stop": 0 },
            ]);
            (
                Value::Null,
                json!({ "type": "Metaspace", "replacement": "\u{2581}", "prepend_scheme": scheme, "split": false }),
                json!({ "type": "Sequence", "decoders": decoders }),
                [("unk_token", "<unk>"), ("bos_token", "<s>"), ("eos_token", "</s>")],
            )
        }
        "GPT2Tokenizer" => (
            Value::Null,
            byte_level(flag(settings, "add_prefix_space", false)?, true),
            byte_level(true, true),
            [("unk_token", end), ("bos_token", end), ("eos_token", end)],
        ),
        "Qwen2Tokenizer" => {
            let split = json!({ "type": "Split", "pattern": { "Regex": PIECES }, "behavior": "Isolated", "invert": false });
            let steps = [split, byte_level(flag(settings, "add_prefix_space", false)?, false)];
            (
                json!({ "type": "NFC" }),
                json!({ "type": "Sequence", "pretokenizers": steps }),
                byte_level(true, true),
                [("unk_token", end), ("pad_token", end), ("eos_token", end)],
            )
        }
        _ => {
            return Err(format!(
                "`tokenizer_class` is {}, which is not supported. With `TokenizersBackend`, tokenizer.json is used as it is",
                quote(class)
            ));
        }
    };
    let Some(own) =
        file.get_mut("model").and_then(Value::as_object_mut).filter(|own| own.contains_key("merges"))
    else {
        return Err(format!("`tokenizer_class` is {}, but tokenizer.json has no merges", quote(class)));
    };
    for part in ["vocab", "merges"] {
        model[part] = own.remove(part).unwrap_or_default();
    }
    (file["model"], file["added_tokens"]) = (model, json!([]));
    (file["normalizer"], file["pre_tokenizer"], file["decoder"]) = (normalizer, pre_tokenizer, decoder);
    for (name, token) in tokens {
        if settings.get(name).is_none() {
            settings[name] = token.into();
        }
    }
    Ok(())
}
