//! The ways in which a resident kernel answers, and what its callers can do meanwhile.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use gpu_host::{Device, DevicePool, Error, Layout, Policy, Resident, Serving, Simulator};
use gpu_test_kernels::errands::{CANCELLED, Errand, PUSHED, REASON, errands, mirror, scales, tallies};
use gpu_test_kernels::faults::panics_on_zero;

use crate::gate::{Gate, poll_once};
use crate::harness::{eventually, fails_with, forever, tests};

tests! {
    payloads_go_through_the_ring_and_large_inputs_by_buffer: 2,
    a_long_request_arrives_whole: 2,
    answers_come_in_any_order: 2,
    a_handler_fails_one_request_and_serves_on: 4,
    the_kernel_sees_a_cancellation: 4,
    a_stream_waits_for_its_reader: 2,
    a_long_stream_pauses_and_loses_nothing: 4,
    callers_wait_their_turn_when_the_rings_are_full: 2,
    forgotten_calls_give_their_slots_back: 1,
    shutdown_drains_and_then_refuses: 2,
    an_abort_ends_held_and_pausing_requests: 4,
    a_call_can_block: 1,
    a_scheduling_kernel_gets_its_paused_requests_back: 4,
    a_scheduling_kernel_drains_or_is_aborted: 4,
    a_scheduling_kernel_fails_a_stream_that_nobody_reads: 1,
    a_scheduling_kernel_shuts_down_beside_an_unread_stream: 1,
    a_cancelled_request_that_was_paused_gives_its_buffer_back: 2,
    a_pool_picks_the_least_loaded_device: 1,
}

async fn start(device: &Device, serving: Serving) -> Result<(Gate, Resident<Errand, u32>)> {
    let gate = Gate::new(device).await?;
    let resident =
        device.resident(errands(), (gate.flag().await?, device.zeros::<u32>(2).await?), serving).await?;
    Ok((gate, resident))
}

async fn payloads_go_through_the_ring_and_large_inputs_by_buffer(device: Device, mut rng: Rng) -> Result<()> {
    let served = device.zeros::<u64>(1).await?;
    let resident = device.resident(scales(), (served,), Serving::new().blocks(2).payload_bytes(1024)).await?;
    for len in (0..=128).chain([3, 0]) {
        let (values, factor): (Vec<_>, _) = ((0..len).map(|_| rng.u16(..)).collect(), rng.u64(..1 << 40));
        let expected: Vec<_> = values.iter().map(|&value| u64::from(value) * factor).collect();
        ensure!(resident.call((&values[..], factor)).await? == expected);
        ensure!(resident.call((device.upload(len, &values).await?, factor)).await? == expected);
    }
    fails_with(resident.call((vec![0; 513], 1)).await, "1040 bytes does not fit the 1024")?;
    fails_with(resident.call((vec![0; 129], 1)).await, "the answer is longer than")?;
    ensure!(resident.call_team(2, (vec![4, 5], 2)).await? == [8, 10]);
    ensure!(resident.call((vec![3], 5)).await? == [15] && resident.statistics().queue_depth == 0);
    fails_with(
        device.resident(mirror(), (), Serving::new().payload_bytes(usize::MAX)).await,
        "pass buffers instead",
    )
}

async fn a_long_request_arrives_whole(device: Device, mut rng: Rng) -> Result<()> {
    let resident = device.resident(mirror(), (), Serving::new().blocks(1)).await?;
    for _ in 0..100 {
        let words: [u32; 43] = std::array::from_fn(|_| rng.u32(..));
        ensure!(resident.call(words).await? == words);
    }
    Ok(())
}

async fn answers_come_in_any_order(device: Device, _: Rng) -> Result<()> {
    let (gate, resident) = start(&device, forever().blocks(1)).await?;
    let held = poll_once(resident.call(Errand::Hold))?;
    // Several laps of the ring overtake it.
    for value in 0..100 {
        ensure!(resident.call(Errand::Echo(value)).await? == value);
    }
    ensure!(resident.statistics().queue_depth == 1 && gate.holds(held).await?? == 1);
    Ok(())
}

async fn a_handler_fails_one_request_and_serves_on(device: Device, _: Rng) -> Result<()> {
    let (_gate, resident) = start(&device, forever().blocks(2)).await?;
    let failed = Err(Error::Failed { kernel: "errands", reason: REASON.into() });
    for value in 2..40 {
        for (size, fail, ignore) in
            [(1, Errand::Fail, Errand::Ignore), (2, Errand::InGroup(0), Errand::InGroup(1))]
        {
            ensure!(resident.call_team(size, fail).await == failed);
            ensure!(resident.call_team(size, ignore).await == Err(Error::Unanswered("errands")));
            ensure!(resident.call(Errand::InGroup(value)).await? == value);
        }
    }
    ensure!(resident.statistics().relaunches == 0);
    Ok(())
}

async fn the_kernel_sees_a_cancellation(device: Device, _: Rng) -> Result<()> {
    let (_gate, resident) = start(&device, forever().blocks(1)).await?;
    // More than there are slots, so each must come back.
    for round in 1..=20 {
        ensure!(tokio::time::timeout(Duration::from_millis(1), resident.call(Errand::Hold)).await.is_err());
        let mut stream = resident.stream(Errand::Count { to: u32::MAX, answers: false });
        ensure!(stream.next().await == Some(Ok(0)));
        drop(stream);
        eventually(async || Ok(resident.call(Errand::Read(CANCELLED)).await? == 2 * round)).await?;
    }
    ensure!(resident.statistics().cancelled == 40);
    Ok(())
}

async fn a_stream_waits_for_its_reader(device: Device, _: Rng) -> Result<()> {
    let (_gate, resident) = start(&device, forever().blocks(1)).await?;
    let mut stream = resident.stream(Errand::Count { to: 100, answers: true });
    ensure!(stream.next().await == Some(Ok(0)));
    let pushed = async || resident.call(Errand::Read(PUSHED)).await;
    eventually(async || Ok(pushed().await? == 17)).await?;
    tokio::time::sleep(Duration::from_millis(20)).await;
    ensure!(pushed().await? == 17);
    ensure!(
        (&mut stream).try_collect::<Vec<_>>().await?.into_iter().eq(1..=100) && stream.next().await.is_none()
    );

    ensure!(resident.stream(Errand::Count { to: 0, answers: false }).next().await.is_none());
    ensure!(resident.call(Errand::Count { to: 50, answers: true }).await? == 50);
    let mut failing = resident.stream(Errand::Fail);
    ensure!(matches!((failing.next().await, failing.next().await), (Some(Err(Error::Failed { .. })), None)));
    Ok(())
}

async fn a_long_stream_pauses_and_loses_nothing(device: Device, _: Rng) -> Result<()> {
    let (_gate, resident) =
        start(&device, forever().blocks(2).longest_stay(Duration::from_micros(300))).await?;
    let count = async |to| {
        let items: Vec<_> = resident.stream(Errand::Count { to, answers: false }).try_collect().await?;
        ensure!(items.into_iter().eq(0..to));
        Ok(())
    };
    tokio::try_join!(count(1000), count(700), count(400))?;
    ensure!(resident.call(Errand::Read(PUSHED)).await? == 2100 && resident.statistics().requests > 4);

    // A stream that nobody reads does not keep the kernel from leaving and coming back.
    let mut unread = resident.stream(Errand::Count { to: u32::MAX, answers: false });
    ensure!(unread.next().await == Some(Ok(0)));
    tokio::time::sleep(Duration::from_millis(5)).await;
    ensure!(resident.call(Errand::Echo(3)).await? == 3 && unread.next().await == Some(Ok(1)));
    Ok(())
}

async fn callers_wait_their_turn_when_the_rings_are_full(device: Device, _: Rng) -> Result<()> {
    let (gate, resident) = start(&device, forever().blocks(2)).await?;
    let mut calls = (0..100).map(|_| poll_once(resident.call(Errand::Hold))).collect::<Result<Vec<_>>>()?;
    let statistics = resident.statistics();
    ensure!((statistics.requests, statistics.queue_depth) == (30, 100), "{statistics:?}");
    // Some give up in the line, and the rest are awaited last first.
    calls.drain(30..40).for_each(drop);
    gate.set(true);
    for call in calls.into_iter().rev() {
        ensure!(call.await? == 1);
    }
    let statistics = resident.statistics();
    ensure!(
        (statistics.requests, statistics.queue_depth, statistics.cancelled) == (90, 0, 0),
        "{statistics:?}"
    );
    Ok(())
}

async fn forgotten_calls_give_their_slots_back(device: Device, _: Rng) -> Result<()> {
    let (gate, resident) = start(&device, forever().blocks(1)).await?;
    for _ in 0..20 {
        std::mem::forget(poll_once(resident.call(Errand::Hold))?);
    }
    ensure!(gate.holds(resident.call(Errand::Echo(4))).await?? == 4);
    Ok(())
}

async fn shutdown_drains_and_then_refuses(device: Device, _: Rng) -> Result<()> {
    let (gate, resident) = start(&device, forever().blocks(1)).await?;
    let calls = (0..40).map(|_| poll_once(resident.call(Errand::Hold))).collect::<Result<Vec<_>>>()?;
    let shutdown = poll_once(resident.shutdown())?;
    ensure!(resident.call(Errand::Echo(1)).await == Err(Error::ShutDown("errands")));
    let (answers, ()) = gate.holds(async { tokio::try_join!(try_join_all(calls), shutdown) }).await??;
    ensure!(answers == [1; 40] && resident.statistics().queue_depth == 0);
    Ok(())
}

async fn an_abort_ends_held_and_pausing_requests(device: Device, _: Rng) -> Result<()> {
    let (gate, resident) = start(&device, forever().blocks(2)).await?;
    let (x, mut y, stream) = (device.ones(1).await?, device.ones(1).await?, device.stream()?);
    gate.copy(&x, &mut y).start(&Policy::single(&stream)).await?;
    let abort = async {
        tokio::time::sleep(Duration::from_millis(20)).await;
        device.abort();
    };
    let endless = resident.call(Errand::Count { to: u32::MAX, answers: true });
    let (held, endless, ()) = tokio::join!(resident.call(Errand::Hold), endless, abort);
    ensure!(held == Err(Error::Aborted) && endless == held && stream.finish().await == Err(Error::Aborted));
    ensure!(resident.call(Errand::Echo(1)).await? == 1 && stream.finish().await.is_ok());
    Ok(())
}

async fn a_call_can_block(device: Device, _: Rng) -> Result<()> {
    let (_gate, resident) = start(&device, Serving::new().blocks(2)).await?;
    let caller = |first: u32| {
        (first..first + 100).all(|value| resident.call_blocking(Errand::Echo(value)) == Ok(value))
    };
    std::thread::scope(|scope| {
        let threads = [0, 100, 200].map(|first| scope.spawn(move || caller(first)));
        ensure!(threads.into_iter().all(|thread| thread.join().is_ok_and(|right| right)));
        Ok(())
    })
}

async fn a_pool_picks_the_least_loaded_device(device: Device, _: Rng) -> Result<()> {
    let devices = [device, Device::simulate(Simulator::seeded(1))?, Device::simulate(Simulator::seeded(2))?];
    let pool =
        DevicePool::start(devices.clone(), async |device| start(device, forever().blocks(1)).await).await?;
    let requests =
        || pool.members().map(|(_, (_, resident))| resident.statistics().requests).collect::<Vec<_>>();
    let leases = [pool.least_loaded(), pool.least_loaded()];
    for value in 0..9 {
        ensure!(pool.least_loaded().1.call(Errand::Echo(value)).await? == value);
    }
    ensure!(requests() == [0, 0, 9], "{:?}", requests());
    drop(leases);

    // A kernel that has panicked answers at once, and must not draw the requests for that.
    let failed = devices[2].resident(panics_on_zero(), (), Serving::new().blocks(1)).await?;
    ensure!(failed.call(0).await.is_err());
    let echoes = DevicePool::start(devices[..2].to_vec(), async |device| {
        device.resident(mirror(), (), Serving::new().blocks(1)).await
    });
    for value in 0..10 {
        ensure!(pool.least_loaded().1.call(Errand::Echo(value)).await? == value);
    }
    ensure!(requests()[2] == 9 && requests()[0] >= 3 && requests()[1] >= 3, "{:?}", requests());

    let echoes = Arc::new(echoes.await?);
    let calls = (0..60).map(|value| (echoes.clone(), [value; 43]));
    let calls =
        calls.map(|(echoes, words)| tokio::spawn(async move { echoes.call(words).await == Ok(words) }));
    ensure!(try_join_all(calls).await? == [true; 60]);
    ensure!(echoes.members().all(|(_, resident)| resident.statistics().requests > 0));
    fails_with(DevicePool::start([], async |_| Ok::<(), Error>(())).await, "given none")
}

fn scheduled() -> Serving {
    Serving::new().blocks(3).scheduled(12).longest_stay(Duration::ZERO).unread_items(usize::MAX)
}

async fn a_scheduling_kernel_gets_its_paused_requests_back(device: Device, mut rng: Rng) -> Result<()> {
    let (_gate, resident) = start(&device, scheduled()).await?;
    let mut unread = Box::pin(resident.stream(Errand::Count { to: 40, answers: false }));
    ensure!(unread.try_next().await? == Some(0));
    // More than it takes at once.
    let lens = Vec::from_iter((0..20).map(|_| rng.u32(..6)));
    let streams =
        lens.iter().map(|&to| resident.stream(Errand::Count { to, answers: false }).try_collect::<Vec<_>>());
    ensure!(
        try_join_all(streams).await?.into_iter().zip(&lens).all(|(items, &len)| items.into_iter().eq(0..len))
    );
    // That one goes on though nobody polls it.
    eventually(async || Ok(resident.statistics().queue_depth == 0)).await?;
    ensure!(
        unread.try_collect::<Vec<_>>().await?.into_iter().eq(1..40) && resident.statistics().relaunches > 0
    );
    for count in [0, 129] {
        fails_with(start(&device, Serving::new().scheduled(count)).await.map(drop), "1 to 128 requests")?;
    }
    Ok(())
}

async fn a_scheduling_kernel_drains_or_is_aborted(device: Device, _: Rng) -> Result<()> {
    let (_gate, resident) = start(&device, scheduled()).await?;
    let mut endless = Box::pin(resident.stream(Errand::Count { to: u32::MAX, answers: false }));
    ensure!(endless.try_next().await? == Some(0));
    ensure!(resident.call(Errand::Echo(7)).await? == 7, "it keeps nobody out");
    device.abort();
    ensure!(matches!(endless.try_collect::<Vec<_>>().await, Err(Error::Aborted)));

    let mut last = Box::pin(resident.stream(Errand::Count { to: 30, answers: false }));
    ensure!(last.try_next().await? == Some(0));
    resident.shutdown().await?;
    ensure!(last.try_collect::<Vec<_>>().await?.into_iter().eq(1..30));
    Ok(())
}

async fn a_scheduling_kernel_fails_a_stream_that_nobody_reads(device: Device, _: Rng) -> Result<()> {
    let serving = scheduled().longest_stay(Duration::from_millis(20)).unread_items(1 << 16);
    let (_gate, resident) = start(&device, serving).await?;
    let mut endless = Box::pin(resident.stream(Errand::Count { to: u32::MAX, answers: false }));
    ensure!(endless.try_next().await? == Some(0));
    eventually(async || Ok(resident.statistics().queue_depth == 0)).await?;
    fails_with(endless.try_collect::<Vec<_>>().await, "were left unread")
}

async fn a_scheduling_kernel_shuts_down_beside_an_unread_stream(device: Device, _: Rng) -> Result<()> {
    // Its stay never ends, so nothing asks the stream to pause.
    let (_gate, resident) = start(&device, forever().blocks(1).scheduled(1)).await?;
    let mut endless = Box::pin(resident.stream(Errand::Count { to: u32::MAX, answers: false }));
    ensure!(endless.try_next().await? == Some(0));
    tokio::time::timeout(Duration::from_secs(120), resident.shutdown()).await??;
    fails_with(endless.try_collect::<Vec<_>>().await, "were left unread")
}

/// The cancellations fall at all points of the kernel's leaving and returning.
async fn a_cancelled_request_that_was_paused_gives_its_buffer_back(
    device: Device,
    mut rng: Rng,
) -> Result<()> {
    let resident = device.resident(tallies(), (), scheduled().blocks(1)).await?;
    let mut mapped = device.zeros::<u32>(Layout::new(1, 1).mapped()).await?;
    for _ in 0..100 {
        // SAFETY: `mapped` outlasts the loan, and is not used during it.
        let mut lent = unsafe { device.borrow_raw::<u32>(mapped.address(), 1) }.await?;
        ensure!(Box::pin(resident.stream(&mut lent)).try_next().await? == Some(0));
        lent.hand_back::<()>().await?;

        let mut stream = Box::pin(resident.stream(&mut mapped));
        stream.try_next().await?;
        std::thread::sleep(Duration::from_micros(rng.u64(..2000)));
        drop(stream);
        mapped.write(&[0]).await?;
        eventually(async || Ok(resident.statistics().queue_depth == 0)).await?;
        ensure!(mapped.to_host_vec().await? == [0], "the kernel wrote it after the host");
    }
    Ok(())
}
