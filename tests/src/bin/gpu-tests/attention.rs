//! Attention against a float64 reference.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::{bf16, f16};
use gpu_host::Device;
use gpu_models::Half;
use gpu_models::ops::{self, Attention};
use gpu_tests::attention::{reference, seen};
use gpu_tests::{random, relative_error};

use crate::gemm::tolerance;
use crate::harness::{fails_with, tests};

tests! {
    lengths_around_each_tile_boundary: 1,
    fewer_queries_than_keys_have_the_last_places: 1,
    batches_and_grouped_heads_in_every_type_and_size: 2,
    heads_of_other_sizes_are_padded: 1,
    a_window_hides_far_keys: 1,
    very_large_logits_stay_finite: 1,
    many_tiles_are_each_computed_once: 0,
    what_does_not_fit_is_refused: 1,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    batch: usize,
    heads: (usize, usize),
    lengths: (usize, usize),
    size: usize,
    /// Queries and keys lie between this and its negative.
    magnitude: f32,
    options: Attention,
}

const PLAIN: Case =
    Case { batch: 1, heads: (1, 1), lengths: (1, 1), size: 64, magnitude: 2.0, options: Attention::new() };
const CAUSAL: Case = Case { options: Attention::new().causal(true), ..PLAIN };

/// Buffers are batch x length x heads x size. Each has one more position than its view, which holds NaN.
async fn check<T: Half>(device: &Device, rng: &mut Rng, case: Case) -> Result<()> {
    let Case { batch, heads: (heads, key_heads), lengths: (queries, keys), size, magnitude, options } = case;
    let (q_shape, k_shape) = ([batch, queries + 1, heads, size], [batch, keys + 1, key_heads, size]);
    let [q, k, v] = [(q_shape, magnitude), (k_shape, magnitude), (k_shape, 1.0)].map(|(shape, magnitude)| {
        let mut all: Vec<_> =
            random::<f32>(rng, shape.iter().product()).iter().map(|x| T::round(x * magnitude)).collect();
        for sequence in all.chunks_mut(shape[1] * shape[2] * size) {
            sequence[(shape[1] - 1) * shape[2] * size..].fill(T::round(f32::NAN));
        }
        all
    });
    let inputs = [
        device.upload(q.len(), &q).await?,
        device.upload(k.len(), &k).await?,
        device.upload(v.len(), &v).await?,
    ];
    let view = |index: usize, shape: [usize; 4]| {
        inputs[index].tensor(shape)?.transpose(1, 2)?.narrow(2, 0..shape[1] - 1)
    };
    let mut output = device.full(q.len(), T::round(f32::NAN)).await?;
    let to = output.tensor_mut(q_shape)?.transpose(1, 2)?.narrow(2, 0..queries)?;
    ops::attention(device, [view(0, q_shape)?, view(1, k_shape)?, view(2, k_shape)?], to, options)?.await?;

    let scale = options.scale.map_or(1.0 / (size as f64).sqrt(), f64::from);
    for (index, (actual, query)) in output.to_host_vec().await?.chunks(size).zip(q.chunks(size)).enumerate() {
        let (sequence, place, head) =
            (index / heads / (queries + 1), index / heads % (queries + 1), index % heads);
        if place == queries {
            ensure!(actual.iter().all(|&x| f32::is_nan(x.into())), "{case:?}: it wrote past the end");
            continue;
        }
        let seen = seen(options, place, (queries, keys));
        let first = sequence * (keys + 1) * key_heads + head / (heads / key_heads);
        let [keys, values] = [&k, &v]
            .map(|all| all.chunks(size).skip(first).step_by(key_heads).take(seen.end).skip(seen.start));
        let error = relative_error(actual, &reference(query, keys, values, scale));
        ensure!(error < 2.0 * tolerance::<T>(), "{case:?}: the error at {place} of head {head} is {error:e}");
    }
    Ok(())
}

async fn lengths_around_each_tile_boundary(device: Device, mut rng: Rng) -> Result<()> {
    for length in [1, 63, 64, 65, 127, 128, 129, 191, 192, 193, 257] {
        for case in [PLAIN, CAUSAL, Case { size: 128, ..PLAIN }, Case { size: 128, ..CAUSAL }] {
            check::<bf16>(&device, &mut rng, Case { lengths: (length, length), ..case }).await?;
        }
    }
    Ok(())
}

async fn fewer_queries_than_keys_have_the_last_places(device: Device, mut rng: Rng) -> Result<()> {
    for lengths in [(1, 385), (70, 130), (129, 256), (128, 129)] {
        check::<f16>(&device, &mut rng, Case { lengths, ..CAUSAL }).await?;
    }
    check::<f16>(&device, &mut rng, Case { lengths: (130, 3), ..PLAIN }).await
}

async fn batches_and_grouped_heads_in_every_type_and_size(device: Device, mut rng: Rng) -> Result<()> {
    check::<bf16>(&device, &mut rng, Case { batch: 2, heads: (6, 2), lengths: (9, 9), ..CAUSAL }).await?;
    let options = Attention::new().scale(0.03);
    check::<f16>(&device, &mut rng, Case { heads: (3, 1), lengths: (5, 140), size: 128, options, ..PLAIN })
        .await
}

/// TMA can address only the first two.
async fn heads_of_other_sizes_are_padded(device: Device, mut rng: Rng) -> Result<()> {
    for size in [32, 80, 20, 99] {
        check::<bf16>(&device, &mut rng, Case { heads: (2, 2), lengths: (66, 66), size, ..CAUSAL }).await?;
    }
    Ok(())
}

async fn a_window_hides_far_keys(device: Device, mut rng: Rng) -> Result<()> {
    for (window, lengths, size) in
        [(1, (70, 70), 64), (64, (400, 400), 128), (129, (200, 520), 64), (1000, (9, 9), 64)]
    {
        for options in [PLAIN.options, CAUSAL.options] {
            check::<bf16>(
                &device,
                &mut rng,
                Case { lengths, size, options: options.window(window), ..PLAIN },
            )
            .await?;
        }
    }
    Ok(())
}

async fn very_large_logits_stay_finite(device: Device, mut rng: Rng) -> Result<()> {
    for magnitude in [30.0, 1e6, 1e15] {
        check::<bf16>(&device, &mut rng, Case { lengths: (40, 260), magnitude, ..CAUSAL }).await?;
    }
    check::<f16>(&device, &mut rng, Case { lengths: (40, 130), size: 128, magnitude: 6e4, ..PLAIN }).await
}

async fn many_tiles_are_each_computed_once(device: Device, mut rng: Rng) -> Result<()> {
    check::<bf16>(&device, &mut rng, Case { batch: 5, heads: (21, 7), lengths: (520, 520), ..CAUSAL })
        .await?;
    check::<bf16>(&device, &mut rng, Case { heads: (2, 1), lengths: (2049, 2049), size: 128, ..CAUSAL }).await
}

async fn what_does_not_fit_is_refused(device: Device, _: Rng) -> Result<()> {
    let attempt = async |q: &[usize], k: &[usize], options| -> Result<()> {
        let zeros = |shape: &[usize]| device.zeros::<bf16>(shape.iter().product::<usize>());
        let (queries, keys, mut output) = (zeros(q).await?, zeros(k).await?, zeros(q).await?);
        let inputs = [queries.tensor(q)?, keys.tensor(k)?, keys.tensor(k)?];
        Ok(ops::attention(&device, inputs, output.tensor_mut(q)?, options)?.await?)
    };
    let (plain, causal) = (PLAIN.options, CAUSAL.options);
    fails_with(attempt(&[4, 64], &[4, 64], plain).await, "batch x heads x length x head size")?;
    fails_with(attempt(&[2, 1, 4, 64], &[1, 1, 4, 64], plain).await, "one batch and head size")?;
    fails_with(attempt(&[1, 1, 4, 136], &[1, 1, 4, 136], plain).await, "up to 128 values")?;
    fails_with(attempt(&[1, 3, 4, 64], &[1, 2, 4, 64], plain).await, "a multiple of those of K")?;
    fails_with(attempt(&[1, 1, 4, 64], &[1, 1, 0, 64], plain).await, "must see a key")?;
    fails_with(attempt(&[1, 1, 4, 64], &[1, 1, 3, 64], causal).await, "must see a key")?;
    fails_with(attempt(&[1, 1, 4, 64], &[1, 1, 1, 64], plain.window(3)).await, "must see a key")?;
    attempt(&[1, 1, 4, 64], &[1, 1, 1, 64], plain.window(4)).await?;
    fails_with(attempt(&[1, 1, 4, 64], &[1, 1, 4, 64], plain.window(0)).await, "a window must have a key")?;
    for scale in [0.0, -1.0, f32::NAN] {
        fails_with(attempt(&[1, 1, 4, 64], &[1, 1, 4, 64], plain.scale(scale)).await, "the scale")?;
    }
    attempt(&[1, 1, 0, 64], &[1, 1, 0, 64], causal).await
}
