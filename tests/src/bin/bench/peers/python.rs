//! A script in a process of its own, which answers each line of JSON with one.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::NamedTempFile;

const FAILED: &str = "this needs `python3` with PyTorch for CUDA, for Llama `transformers` 5, and for `torch_` the \
    wheels of `cargo xtask wheels`";

pub struct Python {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// Triton reads a kernel's source from its file.
    _script: NamedTempFile,
}

impl Python {
    pub fn start(script: &str) -> Result<Self> {
        let (mut file, mut python) = (NamedTempFile::with_suffix(".py")?, Command::new("python3"));
        file.write_all(script.as_bytes())?;
        python.arg("-P").arg(file.path()).env("HF_HUB_DISABLE_PROGRESS_BARS", "1");
        let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context(FAILED)?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context(FAILED)?;
        Ok(Self { child, input, output: BufReader::new(output), _script: file })
    }

    pub fn ask(&mut self, question: &Value) -> Result<Value> {
        let mut line = String::new();
        writeln!(self.input, "{question}").and_then(|()| self.output.read_line(&mut line)).context(FAILED)?;
        serde_json::from_str(&line).context(FAILED)
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
