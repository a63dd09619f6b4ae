//! Beside other libraries: their memory, their work on our streams, and their calls that wait for every kernel.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, CudaSlice, result, sys};
use fastrand::Rng;
use gpu_host::{Device, LaunchConfig, Layout, Policy, Serving};
use gpu_test_kernels::errands::{Errand, errands, scales};
use gpu_test_kernels::ops::scale_add;
use gpu_test_kernels::plain::transpose;
use gpu_test_kernels::resident::echo;

use crate::gate::Gate;
use crate::harness::{fails_with, forever, tests};

tests! {
    a_raw_pointer_is_lent_and_handed_back: 2,
    a_cudarc_slice_is_used_with_no_copy: 0,
    foreign_work_takes_its_place_among_streams: 0,
    our_frees_and_loads_end_under_traffic: 2 alone,
    foreign_frees_and_loads_end_under_traffic: 0 alone,
    a_foreign_free_ends_while_a_stream_is_unread: 0 alone,
    any_ordinal_opens_or_says_why_not: 0,
}

const LEN: usize = 1000;

fn grid() -> LaunchConfig {
    LaunchConfig::for_num_elems(LEN as u32)
}

async fn a_raw_pointer_is_lent_and_handed_back(device: Device, _: Rng) -> Result<()> {
    let owner = device.arange::<u16>(100).await?;
    // SAFETY: `owner` outlasts the loan, and is not used during it.
    let mut lent = unsafe { device.borrow_raw::<u16>(owner.address() + 20, 3) }.await?;
    let resident = device.resident(scales(), (device.zeros::<u64>(1).await?,), forever().blocks(1)).await?;
    ensure!(resident.call((&lent, 2)).await? == [20, 22, 24]);
    lent.write(&[7; 3]).await?;
    fails_with(lent.hand_back::<u8>().await, "was not made of a `u8`")?;
    // The kernel could still read it, so it leaves for this.
    lent.hand_back::<()>().await?;
    ensure!(lent.is_empty() && owner.to_host_vec().await?[9..14] == [9, 7, 7, 7, 13]);
    ensure!(resident.call((vec![1], 2)).await? == [2] && resident.statistics().relaunches == 1);

    // SAFETY: as above, and the second is refused.
    let mut lent = unsafe {
        fails_with(device.borrow_raw::<u32>(owner.address() + 2, 1).await, "not the address of an element")?;
        device.borrow_raw::<u16>(owner.address(), 1).await?
    };
    let graph = device.with_context(|context| context.writes(&mut lent)).capture().await?;
    fails_with(lent.hand_back::<()>().await, "a graph still uses")?;
    drop(graph);
    Ok(lent.hand_back().await?)
}

async fn a_cudarc_slice_is_used_with_no_copy(device: Device, _: Rng) -> Result<()> {
    let stream = CudaContext::new(0)?.new_stream()?;
    let slice = stream.clone_htod(&[3u32; LEN])?;
    let address = cudarc::driver::DevicePtr::device_ptr(&slice, &stream).0;
    let (_, _, mut y) =
        device.launch(scale_add(), grid(), (5, device.ones::<u32>(LEN), device.adopt_cudarc(slice))).await?;
    ensure!(y.address() == address);
    let slice: CudaSlice<u32> = y.hand_back().await?;
    ensure!(stream.clone_dtoh(&slice)? == [16; LEN]);

    // One that is dropped with its kernel still queued is freed after that.
    let (gate, mut copy) = (Gate::new(&device).await?, device.zeros(LEN).await?);
    gate.copy(&device.adopt_cudarc(slice).await?, &mut copy)
        .start(&Policy::single(&device.stream()?))
        .await?;
    let _canary = stream.clone_htod(&[0u32; LEN])?;
    ensure!(gate.holds(copy.to_host_vec()).await?? == [16; LEN]);

    let on_host = [0u32; 4];
    // SAFETY: it is refused.
    let lent = unsafe { device.borrow_raw::<u32>(on_host.as_ptr() as u64, 4) };
    fails_with(lent.await, "not an address in a GPU's memory")?;
    let simulated = Device::simulate(gpu_host::Simulator::seeded(0))?;
    fails_with(
        simulated.adopt_cudarc(stream.alloc_zeros::<u8>(1)?).await,
        "not in the primary context of sim",
    )
}

async fn foreign_work_takes_its_place_among_streams(device: Device, _: Rng) -> Result<()> {
    let (gate, x) = (Gate::new(&device).await?, device.full(LEN, 7).await?);
    let (mut y, mut z) = (device.zeros(LEN).await?, device.zeros::<u32>(LEN).await?);
    let mut graph = device.with_context(|context| copy(context, &x, &mut z)).capture().await?;
    graph.replay().await?;
    ensure!(z.to_host_vec().await? == [7; LEN]);

    z.write(&[0; LEN]).await?;
    gate.copy(&x, &mut y).start(&Policy::single(&device.stream()?)).await?;
    device
        .with_context(|context| copy(context, &y, &mut z))
        .start(&Policy::single(&device.stream()?))
        .await?;
    ensure!(gate.holds(z.to_host_vec()).await?? == [7; LEN]);
    Ok(())
}

fn copy(
    context: &mut gpu_host::Context,
    from: &gpu_host::Buffer<u32>,
    to: &mut gpu_host::Buffer<u32>,
) -> gpu_host::Result<()> {
    let (from, to, stream) = (context.reads(from)?, context.writes(to)?, context.stream().cuda_stream());
    // SAFETY: both buffers are that long, and have been named.
    let copied =
        unsafe { result::memcpy_dtod_async(to, from, LEN * 4, stream.unwrap_or(0) as sys::CUstream) };
    copied.map_err(|error| gpu_host::Error::Invalid(error.to_string()))
}

/// Runs `work` while two resident kernels are called without a break. Their stays overlap.
async fn under_traffic(
    device: &Device,
    serving: Serving,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let (stop, mut callers) = (Arc::new(AtomicBool::new(false)), tokio::task::JoinSet::new());
    for _ in 0..2 {
        let (resident, stop) = (device.resident(echo(), (1u64,), serving.blocks(1)).await?, stop.clone());
        resident.call(0).await?;
        callers.spawn(async move {
            for value in (0..).take_while(|_| !stop.load(Relaxed)) {
                ensure!(resident.call(value).await?.value == value + 1);
            }
            Ok(())
        });
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
    let ended = tokio::time::timeout(Duration::from_secs(60), work).await;
    stop.store(true, Relaxed);
    ended.context("it waits for a resident kernel")??;
    callers.join_all().await.into_iter().collect()
}

async fn our_frees_and_loads_end_under_traffic(device: Device, _: Rng) -> Result<()> {
    let work = async {
        let (from, grid) = (device.arange::<u8>((1, 2)), LaunchConfig::for_matrix(2, 1));
        let mut graph =
            device.launch(transpose(), grid, (from, device.zeros::<u8>((2, 1)))).capture().await?;
        graph.replay().await?;
        ensure!(graph.value().1.to_host_vec().await? == [0, 1]);
        drop(graph);
        for layout in [Layout::new(5000, 1000), Layout::new(5000, 1000).mapped()] {
            drop(device.zeros::<u32>(layout).await?);
            device.release_unused_memory()?;
        }
        // More streams than the driver has channels.
        let policy = Policy::round_robin(&device, 20)?;
        for _ in 0..40 {
            let launch = device.launch(
                scale_add(),
                self::grid(),
                (2, device.ones::<u32>(LEN), device.ones::<u32>(LEN)),
            );
            ensure!(launch.map(|(_, _, y)| y).to_host_vec().schedule(&policy).await? == [3; LEN]);
        }
        Ok(())
    };
    under_traffic(&device, forever(), work).await
}

async fn foreign_frees_and_loads_end_under_traffic(device: Device, _: Rng) -> Result<()> {
    const EMPTY: &std::ffi::CStr =
        c".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }";
    let foreign = || {
        let stream = CudaContext::new(0)?.new_stream()?;
        for _ in 0..3 {
            // SAFETY: each handle is used as it was made, and then freed once.
            unsafe {
                result::free_sync(result::malloc_sync(64 << 20)?)?;
                result::free_host(result::malloc_host(1 << 20, 0)?)?;
                let module = result::module::load_data(EMPTY.as_ptr().cast())?;
                let function = result::module::get_function(module, c"empty".into())?;
                result::launch_kernel(function, (1, 1, 1), (1, 1, 1), 0, stream.cu_stream(), &mut [])?;
                stream.context().synchronize()?;
                result::module::unload(module)?;
            }
        }
        Ok(())
    };
    let serving = forever().longest_stay(Duration::from_millis(100));
    under_traffic(&device, serving, async { tokio::task::spawn_blocking(foreign).await? }).await
}

async fn a_foreign_free_ends_while_a_stream_is_unread(device: Device, _: Rng) -> Result<()> {
    let state = (device.ones::<u32>(1).await?, device.zeros::<u32>(2).await?);
    let resident =
        device.resident(errands(), state, forever().longest_stay(Duration::from_millis(200))).await?;
    let mut items = resident.stream(Errand::Count { to: 100, answers: false });
    ensure!(items.next().await.transpose()? == Some(0));
    let free = || {
        CudaContext::new(0)?.bind_to_thread()?;
        // SAFETY: it is freed once, and never used.
        unsafe { result::free_sync(result::malloc_sync(64 << 20)?) }
    };
    tokio::task::spawn_blocking(free).await??;
    for expected in 1..100 {
        ensure!(items.next().await.transpose()? == Some(expected));
    }
    Ok(())
}

async fn any_ordinal_opens_or_says_why_not(device: Device, _: Rng) -> Result<()> {
    let all = Device::gpus()?;
    for gpu in &all {
        ensure!(gpu.ones::<u8>(1).to_host_vec().await? == [1]);
    }
    // The first is the same device, so it takes that one's buffers.
    all[0]
        .launch(scale_add(), grid(), (1, device.ones::<u32>(LEN).await?, device.ones::<u32>(LEN).await?))
        .await?;
    fails_with(Device::gpu(all.len() as u32), &format!("there is no GPU {}", all.len()))
}
