//! MatVec, bias and activation against a float64 reference.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::{bf16, f16};
use gpu_host::Device;
use gpu_models::{Activation, Number, ops};
use gpu_tests::{random, relative_error, widen};

use crate::gemm::tolerance;
use crate::harness::tests;

tests! {
    matvec_of_any_shape: 2,
    bias_and_relu_of_any_shape: 2,
    relu_keeps_nan: 1,
}

fn shapes(rng: &mut Rng) -> Vec<(usize, usize)> {
    let fixed = [(0, 5), (5, 0), (1, 1), (64, 64), (250, 511), (700, 1024)];
    fixed.into_iter().chain((0..4).map(|_| (rng.usize(1..400), rng.usize(1..400)))).collect()
}

async fn matvec_of_any_shape(device: Device, mut rng: Rng) -> Result<()> {
    async fn check<T: Number>(device: &Device, rng: &mut Rng, (rows, columns): (usize, usize)) -> Result<()> {
        let (a, x) = (random::<T>(rng, rows * columns), random::<T>(rng, columns));
        let (on_a, on_x) =
            (device.upload((rows, columns), &a).await?, device.upload((1, columns), &x).await?);
        let mut y = device.upload((rows, 1), vec![T::round(f32::NAN); rows]).await?;
        ops::matvec(device, &on_a, &on_x, &mut y)?.await?;
        let (a, x) = (widen(&a), widen(&x));
        let expected: Vec<f64> =
            (0..rows).map(|row| a[row * columns..].iter().zip(&x).map(|(a, x)| a * x).sum()).collect();
        let error = relative_error(&y.to_host_vec().await?, &expected);
        ensure!(error <= tolerance::<T>(), "{rows} x {columns}: the error is {error:e}");
        Ok(())
    }
    for shape in shapes(&mut rng) {
        check::<bf16>(&device, &mut rng, shape).await?;
        check::<f16>(&device, &mut rng, shape).await?;
        check::<f32>(&device, &mut rng, shape).await?;
    }
    Ok(())
}

async fn bias_and_relu_of_any_shape(device: Device, mut rng: Rng) -> Result<()> {
    async fn check<T: Number>(
        device: &Device,
        rng: &mut Rng,
        shape @ (rows, columns): (usize, usize),
    ) -> Result<()> {
        let (activation, bias_rows) =
            (if rng.bool() { Activation::Relu } else { Activation::None }, rng.usize(0..2));
        let (x, bias) = (random::<T>(rng, rows * columns), random::<f32>(rng, bias_rows * columns));
        let (on_x, on_bias) =
            (device.upload(shape, &x).await?, device.upload((bias_rows, columns), &bias).await?);
        let mut y = device.upload(shape, vec![T::round(f32::NAN); x.len()]).await?;
        ops::bias_activation(device, &on_x, &on_bias, activation, &mut y)?.await?;
        let expected = x.iter().enumerate().map(|(index, &x)| {
            let sum = x.into() + bias.get(index % columns).unwrap_or(&0.0);
            T::round(if activation == Activation::Relu { sum.max(0.0) } else { sum }).into()
        });
        ensure!(
            y.to_host_vec().await?.into_iter().map(T::into).eq(expected),
            "{rows} x {columns}, {activation:?}"
        );
        Ok(())
    }
    for shape in shapes(&mut rng) {
        check::<bf16>(&device, &mut rng, shape).await?;
        check::<f16>(&device, &mut rng, shape).await?;
        check::<f32>(&device, &mut rng, shape).await?;
    }
    Ok(())
}

async fn relu_keeps_nan(device: Device, _: Rng) -> Result<()> {
    let x = device.upload((1, 4), [f32::NAN, f32::NEG_INFINITY, f32::INFINITY, -1.0]).await?;
    let (none, mut y) = (device.zeros((0, 4)).await?, device.zeros((1, 4)).await?);
    ops::bias_activation(&device, &x, &none, Activation::Relu, &mut y)?.await?;
    let y = y.to_host_vec().await?;
    ensure!(y[0].is_nan() && y[1..] == [0.0, f32::INFINITY, 0.0], "{y:?}");
    Ok(())
}
