//! Work across lanes, atomics, and printing.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::{Packed, bf16, f16};
use gpu_host::{Device, Layout};
use gpu_test_kernels::lanes::{add_pairs, chatter, collectives, look_up, overreach, reductions, statistics};

use crate::harness::{fails_with, notes, tests};

tests! {
    collectives_agree_with_plain_loops: 2,
    a_warpgroup_reduces_what_its_lanes_read_from_a_stage: 4,
    each_lane_gathers_and_writes_its_own_element: 2,
    atomics_add_pairs_of_16_bits: 2,
    atomics_count_every_lane_once: 8,
    a_task_prints_each_line_once_and_in_order: 2,
    a_panic_carries_its_values: 1,
    a_padded_buffer_is_no_slice: 1,
}

async fn collectives_agree_with_plain_loops(device: Device, mut rng: Rng) -> Result<()> {
    for (keep, set) in [(0xffff, 0), (0xffff, 1), (0xfffe, 0)] {
        let values: [u32; 32] = std::array::from_fn(|_| rng.u32(..) & keep | set);
        let mask = |test: &dyn Fn(u32) -> bool| {
            (0..32).map(|lane| u32::from(test(values[lane])) << lane).sum::<u32>()
        };
        let odd = mask(&|value| value % 2 == 1);
        let rows: [&dyn Fn(usize) -> u32; 9] = [
            &|lane| values[(lane * 7 + 3) % 32],
            &|_| values[5],
            &|_| odd,
            &|_| u32::from(odd == u32::MAX) * 2 + u32::from(odd != 0),
            &|_| values.into_iter().fold(0, u32::max),
            &|_| values[0],
            &|_| values.iter().sum(),
            &|lane| values[..=lane].iter().sum(),
            &|lane| mask(&|value| value % 5 == values[lane] % 5),
        ];
        let found = notes!(device, collectives(), 9 * 32, &device.upload(32, values).await?);
        for (row, (found, expected)) in found.chunks(32).zip(rows).enumerate() {
            ensure!(found.iter().copied().eq((0..32).map(expected)), "row {row}: {found:?} of {values:?}");
        }
    }
    Ok(())
}

async fn a_warpgroup_reduces_what_its_lanes_read_from_a_stage(device: Device, mut rng: Rng) -> Result<()> {
    // All values are odd, or none, or all but those of the last warp's places, some of which lie outside.
    for (parity, last_side) in [(1, 64), (0, 64), (1, 100)] {
        let x: Vec<_> = (0..64 * 64).map(|_| rng.u32(1..40) * 2 + parity).collect();
        let side = |lane| if lane < 96 { 64 } else { last_side };
        let places: Vec<_> =
            (0..128).map(|lane| rng.u32(..side(lane)) * 100 + rng.u32(..side(lane))).collect();
        let read = |&place: &u32| match (place as usize / 100, place as usize % 100) {
            (row @ ..64, column @ ..64) => x[column * 64 + row],
            _ => 0,
        };
        let values = || places.iter().map(read);
        let (least, lane) = values().zip(0..).min().unwrap_or_default();
        let (all, any) = (values().all(|value| value % 2 == 1), values().any(|value| value % 2 == 1));
        let inputs = (device.upload((64, 64), &x).await?, device.upload(128, &places).await?);
        let found = notes!(device, reductions(), 5, (&inputs.0, &inputs.1));
        ensure!(found == [values().sum(), least, lane, all.into(), any.into()], "{found:?}");
    }
    Ok(())
}

async fn each_lane_gathers_and_writes_its_own_element(device: Device, mut rng: Rng) -> Result<()> {
    let table: Vec<_> = (0..90).map(|_| rng.f64()).collect();
    for len in [0, 1, 128, 1001] {
        let indices: Vec<_> = (0..len).map(|_| rng.u16(..100)).collect();
        let inputs = (device.upload(90, &table).await?, device.upload(len, &indices).await?);
        let mut out = device.upload(len, vec![1.0; len]).await?;
        device.launch(look_up(), 3, (&inputs.0, &inputs.1, &mut out)).await?;
        let expected = indices.iter().map(|&index| 1.0 + table.get(usize::from(index)).unwrap_or(&0.0));
        ensure!(out.to_host_vec().await?.into_iter().eq(expected), "{len}");
    }
    Ok(())
}

async fn atomics_add_pairs_of_16_bits(device: Device, _: Rng) -> Result<()> {
    let expected = [[64.0, -32.0], [128.0, -64.0]];
    let halves = device.launch(add_pairs::<f16>(), 2, (device.zeros(2),)).await?.0.to_host_vec().await?;
    let brains = device.launch(add_pairs::<bf16>(), 2, (device.zeros(2),)).await?.0.to_host_vec().await?;
    ensure!(
        halves.into_iter().map(Packed::widen).eq(expected)
            && brains.into_iter().map(Packed::widen).eq(expected)
    );
    Ok(())
}

async fn atomics_count_every_lane_once(device: Device, mut rng: Rng) -> Result<()> {
    let values: Vec<_> = (0..1000).map(|_| rng.i32(-3000..3000)).collect();
    let (mut bins, mut signed) = (device.zeros(15).await?, device.upload(4, [0, 0, 0, -1]).await?);
    let (mut wide, mut real) = (device.zeros(3).await?, device.zeros(1).await?);
    let results = (&mut bins, &mut signed, &mut wide, &mut real);
    device.launch(statistics(), 5, (&device.upload(1000, &values).await?, results)).await?;

    let (bins, all) = (bins.to_host_vec().await?, || values.iter().copied());
    ensure!((0..8).all(|bin| bins[bin] as usize == all().filter(|&value| value as usize % 8 == bin).count()));
    ensure!((1..=5).contains(&bins[8]) && bins[9] == 1, "{bins:?}");
    ensure!(bins[10..] == [224, 200, 192, 192, 192], "each block counted its own values: {bins:?}");
    let bits = (all().fold(0, |bits, x| bits | x & 0xff0), all().fold(-1, |bits, x| bits & (x | 0x7f)));
    ensure!(
        signed.to_host_vec().await? == [all().fold(0, i32::min), all().fold(0, i32::max), bits.0, bits.1]
    );
    ensure!(
        wide.to_host_vec().await?
            == [all().map(|x| u64::from(x.unsigned_abs()) << 24).sum(), 1 << 40, 4 << 40]
    );
    ensure!(real.to_host_vec().await? == [all().sum::<i32>() as f32]);
    Ok(())
}

async fn a_task_prints_each_line_once_and_in_order(device: Device, _: Rng) -> Result<()> {
    // Several times what the log holds.
    const LINES: u32 = 1500;
    let output = device.capture_output();
    device.launch(chatter(), 2, (LINES,)).await?;
    let lines: Vec<_> = output.try_iter().collect();
    ensure!(lines.len() == 4 * LINES as usize, "{} lines", lines.len());
    for who in ["warp of block 0", "warp of block 1", "group of block 0", "group of block 1"] {
        let expected =
            (0..LINES).map(|line| format!("{who}: {line:04} {:.2} 0xff {{true}}", 0.5 * line as f32));
        ensure!(lines.iter().filter(|line| line.starts_with(who)).cloned().eq(expected), "{:?}", &lines[..4]);
    }
    Ok(())
}

async fn a_panic_carries_its_values(device: Device, _: Rng) -> Result<()> {
    let values = device.zeros(3).await?;
    device.launch(overreach(), 1, (&values, 2)).await?;
    let result = device.launch(overreach(), 1, (&values, 41)).await;
    fails_with(result.clone(), "kernels/src/lanes.rs")?;
    ensure!(
        format!("{result:?}").starts_with("Err(the kernel panicked at "),
        "`unwrap` would say {result:?}"
    );
    fails_with(result, "index 41 is outside a slice of 3")
}

async fn a_padded_buffer_is_no_slice(device: Device, _: Rng) -> Result<()> {
    let values = device.zeros(Layout::new(2, 3).padded()).await?;
    fails_with(device.launch(overreach(), 1, (&values, 0)).await, "padded rows")
}
