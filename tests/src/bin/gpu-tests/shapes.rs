//! Declared shapes, and the choice among a kernel's instances.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::bf16;
use gpu_host::{AutoGrid, Device};
use gpu_test_kernels::products::product;
use gpu_test_kernels::registers::{bump, bump_instances, spread_last, undeclared};

use crate::harness::{fails_with, tests};

tests! {
    shapes_that_disagree_are_both_named: 1,
    an_instance_that_does_not_fit_is_never_picked: 1,
    no_row_is_cut_short_in_silence: 1,
    only_outputs_of_as_many_pieces_are_zipped: 2,
    tuning_picks_the_fastest_and_changes_no_buffer: 1,
}

async fn shapes_that_disagree_are_both_named(device: Device, _: Rng) -> Result<()> {
    let launch = |a, b, y| {
        device.launch(
            product::<bf16, bf16, 8, 64>(),
            1,
            (device.zeros(a), device.zeros(b), device.zeros(y), 1, 0),
        )
    };
    fails_with(
        launch((5, 64), (3, 128), (4, 2)).await,
        "`b` (n, k) is 3 x 128, and so has 128 for `k`, but `k` is 64 since `a` (m, k) is 5 x 64",
    )?;
    fails_with(
        launch((5, 64), (3, 64), (5, 2)).await,
        "has 5 for `m - top`, but `m` is 5 since `a` (m, k) is 5 x 64 and `top` is 1",
    )?;
    Ok(launch((5, 64), (3, 64), (4, 2)).await.map(drop)?)
}

async fn an_instance_that_does_not_fit_is_never_picked(device: Device, _: Rng) -> Result<()> {
    for (columns, added) in [(8, 9), (9, 65)] {
        let (y,) = device.launch(bump_instances(), AutoGrid, (device.zeros(columns),)).await?;
        ensure!(y.to_host_vec().await? == vec![added; columns]);
    }
    fails_with(
        device.launch(bump_instances(), AutoGrid, (device.zeros(65),)).await,
        "needs `n <= N`, but `n` is 65 and `N` is 64",
    )?;
    fails_with(device.launch(bump::<8, false>(), AutoGrid, (device.zeros(9),)).await, "`N` is 8")
}

async fn no_row_is_cut_short_in_silence(device: Device, _: Rng) -> Result<()> {
    let launch =
        |x: usize, y: usize| device.launch(undeclared(), AutoGrid, (device.zeros(x), device.zeros(y)));
    fails_with(launch(9, 8).await, "a row of 9 does not fit a tile of 8")?;
    fails_with(launch(8, 9).await, "a row of 9 does not fit a tile of 8")?;
    ensure!(launch(3, 8).await?.1.to_host_vec().await? == [1.0; 8]);
    Ok(())
}

async fn only_outputs_of_as_many_pieces_are_zipped(device: Device, _: Rng) -> Result<()> {
    let launch = |lasts: usize| {
        let x = device.upload((3, 2), [1i16, -2, 3, 4, 5, 6]);
        device.launch(spread_last(), AutoGrid, (x, device.zeros(lasts), device.zeros((3, 131))))
    };
    fails_with(launch(2).await, "2 pieces were zipped with 3")?;
    let (_, lasts, y) = launch(3).await?;
    ensure!(lasts.to_host_vec().await? == [-2, 4, 6]);
    ensure!(y.to_host_vec().await? == [-2, 4, 6].map(|last| [last; 131]).concat());
    Ok(())
}

async fn tuning_picks_the_fastest_and_changes_no_buffer(device: Device, _: Rng) -> Result<()> {
    let mut y = device.ones::<u32>((2, 7)).await?;
    ensure!(device.tune(bump_instances(), AutoGrid, (&mut y,)).await?.name() == "bump_8_false");
    device.launch(bump_instances(), AutoGrid, (&mut y,)).await?;
    ensure!(y.to_host_vec().await? == [9; 14]);

    let slow = device.launch(bump::<8, true>(), AutoGrid, (&mut y,)).time().await?;
    let quick = device.launch(bump::<8, false>(), AutoGrid, (&mut y,)).time().await?;
    ensure!(!quick.is_zero() && slow > 3 * quick, "{slow:?} is not far more than {quick:?}");
    Ok(())
}
