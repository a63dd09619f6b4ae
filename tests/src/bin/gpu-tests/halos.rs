//! Tiles with the elements around them.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::{Float, Kernel, Matrix, Output, f16};
use gpu_host::{Device, Layout};
use gpu_test_kernels::halos::shifts;

use crate::harness::tests;

tests! {
    a_window_has_its_neighbours_and_zeros_outside: 2,
}

async fn a_window_has_its_neighbours_and_zeros_outside(device: Device, mut rng: Rng) -> Result<()> {
    check(&device, &mut rng, shifts::<f32, 9>(), 4, |value| value).await?;
    check(&device, &mut rng, shifts::<f16, 7>(), 3, f16::from_f32).await
}

async fn check<T: Float>(
    device: &Device,
    rng: &mut Rng,
    kernel: Kernel<(Matrix<T>, [u32; 2], Output<f32>)>,
    reach: u32,
    round: fn(f32) -> T,
) -> Result<()> {
    // Rows start at multiples of 16 bytes and end at one, then do neither, and then only start so.
    for (rows, columns, is_padded) in [(128, 72, false), (67, 129, false), (65, 67, true), (1, 1, false)] {
        let layout = Layout::new(rows, columns);
        let layout = if is_padded { layout.padded() } else { layout };
        let x: Vec<_> = (0..rows * columns).map(|_| f32::from(rng.u16(1..2048))).collect();
        let input = device.upload(layout, Vec::from_iter(x.iter().copied().map(round))).await?;
        for place in [[0, 0], [2 * reach; 2], [(); 2].map(|()| rng.u32(..=2 * reach))] {
            let mut y = device.ones::<f32>((rows, columns)).await?;
            device.launch(kernel, 2, (&input, place, &mut y)).await?;
            let shift = |at: usize, by: u32, end| {
                (at + by as usize).checked_sub(reach as usize).filter(|&at| at < end)
            };
            for (at, found) in y.to_host_vec().await?.into_iter().enumerate() {
                let source = shift(at / columns, place[0], rows).zip(shift(at % columns, place[1], columns));
                let expected = source.map_or(0.0, |(row, column)| x[row * columns + column]);
                ensure!(
                    found == expected,
                    "{place:?} of window {at} in {rows} x {columns} is {found}, not {expected}"
                );
            }
        }
    }
    Ok(())
}
