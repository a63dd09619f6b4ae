//! A panic fails its own launch or resident kernel, and whatever uses its results. Nothing else.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use cudarc::driver::CudaContext;
use fastrand::Rng;
use futures_util::future::join_all;
use gpu_executor::bf16;
use gpu_host::{Buffer, Device, DeviceOp, Error, LaunchConfig, Layout, Panic, Policy, Serving, Simulator};
use gpu_models::ops::{Gemm, gemm};
use gpu_test_kernels::errands::Errand;
use gpu_test_kernels::faults::{ASSERT_LINE, FILE, INDEX_LINE, panics, panics_on_zero};
use gpu_test_kernels::mishaps::{
    self, Culprit, Mishap, cannot_drain, counts_then_fails, divides, sums_out_of_line, unlucky_gemm,
};
use gpu_test_kernels::ops::scale_add;

use crate::gate::{Gate, poll_once};
use crate::hangs::Deadline;
use crate::harness::{fails_with, forever, measured, tests};

tests! {
    it_says_where_and_the_device_lives: 2,
    one_lane_says_where: 2,
    lanes_panic_out_of_line: 2,
    a_hundred_in_a_pipeline_spoil_nothing: 1,
    the_same_under_a_deadline: 1,
    every_thread_of_a_large_grid_can_panic: 1,
    it_fails_its_own_requests_and_no_others: 2,
    a_busy_resident_kernel_ends_and_another_starts: 2,
    whoever_uses_its_results_hears_of_it: 8,
    no_spoiled_buffer_is_read_however_operations_end: 16,
    a_graph_works_again: 2,
    a_shared_launch_is_not_blamed_for_one_that_uses_it: 4,
    a_block_that_cannot_drain_traps: 0 fatal,
    it_traps_where_another_library_may_use_the_results: 0 fatal,
}

fn panic_of<T: std::fmt::Debug>(result: gpu_host::Result<T>) -> Result<Panic> {
    match result {
        Err(Error::Panic(panic)) => Ok(panic),
        other => bail!("expected a panic, and got {other:?}"),
    }
}

async fn it_says_where_and_the_device_lives(device: Device, _: Rng) -> Result<()> {
    for block in [5, 2] {
        let panic = panic_of(device.launch(panics(), 6, (block, 0)).await)?;
        ensure!(
            (&*panic.file, panic.line, panic.block, panic.warp) == (FILE, ASSERT_LINE, block, 1),
            "{panic}"
        );
        ensure!(panic.message == "this block was told to fail", "{panic}");
        device.launch(panics(), 6, (6, 1)).await?;
    }
    Ok(())
}

async fn one_lane_says_where(device: Device, _: Rng) -> Result<()> {
    let panic = panic_of(device.launch(panics(), 8, (8, 2)).await)?;
    ensure!((&*panic.file, panic.line, panic.warp) == (FILE, INDEX_LINE, 1), "{panic}");
    Ok(())
}

async fn lanes_panic_out_of_line(device: Device, mut rng: Rng) -> Result<()> {
    // The first lane, the last, a whole warp, all but one warp, and all.
    let some = [1, 1 << 31, 0xff, 0xffff_ff00, u32::MAX].into_iter().chain((0..10).map(|_| rng.u32(1..)));
    for (task, odd) in some
        .flat_map(|odd| [(0, odd.reverse_bits() | odd), (1, odd)])
        .filter(|&(task, odd)| task == 1 || odd as u8 != 0)
    {
        let (mut sums, mut both) = (device.zeros::<u32>(2).await?, [0; 2]);
        both[task] = odd;
        let panic = panic_of(device.launch(sums_out_of_line(), 1, (both, &mut sums)).await)?;
        // No lane of that task has gone on.
        ensure!(panic.message == "out of line" && sums.to_host_vec().await?[task] == 0, "{panic}");
        device.launch(sums_out_of_line(), 1, ([0; 2], &mut sums)).await?;
        ensure!(sums.to_host_vec().await? == [31 * 32 / 2, 127 * 128 / 2]);
    }
    Ok(())
}

async fn a_hundred_in_a_pipeline_spoil_nothing(device: Device, rng: Rng) -> Result<()> {
    in_pipelines(&device, rng, if device.is_simulated() { 10 } else { 100 }).await
}

async fn the_same_under_a_deadline(device: Device, rng: Rng) -> Result<()> {
    let _deadline = Deadline::new(&device, Duration::from_secs(60))?;
    in_pipelines(&device, rng, if device.is_simulated() { 5 } else { 20 }).await
}

/// After each panic, the same kernel and the shipped GEMM give the exact product, and another library's buffer is whole.
async fn in_pipelines(device: &Device, mut rng: Rng, count: usize) -> Result<()> {
    let (blocks, steps, n) =
        if device.is_simulated() { (2, 3, 128) } else { (device.processors() & !1, 16, 256) };
    let (m, k) = (blocks as usize * 128, steps as usize * 64);
    // Each row of A picks a column of B, so the product is exact.
    let b: Vec<_> = (0..n * k).map(|_| bf16::from_f32(rng.i8(..).into())).collect();
    let expected: Vec<_> = (0..m * n).map(|at| b[at % n * k + at / n * 7 % k]).collect();
    let a: Vec<_> =
        (0..m * k).map(|at| if at % k == at / k * 7 % k { bf16::ONE } else { bf16::ZERO }).collect();
    let (a, b) = (device.upload((m, k), a).await?, device.upload((n, k), b).await?);
    let (mut spare, canary) = (device.zeros::<u32>(1).await?, Vec::from_iter(0..1u32 << 16));
    let stream = (!device.is_simulated()).then(|| CudaContext::new(0)?.new_stream()).transpose()?;
    let foreign = stream.as_ref().map(|stream| stream.clone_htod(&canary)).transpose()?;

    let mut longest = Duration::ZERO;
    for culprit in Culprit::ALL.into_iter().cycle().take(count) {
        let mishap =
            Mishap { culprit, block: rng.u32(..blocks), step: rng.u32(..steps), lane: rng.u32(..128) };
        let mut c = device.zeros::<bf16>((m, n)).await?;
        let fine = Mishap { culprit: Culprit::Nobody, ..mishap };
        device.launch(unlucky_gemm(), blocks, (&a, &b, &mut c, fine, &mut spare)).await?;
        ensure!(c.to_host_vec().await? == expected, "before {mishap:?}");

        let start = Instant::now();
        let panic =
            panic_of(device.launch(unlucky_gemm(), blocks, (&a, &b, &mut c, mishap, &mut spare)).await)?;
        longest = longest.max(start.elapsed());
        ensure!((&*panic.file, panic.block) == (mishaps::FILE, mishap.block), "{panic} for {mishap:?}");
        if matches!(culprit, Culprit::Lane | Culprit::Index) {
            ensure!(panic.warp == mishap.lane % 2 * 4 + mishap.lane / 32, "{panic} for {mishap:?}");
        }

        let mut c = device.zeros::<bf16>((m, n)).await?;
        gemm(device, &a, &b, &mut c, Gemm::new().transpose(false, true))?.await?;
        ensure!(c.to_host_vec().await? == expected, "after {mishap:?}");
        if let Some((stream, foreign)) = stream.as_ref().zip(foreign.as_ref()) {
            ensure!(stream.clone_dtoh(foreign)? == canary, "after {mishap:?}");
        }
    }
    if !device.is_simulated() {
        measured(format_args!("the longest of {count} launches that panicked took {longest:?}"));
    }
    Ok(())
}

async fn every_thread_of_a_large_grid_can_panic(device: Device, _: Rng) -> Result<()> {
    let (len, start) = (if device.is_simulated() { 1000 } else { 1 << 26 }, Instant::now());
    let arguments = (1, device.ones::<u32>(0), device.ones::<u32>(len));
    panic_of(device.launch(scale_add(), LaunchConfig::for_num_elems(len as u32), arguments).await)?;
    ensure!(start.elapsed() < Duration::from_secs(5));
    ensure!(device.ones::<u8>(1).to_host_vec().await? == [1]);
    Ok(())
}

async fn it_fails_its_own_requests_and_no_others(device: Device, _: Rng) -> Result<()> {
    let mut settings = Simulator::from_env()?;
    settings.processors = 9;
    let device = if device.is_simulated() { Device::simulate(settings)? } else { device };
    let gate = Gate::new(&device).await?;
    let state = (gate.flag().await?, device.zeros::<u32>(2).await?);
    let neighbour = device.resident(gpu_test_kernels::errands::errands(), state, forever().blocks(1)).await?;
    let resident = Arc::new(device.resident(panics_on_zero(), (), forever().blocks(7)).await?);
    // A first launch has other resident kernels leave.
    neighbour.call(Errand::Echo(0)).await?;
    let mut pending = tokio::task::JoinSet::new();
    for request in 1..=100 {
        let resident = resident.clone();
        pending.spawn(async move { resident.call(request).await });
    }
    let (x, mut y) = (device.ones(1).await?, device.zeros(1).await?);
    tokio::time::sleep(Duration::from_millis(100)).await;
    let (launch, held) = (poll_once(gate.copy(&x, &mut y))?, poll_once(neighbour.call(Errand::Hold))?);

    let panic = panic_of(resident.call(0).await)?;
    ensure!(panic.file == FILE, "{panic}");
    for result in pending.join_all().await {
        ensure!(panic_of(result)? == panic);
    }
    ensure!(panic_of(resident.call(1).await)? == panic && panic_of(resident.shutdown().await)? == panic);
    ensure!(resident.has_failed() && !neighbour.has_failed());
    ensure!(gate.holds(async { (launch.await, held.await) }).await? == (Ok(()), Ok(1)));
    ensure!(y.to_host_vec().await? == [1]);
    Ok(())
}

async fn a_busy_resident_kernel_ends_and_another_starts(device: Device, _: Rng) -> Result<()> {
    for _ in 0..3 {
        let resident = device.resident(divides(), (), Serving::new()).await?;
        // More than the rings of a small GPU hold, until each gets the error.
        let caller = async |bad: u32| {
            for call in 0.. {
                ensure!(resident.call(if call == bad { 0 } else { 25 }).await? == 4);
            }
            Ok(())
        };
        for outcome in join_all((0..80).map(|task| caller(if task == 0 { 20 } else { u32::MAX }))).await {
            fails_with(outcome, "attempt to divide by zero")?;
        }
    }
    Ok(())
}

async fn whoever_uses_its_results_hears_of_it(device: Device, _: Rng) -> Result<()> {
    let stream = device.stream()?;
    let spoiled = async |layout: Layout| -> Result<Buffer<u32>> {
        let launch = device.launch(counts_then_fails(), 1, (device.zeros::<u32>(layout), true));
        Ok(launch.start(&Policy::single(&stream)).await?.0)
    };
    let (plain, grid) = (Layout::new(1, 2), LaunchConfig::for_num_elems(2));
    for layout in [plain, plain.mapped()] {
        // Every reader does, also of what has been made of it.
        let x = spoiled(layout).await?;
        let next = device.launch(scale_add(), grid, (1, &x, device.ones::<u32>(2)));
        let (_, _, y) = next.start(&Policy::single(&device.stream()?)).await?;
        for read in [&y, &x, &x] {
            panic_of(read.to_host_vec().await)?;
        }
        // Until its own stream has told of it.
        panic_of(stream.finish().await)?;
        ensure!(x.to_host_vec().await? == [1, 1] && stream.finish().await.is_ok());

        // Whoever writes it hears once.
        let mut x = spoiled(layout).await?;
        panic_of(x.write(&[5, 5]).await)?;
        x.write(&[6, 6]).await?;
        ensure!(x.to_host_vec().await? == [6, 6]);
    }
    let reader =
        device.resident(gpu_test_kernels::kept::rereads_first(), (), Serving::new().blocks(1)).await?;
    panic_of(reader.call(&spoiled(plain).await?).await)?;
    ensure!(reader.call(vec![3]).await? == [3, 1]);
    let state = (spoiled(plain).await?, device.zeros::<u32>(2).await?);
    panic_of(device.resident(gpu_test_kernels::errands::errands(), state, Serving::new()).await.map(drop))?;
    panic_of(stream.finish().await).map(drop)
}

/// A read fails exactly if a launch has panicked on its buffer, and no await has said so since.
async fn no_spoiled_buffer_is_read_however_operations_end(device: Device, mut rng: Rng) -> Result<()> {
    let streams = Policy::round_robin(&device, 3)?;
    let mut buffers = [device.zeros::<u32>(1).await?, device.zeros::<u32>(1).await?];
    device.launch(counts_then_fails(), 1, (device.zeros::<u32>(0), false)).await?;
    let (mut counts, mut are_spoiled) = ([0; 2], [false; 2]);
    for _ in 0..60 {
        let (index, fails) = (rng.usize(..2), rng.u32(..5) == 0);
        let (buffer, count, is_spoiled) = (&mut buffers[index], &mut counts[index], &mut are_spoiled[index]);
        let ending = rng.u32(..6);
        if ending >= 4 {
            match buffer.to_host_vec().await {
                Ok(found) => ensure!(!*is_spoiled && found == [*count], "it read {found:?}, and not {count}"),
                Err(error) => ensure!(*is_spoiled, "{error}"),
            }
            continue;
        }
        (*count, *is_spoiled) = (*count + 1, *is_spoiled || fails);
        let launch = device.launch(counts_then_fails(), 1, (buffer, fails)).map(drop);
        if ending == 0 {
            launch.start(&streams).await?;
            continue;
        }
        let mut launch = Box::pin(launch.into_future());
        let outcome = match futures_util::poll!(&mut launch) {
            std::task::Poll::Ready(outcome) => outcome,
            _ if ending == 1 => launch.await,
            _ if ending == 2 => continue,
            _ => {
                std::mem::forget(launch);
                continue;
            }
        };
        ensure!(outcome.is_err() == std::mem::take(is_spoiled), "{outcome:?}");
    }
    Ok(())
}

async fn a_graph_works_again(device: Device, _: Rng) -> Result<()> {
    let (mut x, grid) = (device.ones::<u32>(1).await?, LaunchConfig::for_num_elems(1));
    let launch = device.launch(mishaps::divides_by(), grid, (&x, device.zeros::<u32>(1)));
    let mut graph = launch.map(|(_, y)| y).capture().await?;
    for divisor in [0, 4, 0, 0, 5] {
        x.write(&[divisor]).await?;
        match graph.replay().await {
            outcome if divisor == 0 => _ = panic_of(outcome)?,
            outcome => ensure!(outcome.is_ok() && graph.value().to_host_vec().await? == [100 / divisor]),
        }
    }
    Ok(())
}

async fn a_block_that_cannot_drain_traps(device: Device, _: Rng) -> Result<()> {
    let other = CudaContext::new(0)?;
    let panic = panic_of(device.launch(cannot_drain(), 2, (device.zeros::<u32>(1),)).await)?;
    ensure!(panic.message == "beside a spin" && panic_of(device.ones::<u8>(1).await)? == panic);
    ensure!(other.synchronize().is_err(), "the spin has ended by itself");
    Ok(())
}

async fn it_traps_where_another_library_may_use_the_results(device: Device, _: Rng) -> Result<()> {
    let stream = device.stream()?;
    let (raw, policy) = (stream.cuda_stream().unwrap_or(0), Policy::single(&stream));
    let fail = || device.launch(counts_then_fails(), 1, (device.zeros::<u32>(1), true));
    // SAFETY: the stream is live.
    let wait = || unsafe { cudarc::driver::result::stream::synchronize(raw as _) };
    let panic = panic_of(fail().schedule(&policy).await)?;
    ensure!(wait().is_ok());
    fail().start(&policy).await?;
    ensure!(wait().is_err() && panic_of(stream.finish().await)? == panic);
    Ok(())
}

async fn a_shared_launch_is_not_blamed_for_one_that_uses_it(device: Device, _: Rng) -> Result<()> {
    let count = |fails| device.launch(counts_then_fails(), 1, (device.zeros::<u32>(1), fails)).first().arc();
    for _ in 0..20 {
        let shared = count(false).shared();
        fails_with(DeviceOp::from(shared.clone()).and_then(|_| count(true)).await, "as told")?;
        ensure!(shared.await?.to_host_vec().await? == [1]);
    }
    let shared = count(true).shared();
    fails_with(shared.clone().await, "as told")?;
    fails_with(shared.await, "as told")
}
