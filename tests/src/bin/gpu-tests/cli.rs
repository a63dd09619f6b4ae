//! The programs, run as their users run them.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use gpu_host::{Backend, Device};
use gpu_models::Array;
use gpu_tests::{data, relative_error, sibling};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::harness::tests;
use crate::programs::{mlp_on, prints, program, refuses, succeeds};

tests! {
    the_demo_gives_its_exact_values: 1,
    digits_match_pytorch: 1,
    the_default_dtype_is_that_of_the_weights: 1,
    bad_input_gives_one_message_and_no_file: 1,
    too_little_memory_gives_one_message_and_no_file: 1,
    cuda_never_falls_back: 1,
    the_doctor_names_each_lack_and_its_remedy: 1,
    the_examples_agree_with_their_references: 1,
    a_reader_that_has_left_is_no_failure: 1,
    the_deadlock_example_prints_its_report: 1,
    the_examples_write_timelines: 1,
    a_short_stress_run_finds_nothing: 1,
}

fn gpu_mlp(device: &Device) -> Command {
    program(device, "gpu-mlp")
}

fn with_files(device: &Device, weights: &Path, input: &Path, output: &Path) -> Command {
    let mut command = mlp_on(device, weights, input);
    command.arg("--output").arg(output);
    command
}

fn digits(file: &str) -> PathBuf {
    data("digits").join(file)
}

/// Writes tensors whose bytes are all `0x3c`, which is a small positive number in every format.
fn write_model(path: &Path, dtype: Dtype, tensors: &[(&str, &[usize])]) -> Result<()> {
    let bytes = |shape: &[usize]| vec![0x3c; shape.iter().product::<usize>() * dtype.bitsize() / 8];
    let data: Vec<_> = tensors.iter().map(|(_, shape)| bytes(shape)).collect();
    let views = tensors
        .iter()
        .zip(&data)
        .map(|((name, shape), data)| Ok((*name, TensorView::new(dtype, shape.to_vec(), data)?)));
    Ok(safetensors::serialize_to_file(views.collect::<Result<Vec<_>>>()?, None, path)?)
}

async fn the_demo_gives_its_exact_values(device: Device, _: Rng) -> Result<()> {
    const EXACT: [i32; 13] = [208, -7, -261, -372, -158, 108, 244, 250, 35, -219, -330, -116, 150];
    let text = succeeds(&mut gpu_mlp(&device))?;
    let lines: Vec<_> = text.lines().collect();
    let backend = if device.is_simulated() { "Backend: sim" } else { "Backend: cuda" };
    ensure!(lines.len() == 6 && lines[0].starts_with(backend) && lines[5].starts_with("SUCCESS"), "{text}");
    for (batch, line) in lines[1..5].iter().enumerate() {
        let values = line.strip_prefix(&format!("Batch {batch}: 64 elements, first 8 = ["));
        let values = values.and_then(|rest| rest.strip_suffix("] [ReLU OK]")).context(text.clone())?;
        let values = values.split(", ").map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let exact = |row: usize| f64::from(EXACT[(row + 2 * batch) % 13].max(0)) * 1e-5;
        ensure!(values.len() == 8 && (0..8).all(|row| (values[row] - exact(row)).abs() <= 1e-8), "{line}");
    }
    Ok(())
}

async fn digits_match_pytorch(device: Device, _: Rng) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let output = folder.path().join("logits.npy");
    let expected: Vec<f64> = npyz::NpyFile::new(std::fs::File::open(digits("expected.npy"))?)?.into_vec()?;
    for (dtype, tolerance) in [("f32", 1e-5), ("bf16", 1e-2), ("f16", 2e-3)] {
        succeeds(
            with_files(&device, &digits("model.safetensors"), &digits("input.npy"), &output)
                .args(["--dtype", dtype]),
        )?;
        let file = npyz::NpyFile::new(std::fs::File::open(&output)?)?;
        ensure!(file.shape() == [360, 10]);
        let error = relative_error(&file.into_vec::<f32>()?, &expected);
        ensure!(error <= tolerance, "in {dtype} the error is {error:e}");
        print!("({dtype}: {error:.1e}) ");
    }
    Ok(())
}

async fn the_default_dtype_is_that_of_the_weights(device: Device, _: Rng) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [weights, input, output] =
        ["model.safetensors", "x.npy", "y.npy"].map(|name| folder.path().join(name));
    Array::from_fn(2, 3, |_, _| 1.0).save(&input)?;
    for (dtype, name) in [(Dtype::BF16, "bf16"), (Dtype::F16, "f16"), (Dtype::F64, "f32")] {
        // These chain only in their natural order.
        write_model(
            &weights,
            dtype,
            &[("fc10.weight", &[6, 5]), ("fc2.weight", &[4, 3]), ("fc9.weight", &[5, 4])],
        )?;
        let [_, text] = prints(&mut with_files(&device, &weights, &input, &output))?;
        ensure!(text.contains(&format!("3 layers in {name}, and wrote 2 x 6")), "{text}");
    }
    Ok(())
}

async fn bad_input_gives_one_message_and_no_file(device: Device, _: Rng) -> Result<()> {
    let (scratch, results) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let (model, input, output) =
        (digits("model.safetensors"), digits("input.npy"), results.path().join("y.npy"));
    let [missing, unchained, extra, short_model, short_input, narrow] =
        ["missing", "unchained", "extra", "short-model", "short-input", "narrow.npy"]
            .map(|name| scratch.path().join(name));
    write_model(&unchained, Dtype::F32, &[("0.weight", &[8, 64]), ("2.weight", &[3, 9])])?;
    write_model(&extra, Dtype::F32, &[("0.weight", &[8, 64]), ("1.weight", &[8]), ("1.running_mean", &[8])])?;
    std::fs::write(&short_model, &std::fs::read(&model)?[..9000])?;
    std::fs::write(&short_input, &std::fs::read(&input)?[..9000])?;
    Array::from_fn(2, 63, |_, _| 0.0).save(&narrow)?;
    for (weights, input, words) in [
        (&missing, &input, "missing: No such file"),
        (&model, &missing, "missing: No such file"),
        (&unchained, &input, "layer `0` gives 8 outputs, but layer `2` takes 9 inputs"),
        (&extra, &input, "`1.running_mean` [8], `1.weight` [8]"),
        (&short_model, &input, "truncated"),
        (&model, &short_input, "truncated"),
        (&input, &input, "it is a .npy file"),
        (&model, &model, "neither a .npy file nor text"),
        (&model, &narrow, "has 63 columns, but the model's first layer takes 64"),
    ] {
        refuses(&mut with_files(&device, weights, input, &output), words)?;
    }
    refuses(
        &mut with_files(&device, &model, &input, &results.path().join("nowhere/y.npy")),
        "y.npy: cannot write it",
    )?;
    ensure!(std::fs::read_dir(results.path())?.count() == 0, "a file was left behind");
    Ok(())
}

async fn too_little_memory_gives_one_message_and_no_file(device: Device, _: Rng) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [weights, input, output] =
        ["model.safetensors", "x.npy", "y.npy"].map(|name| folder.path().join(name));
    // Small files, but 128 rows of this hidden layer take 4 GiB.
    write_model(&weights, Dtype::F16, &[("0.weight", &[1 << 23, 1]), ("1.weight", &[1, 1 << 23])])?;
    Array::from_fn(128, 1, |_, _| 1.0).save(&input)?;
    std::fs::write(&output, "what was there")?;
    // On a GPU, leave the program between 2 and 3 GiB.
    let mut taken = Vec::new();
    if !device.is_simulated() {
        let spared = device.zeros::<f32>((1 << 15, 1 << 14)).await?;
        while let Ok(buffer) = device.zeros::<f32>((1 << 14, 1 << 14)).await {
            taken.push(buffer);
        }
        drop(spared);
        device.release_unused_memory()?;
    }
    let mut command = with_files(&device, &weights, &input, &output);
    let refused = refuses(
        command.args(["--dtype", "f32"]).env("GPU_EXECUTOR_SIM_MEMORY", "1000000000"),
        "out of GPU memory",
    );
    drop(taken);
    device.release_unused_memory()?;
    ensure!(
        std::fs::read_to_string(&output)? == "what was there"
            && std::fs::read_dir(folder.path())?.count() == 3
    );
    refused
}

async fn cuda_never_falls_back(device: Device, _: Rng) -> Result<()> {
    let without_gpu = |backend| {
        let mut command = Command::new(sibling("gpu-mlp"));
        command.args(["--backend", backend]).env("CUDA_VISIBLE_DEVICES", "");
        command
    };
    refuses(
        &mut without_gpu("cuda"),
        if device.is_simulated() { "cannot use a GPU: " } else { "finds no GPU" },
    )?;
    let text = succeeds(&mut without_gpu("auto"))?;
    ensure!(text.starts_with("Backend: sim") && text.contains("because"), "{text}");
    ensure!("tpu".parse::<Backend>().is_err());
    Ok(())
}

async fn the_examples_agree_with_their_references(device: Device, _: Rng) -> Result<()> {
    for (name, words) in [
        ("gpu-hello", "multiples of 3 add up to 1488\nSUCCESS"),
        ("gpu-pipeline", "SUCCESS"),
        ("gpu-stencil", "SUCCESS"),
        ("gpu-spmv", "With stealing: "),
        ("gpu-classic", "Batch 2 failed, and is tried again"),
        ("gpu-vectors", "2 a + 1 = [1.0, 3.0, 5.0, 7.0]"),
        ("gpu-overlap", "times as fast"),
        ("gpu-attention", "queries of 4 heads"),
        ("gpu-experts", "tokens went through 2 of 8 experts"),
    ] {
        let text = succeeds(&mut program(&device, name))?;
        ensure!(text.contains(words) && text.contains("SUCCESS"), "{name} printed {text}");
    }
    for dim in ["1", "77"] {
        let text = succeeds(program(&device, "gpu-classic").args(["--dim", dim]))?;
        ensure!(
            text.contains(&format!("Batch 3: {dim} probabilities")) && text.contains("SUCCESS"),
            "{text}"
        );
    }
    Ok(())
}

async fn a_reader_that_has_left_is_no_failure(device: Device, _: Rng) -> Result<()> {
    let runs = [
        ("gpu-mlp", &["--doctor"][..]),
        ("gpu-mlp", &[]),
        ("gpu-hello", &[]),
        ("stress", &["--rounds=1", "--seed=1"]),
    ];
    for (name, arguments) in runs {
        let (_, closed) = std::io::pipe()?;
        succeeds(program(&device, name).args(arguments).stdout(closed)).context(name)?;
    }
    Ok(())
}

async fn the_deadlock_example_prints_its_report(device: Device, _: Rng) -> Result<()> {
    let output = program(&device, "gpu-deadlock").output()?;
    let report = String::from_utf8(output.stderr)?;
    let source = include_str!("../../../../examples/src/deadlock.rs");
    let line = |words| source.lines().position(|line| line.contains(words)).unwrap_or(0) + 1;
    let tasks = format!(
        "blocks 0-3:
  `average` (warps 0-3) waits for a stage of `window`
      at examples/src/deadlock.rs:{}
      the sender is held by `load` (warp 4)
  `load` (warp 4) waits for a free stage of `window`
      at examples/src/deadlock.rs:{}
      `average` (warps 0-3) holds 2 of its stages
",
        line("let third"),
        line("pipe.reserve()")
    );
    ensure!(output.status.code() == Some(1) && report.ends_with(&tasks), "{}: {report}", output.status);
    Ok(())
}

async fn the_examples_write_timelines(device: Device, _: Rng) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("trace.json");
    let request = "request `narrow_f32_32_2`";
    for (name, summary, span) in [
        ("gpu-pipeline", "squash: compute (", "load into `inputs`"),
        ("gpu-mlp", "for a request", request),
        ("gpu-vectors", " spans, ", "saxpy: block 0"),
    ] {
        let text = succeeds(program(&device, name).arg("--trace").arg(&file))?;
        let json: serde_json::Value = serde_json::from_slice(&std::fs::read(&file)?)?;
        ensure!(text.contains(summary) && text.contains("SUCCESS"), "{name} printed {text}");
        ensure!(json.to_string().contains(span), "the timeline of {name} lacks {span}");
    }
    refuses(program(&device, "gpu-hello").arg("--trace").arg(folder.path()), "cannot write it")
}

async fn a_short_stress_run_finds_nothing(device: Device, _: Rng) -> Result<()> {
    let text = succeeds(program(&device, "stress").args(["--seed", "1", "--rounds", "140"]))?;
    ensure!(text.contains("SUCCESS: 140 rounds"), "{text}");
    for covered in [
        "full inboxes",
        "jobs aborted",
        "requests cancelled",
        "returns",
        "shutdowns under load",
        "tokens as when alone",
    ] {
        ensure!(
            text.lines().any(|line| line.ends_with(covered) && !line.contains(" 0 ")),
            "no {covered}: {text}"
        );
    }
    Ok(())
}

async fn the_doctor_names_each_lack_and_its_remedy(device: Device, _: Rng) -> Result<()> {
    let mut bare = program(&device, "gpu-mlp");
    bare.arg("--doctor")
        .env("CUDA_VISIBLE_DEVICES", "")
        .env("RUSTUP_TOOLCHAIN", "/none")
        .env_remove("GPU_EXECUTOR_RUST_SRC");
    let text = succeeds(&mut bare)?;
    for words in ["Driver: cannot use a GPU", "install an NVIDIA driver", "teams_f32_64_4: "] {
        ensure!(text.contains(words), "{text}");
    }
    ensure!(
        text.contains("rust-src: not found") == text.contains("to do: run `rustup component add rust-src`"),
        "{text}"
    );
    let text = succeeds(program(&device, "gpu-mlp").arg("--doctor"))?;
    ensure!(device.is_simulated() || text.contains(&format!("GPU: {device}")), "{text}");
    Ok(())
}
