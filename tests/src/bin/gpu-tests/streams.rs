//! What keeps streams, threads and abandoned futures out of each other's way.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use fastrand::Rng;
use gpu_host::{Device, LaunchConfig, Layout, Policy, Stream};
use gpu_test_kernels::exchange::chain_in_place;
use gpu_test_kernels::ops::{gated_copy, scale_add};

use crate::gate::{Gate, poll_once};
use crate::harness::tests;

tests! {
    policies_pick_their_streams: 1,
    streams_run_side_by_side: 2,
    a_read_waits_for_a_write_on_another_stream: 2,
    a_write_waits_for_a_read_on_another_stream: 2,
    a_buffer_dropped_while_another_stream_reads_it_lasts: 2,
    abandoned_futures_free_nothing_and_do_not_block: 2,
    three_threads_create_await_and_drop: 2,
    grids_whose_blocks_wait_take_turns: 4,
}

const LEN: usize = 1000;

fn alone(device: &Device) -> Result<Policy> {
    Ok(Policy::single(&device.stream()?))
}

async fn policies_pick_their_streams(device: Device, _: Rng) -> Result<()> {
    let stream = device.stream()?;
    for (policy, period) in
        [(None, 4), (Some(Policy::round_robin(&device, 3)?), 3), (Some(Policy::single(&stream)), 1)]
    {
        let mut picked: Vec<Stream> = Vec::new();
        for _ in 0..8 {
            let which = device.with_context(|context| Ok(context.stream().clone()));
            picked.push(if let Some(policy) = &policy {
                which.schedule(policy).await?
            } else {
                which.await?
            });
        }
        ensure!(
            (0..8).all(|a| (0..8).all(|b| (picked[a] == picked[b]) == (a % period == b % period))),
            "period {period}"
        );
        ensure!((picked[0] == stream) == (period == 1));
    }
    Ok(())
}

async fn streams_run_side_by_side(device: Device, _: Rng) -> Result<()> {
    let (gate, x, mut y) = (Gate::new(&device).await?, device.ones(LEN).await?, device.zeros(LEN).await?);
    let stream = device.stream()?;
    gate.copy(&x, &mut y).start(&Policy::single(&stream)).await?;
    // Another reader of `x` need not wait, but whatever comes behind on the same stream does.
    let beside =
        device.launch(scale_add(), LaunchConfig::for_num_elems(LEN as u32), (5, &x, device.ones::<u32>(LEN)));
    ensure!(beside.map(|(_, _, z)| z).to_host_vec().await? == [6; LEN]);
    let behind = device.ones::<u32>(1).schedule(&Policy::single(&stream));
    let (behind, all) = gate.holds(async { tokio::join!(behind, stream.finish()) }).await?;
    Ok(behind.and(all)?)
}

fn layouts() -> [Layout; 2] {
    [Layout::from(LEN), Layout::from(LEN).mapped()]
}

async fn a_read_waits_for_a_write_on_another_stream(device: Device, _: Rng) -> Result<()> {
    for layout in layouts() {
        let (gate, x, mut y) =
            (Gate::new(&device).await?, device.full(LEN, 7).await?, device.zeros(layout).await?);
        gate.copy(&x, &mut y).start(&alone(&device)?).await?;
        let by_kernel = device.launch(
            scale_add(),
            LaunchConfig::for_num_elems(LEN as u32),
            (1, &y, device.ones::<u32>(LEN)),
        );
        let (_, _, z) = by_kernel.start(&alone(&device)?).await?;
        ensure!(gate.holds(y.to_host_vec()).await?? == [7; LEN] && z.to_host_vec().await? == [8; LEN]);
    }
    Ok(())
}

async fn a_write_waits_for_a_read_on_another_stream(device: Device, _: Rng) -> Result<()> {
    for layout in layouts() {
        let (gate, mut x, mut y) =
            (Gate::new(&device).await?, device.full(layout, 7).await?, device.zeros(LEN).await?);
        gate.copy(&x, &mut y).start(&alone(&device)?).await?;
        gate.holds(x.write(&[9; LEN])).await??;
        ensure!(y.to_host_vec().await? == [7; LEN] && x.to_host_vec().await? == [9; LEN]);
    }
    Ok(())
}

async fn a_buffer_dropped_while_another_stream_reads_it_lasts(device: Device, _: Rng) -> Result<()> {
    for layout in layouts() {
        let (gate, x, mut y) =
            (Gate::new(&device).await?, device.full(layout, 7).await?, device.zeros(LEN).await?);
        gate.copy(&x, &mut y).start(&alone(&device)?).await?;
        drop(x);
        for _ in 0..20 {
            device.full(layout, 9u32).await?;
        }
        ensure!(gate.holds(y.to_host_vec()).await?? == [7; LEN]);
    }
    Ok(())
}

async fn abandoned_futures_free_nothing_and_do_not_block(device: Device, _: Rng) -> Result<()> {
    let abandon = async move {
        let (gate, stream) = (Gate::new(&device).await?, device.stream()?);
        let (policy, start) = (Policy::single(&stream), Instant::now());
        let write = || {
            device
                .launch(gated_copy(), 1, (gate.flag(), device.full(LEN, 7u32), device.zeros::<u32>(LEN)))
                .schedule(&policy)
        };
        drop(poll_once(write())?);
        std::mem::forget(poll_once(write())?);
        ensure!(tokio::time::timeout(Duration::from_millis(5), write()).await.is_err());
        let (x, mut y) = (device.full(LEN, 7).await?, device.zeros(LEN).await?);
        std::mem::forget(poll_once(gate.copy(&x, &mut y).schedule(&policy))?);
        drop((x, y));
        ensure!(start.elapsed() < Duration::from_secs(5), "a drop blocked");

        let mut canaries = Vec::new();
        for _ in 0..20 {
            canaries.push(device.full(LEN, 0xca7a7u32).await?);
        }
        gate.holds(stream.finish()).await??;
        for canary in canaries {
            ensure!(canary.to_host_vec().await? == [0xca7a7; LEN]);
        }
        Ok(())
    };
    let one_thread = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    tokio::task::spawn_blocking(move || one_thread.block_on(abandon)).await?
}

async fn three_threads_create_await_and_drop(device: Device, _: Rng) -> Result<()> {
    fn on_new_thread<T: Send>(f: impl FnOnce() -> T + Send) -> Result<T> {
        std::thread::scope(|scope| scope.spawn(f).join()).map_err(|_| anyhow!("it panicked"))
    }
    let grid = LaunchConfig::for_num_elems(LEN as u32);
    let (stream, operation) = on_new_thread(|| {
        (
            device.stream(),
            device.launch(scale_add(), grid, (2, device.arange::<u32>(LEN), device.ones::<u32>(LEN))),
        )
    })?;
    let (stream, mut graph) = (stream?, on_new_thread(|| futures_executor::block_on(operation.capture()))??);
    on_new_thread(|| graph.replay().sync_on(&stream))??;
    ensure!(on_new_thread(|| graph.value().2.to_host_vec().sync())??.into_iter().eq(2..LEN as u32 + 2));
    on_new_thread(|| drop((graph, stream)))?;
    ensure!(device.ones::<u8>(1).to_host_vec().await? == [1]);
    Ok(())
}

async fn grids_whose_blocks_wait_take_turns(device: Device, _: Rng) -> Result<()> {
    let (blocks, tiles) = (device.processors(), 2 * device.processors() as usize);
    let chain = async || {
        let mut exchange = device.exchange((tiles * 64, 64)).await?;
        for _ in 0..5 {
            device.launch(chain_in_place(), blocks, (&mut exchange,)).await?;
        }
        ensure!(exchange.to_host_vec().await?[(tiles - 1) * 64 * 64] == (tiles - 1) as f32);
        Ok(())
    };
    tokio::try_join!(chain(), chain(), chain()).map(drop)
}
