//! Tiles through pipes, in both directions.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::{Element, Kernel, Matrix, Output, bf16};
use gpu_host::Device;
use gpu_test_kernels::copies::{abandon_copies, copy_bf16, copy_u32, double_in_place, double_suspending};

use crate::harness::tests;

tests! {
    any_window_is_copied_and_canaries_survive: 6,
    a_pipeline_of_any_length_ends_in_both_forms: 12,
    a_block_outlasts_the_copies_that_it_abandons: 24,
}

async fn any_window_is_copied_and_canaries_survive(device: Device, mut rng: Rng) -> Result<()> {
    windows(&device, &mut rng, copy_bf16(), |bits| bf16::from_bits(bits as u16 & 0x3fff)).await?;
    windows(&device, &mut rng, copy_u32(), |bits| bits).await
}

async fn windows<T: Element + PartialEq>(
    device: &Device,
    rng: &mut Rng,
    kernel: Kernel<(Matrix<T>, Output<T>)>,
    value: fn(u32) -> T,
) -> Result<()> {
    const HEIGHT: usize = 140;
    // Aligned rows that end inside a 16-byte unit are where TMA would overrun.
    for (stride, left, columns) in
        [(264, 8, 250), (264, 0, 252), (264, 16, 1), (264, 3, 128), (261, 0, 256), (8, 0, 7)]
    {
        let (top, rows) = (rng.usize(..9), rng.usize(1..130));
        let [source, mut expected] =
            [(); 2].map(|()| (0..HEIGHT * stride).map(|_| value(rng.u32(..))).collect::<Vec<_>>());
        let (from, mut to) = (
            device.upload((HEIGHT, stride), &source).await?,
            device.upload((HEIGHT, stride), &expected).await?,
        );
        let (down, across) = (top..top + rows, left..left + columns);
        let windows = (from.window(down.clone(), across.clone())?, to.window_mut(down.clone(), across)?);
        device.launch(kernel, 3, windows).await?;
        for start in down.map(|row| row * stride + left) {
            expected[start..start + columns].copy_from_slice(&source[start..start + columns]);
        }
        ensure!(
            to.to_host_vec().await? == expected,
            "{rows} x {columns} at ({top}, {left}), stride {stride}"
        );
    }
    Ok(())
}

async fn a_pipeline_of_any_length_ends_in_both_forms(device: Device, mut rng: Rng) -> Result<()> {
    for kernel in [double_in_place(), double_suspending()] {
        for tiles in 0..=7 {
            let x = gpu_tests::random::<f32>(&mut rng, tiles * 64 * 60);
            let (input, mut output) =
                (device.upload((tiles * 64, 60), &x).await?, device.zeros((tiles * 64, 60)).await?);
            device.launch(kernel, 1, (&input, &mut output)).await?;
            ensure!(
                output.to_host_vec().await?.into_iter().eq(x.iter().map(|x| 2.0 * x + 1.0)),
                "{tiles} tiles"
            );
        }
    }
    Ok(())
}

/// The simulator fails a block that ends with a copy in flight.
async fn a_block_outlasts_the_copies_that_it_abandons(device: Device, _: Rng) -> Result<()> {
    Ok(device.launch(abandon_copies(), 3 * device.processors(), (device.zeros((192, 64)),)).map(drop).await?)
}
