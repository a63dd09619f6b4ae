//! Resident kernels.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, Layout, Serving};
use gpu_test_kernels::copies::copy_u32;
use gpu_test_kernels::resident::{Positives, echo, positive_sum};
use tokio::task::JoinSet;

use crate::harness::{eventually, fails_with, forever, measured, tests};

tests! {
    each_of_many_tasks_gets_its_own_answer: 3,
    no_request_is_lost_as_the_kernel_comes_and_goes: 3,
    other_kernels_run_under_constant_traffic: 2,
    a_lone_caller_still_lets_other_tasks_run: 1,
    a_request_carries_a_buffer: 2,
    kernels_that_fit_together_stay_together: 2,
    it_leaves_when_idle_and_after_its_longest_stay: 1,
    a_stay_is_renewed_until_it_is_idle: 1,
    no_stay_is_renewed_once_it_is_dropped_or_shut_down: 1 alone,
    twelve_wait_for_each_other_a_short_stay_at_most: 0 alone,
    it_does_not_hoard_the_buffers_of_old_requests: 1,
    shutdown_serves_cancelled_requests_and_ends: 4,
    an_oversized_grid_or_team_is_refused: 1,
}

/// Has 200 tasks make `calls` each, of any team, and gives the blocks that answered.
async fn hammer(device: &Device, blocks: u32, calls: u64, serving: Serving) -> Result<BTreeSet<u32>> {
    let resident = Arc::new(device.resident(echo(), (1u64 << 40,), serving.blocks(blocks)).await?);
    let mut tasks = JoinSet::new();
    for task in 0..200 {
        let resident = resident.clone();
        tasks.spawn(async move {
            let mut answered = Vec::new();
            for value in task * calls..(task + 1) * calls {
                let team = if value % 7 == 0 { 1 + value as u32 % blocks } else { 1 };
                let echo = resident.call_team(team, value).await?;
                ensure!((echo.value, echo.team) == (value + (1 << 40), team), "{echo:?} for {value}");
                answered.push(echo.block);
            }
            Ok(answered)
        });
    }
    Ok(tasks.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

async fn each_of_many_tasks_gets_its_own_answer(device: Device, _: Rng) -> Result<()> {
    ensure!(hammer(&device, 3, 20, Serving::new()).await?.len() == 3, "some block served nothing");
    hammer(&device, device.processors(), 5, Serving::new()).await.map(drop)
}

async fn no_request_is_lost_as_the_kernel_comes_and_goes(device: Device, _: Rng) -> Result<()> {
    hammer(&device, 4, 20, forever().idle(Duration::ZERO).longest_stay(Duration::ZERO)).await?;
    let resident =
        device.resident(echo(), (0u64,), forever().idle(Duration::from_millis(1)).blocks(2)).await?;
    for value in 0..40 {
        ensure!(resident.call(value).await?.value == value);
        tokio::time::sleep(Duration::from_micros(value * 100)).await;
    }
    Ok(resident.shutdown().await?)
}

async fn other_kernels_run_under_constant_traffic(device: Device, _: Rng) -> Result<()> {
    let launches = async {
        for value in 0..20 {
            let from = device.upload(Layout::new(1, 1).mapped(), [value]).await?;
            let mut to = device.zeros((1, 1)).await?;
            device.launch(copy_u32(), 1, (&from, &mut to)).await?;
            ensure!(to.to_host_vec().await? == [value]);
        }
        Ok(())
    };
    let all = device.processors();
    tokio::try_join!(hammer(&device, all, 5, forever()), hammer(&device, all, 5, forever()), launches)
        .map(drop)
}

async fn a_lone_caller_still_lets_other_tasks_run(device: Device, _: Rng) -> Result<()> {
    let (resident, turns) = (device.resident(echo(), (0u64,), forever().blocks(1)).await?, Cell::new(0));
    let mut calls = pin!(async {
        for _ in 0..100 {
            let before = turns.get();
            for value in 0..64 {
                resident.call(value).await?;
            }
            ensure!(turns.get() > before, "64 calls kept the thread");
        }
        Ok(())
    });
    std::future::poll_fn(|context| {
        turns.set(turns.get() + 1);
        calls.as_mut().poll(context)
    })
    .await
}

async fn a_request_carries_a_buffer(device: Device, mut rng: Rng) -> Result<()> {
    let resident = device.resident(positive_sum(), (), Serving::new().blocks(1)).await?;
    for layout in [Layout::new(1, 29), Layout::new(1, 29).mapped()] {
        let mut buffer = device.zeros(layout).await?;
        for _ in 0..50 {
            let values: Vec<_> = (0..29).map(|_| rng.i32(-9..9) as f32).collect();
            buffer.write(&values).await?;
            let positives = (0..29).filter(|&lane| values[lane] > 0.0);
            let (sum, lanes) =
                positives.fold((0.0, 0), |(sum, lanes), lane| (sum + values[lane], lanes | 1 << lane));
            ensure!(resident.call(&buffer).await? == Positives { sum, lanes });
        }
    }
    Ok(())
}

async fn kernels_that_fit_together_stay_together(device: Device, _: Rng) -> Result<()> {
    let blocks = device.processors() / 2;
    let first = device.resident(echo(), (1u64,), forever().blocks(blocks)).await?;
    let second = device.resident(echo(), (2u64,), forever().blocks(blocks - 1)).await?;
    let relaunches = async || {
        let (from, to) = (device.ones::<u32>((1, 1)), device.zeros::<u32>((1, 1)));
        ensure!(device.launch(copy_u32(), 1, (from, to)).map(|(_, to)| to).to_host_vec().await? == [1]);
        ensure!((first.call(0).await?.value, second.call(0).await?.value) == (1, 2));
        Ok([&first, &second].map(|resident| resident.statistics().relaunches))
    };
    let before = relaunches().await?;
    for _ in 0..20 {
        ensure!(relaunches().await? == before);
    }
    // One that needs the whole device has both make way.
    ensure!(device.resident(echo(), (3u64,), forever()).await?.call(0).await?.value == 3);
    ensure!(relaunches().await? == before.map(|count| count + 1));
    Ok(())
}

async fn it_leaves_when_idle_and_after_its_longest_stay(device: Device, _: Rng) -> Result<()> {
    let brief = Duration::from_millis(200);
    for (serving, leaves_under_load) in
        [(forever().idle(brief), false), (forever().longest_stay(brief), true)]
    {
        let (resident, start) = (device.resident(echo(), (0u64,), serving.blocks(1)).await?, Instant::now());
        while start.elapsed() < 3 * brief {
            resident.call(0).await?;
        }
        let under_load = resident.statistics().relaunches;
        ensure!((under_load > 0) == leaves_under_load && under_load <= 3, "{under_load} relaunches");
        if !leaves_under_load {
            tokio::time::sleep(2 * brief).await;
            resident.call(0).await?;
            ensure!(resident.statistics().relaunches == 1);
        }
    }
    Ok(())
}

async fn a_stay_is_renewed_until_it_is_idle(device: Device, _: Rng) -> Result<()> {
    let (stay, idle) = (Duration::from_millis(20), Duration::from_millis(600));
    let resident =
        device.resident(echo(), (0u64,), Serving::new().blocks(1).longest_stay(stay).idle(idle)).await?;
    let relaunches_after = async |pause| {
        tokio::time::sleep(pause).await;
        resident.statistics().relaunches
    };
    resident.call(0).await?;
    let renewed = relaunches_after(2 * idle).await;
    ensure!(
        (3..=30).contains(&renewed) && relaunches_after(10 * stay).await == renewed,
        "{renewed} renewals"
    );

    // One that has made way stays away.
    ensure!(resident.call(7).await?.value == 7);
    device.release_unused_memory()?;
    let dismissed = relaunches_after(stay).await;
    ensure!(relaunches_after(10 * stay).await == dismissed);
    Ok(())
}

async fn no_stay_is_renewed_once_it_is_dropped_or_shut_down(device: Device, mut rng: Rng) -> Result<()> {
    let serving = forever().blocks(1).longest_stay(Duration::from_micros(100));
    device.resident(echo(), (0u64,), serving).await?.call(0).await?;
    let before = device.memory_in_use();
    for round in 0..600 {
        let resident = device.resident(echo(), (0u64,), serving).await?;
        resident.call(0).await?;
        std::thread::sleep(Duration::from_micros(rng.u64(..1500)));
        if round % 3 == 0 {
            resident.shutdown().await?;
            let relaunches = resident.statistics().relaunches;
            std::thread::sleep(Duration::from_micros(500));
            ensure!(resident.statistics().relaunches == relaunches);
        }
    }
    // One that had stayed would keep its rings.
    eventually(async || Ok(device.memory_in_use() <= before)).await
}

/// The driver has eight work queues, so some of them share one.
async fn twelve_wait_for_each_other_a_short_stay_at_most(device: Device, _: Rng) -> Result<()> {
    let (mut residents, mut times) = (Vec::new(), Vec::new());
    for _ in 0..12 {
        residents.push(device.resident(echo(), (0u64,), Serving::new().blocks(4)).await?);
    }
    for (number, resident) in (0..1200).zip(residents.iter().cycle()) {
        // So that they are in all parts of their stays.
        std::thread::sleep(Duration::from_micros(number % 7 * 50));
        let start = Instant::now();
        ensure!(resident.call(number).await?.value == number);
        times.extend((number >= 12).then(|| start.elapsed()));
    }
    times.sort();
    let (median, late, longest) =
        (times[times.len() / 2], times[times.len() * 99 / 100], times[times.len() - 1]);
    measured(format!(
        "calls took {median:?} at the median, {late:?} at the 99th percentile, and up to {longest:?}"
    ));
    ensure!(late < Duration::from_millis(5), "{late:?}");
    Ok(())
}

async fn it_does_not_hoard_the_buffers_of_old_requests(device: Device, _: Rng) -> Result<()> {
    let resident = device.resident(positive_sum(), (), forever().blocks(1)).await?;
    eventually(async || {
        ensure!(resident.call(device.ones::<f32>((1000, 1000)).await?).await?.sum == 32.0);
        let statistics = resident.statistics();
        ensure!(statistics.requests < 500, "it keeps 2 GB");
        Ok(statistics.relaunches > 0)
    })
    .await
}

async fn shutdown_serves_cancelled_requests_and_ends(device: Device, _: Rng) -> Result<()> {
    let resident = device.resident(positive_sum(), (), forever().blocks(2)).await?;
    for _ in 0..20 {
        let buffer = device.upload((1, 32), [1.0; 32]).await?;
        drop(pin!(resident.call(&buffer)).poll(&mut Context::from_waker(Waker::noop())));
    }
    ensure!(resident.call(&device.upload((1, 2), [2.0, 3.0]).await?).await?.sum == 5.0);
    Ok(resident.shutdown().await?)
}

async fn an_oversized_grid_or_team_is_refused(device: Device, _: Rng) -> Result<()> {
    fails_with(
        device.resident(echo(), (0u64,), Serving::new().blocks(device.processors() + 1)).await,
        "all must run at once",
    )?;
    fails_with(
        device.resident(echo(), (0u64,), Serving::new().blocks(2)).await?.call_team(3, 0).await,
        "1 to 2 blocks, not 3",
    )
}
