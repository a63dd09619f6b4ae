//! Runs a language model as one resident kernel.

use std::io::{ErrorKind, Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anstream::eprintln;
use anyhow::Result;
use clap::Parser;
use gpu_examples::cli::{Target, exit_code};
use gpu_host::{Device, Serving};
use gpu_models::{GenerateOptions, Llama, LlamaModel, Tokenizer};
use serde_json::json;

/// Continues a prompt with a model of the Llama family, whose whole generation loop runs in one kernel.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// The name of a model on Hugging Face, or a folder as transformers saves it
    #[arg(long, value_name = "NAME_OR_FOLDER", default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: PathBuf,
    /// The text to continue, or with --chat the message to answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// The most tokens to generate
    #[arg(long, value_name = "N", default_value_t = 128)]
    max_tokens: usize,
    /// Above 0, tokens are drawn at random. At 0 each is the likeliest
    #[arg(long, value_name = "T", default_value_t = 0.0, allow_negative_numbers = true)]
    temperature: f32,
    /// Fixes the draws [default: a new one each time]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Put the prompt in the model's chat template
    #[arg(long)]
    chat: bool,
    /// Print one object with prompt_tokens, tokens and text, at the end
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
    let model = LlamaModel::load_with_progress(&options.model)?;
    let tokenizer = Tokenizer::load(&options.model)?;
    options.target.check_outputs(None, &[model.files(), tokenizer.files()].concat())?;
    let prompt = match options.chat {
        true => tokenizer.encode_chat(&[("user", &options.prompt)])?,
        false => tokenizer.encode(&options.prompt)?,
    };
    let program = async |device: Device| {
        // One thread runs all simulated blocks, so more of them would only wait for each other.
        let serving = if device.is_simulated() { Serving::new().blocks(1) } else { Serving::new() };
        let llama = Llama::start_with(&device, &model, serving).await?;
        drop(model);
        generate(&llama, &tokenizer, &prompt, &options).await?;
        Ok(llama.shutdown().await?)
    };
    let target = options.target.clone().with_status_on_stderr().with_quick_simulator();
    target.run(gpu_kernels::llama::llama::<2>(), program).await
}

async fn generate(llama: &Llama, tokenizer: &Tokenizer, prompt: &[u32], options: &Options) -> Result<()> {
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let settings = GenerateOptions::new(options.max_tokens).temperature(options.temperature).seed(seed);
    let settings = settings.also_stops(tokenizer.chat_end().filter(|_| options.chat));
    let (start, mut stream) = (Instant::now(), llama.generate(prompt, &settings)?);
    if options.temperature > 0.0 && options.seed.is_none() {
        eprintln!("Seed: {seed}");
    }
    let (mut decoder, mut tokens, mut text, mut times) =
        (tokenizer.decoder(prompt), vec![], String::new(), vec![]);
    while let Some(token) = stream.next().await.transpose()? {
        times.push(start.elapsed());
        tokens.push(token);
        let piece = decoder.push(token)?;
        if !options.json && !print(&piece)? {
            return Ok(());
        }
        text += &piece;
    }
    let rest = decoder.finish()?;
    let last = match options.json {
        true => json!({ "prompt_tokens": prompt, "tokens": tokens, "text": text + &rest }).to_string(),
        false => rest,
    };
    print(&(last + "\n"))?;
    if prompt.len() + tokens.len() > llama.context() {
        eprintln!("The model's context of {} tokens is full", llama.context());
    }
    report(prompt.len(), &times);
    Ok(())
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
