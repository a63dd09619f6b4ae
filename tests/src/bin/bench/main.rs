//! The benchmarks. Each checks its result, and is timed beside its peer in the same process.

mod cuda;
mod gemm;
mod host;
mod peers;
mod tasks;

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Parser;
use gpu_bench_kernels::tasks::{fixed_switches, spawned_switches};
use gpu_host::{Backend, Device, Tracing};
use serde_json::{Value, json};

const CASES: [&str; 11] = [
    "task_switch",
    "spawned_switch",
    "spawn_rate",
    "steal_balance",
    "request_p50",
    "request_p99",
    "request_fused",
    "request_rate",
    "launch_await",
    "gemm_4096",
    "gemm_8192",
];

/// Runs the benchmarks on a Hopper GPU.
#[derive(Parser)]
struct Options {
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Run each case under a trace, to see what that costs
    #[arg(long)]
    traced: bool,
    /// The cases to run [default: all]
    #[arg(value_parser = CASES)]
    cases: Vec<String>,
}

/// What a case found.
struct Measured {
    /// The figure that its target is stated in.
    value: f64,
    unit: &'static str,
    /// Raw times, the error, and whatever else explains the figure.
    details: Value,
}

async fn measure(device: &Device, case: &str) -> Result<Measured> {
    match case {
        "task_switch" => tasks::switch(device, fixed_switches(), 4).await,
        "spawned_switch" => tasks::switch(device, spawned_switches(), 16).await,
        "spawn_rate" => tasks::spawn_rate(device).await,
        "steal_balance" => tasks::steal_balance(device).await,
        "request_p50" => host::latency(device, host::Against::GraphMedian).await,
        "request_p99" => host::latency(device, host::Against::GraphTail).await,
        "request_fused" => host::latency(device, host::Against::Fused).await,
        "request_rate" => host::rate(device).await,
        "launch_await" => host::launch_await(device).await,
        "gemm_4096" => gemm::against_cublas(device, [4096; 3]).await,
        "gemm_8192" => gemm::against_cublas(device, [8192; 3]).await,
        _ => bail!("there is no case `{case}`"),
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let Options { json, traced, cases } = Options::parse();
    let device = Device::open_for(Backend::Cuda, gpu_kernels::gemm::gemm_bf16_nt())?;
    println!("Backend: {device}");
    let mut results = Vec::new();
    for name in if cases.is_empty() { CASES.map(String::from).to_vec() } else { cases } {
        let _trace = if traced { Some(device.trace(Tracing::new().events(1 << 27)).await?) } else { None };
        let Measured { value, unit, mut details } = measure(&device, &name).await?;
        let brief =
            details.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key, value.as_f64()?)));
        let brief: Vec<_> = brief.map(|(key, value)| format!("{key} {}", value as f32)).collect();
        println!("{name:18}{value:10.3} {unit} ({})", brief.join(", "));
        (details["name"], details["value"]) = (name.into(), value.into());
        results.push(details);
    }
    if let Some(path) = json {
        let (name, driver) = cuda::identity()?;
        let report = json!({ "device": name, "driver": driver, "commit": commit(), "cases": results });
        std::fs::write(path, serde_json::to_string_pretty(&report)?)?;
    }
    Ok(())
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
