//! What a user has built on `raw`.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_extension::kernels::adds_twice;
use gpu_host::{Device, Simulator};
use std::time::Duration;

use crate::harness::{fails_with, tests};

tests! {
    a_new_stage_and_a_new_awaitable_work_together: 8,
    a_hang_names_the_new_awaitable: 1 alone,
    the_race_checks_see_into_a_new_source: 1,
}

async fn a_new_stage_and_a_new_awaitable_work_together(device: Device, mut rng: Rng) -> Result<()> {
    for len in [0, 1, 127, 128, 130, 1000] {
        let words: Vec<_> = (0..len).map(|_| rng.u32(..1000)).collect();
        let (expected, mut out) = (2 * words.iter().sum::<u32>(), device.ones::<u32>(2).await?);
        device.launch(adds_twice::<2>(), 1, (device.upload(len, words), true, &mut out)).await?;
        let found = out.to_host_vec().await?;
        ensure!(found == [expected; 2], "{len} words give {found:?}, and not {expected}");
    }
    Ok(())
}

async fn a_hang_names_the_new_awaitable(device: Device, _: Rng) -> Result<()> {
    device.set_deadline(Some(Duration::from_secs(1)))?;
    let hung =
        device.launch(adds_twice::<3>(), 1, (device.ones::<u32>(9), true, device.zeros::<u32>(2))).await;
    let Err(gpu_host::Error::Hang(hang)) = hung else { anyhow::bail!("it did not hang") };
    let states: Vec<_> = hang.tasks.iter().map(|task| (&*task.name, &*task.state)).collect();
    ensure!(states == [("report", "waits for the opening of `done`"); 2], "{hang}");
    Ok(())
}

async fn the_race_checks_see_into_a_new_source(_: Device, _: Rng) -> Result<()> {
    let device = Device::simulate(Simulator::seeded(0))?;
    let raced =
        device.launch(adds_twice::<2>(), 1, (device.ones::<u32>(999), false, device.zeros::<u32>(2))).await;
    fails_with(raced.map(drop), "race in `adds_twice_2`")
}
