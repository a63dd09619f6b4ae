//! Kernels with a thread for each element, and float functions.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, LaunchConfig};
use gpu_test_kernels::custom::hypotenuses;
use gpu_test_kernels::plain::{FUNCTIONS, census, expected, functions, rough_functions, transpose, vecadd};
use gpu_tests::random;

use crate::harness::{fails_with, tests};

tests! {
    kernels_in_the_style_of_other_projects_run: 2,
    threads_know_their_row_and_column: 2,
    each_thread_of_three_axes_runs_once: 2,
    a_shape_that_no_gpu_runs_is_refused: 1,
    an_index_past_the_end_says_where: 1,
    float_functions_agree_with_std: 1,
    rough_functions_are_as_close_as_they_say: 1,
}

async fn kernels_in_the_style_of_other_projects_run(device: Device, mut rng: Rng) -> Result<()> {
    for len in [0, 1, 256, 1000] {
        let (x, y): (Vec<f32>, Vec<f32>) = (random(&mut rng, len), random(&mut rng, len));
        let (a, b, mut c) =
            (device.upload(len, &x).await?, device.upload(len, &y).await?, device.zeros(len).await?);
        let config = LaunchConfig::for_num_elems(len as u32);
        device.launch(vecadd(), config, (&a, &b, &mut c)).await?;
        ensure!(c.to_host_vec().await?.into_iter().eq(x.iter().zip(&y).map(|(x, y)| x + y)), "{len}");
        // SAFETY: the buffers are equally long, and the launch has one axis.
        device.launch(unsafe { hypotenuses() }, config, (&a, &b, &mut c)).await?;
        ensure!(
            c.to_host_vec()
                .await?
                .iter()
                .zip(x.iter().zip(y))
                .all(|(c, (x, y))| (c - x.hypot(y)).abs() < 1e-6)
        );
    }
    Ok(())
}

async fn threads_know_their_row_and_column(device: Device, mut rng: Rng) -> Result<()> {
    let tall = if device.is_simulated() { 100 } else { 600_000 };
    for (rows, columns) in [(1, 1), (37, 70), (tall, 3)] {
        let values: Vec<_> = (0..rows * columns).map(|_| rng.u8(..)).collect();
        let (from, mut to) =
            (device.upload((columns, rows), &values).await?, device.zeros((rows, columns)).await?);
        device
            .launch(transpose(), LaunchConfig::for_matrix(rows as u32, columns as u32), (&from, &mut to))
            .await?;
        let transposed = (0..rows * columns).map(|at| values[at % columns * rows + at / columns]);
        ensure!(to.to_host_vec().await?.into_iter().eq(transposed), "{rows} x {columns}");
    }
    Ok(())
}

async fn each_thread_of_three_axes_runs_once(device: Device, _: Rng) -> Result<()> {
    const THREADS: usize = 2 * 3 * 4 * 7 * 5 * 3;
    let (mut by_place, mut by_number) = (device.zeros(THREADS).await?, device.zeros(THREADS).await?);
    let (config, output) =
        (LaunchConfig { grid_dim: (2, 3, 4), block_dim: (7, 5, 3) }, device.capture_output());
    device.launch(census(), config, (&mut by_place, &mut by_number)).await?;
    ensure!(by_place.to_host_vec().await? == [1; THREADS] && by_number.to_host_vec().await? == [1; THREADS]);
    ensure!(output.try_iter().eq(["4 x 3 x 7"]));
    Ok(())
}

async fn a_shape_that_no_gpu_runs_is_refused(device: Device, _: Rng) -> Result<()> {
    let (a, mut c) = (device.zeros(1).await?, device.zeros(1).await?);
    for (grid_dim, block_dim, words) in [
        ((1, 0, 1), (1, 1, 1), "a grid has"),
        ((1, 65536, 1), (1, 1, 1), "a grid has"),
        ((1 << 20, 1 << 12, 1), (1, 1, 1), "a grid has"),
        ((1, 1, 1), (32, 33, 1), "a block has"),
        ((1, 1, 1), (1, 1, 65), "a block has"),
    ] {
        fails_with(
            device.launch(vecadd(), LaunchConfig { grid_dim, block_dim }, (&a, &a, &mut c)).await,
            words,
        )?;
    }
    Ok(())
}

async fn an_index_past_the_end_says_where(device: Device, _: Rng) -> Result<()> {
    let (a, mut c) = (device.zeros(300).await?, device.zeros(301).await?);
    let result = device.launch(vecadd(), LaunchConfig::for_num_elems(301), (&a, &a, &mut c)).await;
    fails_with(result.as_ref(), "kernels/src/plain.rs")?;
    fails_with(result, "in block 1, warp 1")
}

fn is_close(found: f64, expected: f64, tolerance: f64) -> bool {
    found == expected
        || (found.is_nan() && expected.is_nan())
        || (found - expected).abs() <= tolerance * expected.abs()
}

async fn float_functions_agree_with_std(device: Device, mut rng: Rng) -> Result<()> {
    let mut x = vec![0.0, 0.5, -0.5, 1.0, 2.5, -3.5, 0.49999997, 40.0, f32::INFINITY, f32::NAN];
    x.extend((0..200).map(|_| rng.f32() * 8.0 - 4.0));
    let shape = (FUNCTIONS.len(), x.len());
    let (mut single, mut double) = (device.zeros::<f32>(shape).await?, device.zeros::<f64>(shape).await?);
    let arguments = (&device.upload(x.len(), &x).await?, &mut single, &mut double);
    device.launch(functions(), LaunchConfig::for_matrix(shape.0 as u32, shape.1 as u32), arguments).await?;
    for (at, (single, double)) in
        single.to_host_vec().await?.into_iter().zip(double.to_host_vec().await?).enumerate()
    {
        let (function, x) = (at / x.len(), x[at % x.len()]);
        let expected = expected(function, x.into());
        let close = is_close(single.into(), expected, 1e-6) && is_close(double, expected, 1e-13);
        ensure!(close, "{} of {x} gives {single} and {double}, not {expected}", FUNCTIONS[function]);
    }
    Ok(())
}

async fn rough_functions_are_as_close_as_they_say(device: Device, mut rng: Rng) -> Result<()> {
    let x: Vec<_> = (0..200).map(|_| 0.1 + rng.f32() * 3.0).collect();
    let mut out = device.zeros::<f32>((7, 200)).await?;
    device
        .launch(
            rough_functions(),
            LaunchConfig::for_matrix(7, 200),
            (&device.upload(200, &x).await?, &mut out),
        )
        .await?;
    for (at, found) in out.to_host_vec().await?.into_iter().enumerate() {
        let x = f64::from(x[at % 200]);
        let exact = [x.exp2(), x.log2(), x.sin(), x.cos(), x.tanh(), x.recip(), x.sqrt().recip()][at / 200];
        let tolerance = 0.5f64.powi([22, 22, 20, 20, 11, 23, 22][at / 200] - 1) * exact.abs().max(1.0);
        ensure!((f64::from(found) - exact).abs() <= tolerance, "function {} of {x} gives {found}", at / 200);
    }
    Ok(())
}
