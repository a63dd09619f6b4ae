//! Which cargo project the build for the GPU belongs to.
//!
//! A user's own crate is built in its workspace. One that cargo has fetched cannot be: its folder must not be written, its
//! lock file may name other versions than the user's, and the user's `[patch]` does not reach it. So it is built as the
//! dependency of an empty project, which is given the user's lock file and the user's `gpu-executor`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::{Error, Result, about, variable};

pub struct Project {
    /// Where cargo runs, and so finds its configuration.
    pub folder: PathBuf,
    /// Those that pick the crate and its features.
    pub arguments: Vec<String>,
    /// The lock file that it goes by.
    pub lock: Option<PathBuf>,
}

impl Project {
    pub fn of_this_crate(target_dir: &Path) -> Result<Self> {
        let source = PathBuf::from(variable("CARGO_MANIFEST_DIR")?);
        let features = variable("CARGO_CFG_FEATURE").unwrap_or_default();
        if !is_fetched()? {
            let arguments = vec!["--no-default-features".into(), format!("--features={features}")];
            return Ok(Self { lock: lock_above(&source), folder: source, arguments });
        }

        let (name, version) = (variable("CARGO_PKG_NAME")?, variable("CARGO_PKG_VERSION")?);
        let folder = target_dir.join("projects").join(format!("{name}-{version}"));
        fs::create_dir_all(&folder).map_err(about(&folder))?;
        let write = |file: &str, text: &[u8]| fs::write(folder.join(file), text).map_err(about(&folder));
        write("Cargo.toml", manifest(&name, &source, &features)?.as_bytes())?;
        write("empty.rs", b"")?;
        let lock = lock_above(target_dir).or_else(|| lock_above(&source));
        if let Some(lock) = &lock {
            write("Cargo.lock", &fs::read(lock).map_err(about(lock))?)?;
        }
        Ok(Self { folder, arguments: vec![format!("--package={name}@{version}")], lock })
    }
}

/// Whether the crate that is being built is an unpacked package, or in one of cargo's clones.
pub fn is_fetched() -> Result<bool> {
    let source = PathBuf::from(variable("CARGO_MANIFEST_DIR")?);
    let is_marked = |folder: &Path, mark| folder.join(mark).is_file();
    Ok(["Cargo.toml.orig", ".cargo-checksum.json"].iter().any(|mark| is_marked(&source, *mark))
        || source.ancestors().any(|folder| is_marked(folder, ".cargo-ok")))
}

/// The folder of the `gpu-executor` that the host's build has.
pub fn executor() -> Result<PathBuf> {
    let found = variable("DEP_GPU_EXECUTOR_ROOT").map(PathBuf::from);
    found.map_err(|_| Error("a crate with kernels needs `gpu-executor` under `[dependencies]`".into()))
}

fn lock_above(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().map(|folder| folder.join("Cargo.lock")).find(|lock| lock.is_file())
}

fn manifest(name: &str, source: &Path, features: &str) -> Result<String> {
    // JSON's strings and arrays are TOML's too.
    let quoted = |path: &Path| Value::from(path.to_string_lossy());
    let features: Value = features.split_terminator(',').collect();
    let (source, executor) = (quoted(source), quoted(&executor()?));
    let macros = quoted(variable("DEP_GPU_EXECUTOR_MACROS")?.as_ref());
    let sim = quoted(variable("DEP_GPU_EXECUTOR_SIM")?.as_ref());
    let [abi, ptx] =
        [gpu_executor_abi::FOLDER, gpu_executor_ptx::FOLDER].map(|folder| quoted(folder.as_ref()));
    let build = quoted(env!("CARGO_MANIFEST_DIR").as_ref());
    Ok(format!(
        "[package]
name = 'gpu-executor-project'
edition = '2024'
[workspace]
[lib]
path = 'empty.rs'
[dependencies]
{name} = {{ path = {source}, default-features = false, features = {features} }}
[patch.crates-io]
gpu-executor.path = {executor}
gpu-executor-macros.path = {macros}
gpu-executor-build.path = {build}
gpu-executor-abi.path = {abi}
gpu-executor-ptx.path = {ptx}
gpu-executor-sim.path = {sim}
"
    ))
}
