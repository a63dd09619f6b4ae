//! Shared arrays, and the barriers of plain kernels.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{AutoGrid, Device, Error, LaunchConfig, Simulator};
use gpu_test_kernels::arrays::{Mistake, hand_over, marks, reverse, tree_sum, turn_tiles};

use crate::harness::{fails_with, notes, tests};

tests! {
    lanes_with_one_index_leave_a_whole_value: 8,
    a_tile_goes_through_an_array: 3,
    an_array_is_handed_over_in_a_pipe: 8,
    threads_share_an_array_across_barriers: 4,
    a_thread_that_ends_before_a_barrier_fails_the_launch: 2,
    the_simulator_finds_the_mistakes_of_threads: 4,
}

const TREE: LaunchConfig = LaunchConfig { grid_dim: (5, 1, 1), block_dim: (64, 1, 1) };

async fn lanes_with_one_index_leave_a_whole_value(device: Device, _: Rng) -> Result<()> {
    ensure!(notes!(device, marks(), 129, 129) == [&[1000, 2000, 3000][..], &[0; 125], &[2000]].concat());
    fails_with(
        device.launch(marks(), 1, (device.zeros(129), 130)).await,
        "index 130 is outside a shared array of 130",
    )
}

async fn a_tile_goes_through_an_array(device: Device, mut rng: Rng) -> Result<()> {
    let x: Vec<_> = (0..96 * 128).map(|_| rng.i16(..)).collect();
    let inputs = (device.upload((96, 128), &x), device.zeros((96, 128)));
    let y = device.launch(turn_tiles(), AutoGrid, inputs).await?.1.to_host_vec().await?;
    let source =
        |row: usize, column: usize| x[(row / 32 * 32 + column % 32) * 128 + column / 32 * 32 + row % 32];
    ensure!(y == Vec::from_iter((0..x.len()).map(|at| source(at / 128, at % 128))));
    Ok(())
}

async fn an_array_is_handed_over_in_a_pipe(device: Device, _: Rng) -> Result<()> {
    ensure!(notes!(device, hand_over(), 5) == [0, 1, 2, 3, 4].map(|round| 69 * 35 + 70 * round));
    Ok(())
}

async fn threads_share_an_array_across_barriers(device: Device, _: Rng) -> Result<()> {
    let inputs = (device.arange::<f32>(768), device.zeros(768));
    let y = device.launch(reverse(), LaunchConfig::for_num_elems(768), inputs).await?.1.to_host_vec().await?;
    ensure!(y == Vec::from_iter((0..768).map(|at| (at ^ 255) as f32)));
    let total = device.launch(tree_sum(), TREE, (device.zeros(1), Mistake::None)).await?.0;
    ensure!(total.to_host_vec().await? == [5 * (63 * 32 + 320_000)]);
    Ok(())
}

async fn a_thread_that_ends_before_a_barrier_fails_the_launch(device: Device, rng: Rng) -> Result<()> {
    let sum = |mistake| device.launch(tree_sum(), TREE, (device.zeros(1), mistake));
    fails_with(sum(Mistake::Panics).await, "thread 40 gives up")?;
    threads_share_an_array_across_barriers(device.clone(), rng).await?;
    fails_with(sum(Mistake::Returns).await, "threads diverge at a barrier")
}

async fn the_simulator_finds_the_mistakes_of_threads(_: Device, mut rng: Rng) -> Result<()> {
    for (mistake, words) in [
        (Mistake::LacksABarrier, "accessed twice with no barrier between"),
        (Mistake::OverwritesEarly, "thread 40 writes it at "),
        (Mistake::ReadsTheUnwritten, "read before anything was written"),
        (Mistake::Returns, "thread 40 has ended"),
        (Mistake::Branches, "thread 40 waits at "),
    ] {
        let device = Device::simulate(Simulator::seeded(rng.u64(..)))?;
        let outcome = device.launch(tree_sum(), TREE, (device.zeros(1), mistake)).await;
        fails_with(outcome.as_ref(), words)?;
        ensure!(matches!(outcome, Err(Error::Race { .. })));
    }
    Ok(())
}
