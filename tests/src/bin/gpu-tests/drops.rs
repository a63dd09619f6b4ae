//! Each value that crosses between tasks is dropped once.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::Kernel;
use gpu_host::Device;
use gpu_test_kernels::drops::{
    Drops, EACH, FORGOTTEN, Game, MADE, STARTED, TICKETS, between_warpgroups, between_warps, passes_replies,
    unserved,
};

use crate::harness::{forever, tests};

tests! {
    however_waits_end_each_value_is_dropped_once: 12,
    jobs_that_nobody_serves_are_dropped: 2,
    a_warpgroup_passes_replies_on: 16,
}

/// For each ticket, its notes and how many warps have dropped it.
async fn play(device: &Device, kernel: Kernel<(Game,)>, seed: u32) -> Result<Vec<(u32, u32)>> {
    let (drops, mut notes) =
        (device.zeros::<u32>(TICKETS as usize).await?, device.zeros(TICKETS as usize).await?);
    device.launch(kernel, 1, ((seed, Drops(drops.address()), &mut notes),)).await?;
    // The simulator runs a task's code once for a warp.
    let threads = if device.is_simulated() { 1 } else { 32 };
    let warps = drops.to_host_vec().await?.into_iter().map(|count| count / threads);
    Ok(notes.to_host_vec().await?.into_iter().zip(warps).collect())
}

async fn however_waits_end_each_value_is_dropped_once(device: Device, mut rng: Rng) -> Result<()> {
    let (mut forgotten, mut results) = (0, 0);
    for _ in 0..if device.is_simulated() { 3 } else { 200 } {
        for (kernel, warps) in [(between_warps(), 1), (between_warpgroups(), 4)] {
            let seed = rng.u32(..);
            for (number, (notes, drops)) in (0..).zip(play(&device, kernel, seed).await?) {
                let is_result = (3 * EACH..4 * EACH).contains(&number);
                let is_right = match notes {
                    _ if notes & MADE == 0 || notes & FORGOTTEN != 0 => drops == 0,
                    _ if notes & STARTED != 0 => drops == 1,
                    // By its worker, or by the task that had its handle.
                    _ if is_result => drops == 1 || drops == warps,
                    _ => drops == warps,
                };
                ensure!(
                    is_right,
                    "in `{}` with {seed}, {drops} warps dropped ticket {number} ({notes:#b})",
                    kernel.name()
                );
                forgotten += u32::from(notes & FORGOTTEN != 0);
                results += u32::from(is_result && notes != 0);
            }
        }
    }
    ensure!(forgotten > 0 && results > 0, "the games were too tame");
    Ok(())
}

async fn jobs_that_nobody_serves_are_dropped(device: Device, _: Rng) -> Result<()> {
    ensure!(play(&device, unserved(), 0).await?[..4] == [(MADE, 1), (MADE, 1), (MADE, 1), (0, 0)]);
    Ok(())
}

async fn a_warpgroup_passes_replies_on(device: Device, _: Rng) -> Result<()> {
    let resident = device.resident(passes_replies(), (), forever().blocks(1)).await?;
    for way in [0, 1, 2, 0, 1, 2] {
        ensure!(resident.call(()).await? == way);
    }
    Ok(resident.shutdown().await?)
}
