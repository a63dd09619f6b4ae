//! Channels, locks, barriers and counters.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::Device;
use gpu_test_kernels::sync::{
    TASKS, barrier, channel, channel_without_waiting, line, mutex, oneshots, pass_around, semaphore,
};

use crate::harness::{notes, tests};

tests! {
    a_mutex_has_one_holder_across_awaits: 32,
    a_semaphore_never_lends_more_than_it_has: 32,
    a_semaphore_serves_in_order_past_a_cancelled_wait: 8,
    nobody_passes_a_barrier_early: 32,
    a_channel_delivers_each_value_once_and_in_order: 32,
    a_channel_says_why_it_cannot_go_on: 1,
    a_oneshot_gives_its_value_or_none: 16,
    a_counter_orders_writes_between_blocks: 16,
}

fn rounds(device: &Device) -> u32 {
    if device.is_simulated() { 12 } else { 2000 }
}

async fn a_mutex_has_one_holder_across_awaits(device: Device, _: Rng) -> Result<()> {
    let found = notes!(device, mutex(), 2, rounds(&device));
    ensure!(found == [0, TASKS * rounds(&device)], "{found:?}");
    Ok(())
}

async fn a_semaphore_never_lends_more_than_it_has(device: Device, _: Rng) -> Result<()> {
    let found = notes!(device, semaphore(), 2, rounds(&device));
    ensure!(found == [3, TASKS * rounds(&device)], "{found:?}");
    Ok(())
}

async fn a_semaphore_serves_in_order_past_a_cancelled_wait(device: Device, _: Rng) -> Result<()> {
    let order = notes!(device, line(), 1);
    ensure!(order == [13], "{order:?}");
    Ok(())
}

async fn nobody_passes_a_barrier_early(device: Device, _: Rng) -> Result<()> {
    let found = notes!(device, barrier(), 2, rounds(&device));
    ensure!(found == [0, rounds(&device)], "{found:?}");
    Ok(())
}

async fn a_channel_delivers_each_value_once_and_in_order(device: Device, _: Rng) -> Result<()> {
    let sent = 3 * rounds(&device) as usize;
    ensure!(notes!(device, channel(), sent + 1, rounds(&device)) == [vec![1; sent], vec![0]].concat());
    Ok(())
}

async fn a_channel_says_why_it_cannot_go_on(device: Device, _: Rng) -> Result<()> {
    let found = notes!(device, channel_without_waiting(), 7);
    ensure!(found == [1; 7], "{found:?}");
    Ok(())
}

async fn a_oneshot_gives_its_value_or_none(device: Device, _: Rng) -> Result<()> {
    ensure!(notes!(device, oneshots(), 2) == [42, 1]);
    Ok(())
}

async fn a_counter_orders_writes_between_blocks(device: Device, _: Rng) -> Result<()> {
    let (blocks, rounds) = (device.processors() as usize, rounds(&device).min(300));
    let mut values = device.zeros::<u32>((rounds as usize + 1, blocks * 128)).await?;
    let mut ready = device.zeros(blocks).await?;
    device.launch(pass_around(), blocks as u32, (&mut values, rounds, &mut ready)).await?;
    let values = values.to_host_vec().await?;
    ensure!(
        (0..).zip(values.chunks(blocks * 128)).all(|(round, row)| row.iter().all(|&value| value == round))
    );
    Ok(())
}
