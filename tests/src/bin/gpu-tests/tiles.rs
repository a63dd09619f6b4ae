//! Products in flight, turns, tickets, totals and tensors. `attention` and `experts` have them at work.

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::f16;
use gpu_host::{Device, Layout, Simulator};
use gpu_test_kernels::tiles::{flips, keeps_its_turn, squares, swaps, takes_turns};

use crate::hangs::Deadline;
use crate::harness::{fails_with, notes, tests};

tests! {
    two_products_in_flight_agree_in_both_forms: 4,
    a_warpgroup_sees_its_own_totals: 8,
    lanes_read_pairs_of_totals: 1,
    turns_alternate_until_a_side_is_gone: 16,
    a_turn_that_never_comes_is_named: 1,
    a_kernel_that_needs_too_much_shared_memory_is_refused: 1,
    views_that_do_not_fit_are_refused: 1,
}

/// The last rows and columns of the results fall outside.
async fn two_products_in_flight_agree_in_both_forms(device: Device, mut rng: Rng) -> Result<()> {
    let x: Vec<_> = (0..64 * 64).map(|_| f32::from(rng.i8(-9..9))).collect();
    let mut y = device.ones::<f32>((125, 60)).await?;
    let input = device.upload((64, 64), x.iter().map(|&x| f16::from_f32(x)).collect::<Vec<_>>());
    device.launch(squares(), 2, (input, &mut y)).await?;
    for (index, actual) in y.to_host_vec().await?.into_iter().enumerate() {
        let (row, column) = (index / 60, index % 60);
        let term = |k| x[row / 2 * 64 + k] * x[if row % 2 == 0 { column * 64 + k } else { k * 64 + column }];
        let expected = 1.0 + 4.0 * (0..64).map(term).sum::<f32>();
        ensure!(actual == expected, "row {row}, column {column} is {actual}, not {expected}");
    }
    Ok(())
}

async fn a_warpgroup_sees_its_own_totals(device: Device, mut rng: Rng) -> Result<()> {
    let x: Vec<_> = (0..64 * 64).map(|_| rng.f32()).collect();
    let mut y = device.ones::<f32>((128, 64)).await?;
    device.launch(flips(), 1, (device.upload((64, 64), &x), &mut y)).await?;
    let flipped: Vec<_> = x.rchunks(64).flatten().copied().collect();
    ensure!(y.to_host_vec().await? == flipped.repeat(2));
    Ok(())
}

async fn lanes_read_pairs_of_totals(device: Device, _: Rng) -> Result<()> {
    let values = Vec::from_iter((0..16u8).map(f32::from));
    let mut wide = device.upload((2, 8), &values).await?;
    device.launch(swaps::<f32>(), 1, (&mut wide,)).await?;
    ensure!(wide.to_host_vec().await?[..8] == [9.0, 9.0, 13.0, 13.0, 17.0, 17.0, 21.0, 21.0]);
    // Its second row is outside.
    let mut narrow = device.upload((1, 8), Vec::from_iter((0..8u8).map(f16::from))).await?;
    device.launch(swaps::<f16>(), 1, (&mut narrow,)).await?;
    ensure!(narrow.to_host_vec().await? == [1u8, 0, 3, 2, 5, 4, 7, 6].map(f16::from));
    Ok(())
}

async fn turns_alternate_until_a_side_is_gone(device: Device, _: Rng) -> Result<()> {
    ensure!(notes!(device, takes_turns(), 7, [4, 2]) == [6, 1, 2, 1, 2, 1, 1]);
    ensure!(notes!(device, takes_turns(), 7, [2, 4]) == [6, 1, 2, 1, 2, 2, 2]);
    ensure!(notes!(device, takes_turns(), 3, [0, 2]) == [2, 2, 2]);
    Ok(())
}

async fn a_turn_that_never_comes_is_named(device: Device, _: Rng) -> Result<()> {
    let _deadline = Deadline::new(&device, Duration::from_millis(500))?;
    let outcome = device.launch(keeps_its_turn(), 1, (device.zeros(2),)).await;
    fails_with(outcome.as_ref().map(drop), "its turn of `turns`")?;
    fails_with(outcome, "side 0 was never dropped")
}

async fn views_that_do_not_fit_are_refused(device: Device, _: Rng) -> Result<()> {
    let (dense, padded) =
        (device.zeros::<f16>((6, 4)).await?, device.zeros::<f16>(Layout::new(6, 4).padded()).await?);
    ensure!(dense.tensor([2, 3, 4])?.transpose(0, 1)?.narrow(2, 1..3)?.shape() == [3, 2, 2]);
    ensure!(padded.tensor([2, 3, 4])?.shape() == [2, 3, 4]);
    fails_with(dense.tensor([5, 5]), "24 values do not make a tensor of [5, 5]")?;
    fails_with(dense.tensor([1, 1, 2, 3, 4]), "1 to 4 dimensions")?;
    fails_with(dense.tensor([usize::MAX, 2]), "too large")?;
    fails_with(padded.tensor([3, 8]), "padded")?;
    fails_with(dense.tensor([6, 4])?.transpose(0, 1), "must stay last")?;
    fails_with(dense.tensor([6, 4])?.transpose(0, 2), "no axis 2")?;
    fails_with(dense.tensor([6, 4])?.narrow(0, 2..7), "2..7 is not inside axis 0")
}

async fn a_kernel_that_needs_too_much_shared_memory_is_refused(_: Device, _: Rng) -> Result<()> {
    let mut settings = Simulator::seeded(0);
    settings.shared_bytes = 8 << 10;
    let small = Device::simulate(settings)?;
    let launch = small.launch(squares(), 1, (small.zeros((64, 64)), small.zeros((128, 64))));
    fails_with(launch.await, "`squares` needs 9 KiB of shared memory, and a block of this GPU has 8")
}
