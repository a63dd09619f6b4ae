//! Runs the programs as their users do.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpu_host::Device;
use gpu_tests::sibling;

pub fn program(device: &Device, name: &str) -> Command {
    let mut command = Command::new(sibling(name));
    command.args(["--backend", if device.is_simulated() { "sim" } else { "cuda" }]);
    command.env("GPU_EXECUTOR_SHARED_KIB", (device.shared_bytes() >> 10).to_string());
    command.envs(device.is_portable().then_some(("GPU_EXECUTOR_PORTABLE", "1")));
    command
}

pub fn mlp_on(device: &Device, weights: impl AsRef<Path>, input: &Path) -> Command {
    let mut command = program(device, "gpu-mlp");
    command.arg("--weights").arg(weights.as_ref()).arg("--input").arg(input);
    command
}

/// Gives its standard output and its standard error.
pub fn prints(command: &mut Command) -> Result<[String; 2]> {
    let output = command.output().context("build the programs first, as `cargo xtask test` does")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok([String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?])
}

pub fn succeeds(command: &mut Command) -> Result<String> {
    prints(command).map(|[output, _]| output)
}

/// Checks that it ends with one line of error, which has these words.
pub fn refuses(command: &mut Command, words: &str) -> Result<()> {
    let output = command.output()?;
    let text = String::from_utf8(output.stderr)?;
    ensure!(output.status.code() == Some(1), "it ended with {}: {text}", output.status);
    let message: Vec<_> = text.lines().skip_while(|line| !line.starts_with("error: ")).collect();
    ensure!(
        message.len() == 1 && message[0].contains(words),
        "\"{text}\" should end in one line with \"{words}\""
    );
    Ok(())
}
