//! The benchmarks. Each checks its result, and is timed beside its peer in the same process.

mod attention;
mod everyday;
mod experts;
mod gemm;
mod host;
mod llama;
mod mlp;
mod paged;
mod peers;
mod scaled;
mod tasks;
mod timer;

use std::path::PathBuf;

use anstream::println;
use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, ValueEnum};
use gemm::Products;
use gpu_bench_kernels::tasks::{fixed_switches, spawned_switches};
use gpu_examples::trials::Name;
use gpu_executor::bf16;
use gpu_host::{Backend, Device, Tracing};
use mlp::Figure;
use serde_json::{Value, json};

const CASES: [&str; 49] = [
    "everyday_worst",
    "everyday_mean",
    "task_switch",
    "spawned_switch",
    "spawn_rate",
    "steal_balance",
    "torch_call",
    "torch_sync",
    "torch_request",
    "request_p50",
    "request_p99",
    "request_cold",
    "request_fused",
    "request_rate",
    "launch_await",
    "await_cost",
    "await_shared",
    "gemm_4096",
    "gemm_8192",
    "gemm_shapes",
    "gemm_worst",
    "gemm_random",
    "gemm_random_worst",
    "planner",
    "planner_worst",
    "gemm_fp8",
    "gemm_fp8_blocks",
    "gemm_f32",
    "matvec",
    "mlp_stream_4096",
    "mlp_stream_2048",
    "mlp_batch16",
    "mlp_wide",
    "mlp_narrow",
    "llama_token",
    "llama_long",
    "llama_batch",
    "llama_prefill",
    "llama_join",
    "llama_mixed",
    "llama_sync",
    "llama_8b",
    "llama_small",
    "attention",
    "attention_shapes",
    "attention_paged",
    "attention_long",
    "experts_gated",
    "gemm_portable",
];

/// The planner is held to the fastest of so many of its first choices.
const WAYS: usize = 24;

/// Runs the benchmarks on a Hopper GPU.
#[derive(Parser)]
struct Options {
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Run each case under a trace, to see what that costs
    #[arg(long)]
    traced: bool,
    /// Picks the random shapes, and the values of the everyday kernels
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The cases to run, or the start of their names [default: all]. The name of an everyday kernel is that beside PyTorch, and a
    /// shape such as 512x512x16384 a GEMM beside cuBLAS
    #[arg(value_parser = known)]
    cases: Vec<std::vec::Vec<String>>,
}

/// The cases that a word of the command line stands for.
fn known(word: &str) -> Result<Vec<String>> {
    if CASES.contains(&word) || shape(word).is_some() || Name::from_str(word, false).is_ok() {
        return Ok(vec![word.into()]);
    }
    let group = Vec::from_iter(CASES.into_iter().filter(|case| case.starts_with(word)).map(String::from));
    ensure!(!group.is_empty(), "give a shape MxNxK, an everyday kernel, or one of {}", CASES.join(", "));
    Ok(group)
}

fn shape(case: &str) -> Option<gemm::Shape> {
    let sides: Option<Vec<_>> =
        case.split('x').map(|side| side.parse().ok().filter(|&side| side > 0)).collect();
    sides?.try_into().ok()
}

/// What a case found.
struct Measured {
    /// The figure that its target is stated in.
    value: f64,
    unit: &'static str,
    /// Raw times, the error, and whatever else explains the figure.
    details: Value,
}

impl Measured {
    /// Prints it, and gives its entry in the file.
    fn report(self, name: &str) -> Value {
        let Self { value, unit, mut details } = self;
        let brief =
            details.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key, value.as_f64()?)));
        let brief: Vec<_> = brief.map(|(key, value)| format!("{key} {}", value as f32)).collect();
        println!("{name:18}{value:10.3} {unit} ({})", brief.join(", "));
        (details["name"], details["value"], details["unit"]) = (name.into(), value.into(), unit.into());
        details
    }
}

/// A case, or all the cases that come from the same measurement as it.
async fn measure(
    device: &Device,
    case: &str,
    wanted: &[String],
    seed: u64,
) -> Result<Vec<(String, Measured)>> {
    let over = async |names: [&str; 2], shapes: &[gemm::Shape], ways| -> Result<Vec<_>> {
        Ok(names
            .map(String::from)
            .into_iter()
            .zip(Products::<bf16>::new(device).await?.over(shapes, ways).await?)
            .collect())
    };
    Ok(match (case, Name::from_str(case, false)) {
        (_, Ok(name)) => everyday::measure(device, &[name], seed).await?,
        ("everyday_worst" | "everyday_mean", _) => everyday::all(device, seed).await?,
        ("gemm_shapes" | "gemm_worst", _) => over(["gemm_shapes", "gemm_worst"], &gemm::SHAPES, None).await?,
        ("gemm_random" | "gemm_random_worst", _) => {
            over(["gemm_random", "gemm_random_worst"], &gemm::random_shapes(seed), None).await?
        }
        ("planner" | "planner_worst", _) => {
            over(["planner", "planner_worst"], &gemm::random_shapes(seed), Some(WAYS)).await?
        }
        _ if case.starts_with("llama_") => llama::measure(device, case, wanted).await?,
        _ => vec![(case.into(), measure_one(device, case).await?)],
    })
}

async fn measure_one(device: &Device, case: &str) -> Result<Measured> {
    let products = || Products::<bf16>::new(device);
    match case {
        "task_switch" => tasks::switch(device, fixed_switches(), 4).await,
        "spawned_switch" => tasks::switch(device, spawned_switches(), 16).await,
        "spawn_rate" => tasks::spawn_rate(device).await,
        "steal_balance" => tasks::steal_balance(device).await,
        "request_p50" => host::latency(device, host::Against::GraphMedian).await,
        "request_p99" => host::latency(device, host::Against::GraphTail).await,
        "torch_call" => host::in_python(case, "of Triton"),
        "torch_sync" => host::in_python(case, "ms"),
        "torch_request" => host::in_python(case, "of PyTorch's graph"),
        "request_cold" => host::after_pauses(device).await,
        "request_fused" => host::latency(device, host::Against::Fused).await,
        "request_rate" => host::rate(device).await,
        "launch_await" => host::launch_await(device).await,
        "await_cost" => products().await?.against_blocking(false).await,
        "await_shared" => products().await?.against_blocking(true).await,
        "gemm_4096" => products().await?.against_cublas([4096; 3]).await,
        "gemm_8192" => products().await?.against_cublas([8192; 3]).await,
        "gemm_f32" => Products::<f32>::new(device).await?.against_cublas([4096; 3]).await,
        "matvec" => products().await?.matvec(16384).await,
        "mlp_stream_4096" => mlp::measure(device, [1, 4096, 32], Figure::Bandwidth).await,
        "mlp_stream_2048" => mlp::measure(device, [1, 2048, 32], Figure::OverTunedGraph).await,
        "mlp_batch16" => mlp::measure(device, [16, 2048, 32], Figure::OverCublas).await,
        "mlp_wide" => mlp::measure(device, [4096, 4096, 4], Figure::OverCublas).await,
        "mlp_narrow" => mlp::measure(device, [262_144, 128, 6], Figure::Tflops).await,
        "gemm_fp8" => scaled::measure(device, [8192; 3], false).await,
        "gemm_fp8_blocks" => scaled::measure(device, [4096, 7168, 16384], true).await,
        "attention" => attention::causal(device).await,
        "attention_shapes" => attention::shapes(device).await,
        "attention_paged" => paged::batch(device).await,
        "attention_long" => paged::long(device).await,
        "experts_gated" => experts::measure(device).await,
        "gemm_portable" if !device.is_portable() => on_portable_path(case),
        "gemm_portable" => products().await?.against_cublas([4096; 3]).await,
        _ => match shape(case) {
            Some(shape) => products().await?.against_cublas(shape).await,
            None => bail!("there is no case `{case}`"),
        },
    }
}

/// A process has one path for each GPU, so the case and its peer run in another.
fn on_portable_path(case: &str) -> Result<Measured> {
    let (file, mut bench) =
        (tempfile::NamedTempFile::new()?, std::process::Command::new(std::env::current_exe()?));
    let output = bench.env("GPU_EXECUTOR_PORTABLE", "1").arg("--json").arg(file.path()).arg(case).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut details = serde_json::from_reader::<_, Value>(file)?["cases"][0].take();
    let value = details["value"].take().as_f64().context("the case gave no figure")?;
    Ok(Measured { value, unit: "of cuBLAS", details })
}

#[tokio::main]
async fn main() -> Result<()> {
    let Options { json, traced, seed, cases } = Options::parse();
    let device = Device::open_for(Backend::Cuda, gpu_kernels::gemm::gemm_instances::<bf16, bf16>()[0])?;
    println!("Backend: {device}");
    let mut results = Vec::<Value>::new();
    let wanted = if cases.is_empty() { CASES.map(String::from).to_vec() } else { cases.concat() };
    for name in &wanted {
        if results.iter().any(|result| result["name"] == *name) {
            continue;
        }
        let _trace = if traced { Some(device.trace(Tracing::new().events(1 << 27)).await?) } else { None };
        results.extend(
            measure(&device, name, &wanted, seed).await?.into_iter().map(|(name, found)| found.report(&name)),
        );
    }
    if let Some(path) = json {
        let (name, driver) = identity()?;
        let report = json!({ "device": name, "driver": driver, "commit": commit(), "cases": results });
        std::fs::write(path, serde_json::to_string_pretty(&report)?)?;
    }
    Ok(())
}

/// The GPU's name, and its driver's version.
fn identity() -> Result<(String, String)> {
    let smi = std::process::Command::new("nvidia-smi")
        .args(["--query-gpu=driver_version", "--format=csv,noheader"])
        .output();
    let driver =
        smi.ok().and_then(|output| Some(String::from_utf8(output.stdout).ok()?.lines().next()?.to_string()));
    Ok((cudarc::driver::CudaContext::new(0)?.name()?, driver.unwrap_or_else(|| "unknown".into())))
}

/// As `cargo xtask dist` noted it, or from the checkout.
fn commit() -> Option<String> {
    let mut git = std::process::Command::new("git");
    git.args(["describe", "--always", "--dirty"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    let text =
        std::fs::read(gpu_tests::sibling("COMMIT")).or_else(|_| git.output().map(|output| output.stdout));
    Some(String::from_utf8(text.ok()?).ok()?.trim().into())
}

fn median(values: &[f64]) -> f64 {
    percentile(values, 0.5)
}

/// The value that this `part` of all are below.
fn percentile(values: &[f64], part: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() as f64 * part) as usize]
}
