//! `gpu-mlp` on weights and inputs as people save them.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use gpu_host::Device;
use gpu_models::{Activation, Array};
use gpu_tests::{activate, data, relative_error};

use crate::harness::{measured, tests};
use crate::programs::{mlp_on, prints, refuses, succeeds};

tests! {
    every_form_gives_its_stated_result: 1,
    results_go_to_standard_output_and_status_does_not: 1,
    leading_dimensions_are_kept_and_no_rows_give_none: 1,
    an_input_that_fits_another_layer_suggests_the_order: 1,
    a_late_error_or_a_signal_leaves_no_file: 1,
    a_signal_ends_it_while_nobody_reads: 1,
    no_output_replaces_a_file_of_the_run: 1,
    memory_does_not_grow_with_the_rows: 1,
}

fn on_forms(device: &Device, weights: &str, input: &Path) -> Command {
    let mut command = mlp_on(device, data("forms").join(weights), input);
    command.args(["--dtype", "f32"]);
    command
}

fn expected() -> Result<Vec<f64>> {
    Ok(npyz::NpyFile::new(std::fs::File::open(data("forms/expected.npy"))?)?.into_vec()?)
}

pub fn values(csv: &str) -> Result<Vec<f32>> {
    Ok(csv.lines().flat_map(|line| line.split(',')).map(str::parse).collect::<Result<_, _>>()?)
}

async fn every_form_gives_its_stated_result(device: Device, _: Rng) -> Result<()> {
    let names = data("forms").read_dir()?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let names = names.collect::<Result<Vec<_>>>()?;
    let inputs: Vec<_> = names.iter().filter(|name| name.starts_with("input")).collect();
    let models: Vec<_> =
        names.iter().filter(|name| name.ends_with(".safetensors") || name.ends_with(".npz")).collect();
    ensure!((models.len(), inputs.len()) == (10, 5));
    for (index, model) in models.into_iter().enumerate() {
        // A process takes a second to open a GPU, so there the inputs take turns.
        let inputs = if device.is_simulated() { &inputs[..] } else { &inputs[index % 5..][..1] };
        for input in inputs {
            let mut command = on_forms(&device, model, &data("forms").join(input));
            match model.split('.').next() {
                Some("batch-norm") => refuses(&mut command, "running_mean` [6]")?,
                Some("cut-short") => refuses(&mut command, "truncated")?,
                name => {
                    if name == Some("in-out") {
                        refuses(&mut command, "give --layout in-out")?;
                        command.args(["--layout", "in-out"]);
                    }
                    let error = relative_error(&values(&succeeds(&mut command)?)?, &expected()?);
                    ensure!(error < 1e-6, "{model} with {input}: the error is {error:e}");
                }
            }
        }
    }
    Ok(())
}

async fn results_go_to_standard_output_and_status_does_not(device: Device, _: Rng) -> Result<()> {
    let (input, logits) = (data("forms/input-spreadsheet.csv"), expected()?);
    let softmax = |row: &[f64]| {
        row.iter().map(|x| x.exp() / row.iter().map(|x| x.exp()).sum::<f64>()).collect::<Vec<_>>()
    };
    for (last, expected) in [
        ("softmax", logits.chunks(3).flat_map(softmax).collect::<Vec<_>>()),
        ("sigmoid", logits.iter().map(|&x| activate(Activation::Sigmoid, x)).collect()),
    ] {
        let [csv, status] =
            prints(on_forms(&device, "clean.npz", &input).args(["--final-activation", last]))?;
        ensure!(
            csv.lines().count() == 5 && relative_error(&values(&csv)?, &expected) < 1e-6,
            "{last}: {csv}"
        );
        ensure!(
            ["Backend: ", "the header in row", "wrote 5 x 3"].iter().all(|words| status.contains(words)),
            "{status}"
        );
    }
    Ok(())
}

async fn leading_dimensions_are_kept_and_no_rows_give_none(device: Device, _: Rng) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [input, empty, output] = ["x.npy", "x.csv", "y.npy"].map(|name| folder.path().join(name));
    let (rows, mut writer) =
        (Array::load(data("forms/input.npy"))?, gpu_models::Writer::create(&input, Some(&[2, 5]), 6)?);
    writer.write(&rows).and_then(|()| writer.write(&rows)).and_then(|()| writer.finish())?;
    std::fs::write(&empty, "a,b,c,d,e,f\n")?;
    for (input, shape, expected) in
        [(&input, &[2, 5, 3][..], expected()?.repeat(2)), (&empty, &[0, 3], Vec::new())]
    {
        ensure!(succeeds(on_forms(&device, "clean.npz", input).arg("--output").arg(&output))?.is_empty());
        let file = npyz::NpyFile::new(std::fs::File::open(&output)?)?;
        ensure!(
            file.shape() == shape && relative_error(&file.into_vec::<f32>()?, &expected) < 1e-6,
            "{shape:?}"
        );
    }
    Ok(())
}

async fn an_input_that_fits_another_layer_suggests_the_order(device: Device, _: Rng) -> Result<()> {
    let mut command = on_forms(&device, "clean.npz", &data("forms/expected.npy"));
    refuses(&mut command, "give their order with --layers, or else try --layout in-out")
}

async fn a_late_error_or_a_signal_leaves_no_file(device: Device, _: Rng) -> Result<()> {
    let (inputs, results) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let (input, output, rows) =
        (inputs.path().join("x.csv"), results.path().join("y.csv"), "1,2,3,4,5,6\n".repeat(9000));
    let files = || anyhow::Ok(results.path().read_dir()?.count());
    std::fs::write(&input, format!("{rows}1,2,3,,5,6\n"))?;
    refuses(
        on_forms(&device, "clean.npz", &input).arg("--output").arg(&output),
        "row 9001, column 4 is empty",
    )?;
    ensure!(files()? == 0);

    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGKILL] {
        let mut command = on_forms(&device, "clean.npz", Path::new("/dev/stdin"));
        command.arg("--output").arg(&output).arg("--trace").arg(results.path().join("trace.json"));
        let mut child = start(command.stdin(Stdio::piped()))?;
        let mut pipe = child.stdin.take().context("it has no input")?;
        // That is more than a pipe and the first rows hold, so it has begun.
        pipe.write_all(rows.repeat(3).as_bytes())?;
        end(child, signal).await?;
        ensure!(files()? == 0, "signal {signal} left a file");
    }
    Ok(())
}

fn start(command: &mut Command) -> Result<Child> {
    // A shell has its background jobs ignore this one, and `nohup` that.
    let heed = || {
        for signal in [libc::SIGINT, libc::SIGHUP] {
            // SAFETY: it only sets what a signal does.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        Ok(())
    };
    // SAFETY: `signal` may be called after a fork.
    Ok(unsafe { command.stderr(Stdio::null()).pre_exec(heed) }.spawn()?)
}

async fn end(mut child: Child, signal: i32) -> Result<()> {
    // SAFETY: it is our own child, which has not been waited for.
    unsafe { libc::kill(child.id() as i32, signal) };
    let start = Instant::now();
    while child.try_wait()?.is_none() && start.elapsed() < Duration::from_secs(3) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    child.kill()?;
    let status = child.wait()?;
    ensure!(
        status.signal() == Some(signal) && start.elapsed() < Duration::from_secs(3),
        "signal {signal}: {status}"
    );
    Ok(())
}

async fn a_signal_ends_it_while_nobody_reads(device: Device, _: Rng) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let input = folder.path().join("x.npy");
    Array::from_fn(20_000, 6, |row, column| (row + column) as f32).save(&input)?;
    let mut child =
        start(on_forms(&device, "clean.npz", &input).env("GPU_EXECUTOR_CHECKS", "0").stdout(Stdio::piped()))?;
    child.stdout.as_mut().context("it has no output")?.read_exact(&mut [0])?;
    tokio::time::sleep(Duration::from_millis(200)).await;
    end(child, libc::SIGINT).await
}

async fn no_output_replaces_a_file_of_the_run(device: Device, _: Rng) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let at = |name: &str| folder.path().join(name);
    std::fs::copy(data("forms/clean.safetensors"), at("model.safetensors"))?;
    std::fs::copy(data("forms/input.csv"), at("x.csv"))?;
    std::fs::write(at("config.json"), r#"{"hidden_act": "gelu"}"#)?;
    std::fs::hard_link(at("model.safetensors"), at("link.npy"))?;
    let contents = || ["model.safetensors", "x.csv", "config.json"].map(|name| std::fs::read(at(name)).ok());
    let (before, run) = (contents(), |input: &str, words: &[&str]| {
        let mut command = mlp_on(&device, ".", Path::new(input));
        command.current_dir(folder.path()).args(words);
        command
    });
    for words in [
        &["--output", "./x.csv"][..],
        &["--output", "link.npy"],
        &["--trace", "x.csv"],
        &["--trace", "config.json"],
        &["--output", "y.csv", "--trace", "./y.csv"],
    ] {
        refuses(&mut run("x.csv", words), "would replace")?;
    }
    refuses(run("/dev/stdin", &["--output", "x.csv"]).stdin(File::open(at("x.csv"))?), "would replace")?;
    refuses(run("x.csv", &[]).stdout(File::options().append(true).open(at("x.csv"))?), "would replace")?;
    refuses(run("x.csv", &["--trace", "y.csv"]).stdout(File::create(at("y.csv"))?), "would replace")?;
    let [_, status] = prints(&mut run("x.csv", &["--output", "y.csv", "--trace", "trace.json"]))?;
    ensure!(contents() == before && status.contains("(6) -> gelu -> "), "{status}");
    Ok(())
}

/// Runs it, and gives its peak resident memory in KiB. What `wait4` tells would include this process's.
async fn peak_memory(command: &mut Command) -> Result<u64> {
    let (mut child, mut peak) = (command.stderr(Stdio::null()).spawn()?, 0);
    loop {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let field = |name| status.split_once(name)?.1.split_whitespace().next()?.parse().ok();
        peak = peak.max(field("VmHWM:").or_else(|| field("VmRSS:")).unwrap_or(0));
        if let Some(status) = child.try_wait()? {
            ensure!(status.success() && peak > 0, "it ended with {status}");
            return Ok(peak);
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

async fn memory_does_not_grow_with_the_rows(device: Device, _: Rng) -> Result<()> {
    let (folder, five) = (tempfile::tempdir()?, Array::load(data("forms/input.npy"))?);
    let formats = if device.is_simulated() { &["npy"][..] } else { &["npy", "csv"] };
    // A resident kernel has taken all its memory for payloads after a million.
    let (least, most) = if device.is_simulated() { (100_000, 350_000) } else { (1_500_000, 3_000_000) };
    for format in formats {
        let [input, output] = ["x", "y"].map(|name| folder.path().join(name).with_extension(format));
        let mut peaks = Vec::new();
        for rows in [least, most] {
            Array::new(rows, 6, five.values().repeat(rows / 5))?.save(&input)?;
            let mut command = mlp_on(&device, data("forms/f16.safetensors"), &input);
            peaks.push(
                peak_memory(command.arg("--output").arg(&output).env("GPU_EXECUTOR_CHECKS", "0")).await?,
            );
            let error = relative_error(Array::load(&output)?.values(), &expected()?.repeat(rows / 5));
            ensure!(error < 2e-3, "with {rows} rows the error is {error:e}");
        }
        // The further rows alone take 9 MB or more.
        ensure!(
            peaks[1] < peaks[0] + if most < 1_000_000 { 4000 } else { 8000 },
            "the peaks are {peaks:?} KiB"
        );
        measured(format!("{format}: peaks of {peaks:?} KiB"));
    }
    Ok(())
}
