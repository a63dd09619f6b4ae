//! Tiles between blocks.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, Simulator};
use gpu_test_kernels::exchange::{chain_in_place, chain_suspending, publish_twice};

use crate::harness::{fails_with, tests};

tests! {
    a_tile_passes_through_every_block: 16,
    blocks_that_cannot_all_run_are_refused: 1,
    a_second_writer_is_caught: 4 fatal,
}

async fn a_tile_passes_through_every_block(device: Device, _: Rng) -> Result<()> {
    let tiles = 2 * device.processors() as usize + 1;
    for columns in [64, 61] {
        let mut exchange = device.exchange((tiles * 64, columns)).await?;
        for kernel in [chain_in_place(), chain_suspending()] {
            device.launch(kernel, device.processors(), (&mut exchange,)).await?;
            let expected = (0..tiles * 64)
                .flat_map(|row| (0..columns).map(move |column| row / 64 + row % 64 * 64 + column));
            ensure!(exchange.to_host_vec().await?.into_iter().eq(expected.map(|value| value as f32)));
        }
    }
    Ok(())
}

async fn blocks_that_cannot_all_run_are_refused(device: Device, _: Rng) -> Result<()> {
    let mut exchange = device.exchange((64, 64)).await?;
    fails_with(
        device.launch(chain_in_place(), device.processors() + 1, (&mut exchange,)).await,
        "must all run at once",
    )
}

async fn a_second_writer_is_caught(device: Device, mut rng: Rng) -> Result<()> {
    // Lanes that store the same values twice do not race.
    if !device.is_simulated() || device.is_portable() {
        return write_twice(&device, "two tasks published the same tile").await;
    }
    // The race checks find it first.
    write_twice(&device, "is accessed twice with no ordering").await?;
    let mut settings = Simulator::seeded(rng.u64(..));
    settings.checks = false;
    write_twice(&Device::simulate(settings)?, "two tasks published the same tile").await
}

async fn write_twice(device: &Device, words: &str) -> Result<()> {
    let mut exchange = device.exchange((64, 64)).await?;
    device.launch(publish_twice(), 1, (&mut exchange,)).await?;
    fails_with(device.launch(publish_twice(), 2, (&mut exchange,)).await, words)
}
