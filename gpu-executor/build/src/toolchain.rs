//! What it takes to compile for the GPU with a stable Rust.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::{Error, Result};

/// The GPU's target.
pub const TARGET: &str = "nvptx64-nvidia-cuda";

/// Names the `library` folder of Rust's source, where that lies outside the sysroot.
pub const RUST_SRC_VARIABLE: &str = "GPU_EXECUTOR_RUST_SRC";

/// LLVM picks only instructions that every GPU has. Hopper's are all in inline PTX, and the target is raised afterwards.
///
/// Jump threading can duplicate a barrier, since rustc marks nothing as convergent.
///
/// With the last flag, a function of `core` or another dependency is compiled only where it is used. Otherwise each link would
/// read them all.
const FLAGS: [&str; 3] =
    ["-Ctarget-cpu=sm_80", "-Zmir-enable-passes=-JumpThreading", "-Zcross-crate-inline-threshold=always"];

/// A Rust that can build `core` for the GPU.
pub struct Toolchain {
    source: PathBuf,
}

impl Toolchain {
    /// Looks for Rust's source where [`RUST_SRC_VARIABLE`] says, and then in the sysroot.
    pub fn find() -> Result<Option<Self>> {
        let mut places =
            env::var_os(RUST_SRC_VARIABLE).map(PathBuf::from).into_iter().chain([sysroot_source()?]);
        Ok(places.find_map(|place| Self::at(&place)))
    }

    /// With Rust's source in this `library` folder, if it is there.
    pub fn at(source: &Path) -> Option<Self> {
        source.join("core/src/lib.rs").is_file().then(|| Self { source: source.into() })
    }

    /// Where Rust's source is.
    pub fn source(&self) -> &Path {
        &self.source
    }

    /// A cargo command for the GPU's target. The host's flags, wrappers and profile do not reach it.
    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = Command::new(tool("CARGO", "cargo"));
        for (name, _) in env::vars_os() {
            let host_only =
                ["CARGO_PROFILE_", "CARGO_FEATURE_", "CARGO_CFG_", "CARGO_INCREMENTAL", "CLIPPY_"];
            if host_only.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                cargo.env_remove(name);
            }
        }
        cargo
            .args([subcommand, "--target", TARGET, "-Zbuild-std=core"])
            .env("RUSTC_BOOTSTRAP", "1")
            // This one wins over RUSTFLAGS and over every configuration file.
            .env("CARGO_ENCODED_RUSTFLAGS", FLAGS.join("\x1f"))
            // An empty one also keeps cargo from caching what it asks rustc, so it is set only where there is one to undo.
            .envs(env::var_os("RUSTC_WRAPPER").map(|_| ("RUSTC_WRAPPER", "")))
            .env_remove("RUSTC_WORKSPACE_WRAPPER")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", &self.source);
        cargo
    }
}

pub fn sysroot_source() -> Result<PathBuf> {
    let output = Command::new(tool("RUSTC", "rustc")).args(["--print", "sysroot"]).output();
    let output = output.map_err(|error| Error(format!("cannot run rustc: {error}")))?;
    Ok(PathBuf::from(String::from_utf8_lossy(&output.stdout).trim()).join("lib/rustlib/src/rust/library"))
}

fn tool(variable: &str, default: &str) -> OsString {
    env::var_os(variable).unwrap_or_else(|| default.into())
}
