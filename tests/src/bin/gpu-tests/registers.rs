//! Reductions, scans and conversions of register tiles, and pieces that are picked by an index.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::{F8E4M3, F8E5M2, Warp, Warpgroup};
use gpu_host::{AutoGrid, Device};
use gpu_test_kernels::registers::{cast, leaks_padding, owners, scatter, steps, sums_of_runs};

use crate::harness::{fails_with, tests};

tests! {
    padding_counts_in_no_reduction_or_scan: 6,
    padding_never_takes_the_place_of_a_value: 1,
    bytes_round_to_nearest_even_and_saturate: 1,
    a_repeated_index_fails_and_a_negative_one_is_skipped: 4,
    rows_are_stored_whole_at_every_alignment: 1,
    blocks_get_pieces_in_turn_or_in_shares: 1,
    a_reshaped_row_gives_a_value_for_each_run: 1,
    a_matrix_has_over_2_to_the_31_elements: 0,
}

/// All values are negative, so padding would be the greatest.
async fn padding_counts_in_no_reduction_or_scan(device: Device, mut rng: Rng) -> Result<()> {
    for (kernel, m, n) in [
        (steps::<Warp, 11, 32>(), rng.usize(1..=11), rng.usize(1..=32)),
        (steps::<Warpgroup, 2, 1024>(), rng.usize(1..=2), rng.usize(1..=1024)),
    ] {
        let x: Vec<_> = (0..m * n).map(|_| rng.i32(-50..0)).collect();
        let (across, down) = (
            |row: usize| x[row * n..][..n].iter().copied(),
            |column| x.iter().copied().skip(column).step_by(n),
        );
        for step in 0..8 {
            let expected = |row: usize, column: usize| match step {
                0 => Some(across(row).take(column + 1).sum()),
                1 => Some(down(column).take(row + 1).sum()),
                2 => across(row).max(),
                3 => Some(down(column).sum()),
                4 => across(row).zip(0..).min_by_key(|&(value, _)| -value).map(|(_, at)| at),
                5 => down(column).max(),
                6 => x.iter().copied().max(),
                _ => across(row).nth(column ^ 19).or(Some(0)),
            };
            let y = device
                .launch(kernel, AutoGrid, (device.upload((m, n), &x), device.zeros((m, n)), step))
                .await?
                .1;
            let is_right = y
                .to_host_vec()
                .await?
                .into_iter()
                .map(Some)
                .eq((0..m * n).map(|at| expected(at / n, at % n)));
            ensure!(is_right, "step {step} of `{}` is wrong at {m} x {n}", kernel.name());
        }
    }
    Ok(())
}

async fn padding_never_takes_the_place_of_a_value(device: Device, _: Rng) -> Result<()> {
    let launch = |x: (usize, usize), y: (usize, usize), way| {
        device.launch(leaks_padding(), 1, (device.ones(x), device.zeros(y), way))
    };
    fails_with(launch((2, 8), (4, 8), 0).await, "a piece of 4 rows was given values for 2")?;
    fails_with(launch((4, 6), (4, 6), 1).await, "a butterfly of 4 would swap padding into 6 columns")?;
    fails_with(launch((3, 8), (3, 8), 2).await, "filled from a tile that is not `padded`")?;
    fails_with(launch((0, 8), (4, 8), 3).await, "a tile of 4 rows met one of 0")?;
    ensure!(launch((4, 8), (4, 8), 2).await?.1.to_host_vec().await? == [1; 32]);
    Ok(())
}

async fn bytes_round_to_nearest_even_and_saturate(device: Device, _: Rng) -> Result<()> {
    macro_rules! cast {
        ($from:ty, $to:ty, $values:expr) => {
            device
                .launch(
                    cast::<$from, $to>(),
                    AutoGrid,
                    (device.upload($values.len(), &$values[..]), device.zeros($values.len())),
                )
                .await?
                .1
                .to_host_vec()
                .await?
        };
    }
    macro_rules! check {
        ($byte:ty, $last:literal) => {
            let bytes = Vec::from_iter((0..=255).map(<$byte>::from_bits));
            let numbers = cast!($byte, f32, bytes);
            ensure!(
                numbers.iter().zip(&bytes).all(
                    |(found, byte)| *found == byte.to_f32() || (found.is_nan() && byte.to_f32().is_nan())
                )
            );

            let mut cases = vec![(f32::INFINITY, $last), (1e30, $last), (numbers[$last], $last), (1e-30, 0)];
            for low in 0..$last {
                let middle = numbers[low].midpoint(numbers[low + 1]);
                cases.extend([
                    (numbers[low], low),
                    (middle.next_down(), low),
                    (middle, low + low % 2),
                    (middle.next_up(), low + 1),
                ]);
            }
            let signed =
                cases.iter().flat_map(|&(value, code)| [(value, code as u8), (-value, code as u8 | 0x80)]);
            let (values, expected): (Vec<_>, Vec<_>) = signed.chain([(f32::NAN, 0x7f)]).unzip();
            ensure!(cast!(f32, $byte, values).iter().map(|byte| byte.to_bits()).eq(expected));
        };
    }
    check!(F8E4M3, 0x7e);
    check!(F8E5M2, 0x7b);
    let integers = [i32::MIN, -129, -128, -1, 127, 128];
    ensure!(cast!(i32, i8, integers) == [-128, -128, -128, -1, 127, 127]);
    Ok(())
}

async fn a_repeated_index_fails_and_a_negative_one_is_skipped(device: Device, _: Rng) -> Result<()> {
    let (x, mut y) = (device.upload((3, 2), vec![1, 2, 3, 4, 5, 6]).await?, device.zeros((40, 2)).await?);
    let mut run = async |indices: [i32; 3]| {
        device.launch(scatter(), 3, (&x, device.upload(3, indices.to_vec()), &mut y)).await.map(drop)
    };
    // Each launch starts with no piece picked.
    run([39, -1, 0]).await?;
    run([0, -1, -1]).await?;
    fails_with(run([-1, 40, -1]).await, "index 40 is outside an output of 40 pieces")?;
    ensure!(y.to_host_vec().await? == [&[1, 2][..], &[0; 76], &[1, 2]].concat());
    let repeated = device.launch(scatter(), 3, (&x, device.upload(3, vec![33, 1, 33]), y));
    fails_with(repeated.await, "the index 33 is repeated")
}

/// The stride is odd, so each row starts elsewhere in its 16 bytes.
async fn rows_are_stored_whole_at_every_alignment(device: Device, mut rng: Rng) -> Result<()> {
    const WHOLE: (usize, usize) = (16, 301);
    macro_rules! check {
        ($($type:ty)*) => {$(
            for n in (1..=18).chain([255, 256, 257, 263, 264, 299]) {
                let x = Vec::from_iter((0..WHOLE.0 * n).map(|_| rng.i8(2..)));
                let mut y = device.ones::<$type>(WHOLE).await?;
                let inputs = (device.upload((WHOLE.0, n), &x), y.window_mut(0..WHOLE.0, 1..1 + n)?);
                device.launch(cast::<i8, $type>(), 3, inputs).await?;
                let rows = x.chunks(n).flat_map(|row| [&[1], row, &[1; WHOLE.1][n + 1..]].concat());
                ensure!(y.to_host_vec().await?.into_iter().eq(rows.map(<$type>::from)), "{n} columns");
            }
        )*};
    }
    check!(i8 i16 i32);
    Ok(())
}

async fn blocks_get_pieces_in_turn_or_in_shares(device: Device, _: Rng) -> Result<()> {
    let (in_turn, in_shares, _) = device.launch(owners(), 3, (device.ones(8), device.ones(8), false)).await?;
    ensure!(in_turn.to_host_vec().await? == [0, 1, 2, 0, 1, 2, 0, 1]);
    ensure!(in_shares.to_host_vec().await? == [0, 0, 0, 1, 1, 1, 2, 2]);

    // That is more than an SM of the simulator runs at once.
    let len = 3 * device.processors();
    let inputs = (device.ones(len as usize), device.ones(1), false);
    ensure!(device.launch(owners(), AutoGrid, inputs).await?.0.to_host_vec().await?.into_iter().eq(0..len));

    fails_with(device.launch(owners(), 3, (device.ones(8), device.ones(8), true)).await, "not dealt alike")
}

async fn a_reshaped_row_gives_a_value_for_each_run(device: Device, _: Rng) -> Result<()> {
    let launch = |pads| {
        device.launch(sums_of_runs(), 1, (device.upload(40, Vec::from_iter(0..40)), device.zeros(4), pads))
    };
    ensure!(launch(true).await?.1.to_host_vec().await? == [120, 376, 284 + 800, 1600]);
    fails_with(launch(false).await, "reshaped that is not `padded`")
}

async fn a_matrix_has_over_2_to_the_31_elements(device: Device, mut rng: Rng) -> Result<()> {
    let shape @ (rows, columns) = ((1 << 16) + 1, (1 << 15) + 8);
    let (mut x, mut y) = (device.ones::<i8>(shape).await?, device.zeros::<i8>(shape).await?);
    let (copy, last) = (cast::<i8, i8>(), Vec::from_iter((0..columns).map(|_| rng.i8(..))));
    device
        .launch(copy, AutoGrid, (device.upload(columns, &last), x.window_mut(rows - 1..rows, 0..columns)?))
        .await?;
    device.launch(copy, AutoGrid, (&x, &mut y)).await?;
    let end =
        device.launch(copy, AutoGrid, (y.window(rows - 2..rows, 0..columns)?, device.zeros((2, columns))));
    ensure!(end.await?.1.to_host_vec().await? == [vec![1; columns], last].concat());
    Ok(())
}
