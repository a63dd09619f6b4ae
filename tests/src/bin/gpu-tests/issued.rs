//! Operations on another library's stream.

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, sys};
use fastrand::Rng;
use gpu_executor::bf16;
use gpu_host::{AnyArgument, Device, LaunchConfig, Signature, TensorView};
use gpu_models::{Activation, Array, Linear, Model, Network};
use gpu_test_kernels::ops::scale_add;

use crate::harness::{fails_with, tests};

tests! {
    a_view_is_used_where_it_lies: 1,
    a_strided_tensor_lies_inside_and_has_distinct_elements: 1,
    arguments_that_are_typed_at_run_time_are_checked: 1,
    a_network_with_its_workspace_is_captured: 0 alone,
    what_needs_the_host_is_refused: 0,
}

async fn a_view_is_used_where_it_lies(device: Device, _: Rng) -> Result<()> {
    let whole = device.arange::<u32>(8).await?;
    // SAFETY: both lie in `whole`, which is read only after the stream has been waited for.
    unsafe {
        let view = |first: u64| device.view::<u32>(whole.address() + first * 4, (1, 3), 3, ());
        device
            .issue(0, device.launch(scale_add(), LaunchConfig::for_num_elems(3), (10, view(1)?, view(4)?)))?;
        fails_with(device.view::<u32>(whole.address(), (2, 3), 2, ()), "cannot start 2 apart")?;
        fails_with(device.view::<u32>(whole.address() + 1, (1, 1), 1, ()), "not the address of an element")?;
    }
    // SAFETY: zero is the default stream.
    let values = unsafe { device.follow(0) }.and_then(|()| whole.to_host_vec()).await?;
    ensure!(values == [0, 1, 2, 3, 41, 52, 63, 7], "{values:?}");
    Ok(())
}

async fn a_strided_tensor_lies_inside_and_has_distinct_elements(device: Device, _: Rng) -> Result<()> {
    let buffer = device.zeros::<f32>(24).await?;
    ensure!(TensorView::strided(&buffer, &[3, 2, 4], &[4, 12, 1])?.shape() == [3, 2, 4]);
    for strides in [[4, 13, 1], [4, 8, 1], [0, 4, 1], [1, 3, 6], [usize::MAX, usize::MAX, 1]] {
        fails_with(TensorView::strided(&buffer, &[3, 2, 4], &strides).map(drop), "distinct and inside")?;
    }
    Ok(())
}

async fn arguments_that_are_typed_at_run_time_are_checked(_: Device, _: Rng) -> Result<()> {
    // SAFETY: both have words.
    let signature = unsafe { Signature::<(u32, Activation)>::new() };
    let check = |arguments| signature.check(arguments).map(drop);
    check(vec![AnyArgument::new::<u32>(1u32), AnyArgument::choice(6)])?;
    for wrong in [
        vec![AnyArgument::new::<u32>(1u32)],
        vec![AnyArgument::new::<f32>(1f32), AnyArgument::choice(0)],
        vec![AnyArgument::choice(0), AnyArgument::choice(0)],
        vec![AnyArgument::new::<u32>(1u32), AnyArgument::choice(7)],
    ] {
        fails_with(check(wrong), "do not make a")?;
    }
    Ok(())
}

/// Its weights are in a list, and have tensor maps in memory. Those of its input and output are parameters.
async fn a_network_with_its_workspace_is_captured(device: Device, mut rng: Rng) -> Result<()> {
    let mut layer = || {
        let weight = Array::from_fn(256, 256, |_, _| (rng.f32() - 0.5) / 8.0);
        Linear { name: String::new(), weight, bias: None, activation: Activation::Relu }
    };
    let network = Network::<bf16>::upload(&device, &Model::new(vec![layer(), layer()])?).await?;
    let stream = CudaContext::new(0)?.new_stream()?;
    for rows in [1, 300] {
        let x = device.randn::<bf16>((rows, 256), 1).await?;
        let [mut found, mut expected] =
            [device.zeros::<f32>((rows, 256)).await?, device.zeros((rows, 256)).await?];
        network.forward(&x, &mut expected)?.await?;
        let before = device.memory_in_use();

        stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
        // SAFETY: the buffers outlast the graph, and are not used until its replays have ended.
        unsafe { device.issue(stream.cu_stream() as usize, network.forward(&x, &mut found)?) }?;
        let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        let graph = stream.end_capture(flags)?.context("it captured nothing")?;
        ensure!(device.memory_in_use() < before + (1 << 17), "it has kept the graph's workspace");
        (0..3).try_for_each(|_| graph.launch())?;
        stream.synchronize()?;
        ensure!(found.to_host_vec().await? == expected.to_host_vec().await?);
    }
    Ok(())
}

async fn what_needs_the_host_is_refused(device: Device, _: Rng) -> Result<()> {
    let buffer = device.zeros::<u32>(1).await?;
    // SAFETY: none of them gives the stream anything.
    unsafe {
        fails_with(device.issue(0, device.upload(1, [1u32])), "nothing in host memory")?;
        fails_with(device.issue(0, buffer.to_host_vec()), "another library's stream")?;
        fails_with(device.issue(0, device.with_context(|_| Ok(()))), "needs a stream of ours")
    }
}
