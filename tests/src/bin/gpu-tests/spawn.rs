//! Spawning, joining, aborting and stealing.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, zip};
use gpu_test_kernels::spawn::{Node, Recursion, SLOTS, Scenario, chores, masked, recursion, tree};

use crate::harness::{fails_with, notes, tests};

tests! {
    jobs_recurse_and_give_their_results: 32,
    parents_in_every_slot_are_an_error_that_names_the_limit: 16,
    detached_children_have_no_limit: 16,
    a_tree_from_one_warp_reaches_every_processor: 6,
    a_tree_is_whole_whatever_room_the_backlog_has: 24,
    an_inbox_of_one_place_spills_to_the_backlog: 4,
    pinned_jobs_run_where_they_are_told: 24,
    idle_workers_steal: 24,
    a_full_inbox_loses_no_job: 32,
    results_that_nobody_joins_are_an_error_that_names_the_limit: 4,
    a_job_can_be_aborted_at_any_point: 32,
    lanes_spawn_under_a_mask: 8,
    a_backlog_needs_all_blocks_at_once: 1,
}

async fn jobs_recurse_and_give_their_results(device: Device, _: Rng) -> Result<()> {
    let (n, expected) = if device.is_simulated() { (10, [55, 177]) } else { (16, [987, 3193]) };
    let found = notes!(device, recursion(), 2, Recursion::Fibonacci(n));
    ensure!(found == expected, "{found:?}");
    ensure!(notes!(device, recursion(), 2, Recursion::Awaited(60)) == [60, 61]);
    Ok(())
}

async fn parents_in_every_slot_are_an_error_that_names_the_limit(device: Device, _: Rng) -> Result<()> {
    let mut out = device.zeros(2).await?;
    let deep = device.launch(recursion(), 1, (&mut out, Recursion::Awaited(3 * SLOTS as u32)));
    fails_with(deep.await, "The limits are 24 slots and 64 places")
}

async fn detached_children_have_no_limit(device: Device, _: Rng) -> Result<()> {
    let depth = if device.is_simulated() { 500 } else { 100_000 };
    ensure!(notes!(device, recursion(), 2, Recursion::Detached(depth)) == [depth, depth + 1]);
    Ok(())
}

/// Checks the sum, and gives how many processors took part.
async fn grow(device: &Device, blocks: u32, nodes: u32, capacity: u32) -> Result<u32> {
    let (mut sum, mut counts) =
        (device.zeros(1).await?, device.zeros::<u32>(device.processor_numbers() as usize).await?);
    device
        .launch(tree::<8, 4, 64>(), blocks, ((&mut sum, &mut counts), nodes, device.backlog(capacity).await?))
        .await?;
    let (sum, counts) = (sum.to_host_vec().await?, counts.to_host_vec().await?);
    ensure!(sum == [(1..=u64::from(nodes)).sum::<u64>()] && counts.iter().sum::<u32>() == nodes, "{sum:?}");
    Ok(counts.iter().filter(|&&count| count > 0).count() as u32)
}

async fn a_tree_from_one_warp_reaches_every_processor(device: Device, _: Rng) -> Result<()> {
    let nodes = if device.is_simulated() { 10_000 } else { 1_000_000 };
    let reached = grow(&device, device.processors(), nodes, 4096).await?;
    ensure!(reached == device.processors(), "it reached {reached} processors");
    Ok(())
}

async fn a_tree_is_whole_whatever_room_the_backlog_has(device: Device, mut rng: Rng) -> Result<()> {
    let most = if device.is_simulated() { 400 } else { 200_000 };
    for (blocks, capacity) in [(1, 0), (3, 2), (device.processors(), 8)] {
        grow(&device, blocks, 1, capacity).await?;
        grow(&device, blocks, rng.u32(2..most), capacity).await?;
    }
    // A replay uses the same backlog again.
    let results = zip!(device.zeros::<u64>(1), device.zeros::<u32>(1024));
    let mut graph = device.launch(tree::<8, 4, 64>(), 3, (results, 100, device.backlog(8))).capture().await?;
    graph.replay().await?;
    ensure!(graph.value().0.0.to_host_vec().await? == [5050]);
    Ok(())
}

async fn an_inbox_of_one_place_spills_to_the_backlog(device: Device, _: Rng) -> Result<()> {
    let (mut sum, mut counts) = (device.zeros::<u64>(1).await?, device.zeros::<u32>(1024).await?);
    device.launch(tree::<1, 1, 1>(), 1, ((&mut sum, &mut counts), 100, device.backlog(128))).await?;
    ensure!(sum.to_host_vec().await? == [5050]);
    Ok(())
}

async fn pinned_jobs_run_where_they_are_told(device: Device, _: Rng) -> Result<()> {
    let workers = notes!(device, chores(), 32, Scenario::Placement);
    ensure!(workers == [[0, 1, 2, 3].repeat(4), [0, 11, 22, 33].repeat(4)].concat(), "{workers:?}");
    Ok(())
}

async fn idle_workers_steal(device: Device, _: Rng) -> Result<()> {
    let counts = notes!(device, chores(), 4, Scenario::Stealing);
    ensure!(counts.iter().sum::<u32>() == 24 && counts.iter().all(|&count| count >= 3), "{counts:?}");
    Ok(())
}

async fn a_full_inbox_loses_no_job(device: Device, _: Rng) -> Result<()> {
    let found = notes!(device, chores(), 5, Scenario::FullInbox);
    // A blocker that started before its handle was dropped keeps its place.
    ensure!((30..=32).contains(&found[1]) && found == [found[1] + 1, found[1], 1, 0, 200], "{found:?}");
    Ok(())
}

async fn results_that_nobody_joins_are_an_error_that_names_the_limit(device: Device, _: Rng) -> Result<()> {
    let mut out = device.zeros(1).await?;
    let launch = device.launch(chores(), 1, (&mut out, Scenario::UnjoinedResults));
    fails_with(launch.await, "all 32 places of the inbox hold results")
}

async fn a_job_can_be_aborted_at_any_point(device: Device, _: Rng) -> Result<()> {
    let found = notes!(device, chores(), 8, Scenario::Aborts);
    ensure!(found[..6] == [1, 1, 1, 1, 1, 0] && found[6] == found[7], "{found:?}");
    Ok(())
}

async fn lanes_spawn_under_a_mask(device: Device, mut rng: Rng) -> Result<()> {
    for mask in [0, 1 << 31, rng.u32(..), u32::MAX] {
        let counts = notes!(device, masked(), 33, mask);
        ensure!((0..32).all(|lane| counts[lane] == 3 * (mask >> lane & 1)), "{mask:#x}: {counts:?}");
        ensure!((counts[32] > 0) == (3 * mask.count_ones() > 32), "{mask:#x}: {counts:?}");
    }
    Ok(())
}

async fn a_backlog_needs_all_blocks_at_once(device: Device, _: Rng) -> Result<()> {
    fails_with(grow(&device, device.processors() + 1, 1, 2).await, "must all run at once")?;
    fails_with(device.backlog::<Node>(u32::MAX).await, "more than 4 GiB")
}
