//! Products beside the fastest of cuBLAS and cuBLASLt, and beside the same kernel without futures.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gpu_bench_kernels::shared_warp::gemm_on_shared_warp;
use gpu_executor::bf16;
use gpu_host::{Buffer, Device, DeviceOp, Real};
use gpu_models::Number;
use gpu_models::ops::{self, Gemm};
use gpu_tests::{relative_error, widen};
use serde_json::{Value, json};

use crate::peers::blocking::Blocking;
use crate::peers::cublas::{Cublas, Matmul};
use crate::timer::{REST, RUNS, Timer};
use crate::{Measured, median};

pub const ROUNDS: usize = 7;
/// A ratio counts as at most this in a mean.
const CAP: f64 = 1.1;
/// Elements of C that are checked against `f64`. All are checked against the peer's.
const SAMPLES: usize = 1024;
/// So many random numbers fill the operands over and over. It is a prime, so no two rows are alike.
const DRAWS: usize = 4_194_301;
/// Reading so many bytes before a burst clears L2 of the operands. Each run of the burst has its own.
const FLUSHED_BYTES: usize = 128 << 20;

/// M, N and K.
pub type Shape = [usize; 3];

pub const SHAPES: [Shape; 23] = [
    [1024; 3],
    [2048; 3],
    [3072; 3],
    [5120; 3],
    [768; 3],
    [4097; 3],
    [8192, 8192, 512],
    [4096, 11008, 4096],
    [4096, 4096, 11008],
    [16384, 768, 3072],
    [4000, 3000, 2000],
    [1536, 6144, 2048],
    [777, 5000, 1000],
    [2048, 128_256, 2048],
    [65536, 256, 256],
    [512, 512, 16384],
    [256, 256, 8192],
    [200, 4096, 14336],
    [128, 8192, 8192],
    [64, 4096, 4096],
    [32, 14336, 4096],
    [16, 8192, 8192],
    [1, 4096, 4096],
];

/// Each side is log-uniform up to 16,384: M from 1, and N and K from 64. Those two are rounded up to 128 in half of the shapes, and to 8
/// in a third.
pub fn random_shapes(seed: u64) -> Vec<Shape> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut side = |least: f64, unit: usize| {
        let length = least * (16384.0 / least).powf(rng.f64());
        (length as usize).next_multiple_of(unit)
    };
    [128, 128, 128, 8, 8, 1]
        .into_iter()
        .cycle()
        .take(60)
        .map(|unit| [side(1.0, 1), side(64.0, unit), side(64.0, unit)])
        .collect()
}

/// For `C = A * B^T`.
struct Operands<T> {
    a: Buffer<T>,
    b: Buffer<T>,
    c: Buffer<T>,
}

/// What computes it.
#[derive(Clone, Copy)]
enum Side<'a> {
    Gemm,
    /// One of the ways that the planner weighs, by its rank there.
    Candidate(usize),
    MatVec,
    SharedWarp,
    Cublas(Cublas),
    /// One of cuBLASLt's algorithms, by its rank.
    Lt(&'a Matmul, usize),
    Blocking(&'a Blocking),
}

impl<'s> Side<'s> {
    fn run<'a, T: Number>(
        self,
        timer: &'a Timer,
        Operands { a, b, c }: &'a mut Operands<T>,
    ) -> Result<DeviceOp<'a, ()>>
    where
        's: 'a,
    {
        let (shape, addresses) = ([a.rows(), b.rows(), a.columns()], [a.address(), b.address(), c.address()]);
        let (device, options) = (&timer.device, Gemm::new().transpose(false, true));
        // As the product has it for these: the fewest pairs that take the fewest rounds.
        let pairs = (shape[0] / 256 * (shape[1] / 256)).max(1) as u32;
        let blocks = 2 * pairs.div_ceil(pairs.div_ceil(device.processors() / 2));
        Ok(match self {
            Self::Gemm => ops::gemm(device, &*a, &*b, c, options)?,
            Self::Candidate(rank) => {
                ops::gemm_candidate(device, ((&*a).into(), (&*b).into(), c.into()), options, rank)?
                    .context("there is no such way")?
                    .1
            }
            Self::Lt(matmul, rank) => {
                // SAFETY: the stream is the timer's, and the operands are dense and borrowed until the operation has ended.
                timer.foreign(move |stream| unsafe { matmul.run(stream, addresses, rank) })
            }
            Self::MatVec => ops::matvec(device, &*a, &*b, c)?,
            Self::SharedWarp => {
                let [a, b, c] =
                    [a, b, c].map(|buffer| (buffer as &mut dyn std::any::Any).downcast_mut::<Buffer<bf16>>());
                let (Some(a), Some(b), Some(c)) = (a, b, c) else { anyhow::bail!("that kernel is for bf16") };
                device.launch(gemm_on_shared_warp(), blocks, (a, b, c, false)).map(drop)
            }
            Self::Cublas(cublas) => {
                // SAFETY: the operands are dense, and borrowed until the operation has ended.
                timer.foreign(move |_| unsafe { cublas.gemm(size_of::<T>(), shape, addresses) })
            }
            Self::Blocking(kernel) => {
                // SAFETY: as above, and the one shape that it is given has whole tiles.
                timer.foreign(move |stream| unsafe { kernel.gemm(stream, blocks, shape, addresses) })
            }
        })
    }
}

/// What all the shapes of a case share.
pub struct Products<T> {
    timer: Timer,
    cublas: Cublas,
    /// Normally distributed, as in PyTorch: a GEMM's power, and so its speed, depends on the data.
    draws: Vec<T>,
    ballast: Operands<bf16>,
}

impl<T: Number + Real> Products<T> {
    pub async fn new(device: &Device) -> Result<Self> {
        let (timer, rows) = (Timer::new(device)?, FLUSHED_BYTES / 2 / 8192);
        let (a, b, c) = (
            device.zeros((1, 8192)).await?,
            device.zeros((rows, 8192)).await?,
            device.zeros((1, rows)).await?,
        );
        // SAFETY: the timer outlasts it.
        let cublas = unsafe { Cublas::new(timer.raw()) }?;
        Ok(Self {
            timer,
            cublas,
            draws: device.randn::<T>(DRAWS, 1).to_host_vec().await?,
            ballast: Operands { a, b, c },
        })
    }

    pub async fn against_cublas(&mut self, shape: Shape) -> Result<Measured> {
        self.beside_cublas(shape, Side::Gemm).await
    }

    pub async fn matvec(&mut self, side: usize) -> Result<Measured> {
        self.beside_cublas([side, 1, side], Side::MatVec).await
    }

    async fn beside_cublas(&mut self, shape: Shape, ours: Side<'_>) -> Result<Measured> {
        let matmul = (size_of::<T>() == 2).then(|| Matmul::new(shape, None)).transpose()?;
        let algorithms = matmul
            .iter()
            .flat_map(|matmul| (0..matmul.algorithms.len()).map(move |rank| Side::Lt(matmul, rank)));
        self.compare(shape, ours, &Vec::from_iter(algorithms.chain([Side::Cublas(self.cublas)])), "of cuBLAS")
            .await
    }

    pub async fn against_blocking(&mut self, shares_a_warp: bool) -> Result<Measured> {
        let ours = if shares_a_warp { Side::SharedWarp } else { Side::Gemm };
        self.compare([8192; 3], ours, &[Side::Blocking(&Blocking::new()?)], "of blocking waits").await
    }

    /// The geometric mean of the ratios, and the lowest. They are to cuBLAS, or to the fastest of the planner's first so many `ways`.
    pub async fn over(&mut self, shapes: &[Shape], ways: Option<usize>) -> Result<[Measured; 2]> {
        let (mut ratios, mut each, mut unit) = (Vec::new(), Vec::new(), "");
        for &shape @ [m, n, k] in shapes {
            let measured = match ways {
                None => self.against_cublas(shape).await?,
                Some(ways) => {
                    self.compare(
                        shape,
                        Side::Gemm,
                        &Vec::from_iter((0..ways).map(Side::Candidate)),
                        "of the best way",
                    )
                    .await?
                }
            };
            unit = measured.unit;
            ratios.push(measured.value);
            each.push(measured.report(&format!("{m}x{n}x{k}")));
        }
        let mean = (ratios.iter().map(|ratio| ratio.min(CAP).ln()).sum::<f64>() / ratios.len() as f64).exp();
        let lowest = ratios.into_iter().fold(f64::INFINITY, f64::min);
        let details = json!({ "shapes": Value::from(each) });
        Ok([mean, lowest].map(|value| Measured { value, unit, details: details.clone() }))
    }

    /// Seconds a run, with none of the operands in L2. The rest is shorter for work that is far from the power limit.
    async fn time(&mut self, side: Side<'_>, sets: &mut [Operands<T>]) -> Result<f64> {
        let (timer, work) = (&self.timer, sets[0].c.len() * sets[0].a.columns());
        timer.run(Side::Cublas(self.cublas).run(timer, &mut self.ballast)?).await?;
        let rest = Duration::from_nanos(work as u64 / 2000).clamp(REST / 10, REST);
        timer.burst_after(rest, sets.iter_mut().map(|set| side.run(timer, set))).await
    }

    /// Beside the fastest of the `peers`, which are each timed twice to find it.
    async fn compare(
        &mut self,
        shape @ [m, n, k]: Shape,
        ours: Side<'_>,
        peers: &[Side<'_>],
        unit: &'static str,
    ) -> Result<Measured> {
        let (timer, device) = (&self.timer, &self.timer.device);
        let values: Vec<_> = self.draws.iter().copied().cycle().take((m + n) * k).collect();
        let (a_values, b_values) = values.split_at(m * k);
        let (a, b, mut sets) =
            (device.upload((m, k), a_values).await?, device.upload((n, k), b_values).await?, Vec::new());
        for _ in 0..RUNS {
            let c = device.full((m, n), T::round(f32::NAN)).await?;
            let set = Operands { a: device.zeros((m, k)).await?, b: device.zeros((n, k)).await?, c };
            timer.run(timer.copy(&a, &set.a).and_then(|()| timer.copy(&b, &set.b))).await?;
            sets.push(set);
        }

        let mut results = Vec::new();
        for (side, set) in [ours, peers[peers.len() - 1]].into_iter().zip(&mut sets) {
            timer.run(side.run(timer, set)?).await?;
            results.push(set.c.to_host_vec().await?);
        }
        let error = sampled_error(shape, a_values, b_values, &results[0]);
        let difference = relative_error(&results[0], &widen(&results[1]));
        let limit = if size_of::<T>() == 2 { 4e-3 } else { 1e-5 };
        // Where cuBLAS splits K, it may round each part.
        ensure!(
            error < limit && difference < 2.0 * limit,
            "the error is {error:e}, and the difference from the peer {difference:e}"
        );

        let mut fastest = (f64::INFINITY, peers[0]);
        for &peer in peers.iter().chain(peers) {
            self.timer.run(peer.run(&self.timer, &mut sets[0])?).await?;
            let seconds = self.time(peer, &mut sets).await?;
            if seconds < fastest.0 {
                fastest = (seconds, peer);
            }
        }
        let mut seconds = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (side, seconds) in [ours, fastest.1].into_iter().zip(&mut seconds) {
                seconds.push(self.time(side, &mut sets).await?);
            }
        }
        Ok(ratio(shape, seconds, error, unit))
    }
}

/// From our times and the peer's.
pub fn ratio([m, n, k]: Shape, seconds: [Vec<f64>; 2], error: f64, unit: &'static str) -> Measured {
    let [ours, theirs] = seconds.each_ref().map(|seconds| median(seconds));
    Measured {
        value: theirs / ours,
        unit,
        details: json!({
            "microseconds": ours * 1e6, "peer_microseconds": theirs * 1e6,
            "tflops": 2.0 * (m * n * k) as f64 / ours / 1e12, "error": error,
            "seconds": seconds[0], "peer_seconds": seconds[1],
        }),
    }
}

fn sampled_error<T: Number>([m, n, k]: Shape, a: &[T], b: &[T], c: &[T]) -> f64 {
    let mut rng = fastrand::Rng::with_seed(1);
    let sample = |at: usize| {
        let terms = a[at / n * k..][..k].iter().zip(&b[at % n * k..]);
        (c[at], terms.map(|(&a, &b)| f64::from(a.into()) * f64::from(b.into())).sum::<f64>())
    };
    let (actual, expected): (Vec<_>, Vec<_>) = (0..SAMPLES).map(|_| sample(rng.usize(..m * n))).unzip();
    relative_error(&actual, &expected)
}
