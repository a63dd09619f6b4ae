//! Patches between blocks. `network` has them at work.

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::strip::Relay;
use gpu_executor::{Counters, f16};
use gpu_host::{Device, RelayBuffer, Serving};
use gpu_test_kernels::relay::{finds_sent, gathers, stacks};

use crate::hangs::Deadline;
use crate::harness::{fails_with, tests};

tests! {
    each_launch_gets_its_own_values: 8,
    a_value_with_every_bit_set_arrives: 1,
    units_arrive_by_themselves_and_in_stacks: 1,
    one_that_is_left_clear_is_cleared_only_at_first_and_after_an_abort: 1,
    a_patch_that_never_comes_is_named: 1,
    a_relay_of_too_many_rows_is_refused: 1,
    what_a_start_clears_is_refused_in_a_list: 1,
}

/// The sums of `x` past its first value, in three rows of eight.
async fn sums(device: &Device, blocks: u32, relay: &mut RelayBuffer<f16>, x: &[f32]) -> Result<Vec<f32>> {
    let (ones, mut y) = (device.ones::<f16>((8, relay.shape().1)).await?, device.zeros((3, 8)).await?);
    device.launch(gathers(), blocks, (device.upload(x.len(), x), &ones, relay, &mut y)).await?;
    Ok(y.to_host_vec().await?)
}

async fn each_launch_gets_its_own_values(device: Device, mut rng: Rng) -> Result<()> {
    let mut relay = device.relay((3, 61)).await?;
    for _ in 0..3 {
        let x: Vec<_> = (0..65).map(|_| f32::from(rng.u8(..))).collect();
        ensure!(sums(&device, 4, &mut relay, &x).await? == [x[1..62].iter().sum::<f32>(); 24]);
    }
    Ok(())
}

async fn a_value_with_every_bit_set_arrives(device: Device, _: Rng) -> Result<()> {
    let mut relay = device.relay((3, 32)).await?;
    ensure!(
        sums(&device, 2, &mut relay, &[f32::from_bits(u32::MAX); 33]).await?.iter().all(|sum| sum.is_nan())
    );
    Ok(())
}

async fn units_arrive_by_themselves_and_in_stacks(device: Device, mut rng: Rng) -> Result<()> {
    for (rows, height, columns) in [(1, 2, 16_384), (3, 4, 4102), (7, 8, 6000), (16, 16, 2100), (5, 2, 2052)]
    {
        let x = Vec::from_iter((0..rows * columns).map(|_| f32::from(rng.u8(..8))));
        let at = |row, column| if row < rows && column < columns { x[row * columns + column] } else { 0.0 };
        let (mut relay, mut last, mut squares) = (
            device.relay::<f16>((rows, columns)).await?,
            device.ones::<f32>(32).await?,
            device.ones::<f32>(16).await?,
        );
        device
            .launch(
                stacks(),
                1,
                (device.upload((rows, columns), &x), height as u32, &mut relay, &mut last, &mut squares),
            )
            .await?;
        let expected = (0..32).map(|index| at(index / 4 * 2, (columns - 1) / 4 * 4 + index % 4));
        ensure!(last.to_host_vec().await?.into_iter().eq(expected), "the last units of {rows} x {columns}");
        let expected = (0..16).map(|vector| {
            (0..2048).map(|column| at(vector % height, vector / height * 2048 + column).powi(2)).sum::<f32>()
        });
        ensure!(squares.to_host_vec().await?.into_iter().eq(expected), "the squares of {rows} x {columns}");
    }
    Ok(())
}

async fn a_patch_that_never_comes_is_named(device: Device, _: Rng) -> Result<()> {
    let mut relay = device.relay((3, 48)).await?;
    let deadline = Deadline::new(&device, Duration::from_millis(500))?;
    fails_with(sums(&device, 2, &mut relay, &[1.0; 49]).await, "`pass`")?;
    drop(deadline);
    ensure!(device.is_simulated() || sums(&device, 3, &mut relay, &[1.0; 49]).await? == [48.0; 24]);
    Ok(())
}

async fn a_relay_of_too_many_rows_is_refused(device: Device, _: Rng) -> Result<()> {
    fails_with(device.relay::<f16>((17, 16)).await, "1 to 16 rows")
}

async fn what_a_start_clears_is_refused_in_a_list(device: Device, _: Rng) -> Result<()> {
    fails_with(device.list::<Counters>(vec![device.counters(1).await?]).await, "pass it to the kernel")?;
    fails_with(device.list::<Relay<f16>>(vec![device.relay((1, 16)).await?]).await, "pass it to the kernel")
}

async fn one_that_is_left_clear_is_cleared_only_at_first_and_after_an_abort(
    device: Device,
    _: Rng,
) -> Result<()> {
    for is_left_clear in [false, true] {
        let (relay, serving) =
            (device.relay::<f16>((1, 16)).await?, Serving::new().blocks(1).longest_stay(Duration::ZERO));
        let relay = if is_left_clear { relay.left_clear() } else { relay };
        let kernel = device.resident(finds_sent(), (relay,), serving).await?;
        for _ in 0..2 {
            ensure!([kernel.call(()).await?, kernel.call(()).await?] == [false, is_left_clear]);
            device.abort();
        }
    }
    Ok(())
}
