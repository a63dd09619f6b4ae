//! Blocks in pairs.

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, Serving};
use gpu_test_kernels::pairs::{Quirk, doubles_rows, resident_pair};

use crate::hangs::Deadline;
use crate::harness::{abort_soon, fails_with, tests};

tests! {
    a_late_block_finds_its_partner_there: 8,
    a_reader_that_quits_closes_the_pipe_in_both_blocks: 8,
    loaders_that_disagree_are_caught: 4,
    a_stuck_pair_is_ended_and_the_device_lives: 2,
    an_odd_grid_and_a_resident_pair_are_refused: 1,
}

/// Gives how many elements are right. The rest must be untouched.
async fn run(device: &Device, blocks: u32, (rows, columns): (usize, usize), quirk: Quirk) -> Result<usize> {
    let x = device.arange::<f32>((rows.div_ceil(128) * 64, columns)).await?;
    let mut y = device.full((rows, columns), -1.0).await?;
    device.launch(doubles_rows(), blocks, (&x, &mut y, quirk)).await?;
    let written = y.to_host_vec().await?.into_iter().enumerate().filter(|&(_, value)| value != -1.0);
    let expected =
        |index: usize| (index / columns / 128 * 64 + index / columns % 64) * columns + index % columns;
    ensure!(
        written.clone().all(|(index, value)| value == expected(index) as f32),
        "{rows} x {columns}, {quirk:?}"
    );
    Ok(written.count())
}

async fn a_late_block_finds_its_partner_there(device: Device, _: Rng) -> Result<()> {
    // Odd numbers of tiles, loaded by TMA and by lanes, on one pair and on more than run at once.
    for shape @ (rows, columns) in [(64, 64), (300, 192), (130, 61)] {
        for blocks in [2, 2 * device.processors() + 2] {
            for quirk in [Quirk::LateLoader, Quirk::LateReader] {
                ensure!(run(&device, blocks, shape, quirk).await? == rows * columns);
            }
        }
    }
    Ok(())
}

async fn a_reader_that_quits_closes_the_pipe_in_both_blocks(device: Device, _: Rng) -> Result<()> {
    // Its own tile, and its partner's up to a whole lap further. On the portable path all of those.
    let tiles = if device.is_portable() { 11 } else { 4 };
    ensure!(run(&device, 2, (128, 640), Quirk::ReaderQuits).await? == tiles * 64 * 64);
    Ok(())
}

async fn loaders_that_disagree_are_caught(device: Device, _: Rng) -> Result<()> {
    match run(&device, 2, (128, 640), Quirk::LoaderQuits).await {
        // There they need not agree.
        outcome if device.is_portable() => outcome.map(drop),
        outcome => fails_with(outcome, "filled different numbers of stages"),
    }
}

async fn a_stuck_pair_is_ended_and_the_device_lives(device: Device, _: Rng) -> Result<()> {
    let deadline =
        Deadline::new(&device, Duration::from_millis(if device.is_simulated() { 60_000 } else { 200 }))?;
    fails_with(run(&device, 2, (128, 640), Quirk::ForgetsStage).await, "a free stage of `pipe`")?;
    drop(deadline);
    if !device.is_simulated() {
        let (x, mut y) = (device.zeros((64, 640)).await?, device.zeros((128, 640)).await?);
        let hang = device.launch(doubles_rows(), 2, (&x, &mut y, Quirk::ForgetsStage)).map(drop);
        fails_with(abort_soon(&device, hang).await, "abort")?;
        ensure!(run(&device, 2, (128, 64), Quirk::LateReader).await? == 128 * 64);
    }
    Ok(())
}

async fn an_odd_grid_and_a_resident_pair_are_refused(device: Device, _: Rng) -> Result<()> {
    fails_with(run(&device, 3, (64, 64), Quirk::LateReader).await, "needs an even number of blocks, not 3")?;
    fails_with(device.resident(resident_pair(), (), Serving::new()).await, "cannot be resident")
}
