//! Reports of hangs, and deadlines.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use futures_util::future::join_all;
use gpu_host::{Cause, Device, DeviceOp, Error, Hang, LaunchConfig, Policy, Simulator};
use gpu_test_kernels::errands::{Errand, errands};
use gpu_test_kernels::faults::hangs;
use gpu_test_kernels::queue::relay;
use gpu_test_kernels::stuck::{FILE, Spin, largest, spinning, spins_in_a_thread, stuck};

use crate::gate::Gate;
use crate::harness::{ask, digest, fails_with, forever, tests};

tests! {
    every_wait_is_named_with_its_line_and_its_other_end: 8,
    a_task_that_spins_is_named: 1,
    a_spin_that_will_end_is_no_deadlock: 1,
    a_deadline_ends_any_loop_and_the_device_lives: 1,
    a_loop_that_cannot_be_ended_costs_the_device: 1 alone,
    a_deadline_holds_for_each_answer_of_a_resident_kernel: 1,
    a_deadline_counts_from_a_kernels_start: 1,
    a_request_is_not_overdue_for_waiting_its_turn: 1,
    a_hang_is_reported_through_chains_and_graphs: 1,
    a_deadline_serves_a_gpu_that_is_full_of_warps: 0,
    a_deadline_of_zero_is_refused: 1,
}

const SHORT: Duration = Duration::from_millis(200);

/// Takes the deadline away again, since tests share the GPU.
pub struct Deadline(Device);

impl Deadline {
    pub fn new(device: &Device, deadline: Duration) -> Result<Self> {
        device.set_deadline(Some(deadline))?;
        Ok(Self(device.clone()))
    }

    /// The simulator is to prove the hang by itself.
    fn on_gpu(device: &Device) -> Result<Option<Self>> {
        (!device.is_simulated()).then(|| Self::new(device, SHORT)).transpose()
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        let _ = self.0.set_deadline(None);
    }
}

fn hang_of<T>(result: gpu_host::Result<T>) -> Result<Arc<Hang>> {
    match result {
        Err(Error::Hang(hang)) => Ok(hang),
        other => bail!("expected a hang, and got {:?}", other.map(drop)),
    }
}

/// The line of `stuck.rs` that has this comment.
pub fn line_of(mark: &str) -> u32 {
    let source = include_str!("../../../kernels/src/stuck.rs");
    source.lines().position(|line| line.ends_with(&format!("// {mark}"))).map_or(0, |index| index as u32 + 1)
}

fn spin(device: &Device, how: Spin) -> DeviceOp<'static, ()> {
    device.launch(spinning(), 2, (how, device.zeros::<u32>(1))).map(drop)
}

/// A deadlock ruins a simulated device.
fn fresh(device: &Device, rng: &mut Rng) -> Result<Device> {
    Ok(if device.is_simulated() { Device::simulate(Simulator::seeded(rng.u64(..)))? } else { device.clone() })
}

async fn every_wait_is_named_with_its_line_and_its_other_end(device: Device, _: Rng) -> Result<()> {
    let _deadline = Deadline::on_gpu(&device)?;
    let hang = hang_of(
        device.launch(stuck(), 2, (device.zeros::<u32>(1), &mut device.exchange((128, 64)).await?)).await,
    )?;
    let (barrier, unset) = ("it has 2 of its 3 tasks", "no task has set it");
    let claim = |block: u32| {
        format!(
            "the tile at row {}, column 0 is claimed, and not published, by `claimer` (warps 0-3) of block {block}",
            block * 64
        )
    };
    let expected: [(&str, u32, &str, &[&str]); 13] = [
        ("claimer", 0, "tiles of an exchange", &["they start at row 64, column 0", &claim(1), &claim(0)]),
        ("meeter", 4, "the barrier `meeting`", &[barrier]),
        ("locker", 8, "the event `never`", &[unset]),
        ("latecomer", 8, "the mutex `lock`", &["it is held by `locker` (warp 8)"]),
        ("reader", 8, "a value from `values`", &["no other task has sent one, or closed it"]),
        ("meeter", 8, "the barrier `meeting`", &[barrier]),
        ("forgotten", 8, "its waker, which nobody has called", &[]),
        (
            "jilted",
            8,
            "a stage of `promise`",
            &["the sender was never dropped by `YieldNow` (warp 11, ended)"],
        ),
        (
            "chooser",
            9,
            "a counter, or for a permit of `permits`",
            &[
                "it is at 2, and must reach 1000",
                "it has been raised by `chooser` (warp 9) of block 0 and `chooser` (warp 9) of block 1",
                "no task is known to hold one, or to have added any",
            ],
        ),
        ("orphan", 10, "a stage of `pipes[0]`", &["no role took the sender"]),
        ("parent", 12, "a job of `pool`", &["the job is `child` (warp 13)"]),
        ("child", 13, "the event `never`", &[unset]),
        (
            "worker",
            14,
            "work from `pool`",
            &["spawner 0 was taken by `parent` (warp 12), and keeps the pool open until it is dropped"],
        ),
    ];
    ensure!(hang.kernel == "stuck" && hang.tasks.len() == 2 * expected.len(), "{hang}");
    for (task, (block, (name, warp, awaited, others))) in
        hang.tasks.iter().zip((0..2).flat_map(|block| expected.map(|task| (block, task))))
    {
        let site = (name != "worker").then(|| (FILE.to_string(), line_of(name)));
        ensure!(
            (&*task.name, task.block, task.warps.start, &task.site) == (name, block, warp, &site),
            "{task:?} in {hang}"
        );
        ensure!(task.state == format!("waits for {awaited}") && task.others == others, "{task:?} in {hang}");
    }
    let is_deadlock =
        matches!(hang.cause, Cause::Deadlock(_)) && hang.to_string().contains("GPU_EXECUTOR_SEED=");
    ensure!(if device.is_simulated() { is_deadlock } else { hang.cause == Cause::Deadline(SHORT) }, "{hang}");
    ensure!(hang.to_string().contains("\n\nblocks 0-1:\n"), "alike blocks are shown twice in {hang}");
    Ok(())
}

async fn a_task_that_spins_is_named(device: Device, mut rng: Rng) -> Result<()> {
    let _deadline = Deadline::on_gpu(&device)?;
    let yielding = format!("`spinner` (warp 4) keeps yielding\n      at {FILE}:{}", line_of("spinner"));
    for (how, words) in [
        (Spin::InWarpgroup, "`spinner` (warps 0-3) spins or computes without awaiting"),
        (
            Spin::OnSibling,
            "`setter` (warp 4) has not been polled\n      it cannot run while `spinner` keeps their warp",
        ),
        (Spin::Yielding, &yielding),
    ] {
        let hang = hang_of(spin(&fresh(&device, &mut rng)?, how).await)?;
        ensure!(hang.to_string().contains(words), "{hang}");
    }
    Ok(())
}

async fn a_spin_that_will_end_is_no_deadlock(device: Device, _: Rng) -> Result<()> {
    let grid = LaunchConfig::for_num_elems(1 << 21);
    device.launch(largest(), grid, (device.arange::<u32>(3), device.zeros::<u32>(1))).await?;
    Ok(spin(&device, Spin::UntilWoken).await?)
}

async fn a_deadline_ends_any_loop_and_the_device_lives(device: Device, _: Rng) -> Result<()> {
    let gate = Gate::new(&device).await?;
    let (x, mut y) = (device.ones(1).await?, device.zeros(1).await?);
    let guard = Deadline::new(&device, SHORT)?;
    let hang = hang_of(gate.copy(&x, &mut y).await)?;
    ensure!(hang.cause == Cause::Deadline(SHORT) && hang.tasks[0].name == "gated_copy", "{hang}");
    if !device.is_simulated() {
        let hang = hang_of(spin(&device, Spin::Computing).await)?;
        ensure!(hang.to_string().contains("`computer` (warp 6) spins or computes"), "{hang}");
        let (grid, buffers) =
            (LaunchConfig::for_num_elems(9), (device.zeros::<u32>(1), device.zeros::<u32>(9)));
        fails_with(device.launch(spins_in_a_thread(), grid, buffers).await, "A plain kernel has none")?;
    }
    // No line is left half written, which would stop all later ones.
    for _ in 0..2 {
        let lines = device.capture_output();
        hang_of(spin(&device, Spin::Printing).await)?;
        ensure!(lines.try_iter().filter(|line| line == "still here").count() > 0);
    }
    drop(guard);
    ensure!(ask(&device, relay(), (5,)).await? == digest(5));
    Ok(())
}

async fn a_loop_that_cannot_be_ended_costs_the_device(device: Device, _: Rng) -> Result<()> {
    let _deadline = Deadline::new(&device, SHORT)?;
    let hang = hang_of(spin(&device, Spin::InOneLane).await)?;
    let report = hang.to_string();
    ensure!(
        report.contains("`computer` (warp 6) spins or computes") && report.ends_with("the device is lost."),
        "{hang}"
    );
    ensure!(hang_of(device.ones::<u8>(1).await)? == hang);
    Ok(())
}

async fn a_deadline_holds_for_each_answer_of_a_resident_kernel(device: Device, _: Rng) -> Result<()> {
    let state = (device.zeros::<u32>(1).await?, device.zeros::<u32>(2).await?);
    let resident = device.resident(errands(), state, forever().blocks(1)).await?;
    // It is there before the deadline is, and then stays for longer than that.
    ensure!(resident.call(Errand::Echo(1)).await? == 1);
    let _deadline = Deadline::new(&device, 5 * SHORT)?;
    let mut items = resident.stream(Errand::Count { to: 100, answers: false });
    for expected in 0..100 {
        tokio::time::sleep(if expected == 1 { 6 * SHORT } else { Duration::ZERO }).await;
        ensure!(items.next().await.transpose()? == Some(expected));
    }
    let hang = hang_of(resident.call(Errand::Hold).await)?;
    let state = |name| hang.tasks.iter().find(|task| task.name == name).map(|task| &*task.state);
    ensure!(state("intake") == Some("waits for a request"), "{hang}");
    ensure!(state("slowly").is_some_and(|state| state.starts_with("is still advancing")), "{hang}");
    ensure!(resident.call(Errand::Echo(2)).await? == 2);
    Ok(resident.shutdown().await?)
}

async fn a_deadline_counts_from_a_kernels_start(device: Device, _: Rng) -> Result<()> {
    let _deadline = Deadline::new(&device, 10 * SHORT)?;
    let (first, second) = (Gate::new(&device).await?, Gate::new(&device).await?);
    let (x, mut y, mut z) = (device.ones(1).await?, device.zeros(1).await?, device.zeros(1).await?);
    // On two streams. The second waits for the first's output, and together they take longer than one may.
    let (streams, start) = (Policy::round_robin(&device, 2)?, Instant::now());
    first.copy(&x, &mut y).start(&streams).await?;
    second.copy(&y, &mut z).start(&streams).await?;
    for gate in [&first, &second] {
        tokio::time::sleep(6 * SHORT).await;
        gate.set(true);
    }
    ensure!(z.to_host_vec().await? == [1] && start.elapsed() > 10 * SHORT);
    Ok(())
}

async fn a_request_is_not_overdue_for_waiting_its_turn(device: Device, _: Rng) -> Result<()> {
    let gate = Gate::new(&device).await?;
    let resident = device
        .resident(errands(), (gate.flag().await?, device.zeros::<u32>(2).await?), forever().blocks(1))
        .await?;
    let _deadline = Deadline::new(&device, 5 * SHORT)?;
    // Calls that had to wait for the kernel to load would be sent in any order.
    resident.call(Errand::Echo(0)).await?;
    // Each is held until it is cancelled, and the last is answered after all of them.
    let held = (1..=7).map(|turn| tokio::time::timeout(turn * SHORT, resident.call(Errand::Hold)));
    let (held, last) = tokio::join!(join_all(held), resident.call(Errand::Count { to: 0, answers: true }));
    ensure!(held.iter().all(Result::is_err) && last? == 0, "{held:?}");
    Ok(resident.shutdown().await?)
}

async fn a_hang_is_reported_through_chains_and_graphs(device: Device, mut rng: Rng) -> Result<()> {
    let _deadline = Deadline::on_gpu(&device)?;
    let names_tasks = |hang: Arc<Hang>| {
        ensure!(hang.tasks.len() == 6 && hang.tasks.iter().all(|task| task.name == "wait"), "{hang}");
        Ok(())
    };
    // The second kernel has never been loaded, which the driver does only once the first has ended.
    let one = fresh(&device, &mut rng)?;
    let next = one.launch(gpu_test_kernels::spawn::masked(), 1, (one.zeros::<u32>(33), 0));
    names_tasks(hang_of(one.launch(hangs(), 2, ()).and_then(|()| next).await)?)?;
    names_tasks(hang_of(fresh(&device, &mut rng)?.launch(hangs(), 2, ()).capture().await)?)
}

async fn a_deadline_serves_a_gpu_that_is_full_of_warps(device: Device, _: Rng) -> Result<()> {
    let (_deadline, blocks) = (Deadline::new(&device, 5 * SHORT)?, device.processors());
    // It takes a few milliseconds, unless looking out for an abort holds it up.
    device.launch(gpu_bench_kernels::tasks::spawns(), blocks, (device.zeros::<u32>(1), 500)).await?;
    let hang = hang_of(device.launch(hangs(), 20 * blocks, ()).await)?;
    ensure!(hang.tasks.len() >= 9 * blocks as usize && hang.notes.is_empty(), "{hang}");
    ensure!(hang.to_string().lines().count() < 20, "{hang}");
    Ok(())
}

async fn a_deadline_of_zero_is_refused(device: Device, _: Rng) -> Result<()> {
    fails_with(device.set_deadline(Some(Duration::ZERO)), "longer than zero")
}
