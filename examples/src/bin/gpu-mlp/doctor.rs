//! `--doctor`: what this machine and this program have, and what to do about each lack.

use std::ffi::OsStr;
use std::process::Command;

use anstream::println;
use gpu_executor::{Kernel, bf16};
use gpu_executor_build::Toolchain;
use gpu_executor_build::check::Tools;
use gpu_host::Device;
use gpu_kernels::mlp::{narrow, teams, tiled};

pub fn report() {
    let devices = Device::gpus().unwrap_or_else(|error| {
        println!("Driver: {error}");
        advise("for a GPU, install an NVIDIA driver for CUDA 12.4 or later. Until then, kernels run on the simulator");
        Vec::new()
    });
    for device in &devices {
        let (processors, shared) = (device.processors(), device.shared_bytes() / 1024);
        println!("GPU: {device}, {processors} SMs, {shared} KiB of shared memory for a block");
    }

    let room = devices.iter().map(Device::shared_bytes).min().unwrap_or(u32::MAX);
    println!("Kernels in this program:");
    kernel(narrow::narrow_instances::<f32>(), room, &devices);
    kernel(teams::teams_instances::<f32>(), room, &devices);
    kernel(tiled::tiled_instances::<bf16>(), room, &devices);
    teams::teams::<f32, 64, 1>().lack_of_code().into_iter().for_each(advise);

    println!("Toolchain, which only building needs:");
    tool("rustc", version("rustc", "rustc"), "install Rust 1.95 or later");
    let source = Toolchain::find().ok().flatten().map(|toolchain| toolchain.source().display().to_string());
    tool("rust-src", source, "run `rustup component add rust-src`");
    let ptxas = Tools::find().and_then(|tools| version(tools.ptxas, "release"));
    tool("ptxas", ptxas, "only the check of machine code needs it: put the CUDA toolkit's `bin` on PATH");
}

/// Reports the first instance that fits, or else the last, which is the smallest.
fn kernel<P, Mode>(instances: Vec<Kernel<P, Mode>>, room: u32, devices: &[Device]) {
    let Some(kernel) = instances.iter().find(|kernel| kernel.shared_bytes() <= room).or(instances.last())
    else {
        return;
    };
    let code = if kernel.lack_of_code().is_none() { "with GPU code" } else { "for the simulator alone" };
    println!("  {}: {code}, {} KiB of shared memory", kernel.name(), kernel.shared_bytes().div_ceil(1024));
    for device in devices.iter().filter(|device| device.shared_bytes() < kernel.shared_bytes()) {
        advise(&format!("it does not fit {device}: use `--backend sim`, or a GPU with more shared memory"));
    }
}

fn tool(name: &str, found: Option<String>, remedy: &str) {
    println!("  {name}: {}", found.as_deref().unwrap_or("not found"));
    if found.is_none() {
        advise(remedy);
    }
}

fn advise(remedy: &str) {
    println!("    to do: {remedy}");
}

/// The line of its `--version` that has this word.
fn version(program: impl AsRef<OsStr>, word: &str) -> Option<String> {
    let output = Command::new(program).arg("--version").output().ok()?;
    String::from_utf8_lossy(&output.stdout).lines().find(|line| line.contains(word)).map(String::from)
}
