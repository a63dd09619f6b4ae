//! The collections of `heapless`.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::heapless::{String, Vec};
use gpu_host::{Device, Serving};
use gpu_test_kernels::collections::{Found, batches, search};

use crate::harness::{notes, tests};

tests! {
    they_are_arguments_requests_and_answers: 3,
    they_cross_a_channel_and_lie_behind_a_mutex: 8,
}

async fn they_are_arguments_requests_and_answers(device: Device, _: Rng) -> Result<()> {
    let resident =
        device.resident(search(), (String::try_from("größte: ")?,), Serving::new().blocks(1)).await?;
    let table = [5, u64::MAX, 7];
    for (indices, name, values) in
        [(&[2, 9, 1, 0, 2][..], "seven_7", &[7, u64::MAX, 5, 7][..]), (&[], "", &[]), (&[0], "é", &[5])]
    {
        let found = resident.call((&table[..], Vec::from_slice(indices)?, String::try_from(name)?)).await?;
        ensure!(
            found
                == Found {
                    label: format!("größte: {name}").as_str().try_into()?,
                    values: Vec::from_slice(values)?
                }
        );
    }
    Ok(resident.shutdown().await?)
}

async fn they_cross_a_channel_and_lie_behind_a_mutex(device: Device, _: Rng) -> Result<()> {
    ensure!(notes!(device, batches(), 9, Vec::from([1, 2, 3, 4, 5, 6, 7, 8])) == [8, 1, 2, 3, 4, 5, 6, 8, 7]);
    ensure!(notes!(device, batches(), 2, Vec::new()) == [0, 0]);
    Ok(())
}
