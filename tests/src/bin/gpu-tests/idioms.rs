//! Ordinary integer and float code.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, LaunchConfig};
use gpu_test_kernels::idioms::{idioms, of};

use crate::harness::tests;

tests! {
    every_idiom_gives_what_the_host_does: 1,
}

async fn every_idiom_gives_what_the_host_does(device: Device, mut rng: Rng) -> Result<()> {
    const THREADS: usize = 512;
    let mut input =
        |_| [0, u64::MAX, 1 << rng.u32(..64), rng.u64(..9), rng.u64(..), rng.u64(..)][rng.usize(..6)];
    let inputs: Vec<_> = (0..3 * THREADS).map(&mut input).collect();
    let mut digests = device.zeros::<u64>(THREADS).await?;
    let arguments = (device.upload(inputs.len(), inputs.clone()), &mut digests);
    device.launch(idioms(), LaunchConfig::for_num_elems(THREADS as u32), arguments).await?;
    for (&[a, b, c], found) in inputs.as_chunks().0.iter().zip(digests.to_host_vec().await?) {
        let expected = of(a, b, c).into_iter().fold(0u64, |all, one| all.rotate_left(5) ^ one);
        ensure!(found == expected, "the results for {a:#x}, {b:#x} and {c:#x} differ");
    }
    Ok(())
}
