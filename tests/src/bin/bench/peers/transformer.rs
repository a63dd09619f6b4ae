//! PyTorch's attention and mixture of experts.

use std::fs;

use anyhow::{Context, Result};
use gpu_executor::bf16;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::python::Python;
use crate::{Measured, median};

const ROUNDS: usize = 7;

pub struct Torch {
    python: Python,
    folder: TempDir,
    /// The seconds that each form of the last case took.
    forms: Value,
}

impl Torch {
    /// With these inputs, by their names.
    pub fn start(inputs: &[(&str, &[bf16])]) -> Result<Self> {
        let (python, folder) = (Python::start(include_str!("transformer.py"))?, tempfile::tempdir()?);
        for (name, values) in inputs {
            fs::write(folder.path().join(name), bytemuck::cast_slice(values))?;
        }
        Ok(Self { python, folder, forms: Value::Null })
    }

    /// Gives every `step`th row of the result.
    pub fn ready(&mut self, mut job: Value, step: usize) -> Result<Vec<bf16>> {
        (job["folder"], job["step"]) = (json!(self.folder.path()), step.into());
        self.forms = self.python.ask(&job)?;
        let bytes = fs::read(self.folder.path().join("output"))?;
        Ok(bytes.as_chunks().0.iter().map(|&bytes| bf16::from_le_bytes(bytes)).collect())
    }

    /// Times that case and our `burst` in turns. It has so many floating-point `operations`.
    pub async fn compare(
        &mut self,
        (operations, error): (usize, f64),
        mut burst: impl AsyncFnMut() -> Result<f64>,
    ) -> Result<Measured> {
        let (mut seconds, mut peer_seconds) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            seconds.push(burst().await?);
            peer_seconds.push(self.python.ask(&Value::Null)?.as_f64().context("the peer gave no time")?);
        }
        let (ours, theirs) = (median(&seconds), median(&peer_seconds));
        let details = json!({
            "microseconds": ours * 1e6, "peer_microseconds": theirs * 1e6, "tflops": operations as f64 / ours / 1e12,
            "error": error, "forms": self.forms, "seconds": seconds, "peer_seconds": peer_seconds,
        });
        Ok(Measured { value: theirs / ours, unit: "of PyTorch's fastest", details })
    }
}
