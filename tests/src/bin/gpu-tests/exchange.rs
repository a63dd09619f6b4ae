//! Tiles between blocks.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, Layout, Policy};
use gpu_test_kernels::exchange::{chain_in_place, chain_suspending, fills_requests, publish_twice};

use crate::harness::{fails_with, forever, tests};

tests! {
    a_tile_passes_through_every_block: 16,
    blocks_that_cannot_all_run_are_refused: 1,
    a_second_writer_is_caught: 4,
    only_a_finished_one_is_read_while_its_kernel_stays: 4,
    a_replay_is_awaited_after_a_request_has_finished_it: 8,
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

async fn a_second_writer_is_caught(device: Device, _: Rng) -> Result<()> {
    let mut exchange = device.exchange((64, 64)).await?;
    device.launch(publish_twice(), 1, (&mut exchange,)).await?;
    fails_with(device.launch(publish_twice(), 2, (&mut exchange,)).await, "two tasks published the same tile")
}

async fn only_a_finished_one_is_read_while_its_kernel_stays(device: Device, _: Rng) -> Result<()> {
    let scheduling = device.resident(fills_requests(), (), forever().blocks(1).scheduled(1)).await?;
    fails_with(
        scheduling.call((&mut device.exchange((64, 64)).await?, true)).await,
        "cannot have an exchange",
    )?;
    scheduling.shutdown().await?;
    let resident = device.resident(fills_requests(), (), forever().blocks(1)).await?;
    for layout in [Layout::new(64, 64), Layout::new(64, 64).mapped()] {
        let (mut exchange, mut other) = (device.exchange(layout).await?, Vec::new());
        for _ in 0..3 {
            other.push(device.exchange(layout).await?);
        }
        for (finishes, other) in [true, false, true].into_iter().zip(&mut other) {
            resident.call((&mut exchange, finishes)).await?;
            let before = resident.statistics().relaunches;
            ensure!(exchange.to_host_vec().await? == [1.0; 64 * 64]);
            resident.call((other, false)).await?;
            ensure!(resident.statistics().relaunches - before == u64::from(!finishes));
        }
    }
    Ok(())
}

async fn a_replay_is_awaited_after_a_request_has_finished_it(device: Device, _: Rng) -> Result<()> {
    let mut graph = device.launch(chain_in_place(), 1, (device.exchange::<f32>((64, 64)),)).capture().await?;
    let resident = device.resident(fills_requests(), (), forever().blocks(1)).await?;
    resident.call((&mut graph.value_mut().0, true)).await?;
    resident.shutdown().await?;
    graph.replay().start(&Policy::single(&device.stream()?)).await?;
    ensure!(graph.value().0.to_host_vec().await?.into_iter().eq((0..4096u16).map(f32::from)));
    Ok(())
}
