//! What a user's build does with the check of machine code.

use std::env;
use std::path::{Path, PathBuf};

use crate::check::{self, Tools};
use crate::error::{Error, Result};
use crate::project;

const VARIABLE: &str = "GPU_EXECUTOR_MACHINE_CODE";

pub fn judge(modules: &[PathBuf], target_dir: &Path) -> Result<()> {
    println!("cargo::rerun-if-env-changed={VARIABLE}");
    let level = env::var_os(VARIABLE).unwrap_or_else(|| "warn".into()).display().to_string();
    if !["off", "warn", "show", "deny"].contains(&level.as_str()) {
        return Err(Error(format!("{VARIABLE} is `{level}`, and must be off, warn, show or deny")));
    }
    // Cargo would hide the warnings of a crate that it has fetched.
    if level == "off" || project::is_fetched()? {
        return Ok(());
    }
    let reports = match Tools::find() {
        Some(tools) => check::kernels(&tools, modules),
        None if level == "warn" => {
            if std::fs::File::create_new(target_dir.join("told of ptxas")).is_ok() {
                println!(
                    "cargo::warning=ptxas was not found, so the kernels' spills will not be reported: put it on PATH"
                );
            }
            return Ok(());
        }
        None => Err(Error("ptxas is neither on PATH nor in a CUDA toolkit at CUDA_HOME".into())),
    };
    let mut problems = Vec::new();
    for report in reports.iter().flatten() {
        if level == "show" {
            println!("cargo::warning={report}");
        }
        problems
            .extend(report.problems.iter().map(|problem| format!("the kernel `{}` {problem}", report.name)));
    }
    problems.extend(reports.err().map(|error| format!("cannot check the kernels' machine code: {error}")));
    if level == "deny" && !problems.is_empty() {
        return Err(Error(problems.join("\n")));
    }
    problems.iter().flat_map(|problem| problem.lines()).for_each(|line| println!("cargo::warning={line}"));
    Ok(())
}
