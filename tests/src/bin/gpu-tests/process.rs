//! What a resident kernel does to its process: CPU time, memory, and the ways to end it.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cpu_time::ProcessTime;
use fastrand::Rng;
use gpu_executor::Payload;
use gpu_host::{Device, Resident, Serving};
use gpu_test_kernels::errands::{Scaling, scales};
use gpu_test_kernels::resident::echo;
use tokio::task::JoinSet;

use crate::harness::{child, forever, measured, tests};

tests! {
    an_idle_process_uses_no_cpu: 1 alone,
    it_ends_within_a_second_however_it_is_ended: 1,
    millions_of_requests_with_cancellations_leave_memory_flat: 1 alone,
}

async fn an_idle_process_uses_no_cpu(device: Device, _: Rng) -> Result<()> {
    // A simulated kernel that stays is a thread that looks for requests.
    let stays = if device.is_simulated() { vec![Serving::new()] } else { vec![Serving::new(), forever()] };
    for serving in stays {
        let resident = device.resident(echo(), (0u64,), serving).await?;
        ensure!(resident.call(1).await?.value == 1);
        tokio::time::sleep(Duration::from_millis(400)).await;
        let start = ProcessTime::now();
        tokio::time::sleep(Duration::from_secs(1)).await;
        let used = start.elapsed();
        measured(format!("{used:?} of CPU in an idle second"));
        ensure!(used < Duration::from_millis(5), "{used:?} of CPU in an idle second");
        ensure!(resident.call(2).await?.value == 2);
    }
    Ok(())
}

/// Tells a child process how to end.
const ENDING: &str = "GPU_TESTS_ENDING";
const READY: &str = "the kernel is under load";

async fn it_ends_within_a_second_however_it_is_ended(device: Device, _: Rng) -> Result<()> {
    if let Ok(ending) = std::env::var(ENDING) {
        return serve_and_end(&device, &ending).await;
    }
    for (ending, code) in [("interrupt", None), ("panic", Some(101)), ("exit", Some(7)), ("return", Some(0))]
    {
        let mut child = child(&device, "process::it_ends_within_a_second_however_it_is_ended")?;
        // A backtrace can take a second to print.
        child.env("RUST_BACKTRACE", "0");
        let mut child = child.env(ENDING, ending).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        ensure!(
            lines.by_ref().map_while(Result::ok).any(|line| line.contains(READY)),
            "{ending}: it never served"
        );
        let start = Instant::now();
        if ending == "interrupt" {
            ensure!(
                Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status()?.success()
            );
        }
        while child.try_wait()?.is_none() && start.elapsed() < Duration::from_secs(10) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let took = start.elapsed();
        child.kill()?;
        let status = child.wait()?;
        measured(format!("{ending}: {status} after {took:?}"));
        ensure!(took < Duration::from_secs(1) && status.code() == code, "{ending}: {status} after {took:?}");
    }
    Ok(())
}

async fn serve_and_end(device: &Device, ending: &str) -> Result<()> {
    // SAFETY: this is the action that a terminal leaves it. A shell's background job starts by ignoring it.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
    // It is never dropped, and a thread of its own calls it to the last.
    let resident = &*Box::leak(Box::new(device.resident(echo(), (0u64,), forever()).await?));
    resident.call(0).await?;
    std::thread::spawn(|| while resident.call_blocking(1).is_ok() {});
    println!("{READY}");
    match ending {
        "panic" => panic!("as asked"),
        "exit" => std::process::exit(7),
        "return" => Ok(()),
        _ => std::future::pending().await,
    }
}

/// Makes `count` calls from each of 100 tasks, and gives how many were answered.
async fn load(
    device: &Device,
    resident: &Arc<Resident<Scaling, Payload<u64>>>,
    rng: &mut Rng,
    count: u64,
) -> Result<u64> {
    let mut tasks = JoinSet::new();
    for _ in 0..100 {
        let (device, resident, mut rng) = (device.clone(), resident.clone(), rng.fork());
        tasks.spawn(async move {
            let mut answered = 0;
            for _ in 0..count {
                let (values, factor) = ([1, rng.u16(..), rng.u16(..)], rng.u64(..1 << 48));
                let buffer = if rng.u32(..500) == 0 { Some(device.upload(3, values).await?) } else { None };
                let mut call = std::pin::pin!(async {
                    match buffer {
                        Some(buffer) => resident.call((buffer, factor)).await,
                        None => resident.call((&values[..], factor)).await,
                    }
                });
                // A tenth are given up after their first poll: as they are sent, or while they wait to be.
                let answer = match rng.u32(..10) {
                    0 => futures_util::poll!(&mut call),
                    _ => Poll::Ready(call.await),
                };
                if let Poll::Ready(answer) = answer {
                    ensure!(answer? == values.map(|value| u64::from(value) * factor), "a wrong answer");
                    answered += 1;
                }
            }
            Ok(answered)
        });
    }
    tasks.join_all().await.into_iter().sum()
}

/// The bytes of host and of device memory in use.
fn memory(device: &Device) -> Result<[i64; 2]> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let resident = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse::<i64>().ok());
    let (free, total) =
        if device.is_simulated() { (0, 0) } else { cudarc::driver::CudaContext::new(0)?.mem_get_info()? };
    Ok([resident.context("no VmRSS")? << 10, (total - free) as i64])
}

async fn millions_of_requests_with_cancellations_leave_memory_flat(
    device: Device,
    mut rng: Rng,
) -> Result<()> {
    const ROUNDS: u64 = 10;
    let each = if device.is_simulated() { 100 } else { 10_000 };
    let served = Box::leak(Box::new(device.zeros::<u64>(1).await?));
    // SAFETY: it is never freed, and is read only after the kernel has left.
    let counter = unsafe { device.borrow_raw::<u64>(served.address(), 1) }.await?;
    let serving = Serving::new().blocks(device.processors().min(16)).longest_stay(Duration::from_millis(100));
    let resident = Arc::new(device.resident(scales(), (counter,), serving).await?);
    let (mut answered, mut used, start) = (0, Vec::new(), Instant::now());
    for _ in 0..ROUNDS {
        answered += load(&device, &resident, &mut rng, each).await?;
        used.push(memory(&device)?);
    }
    resident.shutdown().await?;

    let (statistics, served, calls) =
        (resident.statistics(), served.to_host_vec().await?[0], ROUNDS * 100 * each);
    let growth = [0, 1].map(|kind| used.iter().map(|round| round[kind] - used[1][kind]).max().unwrap_or(0));
    measured(format!(
        "{calls} calls in {:?}, {answered} answered, {served} served, {statistics:?}",
        start.elapsed()
    ));
    measured(format!("host and device memory grew by {growth:?} bytes"));
    ensure!((88..=93).contains(&(100 * answered / calls)) && statistics.relaunches > 0);
    ensure!(
        served == statistics.requests && served == answered + statistics.cancelled,
        "a request was lost or repeated"
    );
    ensure!(growth.iter().all(|&bytes| bytes < 8 << 20), "memory grew by {growth:?} bytes: {used:?}");
    Ok(())
}
