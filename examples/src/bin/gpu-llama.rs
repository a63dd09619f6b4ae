//! Runs a language model as one resident kernel.

use std::io::{ErrorKind, Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anstream::eprintln;
use anyhow::{Result, anyhow};
use clap::Parser;
use futures_util::TryStreamExt;
use futures_util::stream::FuturesOrdered;
use gpu_examples::cli::{Target, exit_code};
use gpu_host::{Device, Serving};
use gpu_models::{GenerateOptions, Llama, LlamaModel, Tokenizer, Tokens, read_prompts};
use serde_json::json;

/// Continues a prompt with a Llama, Mistral or Qwen model, whose batching and generation run in one kernel.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// The name of a model on Hugging Face, or a folder as transformers saves it
    #[arg(long, value_name = "NAME_OR_FOLDER", default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: PathBuf,
    /// The text to continue, or with --chat the message to answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, required_unless_present = "prompts")]
    prompt: Option<String>,
    /// A file of prompts to run at once, with one JSON object a line: {"prompt": "Hello"}
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    prompts: Option<PathBuf>,
    /// The most tokens to generate
    #[arg(long, value_name = "N", default_value_t = 128)]
    max_tokens: usize,
    /// Above 0, tokens are drawn at random. At 0 each is the likeliest
    #[arg(long, value_name = "T", default_value_t = 0.0, allow_negative_numbers = true)]
    temperature: f32,
    /// Draw only among so many of the likeliest tokens, or with 0 among all [default: the model's own]
    #[arg(long, value_name = "N")]
    top_k: Option<u32>,
    /// Draw only among the likeliest that have this part of the chances [default: the model's own]
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    top_p: Option<f32>,
    /// Draw only among those with this part of the likeliest one's chance [default: the model's own]
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    min_p: Option<f32>,
    /// Above 1, tokens that have come before are less likely [default: the model's own]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    repetition_penalty: Option<f32>,
    /// The size of the KV cache [default: the lesser of 64 full contexts and half of the free memory]
    #[arg(long, value_name = "TOKENS")]
    cache_tokens: Option<usize>,
    /// Fixes the draws [default: a new one each time]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Put the prompt in the model's chat template
    #[arg(long)]
    chat: bool,
    /// For each prompt, print a line with one object of prompt_tokens, tokens and text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[tokio::main]
async fn main() -> ExitCode {
    exit_code(run(Options::parse()).await)
}

async fn run(options: Options) -> Result<()> {
    let lines = options.prompts.as_ref().map(read_prompts).transpose()?.unwrap_or_default();
    let model = LlamaModel::load_with_progress(&options.model)?;
    let model = options.cache_tokens.into_iter().fold(model, LlamaModel::cache_tokens);
    let tokenizer = Tokenizer::load(&options.model)?;
    options
        .target
        .check_outputs(None, &[model.files(), tokenizer.files(), options.prompts.as_slice()].concat())?;

    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let settings = GenerateOptions::new(options.max_tokens)
        .temperature(options.temperature)
        .seed(seed)
        .top_k(options.top_k)
        .top_p(options.top_p)
        .min_p(options.min_p)
        .repetition_penalty(options.repetition_penalty)
        .also_stops(tokenizer.chat_end().filter(|_| options.chat));
    // What is wrong with those is no prompt's fault.
    model.check(&[0], &settings)?;
    let encode = |text: &str| -> Result<_> {
        let prompt =
            if options.chat { tokenizer.encode_chat(&[("user", text)]) } else { tokenizer.encode(text) }?;
        Ok(model.check(&prompt, &settings).map(|()| prompt)?)
    };
    let of_line = |index: usize, error: anyhow::Error| match &options.prompts {
        Some(file) => anyhow!("{}: line {}: {error}", file.display(), lines[index].0),
        None => error,
    };
    let texts = options.prompt.iter().chain(lines.iter().map(|(_, text)| text)).enumerate();
    let prompts: Vec<_> = texts
        .map(|(index, text)| encode(text).map_err(|error| of_line(index, error)))
        .collect::<Result<_>>()?;

    let program = async |device: Device| {
        // One thread runs all simulated blocks, so more of them would only wait for each other.
        let serving = if device.is_simulated() { Serving::new().blocks(1) } else { Serving::new() };
        let llama = Llama::start_with(&device, &model, serving).await?;
        if options.temperature > 0.0 && options.seed.is_none() {
            eprintln!("Seed: {seed}");
        }
        // Only now is the cache's size known. None starts until all are known to fit.
        let generate = |(index, prompt): (usize, &Vec<u32>)| {
            llama.generate(prompt, &settings).map_err(|error| of_line(index, error.into()))
        };
        let streams: Vec<_> = prompts.iter().enumerate().map(generate).collect::<Result<_>>()?;
        let speaker = Speaker { context: llama.context(), tokenizer: &tokenizer, is_json: options.json };
        match options.prompts {
            None => speaker.one(&prompts[0], streams.into_iter().next().expect("there is a prompt")).await?,
            Some(_) => speaker.all(&prompts, streams).await?,
        }
        Ok(llama.shutdown().await?)
    };
    let target = options.target.clone().with_status_on_stderr().with_quick_simulator();
    target.run(gpu_kernels::llama::llama::<2>(), program).await
}

struct Speaker<'a> {
    context: usize,
    tokenizer: &'a Tokenizer,
    is_json: bool,
}

impl Speaker<'_> {
    /// Prints text as it comes.
    async fn one(&self, prompt: &[u32], mut stream: Tokens<'_>) -> Result<()> {
        let start = Instant::now();
        let (mut decoder, mut tokens, mut times) = (self.tokenizer.decoder(prompt), vec![], vec![]);
        while let Some(token) = stream.next().await.transpose()? {
            times.push(start.elapsed());
            tokens.push(token);
            if !self.is_json && !print(&decoder.push(token)?)? {
                return Ok(());
            }
        }
        print(&(if self.is_json { self.answer(prompt, &tokens)? } else { decoder.finish()? } + "\n"))?;
        self.note_full_context(prompt, &tokens);
        report(prompt.len(), &times);
        Ok(())
    }

    /// Prints each answer once it and all before it have ended.
    async fn all(&self, prompts: &[Vec<u32>], streams: Vec<Tokens<'_>>) -> Result<()> {
        let (start, mut count) = (Instant::now(), 0);
        let mut answers =
            FuturesOrdered::from_iter(streams.into_iter().map(TryStreamExt::try_collect::<Vec<_>>));
        for (index, prompt) in prompts.iter().enumerate() {
            let tokens = answers.try_next().await?.unwrap_or_default();
            let gap = if self.is_json || index == 0 { "" } else { "\n" };
            if !print(&format!("{gap}{}\n", self.answer(prompt, &tokens)?))? {
                return Ok(());
            }
            self.note_full_context(prompt, &tokens);
            count += tokens.len();
        }
        eprintln!(
            "{count} tokens in all, at {:.1} tokens a second",
            count as f64 / start.elapsed().as_secs_f64()
        );
        Ok(())
    }

    fn answer(&self, prompt: &[u32], tokens: &[u32]) -> Result<String> {
        let mut decoder = self.tokenizer.decoder(prompt);
        let text = tokens.iter().map(|&token| decoder.push(token)).collect::<Result<String, _>>()?;
        let text = text + &decoder.finish()?;
        Ok(if self.is_json {
            json!({ "prompt_tokens": prompt, "tokens": tokens, "text": text }).to_string()
        } else {
            text
        })
    }

    fn note_full_context(&self, prompt: &[u32], tokens: &[u32]) {
        if prompt.len() + tokens.len() > self.context {
            eprintln!("The model's context of {} tokens is full", self.context);
        }
    }
}

/// Tells whether anybody still reads.
fn print(text: &str) -> Result<bool> {
    match stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

/// `times` are when each token came.
fn report(prompt: usize, times: &[Duration]) {
    let [first, later @ ..] = times else { return };
    let rate = later.last().map_or(String::new(), |last| {
        format!(
            ", then {} more at {:.1} tokens a second",
            later.len(),
            later.len() as f64 / (*last - *first).as_secs_f64()
        )
    });
    eprintln!("The first token after a prompt of {prompt} took {:.3} s{rate}", first.as_secs_f64());
}
