//! `join`, `select`, time, streams, and cancelling.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::Device;
use gpu_test_kernels::combinators::{clocks, close_race, foreign_combinators, impatient_copy};
use gpu_test_kernels::mix;

use crate::harness::{digest, notes, tests};

tests! {
    the_warps_of_a_group_take_the_same_arm_of_a_select: 100,
    cancelled_receives_and_copies_lose_nothing: 24,
    sleeps_and_timeouts_end_on_time: 8,
    other_crates_combinators_work_unchanged: 16,
}

async fn the_warps_of_a_group_take_the_same_arm_of_a_select(device: Device, _: Rng) -> Result<()> {
    let count = if device.is_simulated() { 20 } else { 20_000 };
    let rows = notes!(device, close_race(), 6 * 128, count);
    for (row, lanes) in rows.chunks(128).enumerate() {
        let expected = if row % 3 == 0 { lanes[0] } else { digest(count) };
        ensure!(expected != 0 && lanes.iter().all(|&lane| lane == expected), "row {row}: {lanes:?}");
    }
    Ok(())
}

async fn cancelled_receives_and_copies_lose_nothing(device: Device, mut rng: Rng) -> Result<()> {
    let shape @ (rows, columns) = if device.is_simulated() { (130, 256) } else { (4000, 1024) };
    let values: Vec<_> = (0..rows * columns).map(|_| rng.u32(..)).collect();
    let (from, mut to) = (device.upload(shape, &values).await?, device.zeros(shape).await?);
    let mut cancelled = device.zeros(1).await?;
    device.launch(impatient_copy(), 2, (&from, &mut to, &mut cancelled)).await?;
    ensure!(to.to_host_vec().await? == values);
    ensure!(cancelled.to_host_vec().await? != [0], "no receive was cancelled");
    Ok(())
}

async fn sleeps_and_timeouts_end_on_time(device: Device, _: Rng) -> Result<()> {
    for task in notes!(device, clocks(), 28).as_chunks().0 {
        let [long, short, timed_out, after_timeout, in_time, ready, end] = *task;
        let on_time = |micros: u32, due| (due..due + 500).contains(&micros);
        ensure!(on_time(long, 3000) && on_time(short, 1000), "{task:?}");
        ensure!(on_time(after_timeout, 3500) && on_time(end, 5000), "{task:?}");
        ensure!([timed_out, in_time, ready] == [1, 1, 9], "{task:?}");
    }
    Ok(())
}

async fn other_crates_combinators_work_unchanged(device: Device, _: Rng) -> Result<()> {
    let zipped = (0..20).map(|index| index * 3).fold(0, mix);
    let found = notes!(device, foreign_combinators(), 4, 40);
    ensure!(found == [zipped, 5, digest(40), 312], "{found:?}");
    Ok(())
}
