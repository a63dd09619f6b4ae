//! The kernels that add, count and rank.

use std::time::Duration;
use std::vec::Vec;

use anyhow::{Result, ensure};
use gpu_executor::Float;
use gpu_host::AutoGrid;

use super::Trial;
use super::value::{Array, Value, zip};
use crate::everyday::add::add_instances;
use crate::everyday::top_k::top_k_instances;
use crate::everyday::{histogram, prefix_sum};

pub async fn add<T: Value + Float>(trial: &mut Trial) -> Result<Option<Duration>> {
    let (device, shape) = (trial.device.clone(), trial.shape);
    let (a, b, mut sum) =
        (trial.input::<T>(shape).await?, trial.input(shape).await?, trial.output(shape).await?);
    device.launch(add_instances::<T>(), AutoGrid, (a.read()?, b.read()?, sum.write()?)).await?;
    sum.check(0.0, |row| zip(&a.row(row), &b.row(row), |a, b| a + b)).await?;
    trial.time(device.launch(add_instances::<T>(), AutoGrid, (a.read()?, b.read()?, sum.write()?))).await
}

pub async fn prefix_sum(trial: &mut Trial) -> Result<Option<Duration>> {
    let (device, len) = (trial.device.clone(), trial.shape.1);
    let (x, mut y) = (trial.input::<f32>((1, len)).await?, trial.output((1, len)).await?);
    let notes = || device.zeros::<u64>(len.div_ceil(prefix_sum::RUN as usize));
    device.launch(prefix_sum::prefix_sum(), AutoGrid, (x.read()?, y.write()?, notes())).await?;
    let running = |sum: &mut f64, value| {
        *sum += value;
        Some(*sum)
    };
    y.check(2e-5 * (len as f64).sqrt(), |_| x.row(0).into_iter().scan(0.0, running).collect()).await?;
    trial.time(device.launch(prefix_sum::prefix_sum(), AutoGrid, (x.read()?, y.write()?, notes()))).await
}

pub async fn histogram(trial: &mut Trial) -> Result<Option<Duration>> {
    let (device, shape) = (trial.device.clone(), trial.shape);
    let bytes = trial.input_of::<u8>(shape, |rng| rng.u8(..).into()).await?;
    let count = || {
        bytes
            .read()
            .map(|bytes| device.launch(histogram::histogram(), AutoGrid, (bytes, device.zeros::<u32>(256))))
    };
    let mut expected = [0; 256];
    (0..shape.0).flat_map(|row| bytes.row(row)).for_each(|byte| expected[byte as usize] += 1);
    let found = count()?.await?.1.to_host_vec().await?;
    ensure!(found == expected, "the counts are {found:?}, and should be {expected:?}");
    trial.peer.iter().try_for_each(|peer| peer.output(Array::new((1, 256), &found)))?;
    trial.time(count()?).await
}

pub async fn top_k<T: Value + Float>(trial: &mut Trial) -> Result<Option<Duration>> {
    let (device, (rows, columns)) = (trial.device.clone(), trial.shape);
    let k = if trial.is_timed { 8 } else { trial.rng.usize(..=columns.min(10)) };
    let x = trial.input::<T>((rows, columns)).await?;
    let (mut values, mut places) = (trial.output((rows, k)).await?, trial.output((rows, k)).await?);
    device.launch(top_k_instances::<T>(), AutoGrid, (x.read()?, values.write()?, places.write()?)).await?;
    let best = |row| {
        let mut all: Vec<_> = x.row(row).into_iter().zip((0..).map(f64::from)).collect();
        all.sort_by(|a, b| b.0.partial_cmp(&a.0).unwrap_or(b.0.is_nan().cmp(&a.0.is_nan())));
        all.into_iter().take(k)
    };
    values.check(0.0, |row| best(row).map(|(value, _)| value).collect()).await?;
    places.check(0.0, |row| best(row).map(|(_, place)| place).collect()).await?;
    trial
        .time(device.launch(top_k_instances::<T>(), AutoGrid, (x.read()?, values.write()?, places.write()?)))
        .await
}
