//! `cargo xtask new`, and the check that such a project works away from this checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anstream::{print, println};
use anyhow::{Context, Result, ensure};
use gpu_executor_build::RUST_SRC_VARIABLE;

use crate::{Cargo, root, run, setup, target_dir};

const FILES: [&str; 4] = [".gitignore", "Cargo.toml", "build.rs", "src/lib.rs"];
pub const PYTHON: &str = "template/python";
/// The folders of the crates that the templates name.
const DEPENDENCIES: [&str; 4] = ["gpu-executor", "gpu-executor/build", "host", "host/bind"];
const PACKAGES: [&str; 10] = [
    "gpu-executor",
    "gpu-executor-abi",
    "gpu-executor-build",
    "gpu-executor-macros",
    "gpu-executor-ptx",
    "gpu-executor-sim",
    "gpu-host",
    "gpu-kernels",
    "gpu-models",
    "gpu-python",
];
/// The template of the first release, which must go on working unchanged.
const RELEASED: &str = "tests/released-template";
/// The tutorial's project before it becomes the template.
pub const FIRST_STEPS: [&str; 2] = ["tests/tutorial/lib.rs", "tests/tutorial/main.rs"];
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Options {
    /// Where the project goes. It must be empty, or not exist yet
    folder: PathBuf,
    /// Take the library from this repository [default: from this checkout]
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// Make it a Python package, with a function for each kernel
    #[arg(long)]
    python: bool,
}

pub fn new(Options { folder, git, python }: &Options) -> Result<()> {
    write(if *python { PYTHON } else { "template" }, folder, git.as_deref())?;
    let commands =
        if *python { "`pip install .` and `python train.py`" } else { "`cargo run` and `cargo test`" };
    println!("Wrote {}. In there, try {commands}.", folder.display());
    Ok(())
}

pub fn write(template: &str, to: &Path, git: Option<&str>) -> Result<()> {
    copy(template, to, |inner| git.map_or_else(|| by_path(inner), |url| format!("git = {}", quoted(url))))
}

fn quoted(text: &str) -> serde_json::Value {
    text.into()
}

fn by_path(folder: &str) -> String {
    format!("path = {}", quoted(&root().join(folder).to_string_lossy()))
}

/// `source` says where the crate of each folder comes from.
fn copy(template: &str, to: &Path, source: impl Fn(&str) -> String) -> Result<()> {
    ensure!(
        !fs::read_dir(to).is_ok_and(|mut entries| entries.next().is_some()),
        "{} is not empty",
        to.display()
    );
    fs::create_dir_all(to).with_context(|| format!("cannot create {}", to.display()))?;
    let (own, above): (&[_], _) = match template {
        PYTHON => (&["backend/stubs.py", "pyproject.toml", "train.py"], "../.."),
        _ => (&["src/main.rs"], ".."),
    };
    for file in FILES.iter().chain(own) {
        let mut text = fs::read_to_string(root().join(template).join(file))?;
        for folder in DEPENDENCIES {
            text = text.replace(&format!("path = \"{above}/{folder}\""), &source(folder));
        }
        fs::create_dir_all(to.join(file).with_file_name(""))?;
        fs::write(to.join(file), text)?;
    }
    Ok(())
}

/// Builds, runs and tests the template in a temporary folder: from packages. Then it runs the released one, in both
/// of cargo's layouts. The programs stay in `target/template`, to be run on a GPU too.
pub fn check(cargo: &Cargo) -> Result<()> {
    cargo.toolchain()?;
    let outside = tempfile::tempdir()?;
    let from_packages = outside.path().join("from-packages");

    copy("template", &from_packages, |_| format!("version = \"{VERSION}\""))?;
    let manifest = fs::read_to_string(from_packages.join("Cargo.toml"))? + &unpack(cargo, outside.path())?;
    fs::write(from_packages.join("Cargo.toml"), manifest)?;
    try_out(in_project(cargo, &from_packages, "run"), &from_packages)?;
    run(in_project(cargo, &from_packages, "test").args(["--bin", "my-kernels"]))?;
    run(in_project(cargo, &from_packages, "clippy").args(["--all-targets", "--", "-Dwarnings"]))?;

    for file in FIRST_STEPS {
        fs::copy(root().join(file), from_packages.join(file.replace("tests/tutorial", "src")))?;
    }
    run(&mut in_project(cargo, &from_packages, "run"))?;
    run(in_project(cargo, &from_packages, "clippy").args(["--", "-Dwarnings"]))?;

    let [released, new_layout] = ["released", "new-layout"].map(|name| outside.path().join(name));
    copy(RELEASED, &released, by_path)?;
    try_out(in_project(cargo, &released, "run"), &released)?;
    copy(RELEASED, &new_layout, by_path)?;
    let mut command = in_project(cargo, &new_layout, "run");
    command.envs([("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", "true"), ("RUSTC_BOOTSTRAP", "1")]);
    try_out(command, &new_layout)
}

pub fn check_git(cargo: &Cargo) -> Result<()> {
    cargo.toolchain()?;
    let outside = tempfile::tempdir()?;
    let folder = outside.path().join("from-git");
    write("template", &folder, Some(&commit_copy(outside.path())?))?;
    try_out(in_project(cargo, &folder, "run"), &folder)
}

pub fn check_newest_rust() -> Result<()> {
    let (outside, prefix) = (tempfile::tempdir()?, setup::newest_rust()?);
    let (project, rustc) = (outside.path().join("newest-rust"), prefix.join("bin/rustc"));
    run(Command::new(&rustc).arg("--version"))?;
    copy("template", &project, by_path)?;
    let mut command = Command::new(prefix.join("bin/cargo"));
    command
        .args(["run", "--quiet"])
        .current_dir(&project)
        .env("RUSTC", rustc)
        .env("CARGO", prefix.join("bin/cargo"));
    command.env(RUST_SRC_VARIABLE, prefix.join("lib/rustlib/src/rust/library"));
    command.env("CARGO_TARGET_DIR", users_target()).env("GPU_EXECUTOR_MACHINE_CODE", "deny");
    command.env(
        "CUDA_HOME",
        setup::machine_code_tools()?.ptxas.ancestors().nth(2).context("ptxas is in no toolkit")?,
    );
    try_out(command, &project)
}

/// Packs the library's crates and unpacks them, and gives what has a project use those.
fn unpack(cargo: &Cargo, to: &Path) -> Result<String> {
    let mut package = cargo.command("package");
    package.args(["--quiet", "--no-verify", "--allow-dirty"]);
    run(package.args(PACKAGES.iter().flat_map(|name| ["--package", name])))?;
    let mut patch = String::from("[patch.crates-io]\n");
    for name in PACKAGES {
        let archive = target_dir().join(format!("package/{name}-{VERSION}.crate"));
        run(Command::new("tar").arg("-xzf").arg(archive).current_dir(to))?;
        patch += &format!("{name}.path = '../{name}-{VERSION}'\n");
    }
    Ok(patch)
}

/// The URL of a new repository with the files as they are now, committed or not.
pub fn commit_copy(parent: &Path) -> Result<String> {
    let repository = parent.join("repository");
    run(Command::new("git").args(["init", "--quiet"]).arg(&repository))?;
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(root()).arg("--git-dir").arg(repository.join(".git")).args(["--work-tree", "."]);
        run(git
            .args(["-c", "user.name=xtask", "-c", "user.email=", "-c", "commit.gpgsign=false"])
            .args(arguments))
    };
    git(&["add", "--all"])?;
    git(&["commit", "--quiet", "--message=Copy"])?;
    Ok(format!("file://{}", repository.display()))
}

fn try_out(mut cargo_run: Command, project: &Path) -> Result<()> {
    fs::copy(root().join("Cargo.lock"), project.join("Cargo.lock"))?;
    let output = cargo_run.stderr(Stdio::inherit()).output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    print!("{text}");
    ensure!(output.status.success() && project.join("trace.json").is_file(), "the template failed");
    ensure!(!text.contains("simulator alone"), "the template has no code for the GPU");

    let kept = target_dir().join("template");
    fs::create_dir_all(&kept)?;
    fs::copy(users_target().join("debug/my-kernels"), kept.join(project.file_name().unwrap_or_default()))?;
    Ok(())
}

/// With the folder and the profile of the toolchain's tests, so that other crates are built once for both.
fn in_project(cargo: &Cargo, project: &Path, subcommand: &str) -> Command {
    let mut command = cargo.command(subcommand);
    command.current_dir(project).arg("--quiet").env("CARGO_TARGET_DIR", users_target());
    command.envs([("CARGO_PROFILE_DEV_OPT_LEVEL", "0"), ("CARGO_PROFILE_DEV_DEBUG", "false")]);
    command.env("GPU_EXECUTOR_MACHINE_CODE", "warn");
    command
}

pub fn users_target() -> PathBuf {
    target_dir().join("tmp/users")
}
