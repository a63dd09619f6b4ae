//! Buffers, and what the host does with them.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, Layout, Simulator};
use gpu_test_kernels::copies::copy_u32;

use crate::harness::{fails_with, tests};

tests! {
    values_come_back_in_every_layout: 1,
    a_buffer_can_have_any_number_of_windows: 1,
    wrong_shapes_are_errors: 1,
    too_much_memory_is_an_error_that_passes: 1,
}

async fn values_come_back_in_every_layout(device: Device, mut rng: Rng) -> Result<()> {
    // The last two need several chunks of staging, one of them within a row.
    for (rows, columns) in [(0, 5), (5, 0), (3, 7), (1201, 1001), (2, 1_200_001)] {
        let values: Vec<u32> = (0..rows * columns).map(|_| rng.u32(..)).collect();
        let dense = Layout::new(rows, columns);
        for layout in [dense, dense.padded(), dense.mapped(), dense.padded().mapped()] {
            let buffer = device.upload(layout, &values).await?;
            ensure!(buffer.to_host_vec().await? == values, "{layout:?}");
            let mut tail = vec![0; rows.saturating_sub(1) * columns];
            buffer.read(1, &mut tail).await?;
            ensure!(values.ends_with(&tail), "{layout:?}");
            let pieces = values.chunks(rng.usize(1..3 * columns + 2)).flat_map(|piece| [&[], piece]);
            ensure!(device.upload_pieces(layout, pieces).to_host_vec().await? == values, "{layout:?}");
        }
    }
    ensure!(device.zeros::<u32>((70, 9)).await?.to_host_vec().await? == [0; 630]);
    Ok(())
}

async fn wrong_shapes_are_errors(device: Device, _: Rng) -> Result<()> {
    let mut buffer = device.zeros::<u32>((4, 4)).await?;
    fails_with(device.upload((2, 3), [0u32; 5]).await, "5 values do not make a matrix of 2 x 3")?;
    fails_with(device.upload_pieces((2, 3), [[0u32; 2]; 2].iter()).await, "4 values do not make")?;
    for len in [1, 4, 7] {
        let endless = std::iter::repeat(vec![0u32; len]);
        fails_with(device.upload_pieces((2, 3), endless).await, "more values than a matrix of 2 x 3")?;
    }
    fails_with(device.zeros::<u32>((usize::MAX, 2)).await, "too large")?;
    fails_with(buffer.write(&[0; 6]).await, "not whole rows")?;
    fails_with(buffer.read(3, &mut [0; 8]).await, "not whole rows")?;
    fails_with(buffer.window(0..5, 0..1), "not inside a 4 x 4 buffer")?;
    let foreign = Device::simulate(Simulator::seeded(0))?.zeros::<u32>((4, 4)).await?;
    fails_with(device.launch(copy_u32(), 1, (&foreign, &mut buffer)).await, "passed to another")?;
    fails_with(device.launch(copy_u32(), 0, (device.zeros((4, 4)), &mut buffer)).await, "not [0, 1, 1]")
}

async fn too_much_memory_is_an_error_that_passes(device: Device, _: Rng) -> Result<()> {
    fails_with(device.zeros::<f32>((1 << 20, 1 << 20)).await, "out of GPU memory: 4398046511104 more bytes")?;
    ensure!(device.upload((1, 2), [1u32, 2]).await?.to_host_vec().await? == [1, 2]);
    Ok(())
}

/// Past the first 1024 their tensor maps are not kept.
async fn a_buffer_can_have_any_number_of_windows(device: Device, _: Rng) -> Result<()> {
    let (from, mut small) = (device.arange::<u32>((1030, 200)).await?, device.zeros((1, 4)).await?);
    for row in 0..1030 {
        device.launch(copy_u32(), 1, (from.window(row..row + 1, 0..4)?, &mut small)).await?;
    }
    let copy = device.launch(copy_u32(), 2, (from.window(3..153, 4..175)?, device.zeros((150, 171))));
    let expected = (3..153).flat_map(|row| (4..175).map(move |column| row * 200 + column));
    ensure!(copy.map(|(_, to)| to).to_host_vec().await?.into_iter().eq(expected));
    Ok(())
}
