//! The kernels that scale each row by a sum over it.

use std::time::Duration;
use std::{vec, vec::Vec};

use anyhow::Result;
use gpu_executor::Float;
use gpu_host::AutoGrid;

use super::Trial;
use super::value::{Value, greatest, zip};
use crate::everyday::layer_norm_backward::{column_sums_instances, layer_norm_backward_instances};
use crate::everyday::rms_norm::rms_norm_instances;
use crate::everyday::softmax::softmax_instances;

const EPSILON: f32 = 1e-5;

pub async fn softmax<T: Value + Float>(trial: &mut Trial) -> Result<Option<Duration>> {
    let (device, shape) = (trial.device.clone(), trial.shape);
    let (x, mut y) = (trial.input::<T>(shape).await?, trial.output(shape).await?);
    device.launch(softmax_instances::<T>(), AutoGrid, (x.read()?, y.write()?)).await?;
    let expected = |row| {
        let (scores, peak) = (x.row(row), greatest(x.row(row)));
        let total: f64 = scores.iter().map(|score| (score - peak).exp()).sum();
        scores.iter().map(|score| (score - peak).exp() / total).collect()
    };
    y.check(0.0, expected).await?;
    trial.time(device.launch(softmax_instances::<T>(), AutoGrid, (x.read()?, y.write()?))).await
}

pub async fn rms_norm<T: Value + Float>(trial: &mut Trial) -> Result<Option<Duration>> {
    let (device, shape) = (trial.device.clone(), trial.shape);
    let (x, mut residual) = (trial.input::<T>(shape).await?, trial.input::<T>(shape).await?);
    let ((weight, weights), mut y) = (trial.vector::<T>(shape.1).await?, trial.output::<T>(shape).await?);
    let kernels = rms_norm_instances::<T>();
    device.launch(&kernels, AutoGrid, (x.read()?, residual.write()?, &weight, y.write()?, EPSILON)).await?;
    let sum = |row| zip(&x.row(row), &residual.row(row), |a, b| a + b);
    residual.check(0.0, sum).await?;
    let expected = |row| {
        let mean = sum(row).iter().map(|value| value * value).sum::<f64>() / shape.1 as f64;
        zip(&sum(row), &weights, |value, weight| {
            T::of(value).get() / (mean + f64::from(EPSILON)).sqrt() * weight
        })
    };
    y.check(0.0, expected).await?;
    trial
        .time(device.launch(&kernels, AutoGrid, (x.read()?, residual.write()?, &weight, y.write()?, EPSILON)))
        .await
}

pub async fn layer_norm_backward<T: Value + Float>(trial: &mut Trial) -> Result<Option<Duration>> {
    let (device, shape @ (rows, columns)) = (trial.device.clone(), trial.shape);
    let (x, dy, mut dx) =
        (trial.input::<T>(shape).await?, trial.input::<T>(shape).await?, trial.output::<T>(shape).await?);
    let ((mean, means), (scale, scales)) =
        (trial.vector::<f32>(rows).await?, trial.vector::<f32>(rows).await?);
    let (weight, weights) = trial.vector::<T>(columns).await?;
    let mut sums = [trial.output::<T>((1, columns)).await?, trial.output((1, columns)).await?];
    let blocks = (2 * device.processors()).min(rows.max(1) as u32);
    macro_rules! launch {
        () => {{
            let parts = || device.unfilled::<f32>((blocks as usize, columns));
            let inputs = (x.read()?, dy.read()?, &mean, &scale, &weight, dx.write()?, parts(), parts());
            let (device, [of_weight, of_bias]) = (&device, &mut sums);
            let (of_weight, of_bias) = (of_weight.write()?, of_bias.write()?);
            let add_up = move |parts, sums| {
                device.launch(column_sums_instances::<T>(), AutoGrid, (parts, sums)).map(drop)
            };
            device.launch(layer_norm_backward_instances::<T>(), blocks, inputs).and_then(
                move |(.., first, second)| {
                    add_up(first, of_weight).and_then(move |()| add_up(second, of_bias))
                },
            )
        }};
    }
    launch!().await?;

    let normal = |row| Vec::from_iter(x.row(row).iter().map(|x| (x - means[row]) * scales[row]));
    let expected = |row| {
        let pulled = zip(&dy.row(row), &weights, |dy, weight| dy * weight);
        let along = zip(&pulled, &normal(row), |a, b| a * b).iter().sum::<f64>() / columns as f64;
        let mean = pulled.iter().sum::<f64>() / columns as f64;
        zip(&pulled, &normal(row), |pulled, normal| (pulled - normal * along - mean) * scales[row])
    };
    dx.check(1e-4, expected).await?;
    let down = |of_row: &dyn Fn(usize) -> Vec<f64>| {
        (0..rows).fold(vec![0.0; columns], |sum, row| zip(&sum, &of_row(row), |a, b| a + b))
    };
    let slack = 2e-5 * (rows as f64).sqrt();
    sums[0].check(slack, |_| down(&|row| zip(&dy.row(row), &normal(row), |a, b| a * b))).await?;
    sums[1].check(slack, |_| down(&|row| dy.row(row))).await?;
    trial.time(launch!()).await
}
