//! A model's files, and `gpu-llama` on them.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, Serving};
use gpu_models::{Llama, LlamaModel};
use gpu_tests::data;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Random, Shape, THETA, TINY};
use crate::harness::{fails_with, tests};
use crate::programs::{prints, program, refuses, succeeds};

tests! {
    an_unsupported_setting_is_refused_by_name: 1,
    tensors_must_be_those_of_the_config: 1,
    rope_is_read_in_each_spelling: 1,
    defaults_are_those_of_transformers: 1,
    the_generation_settings_decide_or_are_refused: 1,
    a_terminal_shows_the_progress_of_the_upload: 1,
    the_program_prints_text_or_json: 1,
    the_program_names_what_is_wrong: 1,
    a_file_of_prompts_gives_what_each_gives_alone: 1,
    a_bad_line_is_named_before_any_work: 1,
    weights_can_be_deleted_but_not_written_before_the_start: 1,
}

async fn an_unsupported_setting_is_refused_by_name(_: Device, mut rng: Rng) -> Result<()> {
    let mut model = Random::new(&mut rng, TINY);
    for (name, value, words) in [
        ("model_type", json!("gpt2"), "`model_type` is"),
        ("model_type", json!(null), "no `model_type`"),
        ("model_type", json!("mistral"), "`sliding_window`"),
        ("hidden_act", json!("gelu"), "`hidden_act`"),
        ("attention_bias", json!(true), "`attention_bias`"),
        ("mlp_bias", json!(true), "`mlp_bias`"),
        ("rope_interleaved", json!(true), "`rope_interleaved`"),
        ("partial_rotary_factor", json!(0.5), "`partial_rotary_factor`"),
        ("sliding_window", json!(4096), "`sliding_window`"),
        ("quantization_config", json!({ "bits": 4 }), "`quantization_config`"),
        ("rope_scaling", json!({ "type": "dynamic", "factor": 2 }), "dynamic"),
        ("rope_parameters", json!({ "rope_type": "yarn" }), "`rope_type`"),
        ("rope_scaling", json!({ "rope_type": "llama3", "factor": 8 }), "no `low_freq_factor`"),
        ("rope_scaling", json!(2), "`rope_scaling`"),
        ("rope_parameters", json!({ "full_attention": { "rope_theta": 5.0 } }), "`rope_parameters`"),
        ("auto_map", json!({ "AutoModelForCausalLM": "own.Model" }), "`auto_map`"),
        ("is_causal", json!(false), "`is_causal`"),
        ("layer_types", json!(["sliding_attention"]), "`layer_types`"),
        ("transformers_weights", json!("other.safetensors"), "`transformers_weights`"),
        ("tie_word_embeddings", json!("true"), "`tie_word_embeddings`"),
        ("repetition_penalty", json!(-1.1), "`repetition_penalty`"),
        ("top_k", json!("50"), "`top_k`"),
        ("use_sliding_window", json!(true), "`use_sliding_window`"),
        ("head_dim", json!(256), "`head_dim` is 256"),
        ("head_dim", json!(25), "`head_dim` is 25"),
        ("hidden_size", json!(40), "`hidden_size` is 40"),
        ("hidden_size", json!("32"), "`hidden_size`"),
        ("num_attention_heads", json!(0), "`num_attention_heads`"),
        ("num_key_value_heads", json!(3), "`num_key_value_heads` is 3"),
        ("num_hidden_layers", json!(1e30), "`num_hidden_layers`"),
        ("vocab_size", json!(1.5), "`vocab_size`"),
        ("eos_token_id", json!([-1]), "`eos_token_id`"),
    ] {
        let good = model.config.clone();
        model.config[name] = value;
        fails_with(model.load(), words)?;
        model.config = good;
    }
    Ok(())
}

async fn tensors_must_be_those_of_the_config(_: Device, mut rng: Rng) -> Result<()> {
    let mut model = Random::new(&mut rng, TINY);
    model.tensors.insert("model.layers.0.self_attn.rotary_emb.inv_freq".into(), (vec![1], vec![0.0]));
    model.load()?;
    model.tensors.insert("model.layers.1.self_attn.q_proj.bias".into(), (vec![1], vec![0.0]));
    fails_with(model.load(), "such as `model.layers.1.self_attn.q_proj.bias`")?;
    model.tensors.remove("lm_head.weight");
    fails_with(model.load(), "no tensor `lm_head.weight`")?;
    model.config["intermediate_size"] = 25.into();
    fails_with(model.load(), "gate_proj.weight` has the shape [24, 32], but config.json makes it [25, 32]")
}

async fn rope_is_read_in_each_spelling(device: Device, mut rng: Rng) -> Result<()> {
    let mut model = Random::new(&mut rng, TINY);
    let mut logits = async |name: &str, rope: Value| {
        model.config[name] = rope;
        let logits = model.start(&device, Serving::new()).await?.logits(&[1, 2, 3, 4, 5]).await?;
        model.config[name] = Value::Null;
        anyhow::Ok(logits)
    };
    let linear = logits("rope_scaling", json!({ "type": "linear", "factor": 4 })).await?;
    // No pair turns so often, so Llama 3's rule slows them all alike.
    let llama3 = json!({
        "rope_type": "llama3", "factor": 4, "low_freq_factor": 8, "high_freq_factor": 9,
        "original_max_position_embeddings": 16, "rope_theta": THETA,
    });
    ensure!(logits("rope_parameters", llama3).await? == linear);
    ensure!(logits("rope_scaling", Value::Null).await? != linear);
    Ok(())
}

async fn defaults_are_those_of_transformers(device: Device, mut rng: Rng) -> Result<()> {
    let mut model = Random::new(&mut rng, Shape { heads: (16, 8), is_tied: true, ..TINY });
    let expected = model.start(&device, Serving::new()).await?.logits(&[1, 2, 3]).await?;
    let embedding = model.tensors.remove("model.embed_tokens.weight");
    model.tensors.extend(embedding.map(|embedding| ("lm_head.weight".into(), embedding)));
    (model.config["model_type"], model.config["sliding_window"]) = ("mistral".into(), Value::Null);
    model.config.as_object_mut().map(|config| config.remove("num_key_value_heads"));
    let llama = model.start(&device, Serving::new()).await?;
    ensure!(llama.context() == 131_072 && llama.logits(&[1, 2, 3]).await? == expected);
    Ok(())
}

async fn the_generation_settings_decide_or_are_refused(device: Device, _: Rng) -> Result<()> {
    let folder = tiny_without("generation_config.json")?;
    let edit = |file: &str, name: &str, value: Value| {
        let path = folder.path().join(file);
        let mut json = std::fs::read(&path).map_or(Ok(json!({})), |bytes| serde_json::from_slice(&bytes))?;
        json[name] = value;
        anyhow::Ok(std::fs::write(path, json.to_string())?)
    };
    let command = |more: &[&str]| {
        let mut command = llama_on(&device, folder.path(), "x");
        command.args(["--max-tokens", "3", "--json"]).args(more);
        command
    };
    let tokens = |more: &[&str]| {
        let object: Value = serde_json::from_str(&succeeds(&mut command(more))?)?;
        anyhow::Ok(serde_json::from_value::<Vec<u32>>(object["tokens"].clone())?)
    };
    let (raw, chat) = (tokens(&[])?, tokens(&["--chat"])?);
    edit("config.json", "eos_token_id", raw[0].into())?;
    ensure!(tokens(&[])? == raw[..1]);
    // This file then says it all, and names no end.
    edit("generation_config.json", "repetition_penalty", 1.0.into())?;
    ensure!(tokens(&[])? == raw && raw.len() == 3 && chat.len() == 3);
    // A token that the prompt does not hold stays the one that it was.
    let tokenizer: Value = serde_json::from_slice(&std::fs::read(folder.path().join("tokenizer.json"))?)?;
    let mut vocabulary = tokenizer["model"]["vocab"].as_object().into_iter().flatten();
    let end = vocabulary.find(|(_, id)| **id == chat[0]).map(|(piece, _)| piece.clone());
    let template = std::fs::read_to_string(folder.path().join("chat_template.jinja"))?;
    std::fs::write(folder.path().join("chat_template.jinja"), template.replace("eos_token", "'</s>'"))?;
    edit("tokenizer_config.json", "eos_token", end.into())?;
    ensure!(tokens(&["--chat"])? == chat[..1] && tokens(&[])? == raw);

    refuses(command(&["--trace"]).arg(folder.path().join("tokenizer.json")), "would replace")?;
    for (name, value) in [
        ("suppress_tokens", json!([1])),
        ("no_repeat_ngram_size", json!(1)),
        ("num_beams", json!(4)),
        ("min_new_tokens", json!(9)),
        ("bad_words_ids", json!([[1]])),
        ("sequence_bias", json!([[[1], 9.0]])),
        ("forced_eos_token_id", json!(0)),
        ("stop_strings", json!("a")),
    ] {
        edit("generation_config.json", name, value)?;
        fails_with(LlamaModel::load(folder.path()), &format!("generation_config.json: `{name}`"))?;
        edit("generation_config.json", name, Value::Null)?;
    }
    edit("adapter_config.json", "peft_type", "LORA".into())?;
    fails_with(LlamaModel::load(folder.path()), "an adapter is not applied")
}

fn llama_on(device: &Device, model: &Path, prompt: &str) -> Command {
    let mut command = program(device, "gpu-llama");
    command.arg("--model").arg(model).args(["--prompt", prompt]);
    command
}

async fn a_terminal_shows_the_progress_of_the_upload(device: Device, _: Rng) -> Result<()> {
    let mut piped = llama_on(&device, &data("llama/tiny"), "x");
    let mut terminal = Command::new("script");
    terminal.args([
        "-qec",
        r#""$PROGRAM" --backend sim --model "$MODEL" --prompt x --max-tokens 1"#,
        "/dev/null",
    ]);
    terminal.env("PROGRAM", piped.get_program()).env("MODEL", data("llama/tiny")).env("TERM", "xterm");
    ensure!(succeeds(&mut terminal)?.contains("Loading the weights"));
    ensure!(!prints(piped.args(["--max-tokens", "1"]))?[1].contains("Loading"));
    Ok(())
}

async fn the_program_prints_text_or_json(device: Device, _: Rng) -> Result<()> {
    let expected: Value = serde_json::from_slice(&std::fs::read(data("llama/tiny/expected.json"))?)?;
    let run = |more: &[&str]| {
        let prompt = expected["prompt"].as_str().unwrap_or_default();
        prints(llama_on(&device, &data("llama/tiny"), prompt).args(["--max-tokens", "12"]).args(more))
    };
    let object =
        |more: &[&str]| anyhow::Ok(serde_json::from_str::<Value>(&run(&[more, &["--json"]].concat())?[0])?);
    let (greedy, [text, status]) = (object(&[])?, run(&[])?);
    ensure!(greedy["prompt_tokens"] == expected["prompt_tokens"] && greedy["tokens"][11].is_u64());
    ensure!(Some(text) == greedy["text"].as_str().map(|text| format!("{text}\n")));
    ensure!(status.contains("tokens a second"), "{status}");
    ensure!(object(&["--chat"])?["prompt_tokens"] == expected["chat_tokens"]);
    let drawn = || object(&["--temperature", "2", "--seed", "5"]);
    ensure!(drawn()? == drawn()? && drawn()?["tokens"] != greedy["tokens"]);
    for filter in [["--top-k", "1"], ["--top-p", "0"], ["--min-p", "1"]] {
        ensure!(object(&[&filter[..], &["--temperature", "2"]].concat())? == greedy, "{filter:?}");
    }
    ensure!(object(&["--repetition-penalty", "0.01"])? != greedy);
    Ok(())
}

fn tiny_without(file: &str) -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    for entry in std::fs::read_dir(data("llama/tiny"))?.flatten().filter(|entry| entry.file_name() != file) {
        std::fs::copy(entry.path(), folder.path().join(entry.file_name()))?;
    }
    Ok(folder)
}

async fn the_program_names_what_is_wrong(device: Device, _: Rng) -> Result<()> {
    let tiny = |prompt: &str| llama_on(&device, &data("llama/tiny"), prompt);
    refuses(&mut tiny(&"x".repeat(96)), "the prompt has 97 tokens, but the model's context holds 96")?;
    refuses(tiny("x").args(["--temperature", "-1"]), "the temperature is -1")?;
    refuses(tiny("!x").arg("--chat"), "no shouting")?;
    for file in ["config.json", "tokenizer.json"] {
        refuses(&mut llama_on(&device, tiny_without(file)?.path(), "x"), file)?;
    }
    let folder = tiny_without("chat_template.jinja")?;
    succeeds(llama_on(&device, folder.path(), "x").args(["--max-tokens", "1"]))?;
    refuses(llama_on(&device, folder.path(), "x").arg("--chat"), "no chat template")?;
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    std::fs::write(folder.path().join("chat_template.jinja"), endless)?;
    refuses(llama_on(&device, folder.path(), "x").arg("--chat"), "its chat template failed")
}

fn llama_with_file(device: &Device, folder: &TempDir, bytes: &[u8]) -> Result<Command> {
    let (path, mut command) = (folder.path().join("prompts.jsonl"), program(device, "gpu-llama"));
    std::fs::write(&path, bytes)?;
    command.arg("--model").arg(data("llama/tiny")).arg("--prompts").arg(path);
    Ok(command)
}

async fn a_file_of_prompts_gives_what_each_gives_alone(device: Device, _: Rng) -> Result<()> {
    let (folder, prompts) = (tempfile::tempdir()?, ["a longer one, which ends last", "é\n\"東\u{2028}", "x"]);
    let options = ["--max-tokens", "4", "--temperature", "1", "--seed", "3"];
    let alone = |more: &[&str]| {
        let run = |prompt| succeeds(llama_on(&device, &data("llama/tiny"), prompt).args(options).args(more));
        prompts.into_iter().map(run).collect::<Result<Vec<_>>>()
    };
    let lines = prompts.map(|prompt| json!({ "id": 7, "prompt": prompt }).to_string());
    let windows = format!("\u{feff}{}\r\n \r\n", lines.join("\r\n\r\n"));
    let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    let objects = alone(&["--json"])?.concat();
    for bytes in
        [lines.join("\n").into_bytes(), lines.join("\r").into_bytes(), windows.into_bytes(), wide.clone()]
    {
        ensure!(succeeds(llama_with_file(&device, &folder, &bytes)?.args(options).arg("--json"))? == objects);
    }
    let texts = succeeds(llama_with_file(&device, &folder, &wide)?.args(options).arg("--chat"))?;
    ensure!(texts == alone(&["--chat"])?.join("\n"));
    Ok(())
}

async fn a_bad_line_is_named_before_any_work(device: Device, _: Rng) -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (line, words) in [
        ("Hello", "line 3 is not JSON at byte 1"),
        (r#"{"prompt": "a"#, "line 3 ends within"),
        (r#"{"prompt": "a"},"#, "line 3 is not JSON at byte 16"),
        (r#"["a"]"#, "line 3 is no object"),
        (r#"{"text": "a"}"#, "line 3 has no `prompt`"),
        (r#"{"prompt": 5}"#, "line 3 has `5` for `prompt`"),
        (&json!({ "prompt": "x".repeat(96) }).to_string(), "line 3: the prompt has 97 tokens"),
    ] {
        let mut command =
            llama_with_file(&device, &folder, format!("{{\"prompt\": \"a\"}}\r\n\n{line}\n").as_bytes())?;
        refuses(&mut command, words)?;
        ensure!(command.output()?.stdout.is_empty(), "{line}");
    }
    refuses(&mut llama_with_file(&device, &folder, b"\n{\"prompt\": \"caf\xe9\"}")?, "line 2 is not UTF-8")?;
    refuses(&mut llama_with_file(&device, &folder, b"\n")?, "it has no prompt")?;
    let mut command = llama_with_file(&device, &folder, b"{\"prompt\": \"a\"}\n{\"prompt\": \"abcd\"}")?;
    refuses(
        command.args(["--cache-tokens", "64", "--max-tokens", "60"]),
        "line 2: a prompt of 5 tokens and 60 more can never fit",
    )?;
    let mut command = llama_with_file(&device, &folder, br#"{"prompt": "a"}"#)?;
    refuses(command.arg("--trace").arg(folder.path().join("prompts.jsonl")), "would replace")
}

async fn weights_can_be_deleted_but_not_written_before_the_start(device: Device, mut rng: Rng) -> Result<()> {
    let folder = Random::new(&mut rng, TINY).save()?;
    let (path, model) = (folder.path().join("model.safetensors"), LlamaModel::load(folder.path())?);
    let (file, expected) =
        (File::options().write(true).open(&path)?, Llama::start(&device, &model).await?.logits(&[1]).await?);
    std::fs::remove_file(path)?;
    ensure!(Llama::start(&device, &model).await?.logits(&[1]).await? == expected);
    file.set_len(0)?;
    fails_with(Llama::start(&device, &model).await, "written to since it was loaded")
}
