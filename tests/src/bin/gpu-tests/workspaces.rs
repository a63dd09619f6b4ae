//! Memory that operations use one after another.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, TensorView};
use gpu_models::ops::{self, Gemm};

use crate::harness::{fails_with, tests};

tests! {
    only_one_that_was_dropped_is_used_again: 1,
    a_graph_keeps_the_one_that_it_captured: 1,
}

async fn only_one_that_was_dropped_is_used_again(device: Device, _: Rng) -> Result<()> {
    let (first, second) = (device.workspace::<f32>(1000).await?, device.workspace::<f32>(1000).await?);
    let address = first.address();
    ensure!(second.address() != address);
    drop(first);
    let smaller = device.workspace::<f32>(10).await?;
    ensure!(smaller.address() == address);
    fails_with(TensorView::strided(&smaller, &[2, 10], &[10, 1]), "inside its buffer")
}

async fn a_graph_keeps_the_one_that_it_captured(device: Device, _: Rng) -> Result<()> {
    let (ones, mut captured) = (device.ones::<f32>((8, 8)).await?, device.workspace((8, 8)).await?);
    let address = captured.address();
    let mut graph = ops::gemm(&device, &ones, &ones, &mut captured, Gemm::new())?.capture().await?;
    drop(captured);
    ensure!(device.workspace::<f32>((8, 8)).await?.address() != address);
    Ok(graph.replay().await?)
}
