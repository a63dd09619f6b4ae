//! `cargo xtask`: runs, tests, checks and packs the project, and fetches what that needs.

mod chart;
mod check;
mod dist;
mod draw;
mod python;
mod setup;
mod template;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anstream::eprintln;
use anyhow::{Context, Result, ensure};
use clap::Parser;

/// The crates whose kernels must pass the machine-code check.
const KERNEL_CRATES: [&str; 5] =
    ["gpu-kernels", "gpu-examples", "gpu-bench-kernels", "gpu-extension", "gpu-test-kernels"];

/// The sources that are no part of the workspace.
const OUTSIDE: [&str; 6] = [
    "examples/candle/src/main.rs",
    "host/candle/src/lib.rs",
    "template/python/src/lib.rs",
    "template/src/lib.rs",
    "template/src/main.rs",
    "tests/python/kernels.rs",
];

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Build and run a program of gpu-examples, such as `mlp`
    #[command(disable_help_flag = true)]
    Run {
        program: String,
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Start a project of your own from the template
    New(template::Options),
    /// Run every test: on the simulator, and on the GPU if there is one
    Test,
    /// Assemble every kernel, print what it uses, and fail on one that is broken or slowed
    CheckKernels {
        /// Check this crate's kernels instead
        #[arg(short, long)]
        package: Option<String>,
    },
    /// Assemble every shipped kernel for each GPU from Ampere to Blackwell
    CheckTargets,
    /// Build and run the template with the newest Rust on conda-forge
    CheckNewestRust,
    /// Run the benchmarks, on a GPU
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Drive random work at the executor, and check that every task ran once and every value is right
    #[command(disable_help_flag = true)]
    Stress {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Draw one block of a trace as an SVG picture
    Draw(draw::Options),
    /// Draw the results of the benchmarks as an SVG picture
    Chart(chart::Options),
    /// Put the programs, the GPU tests and their data in dist/, for a machine without Rust
    Dist {
        /// Only these, such as `gpu-mlp bench`
        programs: Vec<String>,
    },
    /// Lint the `cust` feature, which needs parts of the CUDA toolkit. `dist` builds it
    CheckCust,
    /// Build and run the template outside this checkout, from packages, and the released one too
    CheckTemplate,
    /// Start a project that takes the library from a git URL, and run it
    CheckGit,
    /// Install both Python packages into a fresh environment, and test them. `test` does that too
    CheckPython {
        /// Take them from a git URL, and test the Ray deployment too
        #[arg(long)]
        git: bool,
    },
    /// Build the Python package, and the Python template with the tests' kernels, into target/wheels/
    Wheels,
    /// Run the candle example on the simulator
    CheckCandle,
    /// Check formatting, and run clippy for the host and for the GPU
    Lint,
}

fn main() -> ExitCode {
    perform(Task::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn perform(task: Task) -> Result<ExitCode> {
    let cargo = Cargo { rust_src: setup::rust_src() };
    match task {
        Task::Run { program, arguments } => {
            return cargo.run_example(&program, &arguments);
        }
        Task::Bench { arguments } => {
            return cargo.run("release", &["--package=gpu-tests"], "bench", &arguments);
        }
        Task::Stress { arguments } => {
            return cargo.run("release", &["--package=gpu-tests"], "stress", &arguments);
        }
        Task::Draw(options) => draw::picture(&options)?,
        Task::Chart(options) => chart::picture(&options)?,
        Task::Test => {
            run(&mut cargo.build_all())?;
            run(cargo.command("test").arg("--workspace"))?;
            let tests = || Command::new(target_dir().join("debug/gpu-tests"));
            run(&mut tests())?;
            let mut portable = tests();
            run(portable.args(["cuda::", "--quiet"]).env("GPU_EXECUTOR_PORTABLE", "1"))?;
            run(portable.env("GPU_EXECUTOR_SHARED_KIB", "99"))?;
            python::check(&cargo, false)?;
        }
        Task::CheckPython { git } => python::check(&cargo, git)?,
        Task::Wheels => python::wheels(&cargo)?,
        Task::CheckCandle => {
            let in_folder = |folder: &str, subcommand| {
                let mut command = cargo.command(subcommand);
                command
                    .arg(format!("--manifest-path={folder}/Cargo.toml"))
                    .env("CARGO_TARGET_DIR", template::users_target());
                command
            };
            run(&mut in_folder("examples/candle", "run"))?;
            run(&mut in_folder("host/candle", "test"))?;
            for folder in ["examples/candle", "host/candle"] {
                run(in_folder(folder, "clippy").args(["--", "-Dwarnings"]))?;
            }
        }
        Task::CheckKernels { package } => check::kernels(&cargo, package.as_deref())?,
        Task::CheckCust => run(cargo.with_cust("clippy")?.args(["--", "-Dwarnings"]))?,
        Task::New(options) => template::new(&options)?,
        Task::CheckTemplate => template::check(&cargo)?,
        Task::CheckGit => template::check_git(&cargo)?,
        Task::Dist { programs } => dist::pack(&cargo, &programs)?,
        Task::CheckTargets => check::targets(&cargo)?,
        Task::CheckNewestRust => template::check_newest_rust()?,
        Task::Lint => {
            run(cargo.command("fmt").args(["--all", "--check"]))?;
            run(Command::new("rustfmt")
                .current_dir(root())
                .args(["--edition=2024", "--check"])
                .args(template::FIRST_STEPS)
                .args(OUTSIDE))?;
            run(cargo.command("clippy").args(["--workspace", "--all-targets", "--", "-Dwarnings"]))?;
            let mut clippy = cargo.toolchain()?.cargo("clippy");
            clippy.current_dir(root()).arg("--lib").arg("--target-dir").arg(target_dir().join("gpu-lint"));
            let crates = KERNEL_CRATES.into_iter().chain(["gpu-executor", "gpu-bad-kernels"]);
            run(clippy.args(crates.flat_map(|name| ["--package", name])).args(["--", "-Dwarnings"]))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Cargo, told where Rust's source is.
struct Cargo {
    rust_src: Option<PathBuf>,
}

impl Cargo {
    fn command(&self, subcommand: &str) -> Command {
        let mut cargo = self.around(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        cargo.current_dir(root()).arg(subcommand);
        cargo
    }

    /// Cargo, or a program that runs it.
    fn around(&self, program: impl AsRef<OsStr>) -> Command {
        let mut cargo = Command::new(program);
        // These describe xtask itself, and build scripts that read them would run again.
        for (name, _) in std::env::vars_os() {
            if ["CARGO_PKG_", "CARGO_MANIFEST_"]
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                cargo.env_remove(name);
            }
        }
        cargo.envs(self.rust_src.iter().map(|source| (gpu_executor_build::RUST_SRC_VARIABLE, source)));
        cargo
    }

    /// Builds the programs and the tests at once. Any other choice of targets or packages would have other
    /// features, and compile much of the workspace again.
    fn build_all(&self) -> Command {
        let mut cargo = self.command("build");
        cargo.args(["--workspace", "--bins", "--tests"]);
        cargo
    }

    /// For the one program that has the `cust` feature. Any other would need the driver to start.
    fn with_cust(&self, subcommand: &str) -> Result<Command> {
        let mut cargo = self.command(subcommand);
        cargo.args(["--workspace", "--bin", "gpu-cust", "--features", "gpu-tests/cust"]);
        cargo.env("CUDA_LIBRARY_PATH", setup::driver_stub()?);
        Ok(cargo)
    }

    fn toolchain(&self) -> Result<gpu_executor_build::Toolchain> {
        let source = self.rust_src.as_deref().and_then(gpu_executor_build::Toolchain::at);
        source
            .context("this needs the source of Rust's standard library: run `rustup component add rust-src`")
    }

    /// Builds only what the program will use.
    fn run_example(&self, program: &str, arguments: &[String]) -> Result<ExitCode> {
        let options = ["--package=gpu-examples", "--no-default-features"];
        let is_common = |argument: &String| {
            ["--backend", "--deadline", "--trace"].iter().any(|flag| argument.starts_with(flag))
        };
        if program == "demo"
            || (program == "mlp" && arguments.iter().filter(|word| word.starts_with('-')).all(is_common))
        {
            return self.run("dev", &options, "gpu-demo", arguments);
        }
        let own = if ["attention", "everyday", "experts", "llama", "mlp"].contains(&program) {
            program
        } else {
            "kernels"
        };
        let features =
            format!("--features={own}{}", if may_download(program, arguments) { ",hub" } else { "" });
        self.run("release", &[&options[..], &[&features]].concat(), &format!("gpu-{program}"), arguments)
    }

    /// Runs a program in the caller's folder, and ends as it ends.
    fn run(&self, profile: &str, options: &[&str], program: &str, arguments: &[String]) -> Result<ExitCode> {
        run(self.command("build").args(["--profile", profile, "--bin", program]).args(options))?;
        let folder = target_dir().join(if profile == "dev" { "debug" } else { profile });
        let status = Command::new(folder.join(program)).args(arguments).status()?;
        Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
    }
}

/// The code for downloads takes minutes to build, so a run that names no model, or a path, goes without.
fn may_download(program: &str, arguments: &[String]) -> bool {
    let mut words = arguments.iter().flat_map(|argument| argument.splitn(2, '='));
    let source = words.find(|word| ["--weights", "--model"].contains(word)).and_then(|_| words.next());
    source.map_or(program == "llama", |source| !Path::new(source).exists())
}

fn run(command: &mut Command) -> Result<()> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    ensure!(command.status().with_context(|| format!("cannot run `{line}`"))?.success(), "`{line}` failed");
    Ok(())
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

/// Wherever cargo has been told to build, this program is two levels below it.
fn target_dir() -> PathBuf {
    let own = std::env::current_exe().ok().and_then(|path| Some(path.parent()?.parent()?.to_path_buf()));
    own.unwrap_or_else(|| root().join("target"))
}
