//! Finds the tools that Rust does not come with, or fetches them into the target folder.

use std::path::PathBuf;
use std::process::Command;

use anstream::eprintln;
use anyhow::{Context, Result, ensure};
use gpu_executor_build::Toolchain;
use gpu_executor_build::check::Tools;

use crate::{run, target_dir};

/// The `library` folder of Rust's source. Without it, kernels are built for the simulator alone.
pub fn rust_src() -> Option<PathBuf> {
    let installed = || Ok(Toolchain::find()?.context("it is not in the sysroot")?.source().to_path_buf());
    let from_conda = || {
        let version = String::from_utf8(Command::new("rustc").arg("--version").output()?.stdout)?;
        let version = version.split(' ').nth(1).context("rustc gave no version")?;
        let prefix = conda(&format!("rust-src-{version}"), &[&format!("rust-src={version}"), "--no-deps"])?;
        Ok(prefix.join("lib/rustlib/src/rust/library"))
    };
    let from_rustup = || {
        eprintln!("Fetching rust-src through rustup");
        run(Command::new("rustup").args(["component", "add", "rust-src"]))?;
        installed()
    };
    let found: Result<PathBuf> =
        installed().or_else(|_: anyhow::Error| from_conda()).or_else(|_: anyhow::Error| from_rustup());
    found.inspect_err(|error| eprintln!("warning: cannot get rust-src: {error:#}")).ok()
}

pub fn machine_code_tools() -> Result<Tools> {
    if let Some(tools) = Tools::find().filter(|tools| tools.nvdisasm.is_some()) {
        return Ok(tools);
    }
    let prefix = conda("cuda-13.0", &["cuda-version=13.0", "cuda-nvcc-tools", "cuda-nvdisasm"]);
    let bin = prefix
        .context("the check needs ptxas and nvdisasm on PATH, or micromamba to fetch them")?
        .join("bin");
    Ok(Tools { ptxas: bin.join("ptxas"), nvdisasm: Some(bin.join("nvdisasm")) })
}

/// The prefix of the newest Rust on conda-forge, with its source.
pub fn newest_rust() -> Result<PathBuf> {
    // What was the newest may be no longer.
    let _ = std::fs::remove_dir_all(target_dir().join("tools/newest-rust"));
    conda("newest-rust", &["rust", "rust-src"])
}

/// A Python with PyTorch for the CPU. Without micromamba it is the system's, into whose environment pip fetches PyTorch.
pub fn python() -> Result<PathBuf> {
    let has = |program| Command::new(program).arg("--version").output().is_ok();
    let has_torch = Command::new("python3")
        .args(["-c", "import torch"])
        .output()
        .is_ok_and(|output| output.status.success());
    if has_torch || !has("micromamba") {
        return Ok("python3".into());
    }
    Ok(conda("pytorch", &["python=3.12", "pytorch-cpu", "numpy", "pip"])?.join("bin/python"))
}

/// A CUDA toolkit, or as much of one as it takes to link against the driver.
pub fn driver_stub() -> Result<PathBuf> {
    let own = std::env::var_os("CUDA_LIBRARY_PATH").map(PathBuf::from);
    match own.into_iter().chain(["/usr/local/cuda".into()]).find(|toolkit| toolkit.is_dir()) {
        Some(toolkit) => Ok(toolkit),
        None => conda("cuda-driver-13.0", &["cuda-version=13.0", "cuda-driver-dev", "cuda-cudart-dev"])
            .context("`cust` needs a CUDA toolkit at CUDA_LIBRARY_PATH, or micromamba to fetch one"),
    }
}

/// The prefix that holds these packages from conda-forge.
fn conda(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let prefix = target_dir().join("tools").join(name);
    let complete = prefix.join("complete");
    if !complete.exists() {
        ensure!(Command::new("micromamba").arg("--version").output().is_ok(), "micromamba is not on PATH");
        eprintln!("Fetching {name} from conda-forge into {}", prefix.display());
        let mut create = Command::new("micromamba");
        create.args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel",
            "conda-forge",
            "--prefix",
        ]);
        run(create.arg(&prefix).args(packages).stdout(std::io::stderr()))?;
        std::fs::write(complete, "")?;
    }
    Ok(prefix)
}
