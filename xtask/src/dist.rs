//! `cargo xtask dist`.
//!
//! Each program holds its kernels for the GPU and for the simulator, and as they are they would not all fit. So they go
//! in an archive, and under each name is a script that unpacks that once.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::UNIX_EPOCH;

use anstream::{eprintln, println};
use anyhow::{Context, Result, ensure};

use crate::{Cargo, root, run, target_dir};

const LIMIT_BYTES: u64 = 35 << 20;

/// `STAMP` tells this build's programs from another's.
const SCRIPT: &str = r#"#!/bin/sh
set -e
home="${XDG_CACHE_HOME:-$HOME/.cache}/gpu-executor/STAMP"
if [ ! -d "$home" ]; then
    mkdir -p "$home.$$"
    tar -xJf "$(dirname "$0")/programs.tar.xz" -C "$home.$$"
    mv -T "$home.$$" "$home" 2>/dev/null || rm -r "$home.$$"
fi
exec "$home/NAME" "$@"
"#;

/// Packs the programs that are `named`, or else all.
pub fn pack(cargo: &Cargo, named: &[String]) -> Result<()> {
    // Without GPU code the folder would be of no use.
    cargo.toolchain()?;
    let mut programs = Vec::new();
    for folder in ["examples/src/bin", "tests/src/bin"] {
        for source in fs::read_dir(root().join(folder))? {
            programs.push(Path::new(&source?.file_name()).with_extension(""));
        }
    }
    for name in named {
        let known = Vec::from_iter(programs.iter().map(|program| program.to_string_lossy())).join(", ");
        ensure!(programs.contains(&name.into()), "there is no program `{name}`: use {known}");
    }
    programs.retain(|program| named.is_empty() || named.iter().any(|name| program == Path::new(name)));
    programs.sort();
    let mut build = cargo.command("build");
    build.args(["--release", "--workspace"]);
    run(build.args(programs.iter().flat_map(|program| [Path::new("--bin"), program])))?;
    match named.is_empty().then(|| cargo.with_cust("build")) {
        None => {}
        Some(Ok(mut build)) => {
            run(build.arg("--release"))?;
            programs.push("gpu-cust".into());
        }
        Some(Err(error)) => eprintln!("warning: gpu-cust is left out: {error:#}"),
    }

    let dist = root().join("dist");
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    let mut bytes = copy(&root().join("examples/data"), &dist.join("data"))?;
    // The benchmarks say which commit they measured.
    let describe = Command::new("git").args(["describe", "--always", "--dirty"]).current_dir(root()).output();
    fs::write(dist.join("COMMIT"), describe.map(|output| output.stdout).unwrap_or_default())?;
    let archive = dist.join("programs.tar.xz");
    let mut tar = Command::new("tar");
    // Its window reaches from one program to the next, which have much in common.
    tar.env("XZ_OPT", "--lzma2=preset=6,dict=128MiB")
        .arg("-cJf")
        .arg(&archive)
        .arg("-C")
        .arg(&dist)
        .args(["data", "COMMIT", "-C"]);
    run(tar.arg(target_dir().join("release")).args(&programs))?;
    bytes += archive.metadata()?.len();

    let script = SCRIPT.replace("STAMP", &UNIX_EPOCH.elapsed()?.as_nanos().to_string());
    for program in programs {
        // The copy brings the right to run it.
        copy(&target_dir().join("release").join(&program), &dist.join(&program))?;
        fs::write(dist.join(&program), script.replace("NAME", &program.to_string_lossy()))?;
    }
    ensure!(bytes < LIMIT_BYTES, "dist/ has {bytes} bytes, and must stay under {LIMIT_BYTES}");
    println!("dist/ has {:.1} MiB. Copy it to a machine with a GPU.", bytes as f64 / f64::from(1 << 20));
    Ok(())
}

/// Copies a file or a folder, and gives its size.
fn copy(from: &Path, to: &Path) -> Result<u64> {
    if !from.is_dir() {
        return fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()));
    }
    fs::create_dir_all(to)?;
    fs::read_dir(from)?
        .map(|entry| entry.map(|entry| copy(&entry.path(), &to.join(entry.file_name())))?)
        .sum()
}
