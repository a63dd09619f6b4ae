//! The resident MLP against a float64 reference.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, Serving};
use gpu_models::{Activation, Array, Dtype, Linear, Mlp, Model};
use gpu_tests::{random, random_model, reference, relative_error};
use tokio::task::JoinSet;

use crate::harness::{eventually, forever, measured, tests};

tests! {
    random_models: 4,
    narrow_models: 4,
    layers_of_every_depth_and_a_matvec: 2,
    a_wide_layer_is_spread_over_the_grid: 1,
    empty_sides_complete_and_no_inputs_give_the_bias: 2,
    activation_is_set_for_each_layer: 1,
    infinity_does_not_leak_through_padding: 1,
    concurrent_requests_of_mixed_sizes: 3,
    alternated_inputs_give_identical_bits: 2,
    idle_blocks_do_not_hold_up_a_request: 0,
    two_models_serve_at_once_while_one_is_replaced: 1,
}

const TOLERANCES: [(Dtype, f64); 3] = [(Dtype::F32, 1e-5), (Dtype::Bf16, 1.5e-2), (Dtype::F16, 2e-3)];

fn batch(rng: &mut Rng, rows: usize, model: &Model) -> Array {
    Array::new(rows, model.inputs(), random(rng, rows * model.inputs())).expect("the length fits")
}

async fn check_model(device: &Device, rng: &mut Rng, rows: usize, model: &Model) -> Result<()> {
    let input = batch(rng, rows, model);
    let expected = reference(model, &input);
    for (dtype, tolerance) in TOLERANCES {
        let mlp = Mlp::start(device, model, dtype).await?;
        let error = relative_error(mlp.infer(&input).await?.values(), &expected);
        let widths: Vec<_> = model.layers().iter().map(|layer| layer.weight.rows()).collect();
        ensure!(
            error <= tolerance,
            "{rows} rows of {} to {widths:?} in {dtype}: the error is {error:e}",
            model.inputs()
        );
        mlp.shutdown().await?;
    }
    Ok(())
}

pub async fn check(device: &Device, rng: &mut Rng, rows: usize, widths: &[usize]) -> Result<()> {
    let model = random_model(rng, widths);
    check_model(device, rng, rows, &model).await
}

async fn random_models(device: Device, mut rng: Rng) -> Result<()> {
    let (rounds, most) = if device.is_simulated() { (3, 280) } else { (30, 700) };
    for _ in 0..rounds {
        let widths: Vec<_> = (0..rng.usize(2..6)).map(|_| rng.usize(4..most)).collect();
        let rows = rng.usize(4..most);
        check(&device, &mut rng, rows, &widths).await?;
    }
    Ok(())
}

async fn narrow_models(device: Device, mut rng: Rng) -> Result<()> {
    // From one layer to twice the ring and one more.
    for layers in 1..=13 {
        let widths: Vec<_> = (0..=layers).map(|_| rng.usize(20..=64)).collect();
        let rows = rng.usize(1..200);
        check(&device, &mut rng, rows, &widths).await?;
    }
    // Answers of changing length, on both sides of the longest that needs no fence.
    let model = random_model(&mut rng, &[5, 3]);
    let mlp = Mlp::start_with(&device, &model, Dtype::F32, Serving::new().blocks(1)).await?;
    for rows in [42, 1, 2, 42, 43, 7, 42] {
        let input = batch(&mut rng, rows, &model);
        ensure!(
            relative_error(mlp.infer(&input).await?.values(), &reference(&model, &input)) < 1e-5,
            "{rows} rows"
        );
    }
    mlp.shutdown().await?;
    for (rows, widths) in [(64, [64, 64, 1]), (65, [64, 1, 64]), (2500, [1, 3, 7])] {
        check(&device, &mut rng, rows, &widths).await?;
    }
    Ok(())
}

async fn layers_of_every_depth_and_a_matvec(device: Device, mut rng: Rng) -> Result<()> {
    // From one stage to twice the ring and one more.
    for stages in 1..=13 {
        check(&device, &mut rng, 20, &[64 * stages, 9, 30]).await?;
    }
    check(&device, &mut rng, 200, &[511, 250, 1]).await?;
    check(&device, &mut rng, 200, &[70, 1, 40]).await?;
    check(&device, &mut rng, 1, &[1, 129, 64]).await
}

async fn a_wide_layer_is_spread_over_the_grid(device: Device, mut rng: Rng) -> Result<()> {
    // More tiles than blocks in each layer, and too large for mapped memory.
    let width = if device.is_simulated() { 330 } else { 1700 };
    check(&device, &mut rng, width, &[130, width, width / 4, width]).await
}

async fn empty_sides_complete_and_no_inputs_give_the_bias(device: Device, mut rng: Rng) -> Result<()> {
    for (rows, widths) in
        [(0, [9, 9, 9]), (9, [0, 40, 9]), (9, [9, 9, 0]), (0, [9, 90, 9]), (9, [0, 90, 9]), (9, [9, 90, 0])]
    {
        check(&device, &mut rng, rows, &widths).await?;
    }
    for inputs in [9, 90] {
        let model = random_model(&mut rng, &[inputs, 0, 5]);
        let mlp = Mlp::start(&device, &model, Dtype::Bf16).await?;
        for rows in [3, 0, 130] {
            let bias = model.layers()[1].bias.clone().unwrap_or_default();
            ensure!(mlp.infer(&batch(&mut rng, rows, &model)).await?.values() == bias.repeat(rows));
        }
    }
    Ok(())
}

async fn activation_is_set_for_each_layer(device: Device, mut rng: Rng) -> Result<()> {
    for outputs in [60, 70] {
        let mut layers = random_model(&mut rng, &[30, 40, 50, outputs]).layers().to_vec();
        (layers[0].activation, layers[2].activation, layers[1].bias) =
            (Activation::None, Activation::Relu, None);
        check_model(&device, &mut rng, 33, &Model::new(layers)?).await?;
    }
    Ok(())
}

async fn infinity_does_not_leak_through_padding(device: Device, _: Rng) -> Result<()> {
    let layer = |weight| Linear { name: String::new(), weight, bias: None, activation: Activation::Relu };
    let input = Array::new(3, 2, vec![f32::INFINITY, 1.0, f32::NEG_INFINITY, 1.0, 1.0, 2.0])?;
    for (hidden, sum) in [(2, 6.0), (66, 198.0)] {
        let ones = |rows, columns| layer(Array::from_fn(rows, columns, |_, _| 1.0));
        let model = Model::new(vec![ones(hidden, 2), ones(2, hidden)])?;
        for (dtype, _) in TOLERANCES {
            let output = Mlp::start(&device, &model, dtype).await?.infer(&input).await?;
            ensure!(
                output.values() == [f32::INFINITY, f32::INFINITY, 0.0, 0.0, sum, sum],
                "{dtype}: {output:?}"
            );
        }
    }
    Ok(())
}

async fn concurrent_requests_of_mixed_sizes(device: Device, mut rng: Rng) -> Result<()> {
    let model = Arc::new(random_model(&mut rng, &[70, 200, 20]));
    let mlp = Arc::new(Mlp::start(&device, &model, Dtype::F16).await?);
    let (tasks, requests) = if device.is_simulated() { (8, 3) } else { (64, 20) };
    let mut set = JoinSet::new();
    for _ in 0..tasks {
        let (mlp, model, mut rng) = (mlp.clone(), model.clone(), rng.fork());
        set.spawn(async move {
            for _ in 0..requests {
                let rows = if rng.u32(..4) == 0 { rng.usize(260..600) } else { rng.usize(1..64) };
                let input = batch(&mut rng, rows, &model);
                let error = relative_error(mlp.infer(&input).await?.values(), &reference(&model, &input));
                ensure!(error <= 2e-3, "{rows} rows: the error is {error:e}");
            }
            Ok(())
        });
    }
    set.join_all().await.into_iter().collect()
}

/// A missing fence shows as a rare stale tile, and every buffer here is used again at once.
async fn alternated_inputs_give_identical_bits(device: Device, mut rng: Rng) -> Result<()> {
    let rounds = if device.is_simulated() { 6 } else { 10_000 };
    // Through the ring, on one block with mapped buffers, and on a team with device buffers.
    for (rows, widths) in [(40, [64, 50, 60, 10]), (40, [64, 100, 70, 10]), (260, [300, 400, 200, 130])] {
        let model = random_model(&mut rng, &widths);
        let mlp = Mlp::start(&device, &model, Dtype::Bf16).await?;
        let inputs = [batch(&mut rng, rows, &model), batch(&mut rng, rows, &model)];
        let first = [mlp.infer(&inputs[0]).await?, mlp.infer(&inputs[1]).await?];
        for (input, output) in inputs.iter().zip(&first) {
            ensure!(relative_error(output.values(), &reference(&model, input)) <= 1.5e-2);
        }
        for round in 0..rounds {
            ensure!(
                mlp.infer(&inputs[round % 2]).await? == first[round % 2],
                "round {round} of {rows} rows differs"
            );
        }
    }
    Ok(())
}

/// One block serves it from mapped memory, while every other warp of the grid waits and now and then reads the host's
/// abort flag.
async fn idle_blocks_do_not_hold_up_a_request(device: Device, mut rng: Rng) -> Result<()> {
    let model = random_model(&mut rng, &[64, 100, 70, 10]);
    let (mlp, input) = (Mlp::start(&device, &model, Dtype::Bf16).await?, batch(&mut rng, 40, &model));
    let mut times = Vec::new();
    for _ in 0..1000 {
        let start = Instant::now();
        mlp.infer(&input).await?;
        times.push(start.elapsed());
    }
    times.sort();
    measured(format_args!("a request takes {:?} at the median, and {:?} at p99", times[500], times[990]));
    ensure!(times[500] < Duration::from_millis(1), "a request takes {:?}", times[500]);
    // Those that make new buffers, or have the kernel leave, must not wait out its idle time.
    ensure!(times[990] < Duration::from_millis(50), "one request in a hundred takes {:?}", times[990]);
    Ok(())
}

/// Calls until `stop`, and counts the answers that are right for each of `models`. Any other is an error.
async fn call_until(
    mlp: Arc<Mlp>,
    models: Vec<Model>,
    mut rng: Rng,
    stop: Arc<AtomicBool>,
) -> Result<Vec<u64>> {
    // For the narrow kernel that is several requests, which must all get the same weights.
    let input = batch(&mut rng, 130, &models[0]);
    let (expected, mut counts): (Vec<_>, Vec<_>) =
        models.iter().map(|model| (reference(model, &input), 0)).unzip();
    while !stop.load(Relaxed) {
        let output = mlp.infer(&input).await?;
        let which = expected.iter().position(|expected| relative_error(output.values(), expected) < 1e-5);
        counts[which.context("an answer is right for neither set of weights")?] += 1;
    }
    Ok(counts)
}

async fn two_models_serve_at_once_while_one_is_replaced(device: Device, mut rng: Rng) -> Result<()> {
    let swaps = if device.is_simulated() { 2 } else { 100 };
    let serving = forever().blocks(device.processors() / 2);
    for (steady, changing) in [([8, 70, 3], [8, 20, 3]), ([8, 20, 3], [8, 70, 3])] {
        let (steady, changing) =
            (random_model(&mut rng, &steady), [(); 2].map(|()| random_model(&mut rng, &changing)));
        let start =
            async |model| anyhow::Ok(Arc::new(Mlp::start_with(&device, model, Dtype::F32, serving).await?));
        let (mlps, stop) =
            ([start(&steady).await?, start(&changing[0]).await?], Arc::new(AtomicBool::new(false)));
        let mut callers = [JoinSet::new(), JoinSet::new()];
        for _ in 0..4 {
            callers[0].spawn(call_until(mlps[0].clone(), vec![steady.clone()], rng.fork(), stop.clone()));
            callers[1].spawn(call_until(mlps[1].clone(), changing.to_vec(), rng.fork(), stop.clone()));
        }
        let both_serve = async |requests: u64| {
            let before = mlps.each_ref().map(|mlp| mlp.statistics().requests);
            // In steps, of which none takes the simulator too long.
            for more in (8..=requests).step_by(8) {
                eventually(async || Ok((0..2).all(|at| mlps[at].statistics().requests >= before[at] + more)))
                    .await?;
            }
            anyhow::Ok(mlps.each_ref().map(|mlp| mlp.statistics()))
        };
        // The first 70 or so requests each make a workspace, and on a full GPU some kernel must leave for that to be cleared.
        // After them, one leaves only when its workspaces have all had their turn.
        let (before, after) = (both_serve(80).await?, both_serve(32).await?);
        let is_seldom = |at: usize| {
            16 * (after[at].relaunches - before[at].relaunches).saturating_sub(2)
                <= after[at].requests - before[at].requests
        };
        ensure!(is_seldom(0) && is_seldom(1), "they take turns: {before:?}, and then {after:?}");
        for swap in 1..=swaps {
            mlps[1].replace(&changing[swap % 2]).await?;
            both_serve(if device.is_simulated() { 16 } else { 32 }).await?;
        }
        stop.store(true, Relaxed);
        for callers in callers {
            let counts = callers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
            let totals: Vec<u64> =
                (0..counts[0].len()).map(|at| counts.iter().map(|counts| counts[at]).sum()).collect();
            measured(format!("right answers for each set of weights: {totals:?}"));
            ensure!(!totals.contains(&0));
        }
    }
    Ok(())
}
