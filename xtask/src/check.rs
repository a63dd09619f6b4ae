//! `cargo xtask check-kernels`.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anstream::println;
use anyhow::{Context, Result, ensure};
use gpu_executor_build::check::{self, Report, Tools};
use serde_json::Value;

use crate::{Cargo, KERNEL_CRATES, run, setup};

/// These multiply in state machines, to test that form. Their sums live in memory.
const SLOW_BY_DESIGN: [&str; 2] = ["gemm_suspending", "squares"];

/// The language model may spill so much. Nine tenths of it are its scheduler's, whose warps have few registers.
const LLAMA_SPILLED_BYTES: u32 = 3600;

/// The kernels of `gpu-bad-kernels`, and what the check must say of each.
const PLANTED: [(&str, &str); 4] = [
    ("spills", "spills"),
    ("serializes_wgmma", "serializes wgmma"),
    ("loses_setmaxnreg", "loses setmaxnreg"),
    ("undefined_symbol", "undefined symbol"),
];

const TARGETS: [&str; 6] = ["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"];

pub fn kernels(cargo: &Cargo, package: Option<&str>) -> Result<()> {
    cargo.toolchain()?;
    let tools = setup::machine_code_tools()?;
    println!(
        "{:52}{:>8}{:>11}{:>9}{:>7}{:>8}{:>7}{:>5}",
        "kernel", "threads", "registers", "shared", "stack", "spills", "HGMMA", "TMA"
    );
    let mut failed = 0;
    for package in package.map_or(KERNEL_CRATES.to_vec(), |package| vec![package]) {
        for mut report in reports(cargo, &tools, package)? {
            let Report {
                ref name,
                threads,
                registers,
                shared_bytes,
                stack_bytes,
                spilled_bytes,
                multiplies,
                copies,
                ..
            } = report;
            println!(
                "{name:52}{threads:8}{registers:11}{shared_bytes:9}{stack_bytes:7}{spilled_bytes:8}{multiplies:7}{copies:5}"
            );
            if SLOW_BY_DESIGN.contains(&name.as_str()) && multiplies > 0 {
                continue;
            }
            let is_shipped =
                |start| ["bf16", "f16"].iter().any(|kind| name.starts_with(&format!("{start}_{kind}")));
            let on_tensor_cores = ["gemm", "narrow", "teams", "tiled", "chain", "attention", "experts"]
                .into_iter()
                .any(is_shipped);
            let is_llama = name.starts_with("llama");
            report.problems.retain(|problem| {
                !(is_llama && spilled_bytes <= LLAMA_SPILLED_BYTES && problem.starts_with("spills"))
            });
            if (on_tensor_cores || is_llama) && (multiplies == 0 || copies == 0) {
                report.problems.push("does not use both the tensor cores and TMA".into());
            }
            report.problems.iter().for_each(|problem| println!("  FAILED: it {problem}"));
            failed += usize::from(!report.problems.is_empty());
        }
    }
    ensure!(failed == 0, "{failed} kernels failed the check");
    if package.is_none() {
        catches_planted_faults(cargo, &tools)?;
        let mut test = cargo.command("test");
        run(test
            .args(["--quiet", "--workspace", "--test", "toolchain", "--", "--ignored"])
            .env("PTXAS", &tools.ptxas))?;
    }
    Ok(())
}

/// As the driver gets them: for Hopper as they are, and lowered for every other.
pub fn targets(cargo: &Cargo) -> Result<()> {
    cargo.toolchain()?;
    let (tools, folder) = (setup::machine_code_tools()?, tempfile::tempdir()?);
    let modules = ["gpu-kernels", "gpu-examples"]
        .map(|package| Ok(gpu_executor_build::ptx_files(&out_dir(cargo, package)?)?));
    let modules = modules.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let lowered = folder.path().join("lowered.ptx");
    for module in &modules {
        let text = gpu_executor_ptx::lower(&fs::read_to_string(module)?);
        fs::write(&lowered, text.with_context(|| module.display().to_string())?)?;
        let start = |target: &str| {
            let mut ptxas = Command::new(&tools.ptxas);
            ptxas.args(["-arch", target, "-o"]).arg(folder.path().join(target));
            ptxas.arg(if target == "sm_90a" { module } else { &lowered }).spawn()
        };
        // All are waited for, whichever fails.
        let ends = TARGETS.map(start).map(|ptxas| ptxas?.wait());
        for (target, end) in TARGETS.iter().zip(ends) {
            ensure!(end?.success(), "{} does not assemble for {target}", module.display());
        }
    }
    println!("All {} kernels assemble for {}.", modules.len(), TARGETS.join(", "));
    Ok(())
}

fn catches_planted_faults(cargo: &Cargo, tools: &Tools) -> Result<()> {
    let reports = reports(cargo, tools, "gpu-bad-kernels")?;
    for (kernel, fault) in PLANTED {
        let caught = reports
            .iter()
            .any(|report| report.name == kernel && report.problems.iter().any(|p| p.contains(fault)));
        ensure!(caught, "the check is broken: it did not say \"{fault}\" of the bad kernel `{kernel}`");
    }
    println!("All kernels pass, and all {} deliberately bad ones are refused.", PLANTED.len());
    Ok(())
}

fn reports(cargo: &Cargo, tools: &Tools, package: &str) -> Result<Vec<Report>> {
    let modules = gpu_executor_build::ptx_files(&out_dir(cargo, package)?)?;
    ensure!(!modules.is_empty(), "{package} has no kernels");
    Ok(check::kernels(tools, &modules)?)
}

fn out_dir(cargo: &Cargo, package: &str) -> Result<PathBuf> {
    let mut build = cargo.build_all();
    let output = build.args(["--quiet", "--message-format=json-render-diagnostics"]);
    let output = output.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{package} does not build");
    let messages = String::from_utf8(output.stdout)?;
    let id = String::from_utf8(cargo.command("pkgid").arg(package).output()?.stdout)?;
    (messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()))
        .find(|message| message["reason"] == "build-script-executed" && message["package_id"] == id.trim())
        .and_then(|message| message["out_dir"].as_str().map(PathBuf::from))
        .with_context(|| format!("{package} has no build script"))
}
