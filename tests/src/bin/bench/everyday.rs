//! The everyday kernels beside PyTorch.

use std::fs;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use gpu_examples::trials::{Array, Name, Peer, Trial};
use gpu_host::Device;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::peers::python::Python;
use crate::{Measured, median};

/// No kernel counts for more in the mean.
const CAP: f64 = 1.5;

/// Every kernel's cases, and then the lowest ratio and the mean.
pub async fn all(device: &Device, seed: u64) -> Result<Vec<(String, Measured)>> {
    let mut cases = measure(device, Name::value_variants(), seed).await?;
    let (name, worst) =
        cases.iter().min_by(|a, b| a.1.value.total_cmp(&b.1.value)).context("there are kernels")?;
    let worst = Measured { value: worst.value, unit: worst.unit, details: json!({ "case": name }) };
    let logarithms: f64 = cases.iter().map(|(_, case)| case.value.min(CAP).ln()).sum();
    let mean =
        Measured { value: (logarithms / cases.len() as f64).exp(), unit: worst.unit, details: json!({}) };
    cases.extend([("everyday_worst".into(), worst), ("everyday_mean".into(), mean)]);
    Ok(cases)
}

/// A case for each shape of each kernel. The first has the kernel's name.
pub async fn measure(device: &Device, names: &[Name], seed: u64) -> Result<Vec<(String, Measured)>> {
    let python = Python::start(include_str!("peers/everyday.py"))?;
    let (peer, mut cases) = (Arc::new(PyTorch(Mutex::new(python))), Vec::new());
    for name in names {
        for (index, &shape @ (rows, columns)) in name.shapes().0.iter().enumerate() {
            peer.ask(json!({ "start": name.to_string() }))?;
            let mut trial = Trial::timed(device, seed, shape, Some(peer.clone()));
            let ours = name.run(&mut trial, 0).await?.context("the trial is timed")?.as_secs_f64();
            let mut details = peer.ask(json!({ "report": null }))?;
            let theirs = median(&serde_json::from_value::<Vec<_>>(details["peer_seconds"].clone())?);
            (details["microseconds"], details["peer_microseconds"]) =
                ((ours * 1e6).into(), (theirs * 1e6).into());
            let case = if index == 0 { name.to_string() } else { format!("{name}_{rows}x{columns}") };
            cases.push((case, Measured { value: theirs / ours, unit: "of PyTorch", details }));
        }
    }
    Ok(cases)
}

struct PyTorch(Mutex<Python>);

impl PyTorch {
    fn ask(&self, question: Value) -> Result<Value> {
        self.0.lock().map_err(|_| anyhow!("a question to the peer has panicked"))?.ask(&question)
    }

    fn send(&self, kind: &str, Array { element, shape, bytes }: Array) -> Result<()> {
        let file = NamedTempFile::new()?;
        fs::write(&file, bytes)?;
        self.ask(json!({ kind: { "file": file.path(), "element": element, "shape": shape } })).map(drop)
    }
}

impl Peer for PyTorch {
    fn input(&self, array: Array) -> Result<()> {
        self.send("input", array)
    }

    fn output(&self, array: Array) -> Result<()> {
        self.send("output", array)
    }

    fn time(&self) -> Result<()> {
        self.ask(json!({ "time": null })).map(drop)
    }
}
