//! The second build of a kernel crate: for the GPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::Value;

use crate::{Error, Result, TARGET, Toolchain, about, variable};

/// Device code is optimized whatever the host's profile. Fat LTO gives one PTX file with no linker.
const PROFILE: [&str; 9] = [
    "inherits='release'",
    "opt-level=3",
    "lto='fat'",
    "codegen-units=1",
    "panic='abort'",
    "debug=false",
    "debug-assertions=false",
    "overflow-checks=false",
    "incremental=false",
];

/// Futures reach registers only if everything is inlined, and nested ones only on a second pass.
const FINAL_FLAGS: [&str; 7] = [
    "--emit=asm,llvm-ir",
    "-Cpasses=default<O3>",
    "-Cllvm-args=-inline-threshold=100000",
    // Stores to two fields of a future would become one to either, which keeps all of it in memory.
    "-Cllvm-args=-simplifycfg-sink-common=false",
    // It would copy a branch into the blocks that end in a probe, and ptxas would lose track of convergence.
    "-Cllvm-args=-disable-early-taildup",
    "-Zcrate-attr=feature(abi_ptx)",
    "--cfg=gpu_executor_entries",
];

pub struct Compiled {
    pub ptx: String,
    pub llvm_ir: String,
    /// The files that it was made from.
    pub inputs: Vec<PathBuf>,
}

pub fn compile(toolchain: &Toolchain, out_dir: &Path) -> Result<Compiled> {
    let manifest = PathBuf::from(variable("CARGO_MANIFEST_PATH")?);
    let target_dir = target_dir(out_dir);
    fs::create_dir_all(&target_dir).map_err(about(&target_dir))?;
    // Cargo's own lock ends before the output has been read.
    let lock = fs::File::create(target_dir.join("kernels.lock")).map_err(about(&target_dir))?;
    lock.lock().map_err(about(&target_dir))?;

    let mut cargo = toolchain.cargo("rustc");
    cargo.args(["--lib", "--crate-type=staticlib", "--profile=device", "--quiet"]);
    cargo.args(["--message-format=json-render-diagnostics", "--no-default-features"]);
    cargo.arg("--features").arg(variable("CARGO_CFG_FEATURE").unwrap_or_default());
    cargo.arg("--manifest-path").arg(&manifest).arg("--target-dir").arg(&target_dir);
    cargo.args(PROFILE.map(|setting| format!("--config=profile.device.{setting}")));
    let output = cargo.arg("--").args(FINAL_FLAGS).stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| Error(format!("cannot run cargo: {error}")))?;
    if !output.status.success() {
        return Err(Error(format!("the kernels do not compile for {TARGET}: see the errors above")));
    }

    let messages = String::from_utf8_lossy(&output.stdout);
    let artifacts: Vec<Value> =
        (messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()))
            .filter(|message| message["reason"] == "compiler-artifact")
            .collect();
    let archive = artifacts.last().and_then(|artifact| artifact["filenames"][0].as_str()).map(PathBuf::from);
    let archive = archive.ok_or_else(|| Error("cargo reported no library for the GPU".into()))?;

    let mut inputs = dependencies(&read(&archive.with_extension("d"))?);
    inputs.retain(|input| !input.starts_with(&target_dir));
    inputs.extend(
        artifacts.iter().filter_map(|artifact| artifact["manifest_path"].as_str().map(PathBuf::from)),
    );
    inputs.extend(manifest.ancestors().map(|folder| folder.join("Cargo.lock")).find(|lock| lock.is_file()));
    inputs.sort();
    inputs.dedup();

    let emitted = emitted_beside(&archive)?;
    Ok(Compiled { ptx: read(&emitted)?, llvm_ir: read(&emitted.with_extension("ll"))?, inputs })
}

/// One folder for all kernel crates and host profiles, so that `core` is built once.
fn target_dir(out_dir: &Path) -> PathBuf {
    let host_target_dir = out_dir.ancestors().find(|folder| folder.join("CACHEDIR.TAG").is_file());
    host_target_dir.unwrap_or(out_dir).join("gpu-executor")
}

/// The assembly that rustc wrote with this archive. Cargo does not report it, and it has a hash in its
/// name, so it is found through the archive's twin under `deps`.
fn emitted_beside(archive: &Path) -> Result<PathBuf> {
    let deps = archive.with_file_name("deps");
    let prefix = format!("{}-", archive.file_stem().unwrap_or_default().display());
    let wanted = fs::read(archive).map_err(about(archive))?;
    for entry in fs::read_dir(&deps).map_err(about(&deps))?.flatten() {
        let name = entry.file_name().display().to_string();
        if let Some(stem) = name.strip_suffix(".a").filter(|stem| stem.starts_with(&prefix))
            && fs::read(entry.path()).is_ok_and(|bytes| bytes == wanted)
        {
            return Ok(deps.join(format!("{}.s", &stem["lib".len()..])));
        }
    }
    Err(Error(format!("rustc left no PTX in {}", deps.display())))
}

/// The inputs in a rule of a makefile, where a space in a path follows a backslash.
fn dependencies(rule: &str) -> Vec<PathBuf> {
    let inputs = rule.split_once(": ").map_or("", |(_, inputs)| inputs).replace("\\ ", "\0");
    inputs.split_whitespace().map(|path| path.replace('\0', " ").into()).collect()
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(about(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_may_hold_spaces() {
        let found = dependencies("/out/lib.a: /my\\ code/lib.rs /other.rs\n");
        assert_eq!(found, [Path::new("/my code/lib.rs"), Path::new("/other.rs")]);
    }
}
