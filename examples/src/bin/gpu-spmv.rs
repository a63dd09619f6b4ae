//! Launches the kernel of `spmv.rs`, with stealing and without.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anstream::println;
use anyhow::{Result, ensure};
use gpu_examples::cli::{Target, exit_code};
use gpu_examples::spmv::spmv;
use gpu_host::Device;

#[tokio::main]
async fn main() -> ExitCode {
    let target = Target::from_args(
        "Multiplies a sparse matrix with skewed rows by a vector, with and without work stealing",
    );
    exit_code(target.run(spmv(), run).await)
}

async fn run(device: Device) -> Result<()> {
    let (rows, runs) = if device.is_simulated() { (1 << 11, 1) } else { (1 << 19, 9) };
    // As in a web graph whose pages are sorted by their links.
    let (mut starts, mut rng) = (vec![0], fastrand::Rng::with_seed(1));
    (0..rows).for_each(|row| starts.push(starts[row] + 4 + (rows * 8 / (row + 256)) as u32));
    let entries = starts[rows] as usize;
    let columns: Vec<_> = (0..entries).map(|_| rng.u32(..rows as u32)).collect();
    let [values, x] = [entries, rows].map(|len| (0..len).map(|_| rng.f32()).collect::<Vec<_>>());
    let product =
        |entry: u32| f64::from(values[entry as usize]) * f64::from(x[columns[entry as usize] as usize]);
    let expected: Vec<f64> =
        starts.array_windows().map(|&[start, end]| (start..end).map(product).sum()).collect();
    println!(
        "{rows} rows hold {entries} entries: {} in the first, and {} in the last",
        starts[1],
        entries as u32 - starts[rows - 1]
    );

    let (starts, columns) =
        (device.upload(rows + 1, &starts).await?, device.upload(entries, &columns).await?);
    let (values, x) = (device.upload(entries, &values).await?, device.upload(rows, &x).await?);
    for (steals, name) in [(false, "Equal runs of rows"), (true, "With stealing")] {
        let mut best = Duration::MAX;
        for _ in 0..runs {
            let (mut y, backlog) =
                (device.upload(rows, vec![f32::NAN; rows]).await?, device.backlog(8192).await?);
            let (operands, start) = (((&starts, &columns, &values), &x, &mut y), Instant::now());
            device.launch(spmv(), device.processors(), (operands, steals, backlog)).await?;
            best = best.min(start.elapsed());
            for (row, (y, expected)) in y.to_host_vec().await?.into_iter().zip(&expected).enumerate() {
                ensure!(
                    (f64::from(y) - expected).abs() <= 1e-5 * expected,
                    "row {row} is {y}, not {expected}"
                );
            }
        }
        println!(
            "{name}: {best:.2?}{}",
            if device.is_simulated() { " (the simulator's time, not a GPU's)" } else { "" }
        );
    }
    println!("SUCCESS: both agree with a float64 reference");
    Ok(())
}
