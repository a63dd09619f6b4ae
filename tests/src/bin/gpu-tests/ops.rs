//! Lazy operations: constructors, combinators, launches and graphs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::{Matrix, bf16, f16};
use gpu_host::{
    Buffer, Device, DeviceOp, LaunchConfig, Layout, PerTile, Policy, Rows, Serving, Simulator, value, zip,
};
use gpu_kernels::Activation;
use gpu_kernels::mlp::narrow::narrow;
use gpu_test_kernels::exchange::chain_in_place;
use gpu_test_kernels::ops::{label_tiles, listed_counters, scale_add};

use crate::gate::Gate;
use crate::harness::{fails_with, tests};

tests! {
    nothing_happens_before_the_first_poll: 1,
    constructors_fill_every_layout: 1,
    randn_is_normal_and_follows_its_seed: 1,
    a_transfer_has_more_chunks_than_go_at_once: 1,
    a_chain_does_not_wait_between_its_steps: 2,
    a_launch_takes_buffers_or_operations: 2,
    a_shared_operation_runs_once: 2,
    a_failed_step_ends_its_chain_alone: 1,
    it_needs_no_runtime: 1,
    each_thread_has_its_own_tile: 1,
    a_graph_replays_on_new_inputs: 2,
    a_graph_starts_its_exchanges_afresh: 2,
    what_a_graph_cannot_hold_is_refused: 1,
    what_a_list_or_a_resident_kernel_was_given_stays_shared: 1,
}

const LEN: usize = 300;

pub fn grid() -> LaunchConfig {
    LaunchConfig::for_num_elems(LEN as u32)
}

fn counts(f: impl Fn(u32) -> u32) -> Vec<u32> {
    (0..LEN as u32).map(f).collect()
}

async fn nothing_happens_before_the_first_poll(device: Device, _: Rng) -> Result<()> {
    let (x, mut y, ran) =
        (device.ones::<u32>(LEN).await?, device.zeros::<u32>(LEN).await?, AtomicU32::new(0));
    drop(device.launch(scale_add(), grid(), (1, &x, &mut y)).into_future());
    let future = value(7).map(|value| ran.store(value, Relaxed)).into_future();
    ensure!(y.to_host_vec().await? == [0; LEN] && ran.load(Relaxed) == 0);
    future.await?;
    ensure!(ran.load(Relaxed) == 7);
    Ok(())
}

async fn constructors_fill_every_layout(device: Device, _: Rng) -> Result<()> {
    for (rows, columns) in [(7, 5), (0, 3), (1, 1)] {
        let (dense, len) = (Layout::new(rows, columns), rows * columns);
        for layout in [dense, dense.padded(), dense.mapped(), dense.padded().mapped()] {
            ensure!(device.zeros::<i8>(layout).to_host_vec().await? == vec![0; len]);
            ensure!(device.full(layout, 201u8).to_host_vec().await? == vec![201; len]);
            ensure!(device.ones::<bf16>(layout).to_host_vec().await? == vec![bf16::ONE; len]);
            ensure!(device.full(layout, -2.5f32).to_host_vec().await? == vec![-2.5; len]);
            ensure!(device.full(layout, 0.1f64).to_host_vec().await? == vec![0.1; len]);
            ensure!(device.arange::<i64>(layout).to_host_vec().await?.into_iter().eq(0..len as i64));
            let halves = device.arange::<f16>(layout).await?;
            ensure!(halves.shape() == (rows, columns));
            ensure!(halves.to_host_vec().await?.into_iter().map(|x| x.to_f32() as usize).eq(0..len));
        }
    }
    let mut buffer = device.arange::<u32>((2, 6)).await?;
    buffer.reshape((4, 3))?;
    let mut row = [0; 3];
    buffer.read(2, &mut row).await?;
    ensure!(row == [6, 7, 8]);
    fails_with(buffer.reshape((5, 2)), "12 values do not make a matrix of 5 x 2")?;
    fails_with(device.zeros::<u8>(Layout::new(2, 3).padded()).await?.reshape((3, 2)), "padded")
}

async fn randn_is_normal_and_follows_its_seed(device: Device, _: Rng) -> Result<()> {
    let draw = |seed| device.randn::<f64>((300, 333), seed).to_host_vec();
    let (values, again, other) = zip!(draw(1), draw(1), draw(2)).await?;
    ensure!(values == again && values != other);
    let moment = |power| values.iter().map(|x| x.powi(power)).sum::<f64>() / values.len() as f64;
    let moments = [1, 2, 3, 4].map(moment);
    // The standard normal's, within four standard errors.
    let expected = [(0.0, 0.013), (1.0, 0.018), (0.0, 0.05), (3.0, 0.125)];
    ensure!(
        moments.iter().zip(expected).all(|(found, (normal, error))| (found - normal).abs() < error),
        "{moments:?}"
    );
    let padded = device.randn::<f32>(Layout::new(300, 333).padded(), 1).to_host_vec().await?;
    ensure!(padded.into_iter().eq(values.into_iter().map(|x| x as f32)));
    Ok(())
}

async fn a_transfer_has_more_chunks_than_go_at_once(device: Device, _: Rng) -> Result<()> {
    let values: Arc<[u32]> = (0..6_001 * 1_001).collect();
    let upload = device.upload(Layout::new(6_001, 1_001).padded(), values.clone());
    ensure!(tokio::spawn(upload.to_host_vec().into_future()).await??[..] == values[..]);
    Ok(())
}

async fn a_chain_does_not_wait_between_its_steps(device: Device, _: Rng) -> Result<()> {
    let (gate, x) = (Gate::new(&device).await?, device.arange::<u32>(LEN).await?);
    let stream = || device.with_context(|context| Ok(context.stream().clone()));
    let mut y = device.zeros(LEN).await?;
    let policy = Policy::round_robin(&device, 4)?;
    let chain = zip!(stream(), gate.copy(&x, &mut y)).first().and_then(|first| {
        let z = device.launch(
            scale_add(),
            grid(),
            (3, device.upload(LEN, counts(|at| at + 1)), device.ones::<u32>(LEN)),
        );
        zip!(z, stream()).map(move |((_, _, z), last)| (z, first == last))
    });
    let (z, on_one_stream) = chain.start(&policy).await?;
    ensure!(on_one_stream);
    ensure!(gate.holds(z.to_host_vec()).await?? == counts(|at| at + 4));
    ensure!(y.to_host_vec().await? == counts(|at| at));
    Ok(())
}

async fn a_launch_takes_buffers_or_operations(device: Device, _: Rng) -> Result<()> {
    type Operands = (u32, Arc<Buffer<u32>>, Buffer<u32>);
    let step = |operands: DeviceOp<'static, Operands>| device.launch(scale_add(), grid(), operands);
    let chain = zip!(value(2), device.arange(LEN).arc(), device.ones(LEN)).apply(step).apply(step);
    let (_, x, mut y) = tokio::spawn(chain.into_future()).await??;
    ensure!(y.to_host_vec().await? == counts(|at| 4 + 3 * at));

    device.launch(scale_add(), grid(), (0, &*x, &mut y)).await?;
    let mut deep = value(y);
    for _ in 0..200 {
        deep = device.launch(scale_add(), grid(), (1, x.clone(), deep)).map(|(_, _, y)| y);
    }
    ensure!(deep.to_host_vec().await? == counts(|at| 201 * at));
    Ok(())
}

async fn a_shared_operation_runs_once(device: Device, _: Rng) -> Result<()> {
    let (runs, gate) = (Arc::new(AtomicU32::new(0)), Gate::new(&device).await?);
    let counted = |runs: Arc<AtomicU32>| move |buffer| (runs.fetch_add(1, Relaxed), buffer).1;
    let x = device.arange::<u32>(LEN).map(counted(runs.clone())).arc().shared();
    let users = (0..8).map(|factor| {
        let launch = device.launch(scale_add(), grid(), (factor, x.clone(), device.ones::<u32>(LEN)));
        tokio::spawn(launch.map(|(_, _, y)| y).to_host_vec().into_future())
    });
    for (factor, user) in (0..).zip(users.collect::<Vec<_>>()) {
        ensure!(user.await?? == counts(|at| at + factor));
    }
    ensure!(runs.load(Relaxed) == 1);

    // Each half waits for the whole, though the other's stream runs it.
    let (x, mut y) = (x.await?, device.zeros(LEN).await?);
    let (copied, five, ones) =
        zip!(gate.copy(&x, &mut y), value(5), device.ones(3).map(counted(runs.clone()))).unzip();
    copied.start(&Policy::single(&device.stream()?)).await?;
    ensure!(gate.holds(five).await?? == 5 && ones.to_host_vec().await? == [1; 3] && runs.load(Relaxed) == 2);
    Ok(())
}

async fn a_failed_step_ends_its_chain_alone(device: Device, _: Rng) -> Result<()> {
    let reached = AtomicU32::new(0);
    let bad = device.upload((2, 2), [1u32; 3]).map(|_| reached.store(1, Relaxed));
    fails_with(zip!(device.ones::<u32>(9), bad).await, "3 values do not make a matrix of 2 x 2")?;
    ensure!(reached.load(Relaxed) == 0 && device.ones::<u32>(2).to_host_vec().await? == [1, 1]);

    let other = Device::simulate(Simulator::seeded(0))?;
    fails_with(zip!(device.ones::<u32>(1), other.ones::<u32>(1)).await, "on that stream's device")?;
    fails_with(device.ones::<u32>(1).sync_on(&other.stream()?), "on that stream's device")?;
    let theirs = other.ones::<u32>(LEN).await?;
    fails_with(
        device.launch(scale_add(), grid(), (1, &theirs, device.ones::<u32>(LEN))).await,
        "one device was passed to another",
    )?;
    fails_with(Policy::round_robin(&device, 0), "1 to 128 streams")
}

async fn it_needs_no_runtime(device: Device, _: Rng) -> Result<()> {
    let plain_thread = std::thread::spawn(move || {
        let (gate, x) = (futures_executor::block_on(Gate::new(&device))?, device.arange::<u32>(LEN).sync()?);
        let mut y = device.zeros::<u32>(LEN).sync_on(&device.stream()?)?;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(std::time::Duration::from_millis(20));
                gate.set(true);
            });
            futures_executor::block_on(gate.copy(&x, &mut y).into_future())
        })?;
        y.to_host_vec().sync().map_err(anyhow::Error::from)
    });
    ensure!(plain_thread.join().map_err(|_| anyhow::anyhow!("it panicked"))?? == counts(|at| at));
    Ok(())
}

async fn each_thread_has_its_own_tile(device: Device, _: Rng) -> Result<()> {
    for (shape, tile) in [((37, 29), (4, 3)), ((37, 29), (1, 1)), ((5, 7), (usize::MAX, 2)), ((0, 4), (2, 2))]
    {
        let labelled =
            device.launch(label_tiles(), PerTile, (device.ones::<u32>(shape).partition(tile),)).first();
        let label = |at: usize| {
            let (row, column) = (at / shape.1, at % shape.1);
            1 + ((row / tile.0 * shape.1.div_ceil(tile.1) + column / tile.1) << 16 | row << 8 | column) as u32
        };
        ensure!(
            labelled.to_host_vec().await?.into_iter().eq((0..shape.0 * shape.1).map(label)),
            "{shape:?} in {tile:?}"
        );
    }
    let mut buffer = device.zeros::<u32>((2, 2)).await?;
    device.launch(label_tiles(), LaunchConfig::for_num_elems(999), (buffer.partition_mut((2, 1)),)).await?;
    ensure!(buffer.to_host_vec().await? == [0, 0x10001, 0x100, 0x10101]);
    fails_with(
        device.launch(label_tiles(), PerTile, (buffer.partition_mut((0, 1)),)).await,
        "0 x 1 is empty",
    )?;
    fails_with(
        device.launch(scale_add(), PerTile, (1, device.ones::<u32>(1), buffer)).await,
        "needs a partition",
    )
}

async fn a_graph_replays_on_new_inputs(device: Device, _: Rng) -> Result<()> {
    let (x, closures) = (device.arange::<u32>(LEN).await?, AtomicU32::new(0));
    let (x, y) = zip!(value(x), device.upload(LEN, counts(|at| at % 2))).unzip();
    let chain = device.launch(scale_add(), grid(), (10, x, y)).and_then(|(_, x, y)| {
        closures.fetch_add(1, Relaxed);
        device.launch(scale_add(), grid(), (2, x, y))
    });
    let mut graph = chain.capture().await?;
    ensure!(graph.value().2.to_host_vec().await? == counts(|at| at % 2 * 20 + 3 * at));
    for round in 0..5 {
        graph.value_mut().1.write(&[round; LEN]).await?;
        // Not waited for: the read comes after it by itself.
        graph.replay().start(&Policy::single(&device.stream()?)).await?;
        ensure!(graph.value().2.to_host_vec().await? == counts(|at| at % 2 * 20 + 3 * round));
    }
    ensure!(closures.load(Relaxed) == 1 && graph.into_value().0 == 2);
    Ok(())
}

async fn a_graph_starts_its_exchanges_afresh(device: Device, _: Rng) -> Result<()> {
    let mut exchange = device.exchange((9 * 64, 64)).await?;
    let mut graph = device.launch(chain_in_place(), 3, (&mut exchange,)).capture().await?;
    let first = graph.value().0.to_host_vec().await?;
    for _ in 0..3 {
        graph.replay().await?;
        device.launch(chain_in_place(), 3, (&mut *graph.value_mut().0,)).await?;
    }
    ensure!(first[8 * 64 * 64] == 8.0 && exchange.to_host_vec().await? == first);
    Ok(())
}

async fn what_a_graph_cannot_hold_is_refused(device: Device, _: Rng) -> Result<()> {
    fails_with(device.ones::<u32>(1).to_host_vec().capture().await, "read the buffer afterwards")?;
    fails_with(value(1).capture().await, "nothing to do")?;
    let too_much = zip!(device.ones::<u32>(1), device.zeros::<u32>((1 << 20, 1 << 20)));
    fails_with(too_much.capture().await, "out of GPU memory")?;
    let escaped = device.with_context(|context| device.ones::<u32>(1).sync_on(context.stream()));
    fails_with(escaped.capture().await, "belongs to the capture")?;
    let (inside, outside) = zip!(device.ones::<u32>(1), device.ones::<u32>(1)).unzip();
    let mut graph = inside.capture().await?;
    fails_with(outside.await, "part of a graph")?;
    fails_with(graph.replay().capture().await, "cannot be captured")?;
    ensure!(graph.value().to_host_vec().await? == [1]);
    Ok(())
}

async fn what_a_list_or_a_resident_kernel_was_given_stays_shared(device: Device, _: Rng) -> Result<()> {
    let mut shared = device.ones::<f32>(1).arc().await?;
    let list = device.list::<Matrix<f32>>(vec![shared.clone()]).await?;
    ensure!(Arc::get_mut(&mut shared).is_none());
    drop(list);
    let layers = device.list(vec![(shared.clone(), shared.clone(), Activation::None)]).await?;
    let resident = device.resident(narrow::<f32, 32, 2>(), (layers,), Serving::new()).await?;
    ensure!(Arc::get_mut(&mut shared).is_none() && resident.call(Rows::new((1, 1), &[2.0])).await? == [3.0]);
    drop(resident);
    ensure!(Arc::get_mut(&mut shared).is_some());

    let counters = device.list(vec![device.zeros::<u32>(1).await?]).await?;
    fails_with(
        device.launch(listed_counters(), device.processors() + 1, (counters,)).await,
        "must all run at once",
    )
}
