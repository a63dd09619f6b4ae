//! Handles that a kernel keeps: after its answer, or in a static.

use std::sync::Arc;

use anyhow::{Result, ensure};
use fastrand::Rng;
use futures_util::future::try_join_all;
use gpu_host::{Device, LaunchConfig, Layout, Policy};
use gpu_test_kernels::kept::{adds_to_first, leaks_its_output, reads_earlier, rereads_first};
use gpu_test_kernels::mishaps::counts_then_fails;

use crate::gate::poll_once;
use crate::harness::{fails_with, forever, tests};

tests! {
    a_buffer_that_the_host_has_read_stays_as_it_is: 4,
    buffers_do_not_change_however_calls_end: 8,
    a_kept_slice_never_sees_a_later_write: 4,
    a_kept_payload_is_never_overwritten: 2,
    a_handle_in_a_static_is_of_no_use: 1,
    a_leaked_output_is_never_freed_or_read: 1,
}

async fn a_buffer_that_the_host_has_read_stays_as_it_is(device: Device, _: Rng) -> Result<()> {
    for layout in [Layout::new(1, 1), Layout::new(1, 1).mapped()] {
        let (mut first, mut other) = (device.zeros::<u32>(layout).await?, device.zeros::<u32>(1).await?);
        let resident = device.resident(adds_to_first(), (), forever().blocks(1)).await?;
        resident.call(&mut first).await?;
        ensure!(first.to_host_vec().await? == [1]);
        resident.call(&mut other).await?;
        ensure!(first.to_host_vec().await? == [1] && other.to_host_vec().await? == [1]);
    }
    Ok(())
}

/// Once the host has used a buffer, only its own uses change that until it is lent again.
async fn buffers_do_not_change_however_calls_end(device: Device, mut rng: Rng) -> Result<()> {
    let resident = device.resident(adds_to_first(), (), forever().blocks(1)).await?;
    let mut buffers = try_join_all((0..3).map(|_| device.zeros::<u32>(1).into_future())).await?;
    let mut known = [Some(0); 3];
    for _ in 0..60 {
        let index = rng.usize(..3);
        let (buffer, known) = (&mut buffers[index], &mut known[index]);
        match rng.u32(..6) {
            step @ 0..=2 => {
                *known = None;
                match step {
                    0 => resident.call(buffer).await?,
                    1 => drop(poll_once(resident.call(buffer))),
                    _ => std::mem::forget(poll_once(resident.call(buffer))),
                }
            }
            3 => {
                *known = Some(rng.u32(..1000));
                buffer.write(known.as_slice()).await?;
            }
            4 => {
                device.launch(counts_then_fails(), 1, (buffer, false)).await?;
                *known = known.map(|count| count + 1);
            }
            _ => {
                let found = buffer.to_host_vec().await?[0];
                ensure!(*known.get_or_insert(found) == found, "it went from {known:?} to {found}");
            }
        }
    }
    Ok(())
}

async fn a_kept_slice_never_sees_a_later_write(device: Device, _: Rng) -> Result<()> {
    let resident = device.resident(rereads_first(), (), forever().blocks(1)).await?;
    let (mut buffer, shared) = (device.zeros::<u32>(1).await?, Arc::new(device.ones::<u32>(1).await?));
    for value in 1..5 {
        buffer.write(&[value]).await?;
        ensure!(resident.call(&buffer).await? == [value, 1]);
    }
    // Reading takes no trip.
    let relaunches = resident.statistics().relaunches;
    for _ in 0..3 {
        ensure!(resident.call(shared.clone()).await? == [1, 1] && shared.to_host_vec().await? == [1]);
    }
    ensure!(resident.statistics().relaunches == relaunches);
    Ok(())
}

async fn a_kept_payload_is_never_overwritten(device: Device, mut rng: Rng) -> Result<()> {
    const WORDS: usize = 16 << 10;
    let resident = device.resident(rereads_first(), (), forever().blocks(2).payload_bytes(WORDS * 4)).await?;
    let before = device.memory_in_use();
    for value in 0..2000 {
        let values = vec![value; rng.usize(1..=WORDS)];
        ensure!(resident.call_team(rng.u32(1..=2), values).await? == [value, 1]);
    }
    // That was about 64 MiB.
    let (grown, relaunches) =
        (device.memory_in_use().saturating_sub(before), resident.statistics().relaunches);
    ensure!(
        grown < 20 << 20 && (2..8).contains(&relaunches),
        "{grown} more bytes, after {relaunches} relaunches"
    );
    Ok(())
}

async fn a_handle_in_a_static_is_of_no_use(device: Device, _: Rng) -> Result<()> {
    let (first, second) = (device.full(16 << 20, 7u32).await?, device.full(1, 8u32).await?);
    let (mut out, stream) = (device.zeros::<u32>(1).await?, Policy::single(&device.stream()?));
    device.launch(reads_earlier(), 1, (&first, &mut out)).schedule(&stream).await?;
    ensure!(out.to_host_vec().await? == [7]);
    drop(first);
    device.release_unused_memory()?;
    let later = device.launch(reads_earlier(), 1, (&second, &mut out)).map(drop).schedule(&stream).await;
    if device.is_simulated() {
        return fails_with(later, "reads memory that this launch was not given");
    }
    ensure!(later.is_ok() && out.to_host_vec().await? == [8]);
    Ok(())
}

async fn a_leaked_output_is_never_freed_or_read(device: Device, _: Rng) -> Result<()> {
    // Every other thread leaks, in the simulator's order, and one of those must have an element.
    let mut out = device.zeros::<u32>(256).await?;
    let launched = device.launch(leaks_its_output(), LaunchConfig::for_num_elems(256), (&mut out,)).await;
    if device.is_simulated() {
        fails_with(launched, "never dropped it")?;
        return fails_with(out.to_host_vec().await, "never dropped it");
    }
    ensure!(launched.is_ok() && out.to_host_vec().await? == [7; 256]);
    Ok(())
}
