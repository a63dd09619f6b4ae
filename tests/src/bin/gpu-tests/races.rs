//! The simulator's race checks as a user meets them, and the helper that tries many seeds.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, Simulator, for_each_seed};
use gpu_test_kernels::stuck::{FILE, hands_over};

use crate::hangs::line_of;
use crate::harness::{fails_with, tests};

tests! {
    data_that_a_counter_orders_is_no_race: 16,
    data_with_no_ordering_is_a_race_under_every_seed: 1,
    many_seeds_stop_at_the_first_that_fails: 1,
}

async fn hand_over(device: &Device, is_ordered: bool) -> Result<()> {
    let mut words = device.zeros::<u32>(3).await?;
    device.launch(hands_over(), 2, (is_ordered, &mut words, device.zeros::<u32>(1))).await?;
    ensure!(words.to_host_vec().await?[2] == 42);
    Ok(())
}

async fn data_that_a_counter_orders_is_no_race(device: Device, _: Rng) -> Result<()> {
    hand_over(&device, true).await
}

async fn data_with_no_ordering_is_a_race_under_every_seed(_: Device, _: Rng) -> Result<()> {
    let accesses = format!(
        "is passed on with no ordering
  block 0, warp 0, task `pass` stores to it, at or after {FILE}:{}
  block 1, warp 0, task `pass` loads it, at or after {FILE}:{}",
        line_of("writer"),
        line_of("copier")
    );
    for seed in 0..16 {
        let mut settings = Simulator::seeded(seed);
        let found = hand_over(&Device::simulate(settings)?, false).await.map_err(|error| error.to_string());
        fails_with(found.clone(), &format!("race in `hands_over` (GPU_EXECUTOR_SEED={seed} replays this)"))?;
        fails_with(found, &accesses)?;
        // The value is right all the same, so nothing else would find it.
        settings.checks = false;
        hand_over(&Device::simulate(settings)?, false).await?;
    }
    Ok(())
}

async fn many_seeds_stop_at_the_first_that_fails(_: Device, _: Rng) -> Result<()> {
    let (first, mut seen) = (Simulator::from_env()?.seed, Vec::new());
    let racy = for_each_seed(9, async |device, seed| {
        seen.push(seed - first);
        hand_over(&device, seed < first + 3).await
    });
    let failure = racy.await.err();
    ensure!(
        seen == [0, 1, 2, 3] && failure.as_ref().is_some_and(|failure| failure.seed == first + 3),
        "{failure:?}"
    );
    fails_with(failure.map_or(Ok(()), Err), "race in `hands_over`")?;

    let panicking = for_each_seed(3, async |_, seed| match seed - first {
        0 => anyhow::Ok(()),
        _ => std::panic::resume_unwind(Box::new("a planted panic")),
    });
    fails_with(panicking.await, &format!("GPU_EXECUTOR_SEED={} starts there): a planted panic", first + 1))?;
    Ok(for_each_seed(3, async |device, _| hand_over(&device, true).await).await?)
}
