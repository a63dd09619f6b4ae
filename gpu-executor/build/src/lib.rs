//! Compiles a crate's kernels to PTX, with upstream rustc.
//!
//! ```no_run
//! // In `main` of build.rs:
//! gpu_executor_build::kernels();
//! ```

mod cargo;
#[doc(hidden)]
pub mod check;
mod project;
mod ptx;
mod statics;
mod toolchain;
mod verdict;

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use toolchain::TARGET;
#[doc(hidden)]
pub use toolchain::{RUST_SRC_VARIABLE, Toolchain};

/// Why kernels could not be built or checked.
#[derive(Debug)]
#[doc(hidden)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

type Result<T> = std::result::Result<T, Error>;

/// The extension of what `#[kernel]` embeds. As text, PTX would be most of a program.
const PACKED: &str = "deflate";
/// That of what it compares with the host's build.
const NOTES: &str = "notes";

/// Compiles this crate's library for the GPU, so that each `#[kernel]` embeds its PTX.
///
/// Without the `rust-src` component it warns, and the kernels run on the simulator alone. If the crate
/// does not compile for the GPU, it prints the compiler's errors and ends the build.
///
/// If `ptxas` is on `PATH` or in the CUDA toolkit, it also checks the machine code for Hopper: a kernel should assemble,
/// and one that uses the tensor cores should not spill, serialize `wgmma` or lose its budgets of registers.
///
/// | `GPU_EXECUTOR_MACHINE_CODE` | The build |
/// |---|---|
/// | `warn`, the default | Warns of each problem |
/// | `show` | Also prints each kernel's registers, shared memory and stack |
/// | `deny` | Fails on a problem, and without `ptxas` |
/// | `off` | Does not check |
pub fn kernels() {
    println!("cargo::rustc-check-cfg=cfg(gpu_executor_ptx, gpu_executor_entries)");
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("TARGET").is_ok_and(|target| target == TARGET) {
        return;
    }
    match embed() {
        Ok(note) => println!("cargo::rustc-env=GPU_EXECUTOR_NOTE={note}"),
        Err(error) => {
            eprintln!("error: {error}");
            std::process::exit(1);
        }
    }
}

/// Returns why there is no PTX, or nothing.
fn embed() -> Result<&'static str> {
    const NO_SOURCE: &str = "the kernels were built for the simulator alone, because the source of Rust's \
        standard library is not installed: run `rustup component add rust-src` and build again";

    // Cargo sets this for the workspace's own crates, whose lints have a build script's run to themselves.
    if env::var("RUSTC_WORKSPACE_WRAPPER").is_ok_and(|wrapper| wrapper.contains("clippy-driver")) {
        return Ok("the kernels were only linted");
    }
    println!("cargo::rerun-if-env-changed={RUST_SRC_VARIABLE}");
    println!("cargo::rerun-if-env-changed=GPU_EXECUTOR_STATE_MACHINES");
    let Some(toolchain) = Toolchain::find()? else {
        // Cargo runs the script again for as long as this is missing, so installing it is enough.
        println!("cargo::rerun-if-changed={}", toolchain::sysroot_source()?.display());
        println!("cargo::warning={NO_SOURCE}");
        return Ok(NO_SOURCE);
    };

    let out_dir = PathBuf::from(variable("OUT_DIR")?);
    let compiled = cargo::compile(&toolchain, &out_dir)?;
    for input in &compiled.inputs {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    statics::refuse_mutable(&compiled.llvm_ir)?;
    for stale in [ptx_files(&out_dir)?, files(&out_dir, PACKED)?, files(&out_dir, NOTES)?].concat() {
        fs::remove_file(&stale).map_err(about(&stale))?;
    }
    for (name, module) in ptx::split(&compiled.ptx)? {
        let path = out_dir.join(&name).with_extension("ptx");
        let notes = path.with_extension(NOTES);
        fs::write(&notes, ptx::Note::of(&name, &module)?.for_host()).map_err(about(&notes))?;
        fs::write(&path, &module).map_err(about(&path))?;
        let packed = path.with_extension(PACKED);
        fs::write(&packed, miniz_oxide::deflate::compress_to_vec(module.as_bytes(), 6))
            .map_err(about(&packed))?;
    }
    verdict::judge(&ptx_files(&out_dir)?)?;
    println!("cargo::rustc-cfg=gpu_executor_ptx");
    Ok("")
}

/// The modules that [`kernels`] wrote to a build script's `OUT_DIR`, one for each kernel.
#[doc(hidden)]
pub fn ptx_files(out_dir: &Path) -> Result<Vec<PathBuf>> {
    files(out_dir, "ptx")
}

fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).map_err(about(folder))?.flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        entries.filter(|path| path.extension().is_some_and(|end| end == extension)).collect();
    files.sort();
    Ok(files)
}

fn variable(name: &str) -> Result<String> {
    env::var(name).map_err(|_| Error(format!("{name} is not set: call this from a build script")))
}

fn about(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Error(format!("{}: {error}", path.display()))
}
