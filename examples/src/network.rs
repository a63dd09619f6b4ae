//! The demo's network as one chain of launches.

use std::sync::Arc;
use std::vec::Vec;

use anyhow::ensure;
use gpu_host::{Buffer, Device, DeviceOp, LaunchConfig, PerTile, zip};

use crate::classic::{gemm, matvec, relu, softmax};
use crate::demo::Demo;

/// The weights, which all batches share.
#[derive(Clone)]
pub struct Network {
    device: Device,
    w0: Arc<Buffer<f32>>,
    w1: Arc<Buffer<f32>>,
}

impl Network {
    /// Uploads the weights.
    pub fn upload(device: &Device, demo @ Demo(dim): Demo) -> DeviceOp<'static, Self> {
        let w0 = device.upload((dim, dim), demo.matrix(|row, column| demo.w0(row, column)));
        let w1 = device.upload(dim, (0..dim).map(|row| demo.w1(row) as f32).collect::<Vec<_>>());
        let device = device.clone();
        zip!(w0.arc(), w1.arc()).map(|(w0, w1)| Self { device, w0, w1 })
    }

    /// `softmax(relu((x @ W0) @ w1))`. The host waits once, for the result.
    pub fn forward(&self, x: Vec<f32>) -> DeviceOp<'static, Vec<f32>> {
        let (Self { device, w0, w1 }, dim) = (self.clone(), self.w1.len());
        let (square, line) =
            (LaunchConfig::for_matrix(dim as u32, dim as u32), LaunchConfig::for_num_elems(dim as u32));
        let [second, third, fourth] = [(); 3].map(|()| device.clone());
        device
            .launch(gemm(), square, (device.upload((dim, dim), x), w0, device.zeros::<f32>((dim, dim))))
            .and_then(move |(_, _, hidden)| {
                second.launch(matvec(), line, (hidden, w1, second.zeros::<f32>(dim)))
            })
            .and_then(move |(_, _, y)| third.launch(relu(), line, (y,)))
            .and_then(move |(y,)| fourth.launch(softmax(), PerTile, (y.partition((1, dim)),)))
            .first()
            .to_host_vec()
    }
}

/// Compares a batch's result with the reference.
pub fn check(demo: Demo, batch: usize, result: &[f32]) -> anyhow::Result<()> {
    let powers: Vec<_> = demo.reference(batch).into_iter().map(f64::exp).collect();
    let sum: f64 = powers.iter().sum();
    ensure!(result.len() == powers.len(), "batch {batch} has {} values", result.len());
    for (row, (&value, power)) in result.iter().zip(powers).enumerate() {
        let expected = power / sum;
        let close = (f64::from(value) / expected - 1.0).abs() < 1e-4;
        ensure!(close, "row {row} of batch {batch} is {value}, and the float64 reference gives {expected}");
    }
    Ok(())
}
