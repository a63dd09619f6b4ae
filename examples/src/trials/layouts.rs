//! The kernels that change how values lie, and the product that feeds a gate.

use std::time::Duration;
use std::vec::Vec;

use anyhow::Result;
use gpu_executor::{Float, bf16};
use gpu_host::AutoGrid;

use super::Trial;
use super::canvas::Canvas;
use super::value::{Value, greatest, zip};
use crate::everyday::quantize::quantize_instances;
use crate::everyday::rope_append::{self, D};
use crate::everyday::swiglu::swiglu_instances;
use crate::everyday::transpose::transpose_instances;

pub async fn transpose<T: Value + Float>(trial: &mut Trial) -> Result<Option<Duration>> {
    let (device, (rows, columns)) = (trial.device.clone(), trial.shape);
    let (x, mut y) = (trial.input::<T>((rows, columns)).await?, trial.output((columns, rows)).await?);
    device.launch(transpose_instances::<T>(), AutoGrid, (x.read()?, y.write()?)).await?;
    y.check(0.0, |column| (0..rows).map(|row| x.at(row, column)).collect()).await?;
    trial.time(device.launch(transpose_instances::<T>(), AutoGrid, (x.read()?, y.write()?))).await
}

pub async fn quantize<T: Value + Float>(trial: &mut Trial) -> Result<Option<Duration>> {
    let (device, shape) = (trial.device.clone(), trial.shape);
    let (x, mut y) = (trial.input::<T>(shape).await?, trial.output(shape).await?);
    let mut scales = trial.output((shape.0, shape.1.div_ceil(128))).await?;
    device.launch(quantize_instances::<T>(), AutoGrid, (x.read()?, y.write()?, scales.write()?)).await?;
    let scale =
        |run: &[f64]| greatest(run.iter().map(|value| value.abs() / 448.0).chain([f32::MIN_POSITIVE.into()]));
    scales.check(0.0, |row| x.row(row).chunks(128).map(scale).collect()).await?;
    let scaled = |run: &[f64]| zip(run, &[scale(run); 128], |value, scale| value / scale);
    y.check(0.0, |row| x.row(row).chunks(128).flat_map(scaled).collect()).await?;
    trial
        .time(device.launch(quantize_instances::<T>(), AutoGrid, (x.read()?, y.write()?, scales.write()?)))
        .await
}

pub async fn rope_append(trial: &mut Trial) -> Result<Option<Duration>> {
    const HEADS: usize = 32;
    const KEYS: usize = 8;
    const PAGE: usize = 16;
    let (device, length) = (trial.device.clone(), D as usize);
    let (tokens, longest) = if trial.is_timed { (trial.shape.0, 4096) } else { (trial.shape.0 % 24, 9) };
    let positions: Vec<_> = (0..tokens).map(|token| (token % longest) as u32).collect();
    let mut pages: Vec<_> = (0..tokens / PAGE + 2).collect();
    trial.rng.shuffle(&mut pages);
    let is_cached = |token| trial.is_timed || token % 5 != 3;
    let slot = |token| if is_cached(token) { (pages[token / PAGE] * PAGE + token % PAGE) as i32 } else { -1 };
    let slots: Vec<_> = (0..tokens).map(slot).collect();
    let on_device = (trial.upload(&positions).await?, trial.upload(&slots).await?);

    let (cos, sin) =
        (trial.input::<f32>((longest, length)).await?, trial.input::<f32>((longest, length)).await?);
    let (mut queries, shape) =
        (trial.input::<bf16>((tokens * HEADS, length)).await?, (tokens * KEYS, length));
    let (keys, values) = (trial.input::<bf16>(shape).await?, trial.input::<bf16>(shape).await?);
    let cache = (pages.len() * PAGE * KEYS, length);
    let (mut key_cache, mut value_cache) =
        (trial.output::<bf16>(cache).await?, trial.output::<bf16>(cache).await?);
    macro_rules! launch {
        () => {{
            let (positions, slots) = &on_device;
            let inputs = (
                positions,
                slots,
                cos.read()?,
                sin.read()?,
                queries.write()?,
                keys.read()?,
                values.read()?,
                key_cache.write()?,
                value_cache.write()?,
            );
            device.launch(rope_append::rope_append::<bf16, 32, 8>(), AutoGrid, inputs)
        }};
    }
    launch!().await?;

    let rotated = |heads: &Canvas<bf16>, row, token: usize| {
        let (head, position) = (heads.row(row), positions[token] as usize);
        let partner =
            |at: usize| if at < length / 2 { -head[at + length / 2] } else { head[at - length / 2] };
        Vec::from_iter(
            (0..length).map(|at| head[at] * cos.at(position, at) + partner(at) * sin.at(position, at)),
        )
    };
    queries.check(1e-6, |row| rotated(&queries, row, row / HEADS)).await?;
    let source = |row: usize| {
        let token = slots.iter().position(|&slot| slot == (row / KEYS) as i32)?;
        Some((token * KEYS + row % KEYS, token))
    };
    let key = |row| source(row).map_or(key_cache.row(row), |(from, token)| rotated(&keys, from, token));
    key_cache.check(1e-6, key).await?;
    value_cache
        .check(0.0, |row| source(row).map_or(value_cache.row(row), |(from, _)| values.row(from)))
        .await?;
    trial.time(launch!()).await
}

pub async fn swiglu(trial: &mut Trial) -> Result<Option<Duration>> {
    let (device, (rows, columns)) = (trial.device.clone(), trial.shape);
    let depth = if trial.is_timed { 4096 } else { trial.rng.usize(..200) };
    let (x, mut y) = (trial.input::<bf16>((rows, depth)).await?, trial.output((rows, columns)).await?);
    let weight = |rng: &mut fastrand::Rng| (rng.f64() - 0.5) * 4.0 / (depth as f64).sqrt();
    let (gate, up) = (
        trial.input_of::<bf16>((columns, depth), weight).await?,
        trial.input_of::<bf16>((columns, depth), weight).await?,
    );
    device.launch(swiglu_instances(), AutoGrid, (x.read()?, gate.read()?, up.read()?, y.write()?)).await?;
    let expected = |row| {
        let x = x.row(row);
        let product = |weights: &Canvas<bf16>, column| {
            x.iter().enumerate().map(|(k, x)| x * weights.at(column, k)).sum::<f64>()
        };
        let silu = |gate: f64| gate / (1.0 + (-gate).exp());
        (0..columns).map(|column| silu(product(&gate, column)) * product(&up, column)).collect()
    };
    y.check(2e-4, expected).await?;
    trial
        .time(device.launch(swiglu_instances(), AutoGrid, (x.read()?, gate.read()?, up.read()?, y.write()?)))
        .await
}
