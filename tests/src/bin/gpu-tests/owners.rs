//! No element has two owners.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::Exchange;
use gpu_host::{Device, Policy};
use gpu_test_kernels::owners::{
    claims_two_ways, deals_in_a_role, halo_of_published, publishes_by_plan, publishes_each_stay,
    publishes_in_list, shares_a_tile, skips_a_parcel, tells_its_block,
};

use crate::harness::{fails_with, forever, tests};

tests! {
    a_role_cannot_deal: 4,
    a_body_cannot_learn_its_block_from_an_output: 1,
    blocks_cannot_claim_in_two_ways: 4,
    a_published_tile_keeps_its_values: 3,
    a_lists_exchanges_start_unpublished: 2,
    a_resident_kernels_exchange_starts_each_stay_unpublished: 2,
    a_pair_cannot_share_different_tiles: 4,
    a_tile_whose_first_parcel_is_lost_is_not_written: 4,
    a_halo_stays_within_what_was_awaited: 4,
}

async fn a_role_cannot_deal(device: Device, _: Rng) -> Result<()> {
    let mut y = device.zeros::<f32>((256, 64)).await?;
    for way in 0..2 {
        fails_with(device.launch(deals_in_a_role(), 2, (&mut y, way)).await, "deal it in the kernel's body")?;
    }
    ensure!(y.to_host_vec().await?.iter().all(|&value| value == 0.0));
    Ok(())
}

async fn a_body_cannot_learn_its_block_from_an_output(device: Device, _: Rng) -> Result<()> {
    let words = device.launch(tells_its_block(), 2, (device.zeros(8), device.zeros(4))).await?.1;
    ensure!(words.to_host_vec().await? == [u32::MAX, 0, u32::MAX, 1]);
    Ok(())
}

async fn blocks_cannot_claim_in_two_ways(device: Device, _: Rng) -> Result<()> {
    let mut y = device.zeros::<f32>((64, 256)).await?;
    device.launch(claims_two_ways(), 1, (y.tensor_mut([64, 256])?,)).await?;
    fails_with(device.launch(claims_two_ways(), 2, (y.tensor_mut([64, 256])?,)).await, "into different tiles")
}

async fn a_published_tile_keeps_its_values(device: Device, _: Rng) -> Result<()> {
    for plan in 0..64u32 {
        let mut tiles = device.exchange::<f32>((64, 64)).await?;
        let started: Vec<_> = (0..3).filter(|turn| plan >> (2 * turn) & 3 != 0).collect();
        let outcome = device.launch(publishes_by_plan(), 1, (&mut tiles, plan)).map(drop).await;
        let values = tiles.to_host_vec().await?;
        let first = started.first().map_or(0.0, |turn| (turn + 1) as f32);
        ensure!(values.iter().all(|&value| value == first), "plan {plan:#b} left {}", values[0]);
        if started.len() > 1 { fails_with(outcome, "two tasks published the same tile")? } else { outcome? }
    }
    Ok(())
}

async fn a_lists_exchanges_start_unpublished(device: Device, _: Rng) -> Result<()> {
    let list = device.list::<Exchange<f32>>(vec![device.exchange::<f32>((64, 64)).await?]).await?;
    let (mut stale, streams) = (device.zeros::<u32>(1).await?, Policy::round_robin(&device, 2)?);
    for _ in 0..4 {
        device.launch(publishes_in_list(), 1, (&list, &mut stale)).start(&streams).await?;
    }
    device.launch(publishes_in_list(), 1, (&list, &mut stale)).capture().await?.replay().await?;
    ensure!(stale.to_host_vec().await? == [0]);
    Ok(())
}

async fn a_resident_kernels_exchange_starts_each_stay_unpublished(device: Device, _: Rng) -> Result<()> {
    let tiles = device.exchange::<f32>((64, 64)).await?;
    let resident = device.resident(publishes_each_stay(), (tiles,), forever().blocks(1)).await?;
    for _ in 0..3 {
        resident.call(()).await?;
        device.release_unused_memory()?;
    }
    ensure!(resident.statistics().relaunches == 2);
    Ok(resident.shutdown().await?)
}

async fn a_pair_cannot_share_different_tiles(device: Device, _: Rng) -> Result<()> {
    let x = device.zeros::<f32>((128, 64)).await?;
    device.launch(shares_a_tile(), 2, (&x, 0)).await?;
    match device.launch(shares_a_tile(), 2, (&x, 1)).await {
        // There each block loads its own.
        outcome if device.is_portable() => Ok(outcome.map(drop)?),
        outcome => fails_with(outcome, "did not mark the same tiles"),
    }
}

async fn a_tile_whose_first_parcel_is_lost_is_not_written(device: Device, _: Rng) -> Result<()> {
    let mut tiles = device.exchange::<f32>((64, 64)).await?;
    device.launch(skips_a_parcel(), 1, (&mut tiles,)).await?;
    ensure!(tiles.to_host_vec().await? == [1.0; 64 * 64]);
    Ok(())
}

async fn a_halo_stays_within_what_was_awaited(device: Device, _: Rng) -> Result<()> {
    let mut tiles = device.exchange::<f32>((128, 64)).await?;
    device.launch(halo_of_published(), 1, (&mut tiles, 72)).await?;
    fails_with(
        device.launch(halo_of_published(), 1, (&mut tiles, 64)).await.map(drop),
        "the halo reaches outside",
    )
}
