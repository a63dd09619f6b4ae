//! Stages and MMAs of every type, and of heights and widths that fill no box.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use gpu_executor::{Element, F8E4M3, F8E5M2, Kernel, Matrix, Output, bf16, f16};
use gpu_host::{AutoGrid, Device};
use gpu_test_kernels::products::{copy_bytes, paged, product};

use crate::harness::tests;

tests! {
    every_type_from_any_origin: 2,
    every_byte_is_multiplied_as_its_number: 1,
    pages_fill_a_stage_in_parts: 4,
    a_stage_of_bytes_is_stored_at_any_width: 1,
}

type Product<T, Y> = Kernel<(Matrix<T>, Matrix<T>, Output<Y>, u32, u32)>;

/// The values are small whole numbers, so every sum is exact. `narrow` gives what an output keeps of one.
async fn check<T: Element, Y: Element + PartialEq>(
    (device, rng): (&Device, &mut Rng),
    kernel: Product<T, Y>,
    of: impl Fn(f32) -> T,
    narrow: impl Fn(f32) -> Y,
) -> Result<()> {
    // Aligned, then from an origin that TMA cannot start at, and then with rows that it cannot address.
    for ([top, left], [m, n, k]) in
        [([3, 16], [70, 152, 304]), ([5, 3], [66, 48, 144]), ([0, 0], [9, 141, 131])]
    {
        let [a, b] =
            [m, n].map(|rows| Vec::from_iter((0..(top + rows) * k).map(|_| f32::from(rng.i8(-3..4)))));
        let upload = |values: &[f32]| {
            device.upload((values.len() / k, k), Vec::from_iter(values.iter().map(|&value| of(value))))
        };
        let (width, canary) = (n + 16, narrow(7.0));
        let mut y = device.full((m + 1, width), canary).await?;
        device
            .launch(
                kernel,
                AutoGrid,
                (upload(&a), upload(&b), y.window_mut(0..m, 0..n)?, top as u32, left as u32),
            )
            .await?;
        let expected = |row: usize, column: usize| match row < m && column < n {
            true => narrow((left..k).map(|at| a[(top + row) * k + at] * b[(top + column) * k + at]).sum()),
            false => canary,
        };
        let wrong = y
            .to_host_vec()
            .await?
            .into_iter()
            .zip(0..)
            .position(|(found, at)| found != expected(at / width, at % width));
        ensure!(wrong.is_none(), "`{}` at {m} x {n} x {k} is wrong at {wrong:?}", kernel.name());
    }
    Ok(())
}

async fn every_type_from_any_origin(device: Device, mut rng: Rng) -> Result<()> {
    let (device, rng) = (&device, &mut rng);
    check((device, rng), product::<bf16, bf16, 8, 64>(), bf16::from_f32, bf16::from_f32).await?;
    check((device, rng), product::<bf16, bf16, 72, 64>(), bf16::from_f32, bf16::from_f32).await?;
    check((device, rng), product::<f16, F8E4M3, 24, 64>(), f16::from_f32, F8E4M3::from_f32).await?;
    check((device, rng), product::<f32, f32, 40, 32>(), f32::from, f32::from).await?;
    check((device, rng), product::<F8E4M3, f32, 136, 128>(), F8E4M3::from_f32, f32::from).await?;
    check((device, rng), product::<F8E5M2, f32, 16, 128>(), F8E5M2::from_f32, f32::from).await?;
    check((device, rng), product::<i8, i32, 48, 256>(), |value| value as i8, |sum| sum as i32).await
}

/// Subnormal numbers, infinities and NaN too: each is multiplied by 1, as the first operand and as the second.
async fn every_byte_is_multiplied_as_its_number(device: Device, _: Rng) -> Result<()> {
    async fn check<T: Element>(
        device: &Device,
        kernel: Product<T, f32>,
        one: T,
        value: impl Fn(T) -> f32,
    ) -> Result<()> {
        let bytes = Vec::from_iter((0..256).map(T::from_word));
        let (all, one) =
            (device.upload((256, 1), &bytes).await?, device.upload((1, 1), [one].to_vec()).await?);
        for (a, b) in [(&all, &one), (&one, &all)] {
            let y =
                device.launch(kernel, AutoGrid, (a, b, device.zeros((a.rows(), b.rows())), 0, 0)).await?.2;
            let differs =
                |(found, &byte): (f32, &T)| found != value(byte) && !(found.is_nan() && value(byte).is_nan());
            let wrong = y.to_host_vec().await?.into_iter().zip(&bytes).position(differs);
            ensure!(wrong.is_none(), "`{}` is wrong for the byte {wrong:?}", kernel.name());
        }
        Ok(())
    }
    check(&device, product::<F8E4M3, f32, 136, 128>(), F8E4M3::ONE, |byte| byte.to_f32())
        .await
        .context("e4m3")?;
    check(&device, product::<F8E5M2, f32, 16, 128>(), F8E5M2::from_f32(1.0), |byte| byte.to_f32())
        .await
        .context("e5m2")
}

/// One page has only 5 of its rows inside the cache.
async fn pages_fill_a_stage_in_parts(device: Device, mut rng: Rng) -> Result<()> {
    let [q, cache] = [64, 85].map(|rows| Vec::from_iter((0..rows * 64).map(|_| f32::from(rng.i8(-1..2)))));
    let upload = |values: &[f32]| {
        device.upload((values.len() / 64, 64), Vec::from_iter(values.iter().copied().map(bf16::from_f32)))
    };
    let inputs = (upload(&q), upload(&cache), device.upload(3, vec![5, 1, 3]), device.zeros((64, 64)));
    let y = device.launch(paged(), 1, inputs).await?.3.to_host_vec().await?;
    let score =
        |row: usize, key: usize| (0..64).map(|at| q[row * 64 + at] * cache[key * 64 + at]).sum::<f32>();
    let expected = |at: usize| {
        (80..85).chain(16..32).map(|key| score(at / 64, key) * cache[key * 64 + at % 64]).sum::<f32>()
    };
    ensure!(y == Vec::from_iter((0..64 * 64).map(expected)));
    Ok(())
}

async fn a_stage_of_bytes_is_stored_at_any_width(device: Device, mut rng: Rng) -> Result<()> {
    for columns in [1, 120, 127, 128] {
        let (x, mut y) =
            (Vec::from_iter((0..3 * columns).map(|_| rng.u8(..))), device.ones::<u8>((3, 144)).await?);
        device
            .launch(copy_bytes(), 1, (device.upload((3, columns), &x), y.window_mut(0..3, 0..columns)?))
            .await?;
        ensure!(
            y.to_host_vec().await?
                == Vec::from_iter(x.chunks(columns).flat_map(|row| [row, &[1; 144][columns..]].concat()))
        );
    }
    Ok(())
}
