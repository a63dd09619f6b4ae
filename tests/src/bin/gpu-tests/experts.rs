//! The mixture of experts against a float64 reference.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::{bf16, f16};
use gpu_host::Device;
use gpu_kernels::experts::experts_instances;
use gpu_models::{Activation, ExpertWeights, Experts, Half, Number, Routing};
use gpu_tests::experts::Mixture;
use gpu_tests::{random, relative_error};

use crate::gemm::tolerance;
use crate::harness::{fails_with, tests};

tests! {
    one_expert_has_all_tokens_around_each_tile_boundary: 1,
    every_way_to_route: 2,
    widths_around_a_tile_boundary: 1,
    gates_at_ragged_widths_and_any_top: 1,
    over_64_experts_take_the_wide_router: 1,
    very_large_and_very_small_logits_pick_the_right_experts: 1,
    a_nan_stays_with_its_token: 1,
    many_jobs_give_the_same_bits_each_time: 0,
    what_does_not_fit_is_refused: 1,
}

const TWO: Routing = Routing::top(2);

/// Runs the layer on a window of `x` that starts at this column, and checks each token and the rows around them.
async fn check<T: Half>(
    device: &Device,
    (mixture, layer): (&Mixture<T>, &Experts<T>),
    x: &[T],
    left: usize,
) -> Result<Vec<T>> {
    let (width, nan) = (mixture.width, T::round(f32::NAN));
    let tokens = x.len() / width;
    let padded: Vec<_> = x.chunks(width).flat_map(|token| [&vec![nan; left], token].concat()).collect();
    let (input, mut y) =
        (device.upload((tokens, left + width), &padded).await?, device.full((tokens + 2, width), nan).await?);
    layer
        .forward(input.window(0..tokens, left..left + width)?, y.window_mut(1..tokens + 1, 0..width)?)?
        .await?;
    let y = y.to_host_vec().await?;
    let is_nan = |&x: &T| f32::is_nan(x.into());
    ensure!(y[..width].iter().chain(&y[(tokens + 1) * width..]).all(is_nan), "it wrote outside its window");
    for (index, (token, actual)) in x.chunks(width).zip(y.chunks(width).skip(1)).enumerate() {
        if token.iter().any(is_nan) {
            ensure!(actual.iter().all(is_nan), "token {index} has lost its NaN");
        } else {
            let error = relative_error(actual, &mixture.reference(token));
            ensure!(error < 3.0 * tolerance::<T>(), "the error of token {index} of {tokens} is {error:e}");
        }
    }
    Ok(y[width..][..x.len()].to_vec())
}

async fn check_random<T: Half>(
    device: &Device,
    rng: &mut Rng,
    mixture: &Mixture<T>,
    tokens: usize,
) -> Result<()> {
    check(device, (mixture, &mixture.upload(device).await?), &random(rng, tokens * mixture.width), 0)
        .await
        .map(drop)
}

/// The other experts have none. The layer is used again and again, and so are its workspaces.
async fn one_expert_has_all_tokens_around_each_tile_boundary(device: Device, mut rng: Rng) -> Result<()> {
    let mut mixture = Mixture::<bf16>::random(&mut rng, [4, 64, 64], Routing::top(1).normalizes(false));
    mixture.router[2 * 64] = bf16::round(9.0);
    let layer = mixture.upload(&device).await?;
    for tokens in [0, 1, 63, 64, 65, 127, 128, 129, 257, 1] {
        let mut x = random::<bf16>(&mut rng, tokens * 64);
        x.iter_mut().step_by(64).for_each(|first| *first = bf16::ONE);
        ensure!(x.chunks(64).all(|token| mixture.route(token)[0].0 == 2));
        check(&device, (&mixture, &layer), &x, 0).await?;
    }
    Ok(())
}

async fn every_way_to_route(device: Device, mut rng: Rng) -> Result<()> {
    for (experts, top, normalizes, activation) in
        [(5, 2, true, Activation::Silu), (4, 3, false, Activation::Gelu), (1, 1, true, Activation::None)]
    {
        let mixture =
            Mixture::<f16>::random(&mut rng, [experts, 72, 40], Routing::top(top).normalizes(normalizes));
        check_random(&device, &mut rng, &Mixture { activation, ..mixture }, 90).await?;
    }
    // Of equal experts, the first.
    let mut mixture = Mixture::<f16>::random(&mut rng, [4, 32, 32], TWO);
    mixture.router.fill(f16::ZERO);
    check_random(&device, &mut rng, &mixture, 3).await
}

/// TMA cannot address the second layers of the last, nor its tokens.
async fn widths_around_a_tile_boundary(device: Device, mut rng: Rng) -> Result<()> {
    for (width, inner, left) in [(264, 256, 0), (256, 264, 8), (136, 67, 3)] {
        let mixture = Mixture::<bf16>::random(&mut rng, [2, width, inner], TWO);
        check(&device, (&mixture, &mixture.upload(&device).await?), &random(&mut rng, 5 * width), left)
            .await?;
    }
    Ok(())
}

async fn gates_at_ragged_widths_and_any_top(device: Device, mut rng: Rng) -> Result<()> {
    for (inner, top, tokens) in [(128, 1, 129), (136, 2, 40), (67, 4, 33), (8, 3, 0)] {
        let mut mixture = Mixture::<bf16>::random(&mut rng, [4, 72, inner], Routing::top(top));
        mixture.add_gates(&mut rng);
        check_random(&device, &mut rng, &mixture, tokens).await?;
    }
    Ok(())
}

/// Most have no tokens.
async fn over_64_experts_take_the_wide_router(device: Device, mut rng: Rng) -> Result<()> {
    let kernel =
        experts_instances::<bf16>().into_iter().find(|kernel| kernel.shared_bytes() <= device.shared_bytes());
    for experts in [64, 65, kernel.unwrap().constant("N")] {
        let mixture = Mixture::<bf16>::random(&mut rng, [experts, 32, 32], TWO);
        check_random(&device, &mut rng, &mixture, if device.is_simulated() { 4 } else { 300 }).await?;
    }
    Ok(())
}

async fn very_large_and_very_small_logits_pick_the_right_experts(device: Device, mut rng: Rng) -> Result<()> {
    for factor in [300.0, 1e30, 1e-12] {
        let mut mixture = Mixture::<bf16>::random(&mut rng, [3, 32, 32], TWO);
        mixture.router.iter_mut().for_each(|weight| *weight *= bf16::round(factor));
        check_random(&device, &mut rng, &mixture, 20).await?;
    }
    Ok(())
}

async fn a_nan_stays_with_its_token(device: Device, mut rng: Rng) -> Result<()> {
    for normalizes in [false, true] {
        let (mixture, mut x) = (
            Mixture::<bf16>::random(&mut rng, [3, 32, 32], TWO.normalizes(normalizes)),
            random(&mut rng, 6 * 32),
        );
        x[100] = bf16::NAN;
        check(&device, (&mixture, &mixture.upload(&device).await?), &x, 0).await?;
    }
    Ok(())
}

async fn many_jobs_give_the_same_bits_each_time(device: Device, mut rng: Rng) -> Result<()> {
    for top in [2, 5] {
        let mixture = Mixture::<bf16>::random(&mut rng, [8, 264, 72], Routing::top(top));
        let (layer, x) = (mixture.upload(&device).await?, random(&mut rng, 20_000 * 264));
        let first = check(&device, (&mixture, &layer), &x, 0).await?;
        let (input, mut y) = (device.upload((20_000, 264), &x).await?, device.zeros((20_000, 264)).await?);
        for _ in 0..20 {
            layer.forward(&input, &mut y)?.await?;
            ensure!(y.to_host_vec().await? == first, "two runs differ with a top of {top}");
        }
    }
    Ok(())
}

async fn what_does_not_fit_is_refused(device: Device, _: Rng) -> Result<()> {
    let new = async |[router, up, down]: [(usize, usize); 3], top| -> Result<Experts<bf16>> {
        let (router, up, down) =
            (device.zeros(router).await?, device.zeros(up).await?, device.zeros(down).await?);
        Ok(Experts::new(&device, ExpertWeights::new(router, up, down), Activation::Relu, Routing::top(top))?)
    };
    fails_with(new([(257, 8), (257, 8), (2056, 1)], 1).await, "experts, but the router has 257 rows")?;
    fails_with(new([(2, 12), (2, 12), (24, 1)], 1).await, "a multiple of 8")?;
    fails_with(new([(2, 8), (6, 8), (16, 4)], 1).await, "not (6, 8) and (16, 4)")?;
    let shapes = [(2, 8), (8, 8), (16, 4)];
    fails_with(new(shapes, 3).await, "1 to 2 experts, not 3")?;
    fails_with(new(shapes, 0).await, "1 to 2 experts, not 0")?;
    let (layer, x, mut y) =
        (new(shapes, 2).await?, device.zeros((3, 8)).await?, device.zeros((3, 16)).await?);
    fails_with(layer.forward(&x, &mut y), "(3, 8) cannot give (3, 16)")?;
    fails_with(layer.forward(&x, y.window_mut(0..3, 4..12)?)?.await, "multiples of 16 bytes")
}
