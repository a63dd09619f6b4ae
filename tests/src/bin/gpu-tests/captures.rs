//! Another library captures graphs on its own thread, in the mode that forbids the most.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, DevicePtr, sys};
use fastrand::Rng;
use gpu_host::{Device, LaunchConfig, Serving};
use gpu_test_kernels::errands::scales;
use gpu_test_kernels::ops::scale_add;

use crate::harness::{fails_with, measured, tests};

tests! {
    a_thousand_replay_rightly_beside_traffic: 0 alone,
    memory_of_a_stream_in_capture_is_refused: 0 alone,
}

const GLOBAL: sys::CUstreamCaptureMode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
const FLAGS: sys::CUgraphInstantiate_flags =
    sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;

/// Each sets some words to its own number. It stays open for long enough that our threads meet it.
fn capture_and_replay(count: u32) -> Result<()> {
    let stream = CudaContext::new(0)?.new_stream()?;
    let words = stream.alloc_zeros::<u32>(64)?;
    let address = words.device_ptr(&stream).0;
    for number in 1..=count {
        stream.begin_capture(GLOBAL)?;
        // SAFETY: these are the slice's own words, and its stream.
        unsafe { sys::cuMemsetD32Async(address, number, 64, stream.cu_stream()) }.result()?;
        std::thread::sleep(Duration::from_millis(2));
        let graph = stream.end_capture(FLAGS).with_context(|| format!("capture {number}"))?;
        graph.context("it captured nothing")?.launch()?;
        ensure!(stream.clone_dtoh(&words)? == [number; 64]);
    }
    Ok(())
}

async fn a_thousand_replay_rightly_beside_traffic(device: Device, _: Rng) -> Result<()> {
    let capturer = std::thread::spawn(|| capture_and_replay(1000));
    let serving = Serving::new().blocks(8);
    let resident = Arc::new(device.resident(scales(), (device.zeros::<u64>(1).await?,), serving).await?);
    let (is_over, mut callers) = (Arc::new(AtomicBool::new(false)), tokio::task::JoinSet::new());
    for factor in 1..=8 {
        let (resident, is_over) = (resident.clone(), is_over.clone());
        callers.spawn(async move {
            let mut calls = 0u64;
            while !is_over.load(Relaxed) {
                ensure!(
                    resident.call((vec![calls as u16], factor)).await? == [u64::from(calls as u16) * factor]
                );
                calls += 1;
            }
            Ok(calls)
        });
    }
    // Meanwhile, every other kind of call that we make.
    let mut rounds = 0;
    while !capturer.is_finished() {
        let (len, grid) = (1000 + rounds, LaunchConfig::for_num_elems(1000 + rounds as u32));
        let launch = device.launch(scale_add(), grid, (2, device.ones::<u32>(len), device.ones::<u32>(len)));
        let graph = launch.map(|(_, _, y)| y).capture().await?;
        ensure!(graph.value().to_host_vec().await? == vec![3; len]);
        drop((graph, device.stream()?));
        device.release_unused_memory()?;
        rounds += 1;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    is_over.store(true, Relaxed);
    capturer.join().ok().context("the capturer panicked")??;
    let calls = callers.join_all().await.into_iter().sum::<Result<u64>>()?;
    let relaunches = resident.statistics().relaunches;
    ensure!(relaunches > 100 && rounds > 10, "there was little traffic");
    measured(format_args!("1000 captures beside {calls} requests and {relaunches} relaunches"));
    Ok(())
}

async fn memory_of_a_stream_in_capture_is_refused(device: Device, _: Rng) -> Result<()> {
    let context = CudaContext::new(0)?;
    let (owner, mut blocking) = (device.ones::<u32>(1).await?, std::ptr::null_mut());
    context.bind_to_thread()?;
    // SAFETY: the stream is ours, and `owner` outlasts the loan. The default stream would have to wait for that stream.
    unsafe {
        sys::cuStreamCreate(&mut blocking, 0).result()?;
        sys::cuStreamBeginCapture_v2(blocking, GLOBAL).result()?;
        fails_with(device.borrow_raw::<u32>(owner.address(), 1).sync(), "is being captured")?;
        sys::cuStreamEndCapture(blocking, &mut std::ptr::null_mut()).result()?;
        ensure!(device.borrow_raw::<u32>(owner.address(), 1).to_host_vec().await? == [1]);
    }
    Ok(())
}
