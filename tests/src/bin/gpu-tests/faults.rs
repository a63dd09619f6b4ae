//! Panics and hangs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use futures_util::future::join_all;
use gpu_host::{Device, Error, LaunchConfig, Panic, Policy, Simulator};
use gpu_test_kernels::faults::{ASSERT_LINE, FILE, INDEX_LINE, hangs, panics, panics_on_zero};
use gpu_test_kernels::ops::scale_add;
use gpu_test_kernels::queue::relay;

use crate::gate::{Gate, poll_once};
use crate::harness::{abort_soon, ask, digest, fails_with, forever, tests};

tests! {
    a_panic_says_where_and_ruins_the_device: 2 fatal,
    a_panic_in_one_lane_says_where: 2 fatal,
    a_panic_fails_every_pending_request: 2 fatal,
    a_read_on_another_stream_hears_of_a_panic: 8 fatal,
    a_hang_has_a_way_out: 4,
}

fn panic_of<T: std::fmt::Debug>(result: gpu_host::Result<T>) -> Result<Panic> {
    match result {
        Err(Error::Panic(panic)) => Ok(panic),
        other => bail!("expected a panic, and got {other:?}"),
    }
}

async fn a_panic_says_where_and_ruins_the_device(device: Device, _: Rng) -> Result<()> {
    device.launch(panics(), 6, (6, 1)).await?;
    let panic = panic_of(device.launch(panics(), 6, (5, 0)).await)?;
    ensure!((&*panic.file, panic.line, panic.block, panic.warp) == (FILE, ASSERT_LINE, 5, 1), "{panic}");
    ensure!(panic.message == "this block was told to fail", "{panic}");
    ensure!(panic_of(device.zeros::<f32>((1, 1)).await.map(drop))? == panic);
    ensure!(panic_of(device.launch(panics(), 1, (1, 0)).await)? == panic);
    Ok(())
}

async fn a_panic_in_one_lane_says_where(device: Device, _: Rng) -> Result<()> {
    let panic = panic_of(device.launch(panics(), 8, (8, 2)).await)?;
    ensure!((&*panic.file, panic.line, panic.warp) == (FILE, INDEX_LINE, 1), "{panic}");
    Ok(())
}

async fn a_panic_fails_every_pending_request(device: Device, _: Rng) -> Result<()> {
    let mut settings = Simulator::from_env()?;
    settings.processors = 9;
    let device = if device.is_simulated() { Device::simulate(settings)? } else { device };
    // Some wait for room in the ring of a second kernel, and one for a launch.
    let (gate, crowded) =
        (Gate::new(&device).await?, device.resident(panics_on_zero(), (), forever().blocks(1)).await?);
    let resident = Arc::new(device.resident(panics_on_zero(), (), forever().blocks(7)).await?);
    let (x, mut y) = (device.ones(1).await?, device.ones(1).await?);
    let launch = poll_once(gate.copy(&x, &mut y))?;
    let others = (1..=20).map(|request| poll_once(crowded.call(request))).collect::<Result<Vec<_>>>()?;
    let mut pending = tokio::task::JoinSet::new();
    for request in 1..=100 {
        let resident = resident.clone();
        pending.spawn(async move { resident.call(request).await });
    }
    tokio::time::sleep(Duration::from_millis(100)).await;
    let panic = panic_of(resident.call(0).await)?;
    ensure!(panic.file == FILE, "{panic}");
    for result in pending.join_all().await.into_iter().chain(join_all(others).await).chain([launch.await]) {
        ensure!(panic_of(result)? == panic);
    }
    ensure!(panic_of(resident.call(1).await)? == panic && panic_of(device.ones::<u8>(1).await)? == panic);
    Ok(())
}

async fn a_read_on_another_stream_hears_of_a_panic(device: Device, _: Rng) -> Result<()> {
    let (grid, short) = (LaunchConfig::for_num_elems(2), device.ones::<u32>(1));
    let launch = device.launch(scale_add(), grid, (1, short, device.ones::<u32>(2)));
    let (_, _, y) = launch.start(&Policy::single(&device.stream()?)).await?;
    panic_of(y.to_host_vec().await).map(drop)
}

async fn a_hang_has_a_way_out(device: Device, _: Rng) -> Result<()> {
    let hang = device.launch(hangs(), 2, ());
    if device.is_simulated() {
        return fails_with(hang.await, "deadlock in `hangs`");
    }
    ensure!(abort_soon(&device, hang).await == Err(Error::Aborted));
    ensure!(ask(&device, relay(), (5,)).await? == digest(5));
    Ok(())
}
