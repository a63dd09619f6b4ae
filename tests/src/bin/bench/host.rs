//! What a request and a launch cost the host, on tokio's default runtime.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cpu_time::ProcessTime;
use gpu_bench_kernels::empty;
use gpu_host::{Device, LaunchConfig};
use gpu_models::{Activation, Array, Dtype, Linear, Mlp, Model};
use gpu_tests::relative_error;
use serde_json::json;
use tokio::task::JoinSet;

use crate::peers::python::Python;
use crate::peers::request::{DIM, FUSED_ROWS, Peer};
use crate::{Measured, median, percentile};

/// Each side has this many rounds of so many samples, after some that are not counted.
const ROUNDS: usize = 10;
const SAMPLES: usize = 1000;
const WARM_UP: usize = 100;
const INPUTS: usize = 16;
/// Long enough for the resident kernel to leave, so that the peers have the GPU and the bus to themselves.
const REST: Duration = Duration::from_millis(150);
const TASKS: usize = 128;

/// The demo's network with random weights, and inputs for it with their outputs.
struct Demo {
    mlp: Mlp,
    weights: (Array, Array),
    cases: Vec<(Array, Vec<f64>)>,
}

impl Demo {
    async fn new(device: &Device) -> Result<Arc<Self>> {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut random = |rows| Array::from_fn(rows, DIM, |_, _| rng.f32() - 0.5);
        let (w, v) = (random(DIM), random(1));
        let layer = |weight, activation| Linear { name: String::new(), weight, bias: None, activation };
        let transposed = Array::from_fn(DIM, DIM, |output, input| w.row(input)[output]);
        let model =
            Model::new(vec![layer(transposed, Activation::None), layer(v.clone(), Activation::Relu)])?;
        let case = |x: Array| {
            let hidden =
                |row, at| (0..DIM).map(|k| f64::from(x.row(row)[k]) * f64::from(w.row(k)[at])).sum::<f64>();
            let output =
                |row| (0..DIM).map(|at| hidden(row, at) * f64::from(v.row(0)[at])).sum::<f64>().max(0.0);
            let expected = (0..DIM).map(output).collect();
            (x, expected)
        };
        let cases = (0..INPUTS).map(|_| case(random(DIM))).collect();
        Ok(Arc::new(Self { mlp: Mlp::start(device, &model, Dtype::F32).await?, weights: (w, v), cases }))
    }

    fn peer(&self) -> Result<Peer> {
        Peer::new(self.weights.0.values(), self.weights.1.values())
    }

    fn input(&self, number: usize) -> &Array {
        &self.cases[number % INPUTS].0
    }

    /// Successive inputs differ, so an output that was not written is caught.
    fn check(&self, number: usize, output: &[f32]) -> Result<f64> {
        let error = relative_error(output, &self.cases[number % INPUTS].1);
        ensure!(error < 1e-5, "the error of request {number} is {error:e}");
        Ok(error)
    }

    /// The microseconds of one request, and its error.
    async fn request(&self, number: usize) -> Result<(f64, f64)> {
        let start = Instant::now();
        let output = self.mlp.infer(self.input(number)).await?;
        Ok((microseconds(start), self.check(number, output.values())?))
    }

    async fn round(self: Arc<Self>) -> Result<Vec<f64>> {
        let mut times = Vec::new();
        for number in 0..WARM_UP + SAMPLES {
            times.push(self.request(number).await?.0);
        }
        Ok(times.split_off(WARM_UP))
    }

    fn peer_round(&self, request: impl Fn(&[f32]) -> Result<[f32; DIM]>) -> Result<Vec<f64>> {
        let timed = |number| {
            let start = Instant::now();
            let output = request(self.input(number).values())?;
            let time = microseconds(start);
            self.check(number, &output).map(|_| time)
        };
        Ok((0..WARM_UP + SAMPLES).map(timed).collect::<Result<Vec<_>>>()?.split_off(WARM_UP))
    }
}

fn microseconds(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e6
}

#[derive(Clone, Copy, PartialEq)]
pub enum Against {
    GraphMedian,
    GraphTail,
    Fused,
}

/// One request at a time. The figure is for a spawned task, and that for `main` stands beside it.
pub async fn latency(device: &Device, against: Against) -> Result<Measured> {
    let demo = Demo::new(device).await?;
    let (peer, error) = (demo.peer()?, demo.request(0).await?.1);
    let (mut ours, mut in_main, mut cpu) = (Vec::new(), Vec::new(), Duration::ZERO);
    let mut theirs = vec![Vec::new(); if against == Against::Fused { FUSED_ROWS.len() } else { 1 }];
    for _ in 0..ROUNDS {
        in_main.extend(demo.clone().round().await?);
        let start = ProcessTime::now();
        ours.extend(tokio::spawn(demo.clone().round()).await??);
        cpu += start.elapsed();
        tokio::time::sleep(REST).await;
        peer.enter()?;
        for (form, times) in theirs.iter_mut().enumerate() {
            times.extend(demo.peer_round(|x| {
                if against == Against::Fused { peer.by_fused(form, x) } else { peer.by_graph(x) }
            })?);
        }
    }
    let part = if against == Against::GraphTail { 0.99 } else { 0.5 };
    let (time, peer_time) = (
        percentile(&ours, part),
        theirs.iter().map(|times| percentile(times, part)).fold(f64::MAX, f64::min),
    );
    let details = json!({
        "us": time, "peer_us": peer_time, "in_main_us": percentile(&in_main, part), "error": error,
        "cpu_us": cpu.as_secs_f64() * 1e6 / (ROUNDS * (WARM_UP + SAMPLES)) as f64,
        "samples_us": ours, "peer_samples_us": theirs,
    });
    let unit = if against == Against::Fused { "of a fused launch" } else { "of a graph" };
    Ok(Measured { value: peer_time / time, unit, details })
}

/// The first request after a pause. The figure is for two seconds, and those for shorter ones stand beside it.
pub async fn after_pauses(device: &Device) -> Result<Measured> {
    let demo = Demo::new(device).await?;
    let (peer, mut details, mut value) = (demo.peer()?, json!({}), 0.0);
    peer.enter()?;
    demo.peer_round(|x| peer.by_graph(x))?;
    demo.clone().round().await?;
    for (milliseconds, rounds, each) in [(1, 2, 100), (50, 1, 15), (2000, 9, 1)] {
        let (mut ours, mut theirs, pause) = (Vec::new(), Vec::new(), Duration::from_millis(milliseconds));
        for round in 0..rounds {
            for number in round..round + each {
                std::thread::sleep(pause);
                ours.push(demo.request(number).await?.0);
            }
            std::thread::sleep(REST.saturating_sub(pause));
            for number in round..round + each {
                std::thread::sleep(pause);
                let start = Instant::now();
                let output = peer.by_graph(demo.input(number).values())?;
                theirs.push(microseconds(start));
                demo.check(number, &output)?;
            }
        }
        value = median(&theirs) / median(&ours);
        details[format!("after_{milliseconds}_ms_us")] = median(&ours).into();
        details[format!("peer_after_{milliseconds}_ms_us")] = median(&theirs).into();
        (details["samples_us"], details["peer_samples_us"]) = (ours.into(), theirs.into());
    }
    Ok(Measured { value, unit: "of a graph", details })
}

pub fn in_python(case: &str, unit: &'static str) -> Result<Measured> {
    let mut details = Python::start(include_str!("peers/torch_cases.py"))?.ask(&case.into())?;
    Ok(Measured {
        value: details["value"].take().as_f64().context("the case gave no figure")?,
        unit,
        details,
    })
}

pub async fn rate(device: &Device) -> Result<Measured> {
    const EACH: usize = 2000;
    let demo = Demo::new(device).await?;
    let peers = [demo.peer()?, demo.peer()?, demo.peer()?, demo.peer()?];
    let (mut rates, mut peer_rates, mut cpu) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let (start, cpu_start, mut tasks) = (Instant::now(), ProcessTime::now(), JoinSet::new());
        for task in 0..TASKS {
            let demo = demo.clone();
            tasks.spawn(async move {
                for number in task..task + EACH {
                    demo.check(number, demo.mlp.infer(demo.input(number)).await?.values())?;
                }
                anyhow::Ok(())
            });
        }
        tasks.join_all().await.into_iter().collect::<Result<()>>()?;
        rates.push((TASKS * EACH) as f64 / microseconds(start));
        cpu.push(cpu_start.elapsed().as_secs_f64() * 1e6 / (TASKS * EACH) as f64);

        tokio::time::sleep(REST).await;
        peers[0].enter()?;
        let start = Instant::now();
        for (number, peer) in (0..EACH + peers.len()).zip(peers.iter().cycle()) {
            if let Some(earlier) = number.checked_sub(peers.len()) {
                demo.check(earlier, &peer.finish()?)?;
            }
            if number < EACH {
                peer.start_graph(demo.input(number).values())?;
            }
        }
        peer_rates.push(EACH as f64 / microseconds(start));
    }
    let details = json!({
        "graphs": median(&peer_rates), "cpu_us": median(&cpu), "tasks": TASKS, "rates": rates, "peer_rates": peer_rates,
    });
    Ok(Measured { value: median(&rates), unit: "million a second", details })
}

pub async fn launch_await(device: &Device) -> Result<Measured> {
    async fn round(device: Device) -> Result<Vec<f64>> {
        let (mut times, one_warp) = (Vec::new(), LaunchConfig { grid_dim: (1, 1, 1), block_dim: (32, 1, 1) });
        for _ in 0..WARM_UP + SAMPLES {
            let start = Instant::now();
            device.launch(empty(), one_warp, ()).await?;
            times.push(microseconds(start));
        }
        Ok(times.split_off(WARM_UP))
    }

    let peer = Peer::new(&[0.0], &[0.0])?;
    let (mut ours, mut in_main, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        in_main.extend(round(device.clone()).await?);
        ours.extend(tokio::spawn(round(device.clone())).await??);
        tokio::time::sleep(REST).await;
        peer.enter()?;
        for number in 0..WARM_UP + SAMPLES {
            let start = Instant::now();
            peer.launch_empty()?;
            theirs.extend((number >= WARM_UP).then(|| microseconds(start)));
        }
    }
    let details = json!({
        "us": median(&ours), "peer_us": median(&theirs), "in_main_us": median(&in_main),
        "samples_us": ours, "peer_samples_us": theirs,
    });
    Ok(Measured { value: median(&theirs) / median(&ours), unit: "of a launch and sync", details })
}
