//! Drives seeded random work at the executor, and checks that every task ran once and every value is right.

mod generations;
mod requests;
mod shapes;
mod tasks;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anstream::{eprintln, println};
use anyhow::{Context, Result, bail};
use clap::Parser;
use fastrand::Rng;
use gpu_host::{Backend, Device, Simulator};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

/// A round that takes longer than this has hung.
const PATIENCE: Duration = Duration::from_secs(120);
const KINDS: [&str; 8] =
    ["graphs", "storms", "trees", "pipes", "shapes", "requests", "streams", "generations"];
const TASKS: &str = "tasks ran exactly once";

/// Runs rounds of random work, each of one kind, until the time is up.
#[derive(Parser)]
struct Options {
    /// The first round's seed. Each later round has the next [default: random]
    #[arg(long)]
    seed: Option<u32>,
    /// How long to go on [default: 10, unless --rounds or --tasks says when to stop]
    #[arg(long)]
    seconds: Option<u64>,
    /// Stop after this many rounds
    #[arg(long)]
    rounds: Option<u64>,
    /// Stop once this many tasks have run
    #[arg(long)]
    tasks: Option<u64>,
    /// auto, cuda or sim
    #[arg(long, default_value = "auto")]
    backend: Backend,
    /// Run only the rounds of this kind
    #[arg(long, value_parser = KINDS)]
    only: Option<String>,
    /// Give a GPU the simulator's small sizes, and resident kernels longer stays: for compute-sanitizer
    #[arg(long)]
    small: bool,
}

/// What one round works with.
struct Round<'a> {
    device: Device,
    rng: Rng,
    is_small: bool,
    covered: &'a mut BTreeMap<&'static str, u64>,
}

impl Round<'_> {
    /// From 1 up to one of the two limits. Half are near that, and half of any order of magnitude.
    fn size(&mut self, small: u32, large: u32) -> u32 {
        let most = if self.is_small { small } else { large };
        let least = if self.rng.bool() { most / 2 } else { 0 };
        let most = if least == 0 { most >> self.rng.u32(..=most.ilog2()) } else { most };
        self.rng.u32(least.max(1)..=most)
    }

    /// So many that they all run at once.
    fn blocks(&mut self) -> u32 {
        let most = self.device.processors();
        self.size(most.min(6), most)
    }

    fn count(&mut self, what: &'static str, count: impl TryInto<u64>) {
        *self.covered.entry(what).or_default() += count.try_into().unwrap_or(0);
    }

    async fn play(&mut self, kind: usize) -> Result<()> {
        match kind {
            0 => tasks::graph(self).await,
            1 => tasks::storm(self).await,
            2 => tasks::tree(self).await,
            3 => tasks::pipes(self).await,
            4 => shapes::any(self).await,
            5 => requests::calls(self).await,
            6 => requests::streams(self).await,
            _ => generations::crowd(self).await,
        }
    }
}

#[tokio::main(worker_threads = 4)]
async fn main() -> ExitCode {
    run(Options::parse()).await.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn run(options: Options) -> Result<()> {
    let opened = Device::open_for(options.backend, gpu_test_kernels::stress::storm())?;
    let first = options.seed.unwrap_or_else(|| fastrand::u32(..));
    println!("Backend: {opened}\nSeed: {first}");
    let seconds = options.seconds.or((options.rounds.or(options.tasks).is_none()).then_some(10));
    let bar =
        ProgressBar::new(1000).with_style(ProgressStyle::with_template("{bar:40} {percent:>3}% {msg}")?);

    let (start, mut covered, mut rounds) = (Instant::now(), BTreeMap::new(), [0; KINDS.len()]);
    let kind_of = |seed: u64| (seed % KINDS.len() as u64) as usize;
    let is_wanted = |seed: &u64| options.only.as_ref().is_none_or(|only| only == KINDS[kind_of(*seed)]);
    for seed in (u64::from(first)..).filter(is_wanted) {
        let tasks = covered.get(TASKS).copied().unwrap_or(0);
        let done = [
            (start.elapsed().as_millis() as u64, seconds.map(|limit| limit.saturating_mul(1000))),
            (rounds.iter().sum(), options.rounds),
            (tasks, options.tasks),
        ];
        let progress = done
            .into_iter()
            .filter_map(|(done, all)| Some((done * 1000).checked_div(all?).unwrap_or(1000)))
            .max();
        let kind = kind_of(seed);
        bar.set_position(progress.unwrap_or(0));
        bar.set_message(format!("{} tasks, now {}", HumanCount(tasks), KINDS[kind]));
        if progress >= Some(1000) {
            break;
        }
        let mut rng = Rng::with_seed(seed);
        let device = if opened.is_simulated() { simulator(seed, &mut rng)? } else { opened.clone() };
        let round =
            Round { is_small: options.small || device.is_simulated(), device, rng, covered: &mut covered };
        play(round, kind).await.inspect_err(|_| bar.abandon()).with_context(|| {
            format!("in a round of {} (`--seed {seed} --rounds 1` has the same work)", KINDS[kind])
        })?;
        if options.small {
            // compute-sanitizer reports on a kernel only once the context has been synchronized.
            opened.release_unused_memory()?;
        }
        rounds[kind] += 1;
    }
    bar.finish_and_clear();

    let kinds: Vec<_> = KINDS.iter().zip(rounds).map(|(kind, count)| format!("{count} of {kind}")).collect();
    println!("Rounds: {}", kinds.join(", "));
    covered.iter().for_each(|(what, &count)| println!("{:>15} {what}", HumanCount(count).to_string()));
    let (all, time) = (rounds.iter().sum::<u64>(), start.elapsed());
    println!("SUCCESS: {all} rounds in {time:.1?}, with nothing lost, repeated, wrong or hung");
    Ok(())
}

fn simulator(seed: u64, rng: &mut Rng) -> Result<Device> {
    let mut settings = Simulator::from_env()?;
    (settings.seed, settings.processors) = (seed, rng.u32(1..=6));
    let device = Device::simulate(settings)?;
    // It costs nothing there, and gives a report where the simulator cannot prove a hang.
    device.set_deadline(Some(PATIENCE / 4))?;
    Ok(device)
}

async fn play(mut round: Round<'_>, kind: usize) -> Result<()> {
    let device = round.device.clone();
    tokio::time::timeout(PATIENCE, round.play(kind)).await.unwrap_or_else(|_| {
        device.abort();
        bail!("it hung for {PATIENCE:?}. With GPU_EXECUTOR_DEADLINE=10 a kernel that hangs says where")
    })
}
