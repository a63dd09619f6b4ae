//! Text to tokens, and tokens to text as they come.

use gpu_models::{Result, Tokenizer};
use gpu_tests::data;
use serde_json::{Value, from_value, json};

use crate::{Scratch, refused, saved};

/// The table's two kinds of tokenizer, and its rows.
fn table() -> (Value, Vec<Value>) {
    let text = std::fs::read_to_string(data("llama/prompts.jsonl")).unwrap();
    let mut rows = text.lines().map(|line| serde_json::from_str(line).unwrap());
    (rows.next().unwrap(), rows.collect())
}

/// `form` picks how an editor has saved the files.
fn load(tokenizer: &Value, files: &Value, form: usize) -> Result<Tokenizer> {
    let scratch = Scratch::new();
    scratch.file("tokenizer.json", tokenizer.to_string());
    for (name, content) in files.as_object().unwrap() {
        scratch.file(name, &saved(&content.to_string())[form % 4]);
    }
    Tokenizer::load(scratch.0.path())
}

fn reply(tokenizer: &Tokenizer, prompt: &[u32], tokens: &[u32]) -> String {
    let mut decoder = tokenizer.decoder(prompt);
    let text: String = tokens.iter().map(|&token| decoder.push(token).unwrap()).collect();
    text + &decoder.finish().unwrap()
}

#[test]
fn tokens_text_and_prompts_are_those_of_transformers() {
    let ((kinds, rows), mut wrong) = (table(), Vec::new());
    assert!(rows.len() > 30);
    for (number, row) in rows.iter().enumerate() {
        let tokenizer = load(&kinds[row["kind"].as_str().unwrap()], &row["files"], number).unwrap();
        let found = if let Some(chat) = row["chat"].as_array() {
            let chat: Vec<_> = chat
                .iter()
                .map(|one| ["role", "content"].map(|key| one[key].as_str().unwrap()).into())
                .collect();
            let found = tokenizer.encode_chat(&chat);
            let text = found.as_ref().map(|tokens| reply(&tokenizer, &[], tokens));
            (found.as_ref().map(|tokens| json!(tokens)).ok() != Some(row["tokens"].clone()))
                .then(|| format!("{text:?}, and not {}", row["prompt"]))
        } else {
            let texts: Vec<(String, Vec<u32>, String)> = from_value(row["texts"].clone()).unwrap();
            let own = texts.iter().map(|(text, tokens, _)| {
                json!([text, tokenizer.encode(text).unwrap(), reply(&tokenizer, &[], tokens)])
            });
            let found = json!([own.collect::<Value>(), tokenizer.chat_end()]);
            (found != json!([row["texts"], row["end"]]))
                .then(|| format!("{found}, and not\n{} {}", row["texts"], row["end"]))
        };
        wrong.extend(found.map(|found| format!("{} gives\n{found}", row["files"])));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn a_reply_is_whole_whatever_its_prompt_ends_in() {
    let tokenizer = load(&table().0["pieces"], &json!({}), 0).unwrap();
    let bytes = |bytes: &[u8]| bytes.iter().map(|&byte| 3 + u32::from(byte)).collect::<Vec<_>>();
    let (good, word) = (bytes("好".as_bytes()), *tokenizer.encode("ab").unwrap().last().unwrap());
    for prompt in ["世界人", "世界人世界人世界人", "a\u{fffd}", "a</s>", "a "] {
        let prompt = tokenizer.encode(prompt).unwrap();
        assert_eq!(reply(&tokenizer, &prompt, &[&good[..], &[word]].concat()), "好 ab");
        assert_eq!(reply(&tokenizer, &prompt, &[word]), " ab");
        let spoiled = reply(&tokenizer, &prompt, &[&bytes(&[0xff])[..], &[word, word]].concat());
        assert!(spoiled.starts_with('\u{fffd}') && spoiled.trim_start_matches('\u{fffd}') == " ab ab");
        assert_eq!(reply(&tokenizer, &prompt, &good[..1]), "\u{fffd}");
    }
}

#[test]
fn a_setting_that_is_not_applied_is_refused_by_name() {
    let (kinds, _) = table();
    for (name, value) in [
        ("tokenizer_class", json!("CodeLlamaTokenizer")),
        ("auto_map", json!({ "AutoTokenizer": ["own.Tokenizer", null] })),
        ("fix_mistral_regex", json!(true)),
        ("split_special_tokens", json!("yes")),
        ("added_tokens_decoder", json!([])),
    ] {
        refused(
            load(&kinds["pieces"], &json!({ "tokenizer_config.json": { name: value } }), 0).map(drop),
            name,
        );
    }
    let scratch = Scratch::new();
    scratch.file("tokenizer.json", kinds["pieces"].to_string());
    for damaged in [&b"{\"eos_token\": \"\xe9\"}"[..], b"", b"[]", b"{\"eos_token\": \"a\",}", b"{\0}\0"] {
        scratch.file("tokenizer_config.json", damaged);
        refused(Tokenizer::load(scratch.0.path()).map(drop), "tokenizer_config.json: ");
    }
}

#[test]
fn a_character_comes_whole_with_its_last_byte() {
    let tokenizer = Tokenizer::load(data("llama/tiny")).unwrap();
    let tokens = tokenizer.encode("aü</s>東京").unwrap();
    let mut decoder = tokenizer.decoder(&tokens[..2]);
    let pieces: Vec<_> =
        tokens[2..tokens.len() - 1].iter().map(|&token| decoder.push(token).unwrap()).collect();
    assert_eq!(pieces, ["", "ü", "", "", "", "東", "", ""]);
    assert_eq!(decoder.finish().unwrap(), "\u{fffd}");
}

#[test]
fn a_template_and_its_tokens_are_found_where_transformers_finds_them() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    std::fs::copy(data("llama/tiny/tokenizer.json"), folder.path().join("tokenizer.json")).unwrap();
    let chat = || Tokenizer::load(folder.path()).unwrap().encode_chat(&[]).unwrap();
    let tokenizer = Tokenizer::load(folder.path()).unwrap();
    write(
        "tokenizer_config.json",
        r#"{"chat_template": [{"name": "default", "template": "{{ bos_token }}a"}]}"#,
    );
    write("special_tokens_map.json", r#"{"bos_token": {"content": "<s>"}}"#);
    assert_eq!(chat(), tokenizer.encode("a").unwrap());
    write("chat_template.jinja", "{{ bos_token }}b");
    assert_eq!(chat(), tokenizer.encode("b").unwrap());
}
