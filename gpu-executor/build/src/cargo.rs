//! The second build of a kernel crate: for the GPU.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, fs};

use serde_json::Value;

use crate::error::{Error, Result, about};
use crate::errors;
use crate::project::{self, Project};
use crate::toolchain::{TARGET, Toolchain};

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
const FINAL_FLAGS: [&str; 8] = [
    "-Cpasses=default<O3>",
    "-Cllvm-args=-inline-threshold=100000",
    // A worker's poll of a long future would stay a call, for which every role sets registers aside.
    "-Cllvm-args=-inline-cold-callsite-threshold=100000",
    // Stores to two fields of a future would become one to either, which keeps all of it in memory.
    "-Cllvm-args=-simplifycfg-sink-common=false",
    // It would copy a branch into the blocks that end in a probe, and ptxas would lose track of convergence.
    "-Cllvm-args=-disable-early-taildup",
    // For the comments that say where a register is undefined.
    "-Zverbose-asm",
    "-Zcrate-attr=feature(abi_ptx)",
    "--cfg=gpu_executor_entries",
];

pub struct Compiled {
    pub ptx: String,
    pub llvm_ir: String,
    /// The files that it was made from.
    pub inputs: Vec<PathBuf>,
}

/// Fails if the host's build could not report why. Otherwise it gives the kernels, or the [`errors`] for that.
pub fn compile(toolchain: &Toolchain, target_dir: &Path) -> Result<std::result::Result<Compiled, String>> {
    let executor = project::executor()?;
    fs::create_dir_all(target_dir).map_err(about(target_dir))?;
    // Cargo's own lock ends before the output has been read.
    let lock = fs::File::create(target_dir.join("kernels.lock")).map_err(about(target_dir))?;
    lock.lock().map_err(about(target_dir))?;

    let project = Project::of_this_crate(target_dir)?;
    let emitted = emitted(target_dir, &project)?;
    let mut cargo = toolchain.cargo("rustc");
    cargo.args(["--lib", "--crate-type=staticlib", "--profile=device", "--quiet"]);
    cargo.arg("--message-format=json").arg("--target-dir").arg(target_dir);
    cargo.current_dir(&project.folder).args(&project.arguments);
    cargo.args(PROFILE.map(|setting| format!("--config=profile.device.{setting}")));
    cargo.arg("--").args(FINAL_FLAGS).arg(format!("--emit=asm={0}.s,llvm-ir={0}.ll", emitted.display()));
    let output = cargo.output().map_err(|error| Error(format!("cannot run cargo: {error}")))?;

    let messages = String::from_utf8_lossy(&output.stdout);
    let messages: Vec<Value> = messages.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let with_reason = |reason| messages.iter().filter(move |message| message["reason"] == reason);
    if !output.status.success() {
        let diagnostics: Vec<_> =
            with_reason("compiler-message").map(|message| &message["message"]).collect();
        return failure(&diagnostics, &String::from_utf8_lossy(&output.stderr)).map(Err);
    }
    let artifacts: Vec<_> = with_reason("compiler-artifact").cloned().collect();
    check_same_executor(&artifacts, &executor)?;
    let archive = artifacts.last().and_then(|artifact| artifact["filenames"][0].as_str()).map(PathBuf::from);
    let archive = archive.ok_or_else(|| Error("cargo reported no library for the GPU".into()))?;

    let mut inputs = dependencies(&read(&archive.with_extension("d"))?);
    inputs.retain(|input| !input.starts_with(target_dir));
    inputs.extend(
        artifacts.iter().filter_map(|artifact| artifact["manifest_path"].as_str().map(PathBuf::from)),
    );
    inputs.extend(project.lock);
    inputs.sort();
    inputs.dedup();

    let (ptx, llvm_ir) = (read(&emitted.with_extension("s"))?, read(&emitted.with_extension("ll"))?);
    Ok(Ok(Compiled { ptx, llvm_ir, inputs }))
}

fn failure(diagnostics: &[&Value], cargo_said: &str) -> Result<String> {
    let rendered = diagnostics.iter().filter_map(|diagnostic| diagnostic["rendered"].as_str());
    let said: String = rendered.chain([cargo_said]).collect();
    let errors = errors::of_compiler(diagnostics);
    let cure = if said.contains("no library targets") {
        "they belong in the package's library, so move them to src/lib.rs"
    } else if ["std", "alloc"].iter().any(|name| said.contains(&format!("can't find crate for `{name}`"))) {
        "the GPU has only `core`. Start src/lib.rs with `#![no_std]`, and list what only the host uses, such as gpu-host \
         and tokio, under `[target.'cfg(not(target_arch = \"nvptx64\"))'.dependencies]`"
    } else if errors.is_empty() || project::is_fetched()? {
        "see the errors above"
    } else {
        return Ok(errors);
    };
    // The compiler's advice to install or build `std` leads nowhere.
    let misleads =
        |line: &&str| ["-Zbuild-std", "rustup target add"].iter().any(|words| line.contains(words));
    said.lines().filter(|line| !misleads(line)).for_each(|line| eprintln!("{line}"));
    Err(Error(format!("the kernels do not compile for {TARGET}: {cure}")))
}

/// The host encodes a kernel's arguments, so both builds must have the same idea of them.
fn check_same_executor(artifacts: &[Value], wanted: &Path) -> Result<()> {
    let executor = artifacts.iter().find(|artifact| artifact["target"]["name"] == "gpu_executor");
    let found = executor.and_then(|artifact| Path::new(artifact["manifest_path"].as_str()?).parent());
    match found.filter(|found| found.canonicalize().ok() != wanted.canonicalize().ok()) {
        None => Ok(()),
        Some(found) => Err(Error(format!(
            "the host's build has gpu-executor from {}, and the GPU's from {}: have this crate's own workspace and \
             lock file name the first",
            wanted.display(),
            found.display()
        ))),
    }
}

/// One folder for all kernel crates and host profiles, so that `core` is built once.
pub fn target_dir(out_dir: &Path) -> PathBuf {
    let host_target_dir = out_dir.ancestors().find(|folder| folder.join("CACHEDIR.TAG").is_file());
    host_target_dir.unwrap_or(out_dir).join("gpu-executor")
}

/// Where rustc is to write the PTX and the LLVM IR, less their extensions. Cargo reports neither.
///
/// The name is new if they are missing, so that cargo, which knows only its own files, compiles again.
fn emitted(target_dir: &Path, project: &Project) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    (target_dir, &project.folder, &project.arguments).hash(&mut hasher);
    // `--emit` would split the path at a comma.
    let above = if target_dir.to_string_lossy().contains(',') { env::temp_dir() } else { target_dir.into() };
    let folder = above.join(format!("kernels-{:x}", hasher.finish()));
    fs::create_dir_all(&folder).map_err(about(&folder))?;
    let mut earlier =
        fs::read_dir(&folder).map_err(about(&folder))?.flatten().map(|entry| entry.path().with_extension(""));
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    let is_whole =
        |path: &PathBuf| ["s", "ll"].iter().all(|extension| path.with_extension(extension).is_file());
    Ok(earlier.find(is_whole).unwrap_or_else(|| folder.join(now.to_string())))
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
    fn two_copies_of_the_executor_are_refused() {
        let here = Path::new(env!("CARGO_MANIFEST_DIR"));
        let artifacts = [
            serde_json::json!({"target": {"name": "gpu_executor"}, "manifest_path": here.join("Cargo.toml")}),
        ];
        assert!(check_same_executor(&artifacts, &here.join("src/..")).is_ok());
        assert!(check_same_executor(&artifacts, &here.join("src")).is_err());
    }

    #[test]
    fn paths_may_hold_spaces() {
        let found = dependencies("/out/lib.a: /my\\ code/lib.rs /other.rs\n");
        assert_eq!(found, [Path::new("/my code/lib.rs"), Path::new("/other.rs")]);
    }
}
