//! Compiles a crate's kernels to PTX, with upstream rustc.
//!
//! ```no_run
//! // In `main` of build.rs:
//! gpu_executor_build::kernels();
//! ```

mod cargo;
#[doc(hidden)]
pub mod check;
mod error;
mod errors;
mod project;
mod statics;
mod toolchain;
mod verdict;

use std::path::{Path, PathBuf};
use std::{env, fs};

#[doc(hidden)]
pub use error::Error;
use error::{Result, about, variable};
use gpu_executor_ptx::{Kernel, Note};
use toolchain::TARGET;
#[doc(hidden)]
pub use toolchain::{RUST_SRC_VARIABLE, Toolchain};

/// The extension of what `#[kernel]` embeds. As text, PTX would be most of a program.
const PACKED: &str = "deflate";
/// That of what it compares with the host's build.
const NOTES: &str = "notes";

/// Compiles this crate's library for the GPU, so that each `#[kernel]` embeds its PTX.
///
/// Without the `rust-src` component it warns, and the kernels run on the simulator alone. If the crate
/// does not compile for the GPU, the host's build reports the errors, so that an editor shows them too.
///
/// If `ptxas` is on `PATH` or in the CUDA toolkit, it also checks the machine code for Hopper: a kernel should assemble,
/// and one that uses the tensor cores should not spill, serialize `wgmma` or lose its budgets of registers.
///
/// | `GPU_EXECUTOR_MACHINE_CODE` | The build |
/// |---|---|
/// | `warn`, the default | Warns of each problem |
/// | `show` | Also prints each kernel's registers, shared memory, stack and spills |
/// | `deny` | Fails on a problem, and without `ptxas` |
/// | `off` | Does not check |
pub fn kernels() {
    compile(true);
}

/// [`kernels`] without that check, for a library whose own CI makes it. Its users are then spared the time, and what they cannot mend.
pub fn kernels_unchecked() {
    compile(false);
}

fn compile(is_checked: bool) {
    println!("cargo::rustc-check-cfg=cfg(gpu_executor_ptx, gpu_executor_entries)");
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("TARGET").is_ok_and(|target| target == TARGET) {
        return;
    }
    if env::var_os("DEP_GPU_PYTHON_PRESENT").is_some() {
        println!("cargo::rustc-env=GPU_EXECUTOR_PYTHON=1");
    }
    match embed(is_checked) {
        Ok(note) => println!("cargo::rustc-env=GPU_EXECUTOR_NOTE={note}"),
        Err(error) => {
            eprintln!("error: {error}");
            std::process::exit(1);
        }
    }
}

/// Returns why there is no PTX, or nothing.
fn embed(is_checked: bool) -> Result<&'static str> {
    const NO_SOURCE: &str = "the kernels were built for the simulator alone, because the source of Rust's \
        standard library is not installed: run `rustup component add rust-src` and build again";

    let out_dir = PathBuf::from(variable("OUT_DIR")?);
    let errors = out_dir.join(errors::FILE);
    let stale = [ptx_files(&out_dir)?, files(&out_dir, PACKED)?, files(&out_dir, NOTES)?].concat();
    for stale in stale.iter().chain([&errors]).filter(|path| path.exists()) {
        fs::remove_file(stale).map_err(about(stale))?;
    }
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

    let target_dir = cargo::target_dir(&out_dir);
    let kernels = cargo::compile(&toolchain, &target_dir)?
        .and_then(|compiled| split(&compiled).map_err(|error| errors::of_any_kernel(&error.0)));
    let kernels = match kernels {
        Ok(kernels) => kernels,
        Err(text) => {
            fs::write(&errors, text).map_err(about(&errors))?;
            // A build that has failed does not say which files it has read. With this one missing, the script always runs.
            println!("cargo::rerun-if-changed={}", out_dir.join("never").display());
            return Ok("the kernels do not compile for the GPU");
        }
    };
    for Kernel { name, ptx, note, unportable } in kernels {
        let write = |extension, bytes: &[u8]| {
            let path = out_dir.join(&name).with_extension(extension);
            fs::write(&path, bytes).map_err(about(&path))
        };
        let Note { threads, shared_bytes, grouped_warps, is_paired, arguments, .. } = note;
        let resources = [threads, shared_bytes, grouped_warps, is_paired.into()];
        let arguments = arguments.join(", ");
        write(NOTES, format!("({resources:?}, &[{arguments}])").as_bytes())?;
        write("ptx", ptx.as_bytes())?;
        write(PACKED, &miniz_oxide::deflate::compress_to_vec(ptx.as_bytes(), 6))?;
        if let Some(why) = unportable {
            println!("cargo::warning=the kernel `{name}` runs only on Hopper: {why}");
        }
    }
    if is_checked {
        verdict::judge(&ptx_files(&out_dir)?, &target_dir)?;
    }
    println!("cargo::rustc-cfg=gpu_executor_ptx");
    Ok("")
}

fn split(compiled: &cargo::Compiled) -> Result<Vec<Kernel>> {
    for input in &compiled.inputs {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    statics::refuse_mutable(&compiled.llvm_ir)?;
    Ok(gpu_executor_ptx::split(&compiled.ptx)?)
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
