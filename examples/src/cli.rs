//! What all the programs do alike.

use std::format;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::string::String;
use std::time::Duration;

// Unlike std's, these do not panic when the reader has left, as `head` does.
use anstream::{eprintln, println};
use anyhow::{Result, anyhow};
use clap::{Args, Command, FromArgMatches};
use gpu_executor::Kernel;
use gpu_host::{Backend, Device, Simulator, Trace, Tracing};
use gpu_models::OutputFile;

/// Where to run, and what to look out for.
#[derive(Clone, Args)]
pub struct Target {
    /// auto, cuda or sim. cuda never falls back to the simulator
    #[arg(long, default_value = "auto")]
    backend: Backend,
    /// End a kernel that runs for longer than this, and report what each task was doing
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    deadline: Option<Duration>,
    /// Write a timeline that Perfetto opens, and print what each role waited for
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[arg(skip)]
    uses_stderr: bool,
    #[arg(skip)]
    skips_checks: bool,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.filter(|seconds| !seconds.is_zero()).ok_or("it must be a number above zero".into())
}

impl Target {
    /// Reads the command line of a program that has no other option. `about` heads its help.
    pub fn from_args(about: &'static str) -> Self {
        let matches = Self::augment_args(Command::new(env!("CARGO_PKG_NAME"))).about(about).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    /// Has this deadline unless the command line gives another.
    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline: self.deadline.or(Some(deadline)), ..self }
    }

    /// For a program whose results go to standard output.
    pub fn with_status_on_stderr(self) -> Self {
        Self { uses_stderr: true, ..self }
    }

    /// For a program that the simulator's checks would slow too much. `GPU_EXECUTOR_CHECKS=1` turns them on again.
    pub fn with_quick_simulator(self) -> Self {
        Self { skips_checks: std::env::var_os("GPU_EXECUTOR_CHECKS").is_none(), ..self }
    }

    /// Fails if the trace or `output` would replace the other, a file that the program reads, or one that it prints to.
    pub fn check_outputs(&self, output: Option<&Path>, read: &[PathBuf]) -> Result<()> {
        let (mut used, printed) = (read.to_vec(), ["/dev/stdout", "/dev/stderr"].map(PathBuf::from));
        printed.iter().try_for_each(|path| OutputFile::check_apart(path, read))?;
        used.extend(printed.into_iter().chain(std::env::current_exe()));
        for path in output.into_iter().chain(self.trace.as_deref()) {
            OutputFile::check_apart(path, &used)?;
            used.push(path.into());
        }
        Ok(())
    }

    /// Opens a device that can run `kernel`, says which it is, and runs `program` on it.
    pub async fn run<P, Mode>(
        self,
        kernel: Kernel<P, Mode>,
        program: impl AsyncFnOnce(Device) -> Result<()>,
    ) -> Result<()> {
        let simulator = Simulator::from_env().map(|all| if self.skips_checks { all.quick() } else { all })?;
        let device = Device::open_with(self.backend, kernel, simulator)?;
        let say = |line: String| if self.uses_stderr { eprintln!("{line}") } else { println!("{line}") };
        say(format!("Backend: {device}"));
        if self.deadline.is_some() {
            device.set_deadline(self.deadline)?;
        }
        let Some(path) = self.trace else { return program(device).await };
        // A pipe or a device is written as it is.
        let is_stream = path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        let file = (!is_stream).then(|| OutputFile::create(&path)).transpose()?;
        let trace = device.trace(Tracing::new()).await?;
        // A timeline of a failure is worth having too, if the device has survived it.
        program(device).await.and(save(trace, file, path).await.map(say))
    }
}

async fn save(trace: Trace, file: Option<OutputFile>, path: PathBuf) -> Result<String> {
    let timeline = trace.finish().await?;
    match file {
        Some(file) => file.with(|file| timeline.write_json(file)).and_then(|()| file.finish())?,
        None => {
            timeline.save(&path).map_err(|error| anyhow!("{}: cannot write it: {error}", path.display()))?
        }
    }
    Ok(format!("Wrote {} with {timeline}", path.display()))
}

/// Prints an error.
pub fn exit_code(result: Result<()>) -> ExitCode {
    result.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
