//! Attention for packed sequences and from a paged cache, against a float64 reference.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::{bf16, f16};
use gpu_host::Device;
use gpu_models::Half;
use gpu_models::ops::{self, Attention, Pages, Starts};
use gpu_tests::attention::{reference, seen};
use gpu_tests::{random, relative_error};

use crate::gemm::tolerance;
use crate::harness::{fails_with, tests};

tests! {
    packed_sequences_see_only_their_own_keys: 1,
    starts_that_fall_or_pass_the_end_fail: 1,
    pages_of_every_size_in_any_order: 1,
    a_long_context_is_split_among_blocks: 1,
    pages_that_are_not_there_fail: 1,
}

const CAUSAL: Attention = Attention::new().causal(true);

/// `rows` are those of the keys and values that it sees.
fn compare<T: Half>(actual: &[T], query: &[T], [k, v]: [&[T]; 2], rows: &[usize]) -> Result<()> {
    let size = query.len();
    if rows.is_empty() {
        ensure!(actual.iter().all(|&x| x.into() == 0.0), "a query that sees nothing has no zeros");
        return Ok(());
    }
    let [keys, values] = [k, v].map(|all| rows.iter().map(move |row| &all[row * size..][..size]));
    let error = relative_error(actual, &reference(query, keys, values, (size as f64).powf(-0.5)));
    ensure!(error < 2.0 * tolerance::<T>(), "the error is {error:e} with {} keys", rows.len());
    Ok(())
}

/// Each sequence has so many queries and keys. A last token is in none, and holds NaN.
async fn packed<T: Half>(
    device: &Device,
    rng: &mut Rng,
    lengths: &[(usize, usize)],
    size: usize,
    options: Attention,
) -> Result<()> {
    let starts = |side: usize| {
        Vec::from_iter(
            (0..=lengths.len())
                .map(|count| lengths[..count].iter().map(|&both| <[_; 2]>::from(both)[side]).sum::<usize>()),
        )
    };
    let (queries, keys, nan) = (starts(0), starts(1), T::round(f32::NAN));
    let (q_shape, k_shape) = ([queries[lengths.len()] + 1, 2, size], [keys[lengths.len()] + 1, 1, size]);
    let [q, k, v] = [q_shape, k_shape, k_shape].map(|[tokens, heads, _]| {
        [random::<T>(rng, (tokens - 1) * heads * size), vec![nan; heads * size]].concat()
    });
    let (on_q, on_k, on_v) = (
        device.upload(q.len(), &q).await?,
        device.upload(k.len(), &k).await?,
        device.upload(v.len(), &v).await?,
    );
    let upload = |starts: &[usize]| {
        device.upload(starts.len(), Vec::from_iter(starts.iter().map(|&start| start as u32)))
    };
    let (starts, mut output) = (
        Starts { queries: &upload(&queries).await?, keys: &upload(&keys).await? },
        device.full(q.len(), nan).await?,
    );
    let inputs = [on_q.tensor(q_shape)?, on_k.tensor(k_shape)?, on_v.tensor(k_shape)?];
    ops::packed_attention(device, inputs, starts, output.tensor_mut(q_shape)?, options)?.await?;
    for (row, (actual, query)) in output.to_host_vec().await?.chunks(size).zip(q.chunks(size)).enumerate() {
        let Some(sequence) = queries[1..].iter().position(|&end| row / 2 < end) else {
            ensure!(actual.iter().all(|&x| f32::is_nan(x.into())), "it wrote past the last sequence");
            continue;
        };
        let rows =
            seen(options, row / 2 - queries[sequence], lengths[sequence]).map(|key| keys[sequence] + key);
        compare(actual, query, [&k, &v], &Vec::from_iter(rows))?;
    }
    Ok(())
}

async fn packed_sequences_see_only_their_own_keys(device: Device, mut rng: Rng) -> Result<()> {
    let lengths = [(3, 3), (0, 0), (193, 193), (1, 130), (5, 0), (0, 7), (66, 40), (64, 64)];
    packed::<bf16>(&device, &mut rng, &lengths, 128, CAUSAL).await?;
    packed::<f16>(&device, &mut rng, &lengths, 64, Attention::new()).await?;
    packed::<bf16>(&device, &mut rng, &lengths, 20, CAUSAL.window(50)).await?;
    packed::<bf16>(&device, &mut rng, &[], 64, CAUSAL).await
}

async fn starts_that_fall_or_pass_the_end_fail(device: Device, _: Rng) -> Result<()> {
    let (x, mut output) = (device.zeros::<bf16>(9 * 64).await?, device.zeros(9 * 64).await?);
    for (queries, keys, cause) in
        [([0, 5, 4], [0, 5, 9], "the rows 5..4"), ([0, 5, 9], [0, 5, 10], "the keys 5..10 of 9")]
    {
        let starts =
            Starts { queries: &device.upload(3, queries).await?, keys: &device.upload(3, keys).await? };
        let inputs = [x.tensor([9, 1, 64])?, x.tensor([9, 1, 64])?, x.tensor([9, 1, 64])?];
        fails_with(
            ops::packed_attention(&device, inputs, starts, output.tensor_mut([9, 1, 64])?, CAUSAL)?.await,
            cause,
        )?;
    }
    Ok(())
}

/// Whatever no sequence has holds NaN, and the table's spare places name no page.
async fn paged<T: Half>(
    device: &Device,
    rng: &mut Rng,
    lengths: &[usize],
    [page, heads, key_heads, size]: [usize; 4],
    options: Attention,
) -> Result<()> {
    let (sequences, most) =
        (lengths.len(), lengths.iter().max().map_or(0, |length| length.div_ceil(page)) + 1);
    let mut free =
        Vec::from_iter(0..=lengths.iter().map(|length| length.div_ceil(page)).sum::<usize>() as u32);
    rng.shuffle(&mut free);
    let (shape, mut table) = ([free.len(), page, key_heads, size], vec![u32::MAX; sequences * most]);
    for (row, length) in table.chunks_mut(most).zip(lengths) {
        row[..length.div_ceil(page)].fill_with(|| free.pop().unwrap_or_default());
    }
    let first_row = |sequence: usize, key: usize| {
        (table[sequence * most + key / page] as usize * page + key % page) * key_heads
    };
    let [k, v] = [(); 2].map(|()| {
        let mut all = vec![T::round(f32::NAN); shape.iter().product()];
        for (sequence, key) in
            (0..sequences).flat_map(|sequence| (0..lengths[sequence]).map(move |key| (sequence, key)))
        {
            all[first_row(sequence, key) * size..][..key_heads * size]
                .copy_from_slice(&random(rng, key_heads * size));
        }
        all
    });
    let q = random::<T>(rng, sequences * heads * size);
    let (on_q, on_k, on_v) = (
        device.upload(q.len(), &q).await?,
        device.upload(k.len(), &k).await?,
        device.upload(v.len(), &v).await?,
    );
    let (on_table, on_lengths) = (
        device.upload((sequences, most), &table).await?,
        Vec::from_iter(lengths.iter().map(|&length| length as u32)),
    );
    let pages = Pages { table: (&on_table).into(), lengths: &device.upload(sequences, on_lengths).await? };
    let mut output = device.full((sequences * heads, size), T::round(f32::NAN)).await?;
    let inputs = [on_q.tensor([sequences, heads, size])?, on_k.tensor(shape)?, on_v.tensor(shape)?];
    ops::paged_attention(device, inputs, pages, &mut output, options)?.await?;
    for (row, (actual, query)) in output.to_host_vec().await?.chunks(size).zip(q.chunks(size)).enumerate() {
        let (sequence, head) = (row / heads, row % heads / (heads / key_heads));
        let rows = seen(options, 0, (1, lengths[sequence])).map(|key| first_row(sequence, key) + head);
        compare(actual, query, [&k, &v], &Vec::from_iter(rows))?;
    }
    Ok(())
}

async fn pages_of_every_size_in_any_order(device: Device, mut rng: Rng) -> Result<()> {
    let lengths = [1, 0, 63, 64, 65, 300, 17];
    paged::<bf16>(&device, &mut rng, &lengths, [16, 8, 2, 128], CAUSAL).await?;
    paged::<f16>(&device, &mut rng, &lengths, [24, 3, 3, 64], CAUSAL.window(70)).await?;
    paged::<bf16>(&device, &mut rng, &lengths, [8, 70, 1, 20], Attention::new()).await?;
    paged::<f16>(&device, &mut rng, &lengths, [128, 2, 1, 80], CAUSAL.window(1)).await?;
    paged::<bf16>(&device, &mut rng, &[], [16, 2, 1, 64], CAUSAL).await
}

async fn a_long_context_is_split_among_blocks(device: Device, mut rng: Rng) -> Result<()> {
    let length = if device.is_simulated() { 1500 } else { 40_001 };
    paged::<bf16>(&device, &mut rng, &[length], [16, 4, 1, 128], CAUSAL).await?;
    paged::<f16>(&device, &mut rng, &[3, length, 0], [32, 2, 2, 64], CAUSAL).await
}

async fn pages_that_are_not_there_fail(device: Device, _: Rng) -> Result<()> {
    let (q, cache, mut output) =
        (device.zeros::<bf16>(64).await?, device.zeros(2 * 16 * 64).await?, device.zeros((1, 64)).await?);
    for (table, length) in [([0, 2], 17), ([0, 1], 33)] {
        let (table, lengths) = (device.upload((1, 2), table).await?, device.upload(1, [length]).await?);
        let inputs = [q.tensor([1, 1, 64])?, cache.tensor([2, 16, 1, 64])?, cache.tensor([2, 16, 1, 64])?];
        let pages = Pages { table: (&table).into(), lengths: &lengths };
        fails_with(ops::paged_attention(&device, inputs, pages, &mut output, CAUSAL)?.await, "page")?;
    }
    Ok(())
}
