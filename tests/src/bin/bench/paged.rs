//! Decode attention from shuffled pages, beside the memory's bandwidth and beside PyTorch.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_executor::bf16;
use gpu_host::{Buffer, Device, DeviceOp};
use gpu_models::ops::{self, Attention, Pages};
use gpu_tests::attention::reference;
use gpu_tests::{relative_error, widen};
use serde_json::json;

use crate::attention::{TOLERANCE, draws};
use crate::peers::transformer::Torch;
use crate::timer::{RUNS, Timer};
use crate::{Measured, median};

const HEADS: usize = 32;
const KEY_HEADS: usize = 8;
const SIZE: usize = 128;
const PAGE: usize = 16;
const PAGE_LEN: usize = PAGE * KEY_HEADS * SIZE;
/// So many copies of the cache take turns, so that none is in L2.
const COPIES: usize = 4;
const SAMPLES: usize = 32;

/// On the host a sequence's pages follow one another.
struct Problem {
    values: [Vec<bf16>; 3],
    q: Buffer<bf16>,
    caches: Vec<[Buffer<bf16>; 2]>,
    table: Buffer<u32>,
    lengths: Buffer<u32>,
}

impl Problem {
    /// Gives the outputs of a burst too, and the error.
    async fn checked(
        timer: &Timer,
        rng: &mut Rng,
        lengths: &[usize],
    ) -> Result<(Self, Vec<Buffer<bf16>>, f64)> {
        let (device, counts) =
            (&timer.device, Vec::from_iter(lengths.iter().map(|length| length.div_ceil(PAGE))));
        let (pages, most) = (counts.iter().sum::<usize>(), counts.iter().copied().max().unwrap_or(0));
        let values @ [q, k, v] =
            &[lengths.len() * HEADS * SIZE, pages * PAGE_LEN, pages * PAGE_LEN].map(|len| draws(rng, len));
        let (mut places, mut table) = (Vec::from_iter(0..pages as u32), Vec::new());
        rng.shuffle(&mut places);
        let first = |sequence: usize| counts[..sequence].iter().sum::<usize>();
        for (sequence, &count) in counts.iter().enumerate() {
            table.extend(&places[first(sequence)..][..count]);
            table.resize((sequence + 1) * most, u32::MAX);
        }
        let shuffled = [k, v].map(|values| {
            let mut all = values.clone();
            for (page, &place) in values.chunks(PAGE_LEN).zip(&places) {
                all[place as usize * PAGE_LEN..][..PAGE_LEN].copy_from_slice(page);
            }
            all
        });
        let (mut caches, mut outputs) = (Vec::new(), Vec::new());
        for _ in 0..COPIES {
            caches.push([
                device.upload(k.len(), &shuffled[0]).await?,
                device.upload(v.len(), &shuffled[1]).await?,
            ]);
        }
        let problem = Self {
            values: values.clone(),
            q: device.upload(q.len(), q).await?,
            caches,
            table: device.upload((lengths.len(), most), table).await?,
            lengths: device
                .upload(lengths.len(), Vec::from_iter(lengths.iter().map(|&length| length as u32)))
                .await?,
        };
        for run in 0..RUNS {
            let mut output = device.full((lengths.len() * HEADS, SIZE), bf16::NAN).await?;
            timer.run(problem.run(device, run, &mut output)?).await?;
            outputs.push(output);
        }

        let (result, mut error) = (outputs[0].to_host_vec().await?, 0.0);
        for row in (0..SAMPLES).map(|_| rng.usize(..lengths.len() * HEADS)) {
            let (sequence, head) = (row / HEADS, row % HEADS / (HEADS / KEY_HEADS));
            let [keys, values] = [k, v].map(|all| {
                all[first(sequence) * PAGE_LEN..]
                    .chunks(SIZE)
                    .skip(head)
                    .step_by(KEY_HEADS)
                    .take(lengths[sequence])
            });
            let expected = reference(&q[row * SIZE..][..SIZE], keys, values, (SIZE as f64).powf(-0.5));
            error += relative_error(&result[row * SIZE..][..SIZE], &expected) / SAMPLES as f64;
        }
        ensure!(error < TOLERANCE, "the error is {error:e}");
        Ok((problem, outputs, error))
    }

    fn run<'a>(
        &'a self,
        device: &Device,
        run: usize,
        output: &'a mut Buffer<bf16>,
    ) -> Result<DeviceOp<'a, ()>> {
        let [k, v] = &self.caches[run % COPIES];
        let (shape, pages) = (
            [k.len() / PAGE_LEN, PAGE, KEY_HEADS, SIZE],
            Pages { table: (&self.table).into(), lengths: &self.lengths },
        );
        let inputs = [self.q.tensor([self.lengths.len(), HEADS, SIZE])?, k.tensor(shape)?, v.tensor(shape)?];
        Ok(ops::paged_attention(device, inputs, pages, output, Attention::new())?)
    }

    async fn burst(&self, timer: &Timer, outputs: &mut [Buffer<bf16>]) -> Result<f64> {
        timer
            .burst(outputs.iter_mut().enumerate().map(|(run, output)| self.run(&timer.device, run, output)))
            .await
    }
}

/// 64 sequences of 256 to 4096 keys.
pub async fn batch(device: &Device) -> Result<Measured> {
    let (timer, mut rng, mut seconds) = (Timer::new(device)?, Rng::with_seed(1), Vec::new());
    let lengths = [(); 64].map(|()| rng.usize(256..=4096));
    let (problem, mut outputs, error) = Problem::checked(&timer, &mut rng, &lengths).await?;
    for _ in 0..7 {
        seconds.push(problem.burst(&timer, &mut outputs).await?);
    }
    let (bytes, copy) = (lengths.iter().sum::<usize>() * 4 * KEY_HEADS * SIZE, timer.copy_bandwidth().await?);
    let details = json!({
        "microseconds": median(&seconds) * 1e6, "copy_terabytes_a_second": copy / 1e12, "error": error, "seconds": seconds,
    });
    Ok(Measured { value: bytes as f64 / median(&seconds) / copy, unit: "of copy bandwidth", details })
}

/// One sequence, which PyTorch has in one piece.
pub async fn long(device: &Device) -> Result<Measured> {
    const LENGTH: usize = 32768;
    let timer = Timer::new(device)?;
    let (problem, mut outputs, error) = Problem::checked(&timer, &mut Rng::with_seed(1), &[LENGTH]).await?;
    let ([q, k, v], cache) = (&problem.values, [1, LENGTH, KEY_HEADS, SIZE]);
    let mut peer = Torch::start(&[("q", q), ("k", k), ("v", v)])?;
    let theirs = peer.ready(
        json!({ "case": "decode", "shapes": { "q": [1, HEADS, 1, SIZE], "k": cache, "v": cache } }),
        1,
    )?;
    let difference = relative_error(&outputs[0].to_host_vec().await?, &widen(&theirs));
    ensure!(difference < TOLERANCE, "the difference from the peer is {difference:e}");
    peer.compare((4 * LENGTH * HEADS * SIZE, error), async || problem.burst(&timer, &mut outputs).await).await
}
