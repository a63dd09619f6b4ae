//! Runs each test on both back ends, under a deadline.

use std::cell::LazyCell;
use std::net::ToSocketAddrs;
use std::pin::Pin;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use gpu_executor::{Kernel, Message, Plain};
use gpu_host::{Argument, Backend, Device, DeviceOp, Serving, Simulator};
use gpu_test_kernels::Report;
use libtest_mimic::{Arguments, Completion, Trial};

const DEADLINE: Duration = Duration::from_secs(180);
/// Set in a child process that runs one test.
const CHILD: &str = "GPU_TESTS_CHILD";

const MEASURED: &str = "measured: ";

/// These also run on a simulated GeForce card: on the portable path, and with 99 KiB of shared memory. Between them they have
/// every compact kernel.
const ON_GEFORCE: [&str; 27] = [
    "attention::batches_and_grouped_heads_in_every_type_and_size",
    "attention::fewer_queries_than_keys_have_the_last_places",
    "attention::heads_of_other_sizes_are_padded",
    "cli::the_examples_write_timelines",
    "experts::every_way_to_route",
    "experts::over_64_experts_take_the_wide_router",
    "experts::widths_around_a_tile_boundary",
    "extension::a_new_stage_and_a_new_awaitable_work_together",
    "gemm::every_way_that_the_planner_weighs",
    "scaled::every_kind_of_scale_at_ragged_and_empty_shapes",
    "serving::packed_sequences_see_only_their_own_keys",
    "serving::pages_of_every_size_in_any_order",
    "gemm::few_rows_or_columns",
    "idioms::every_idiom_gives_what_the_host_does",
    "llama::logits::each_family_errs_at_most_twice_as_much_as_transformers",
    "llama::logits::logits_match_transformers",
    "mlp::narrow_models",
    "mlp::random_models",
    "network::few_rows_stream_their_weights",
    "network::narrow_layers_form_a_chain",
    "network::wide_layers_go_by_tiles",
    "pairs::a_late_block_finds_its_partner_there",
    "products::every_type_from_any_origin",
    "products::pages_fill_a_stage_in_parts",
    "timelines::a_gemm_shows_its_roles_and_its_copies",
    "vector::bias_and_relu_of_any_shape",
    "vector::matvec_of_any_shape",
];
const HOPPER_SHARED_BYTES: u32 = 227 << 10;

type Running = Pin<Box<dyn Future<Output = Result<()>>>>;

#[derive(Clone, Copy)]
pub struct Test {
    pub name: &'static str,
    pub run: fn(Device, fastrand::Rng) -> Running,
    /// How many interleavings the simulator tries. The seed fixes the test's data too. With none, the
    /// test is about the driver, and is for the GPU alone.
    pub seeds: u64,
    /// `fatal` traps, which ruins the process's CUDA context, so on the GPU it gets a process of its own. `alone` always does.
    /// `online` downloads a model, and is reported as ignored where there is no network. `heavy` is too, and also
    /// in a build that is not optimized.
    pub process: &'static str,
}

/// Lists a module's tests, as `name: seeds`, and perhaps `fatal`, `alone`, `online` or `heavy`.
macro_rules! tests {
    ($($name:ident: $seeds:literal $($process:ident)?,)*) => {
        pub fn tests() -> std::vec::Vec<crate::harness::Test> {
            vec![$(crate::harness::Test {
                name: concat!(module_path!(), "::", stringify!($name)).trim_start_matches("gpu_tests::"),
                run: |device, rng| Box::pin($name(device, rng)),
                seeds: $seeds,
                process: stringify!($($process)?),
            }),*]
        }
    };
}
pub(crate) use tests;

pub fn run(tests: Vec<Test>) -> ExitCode {
    let mut arguments = Arguments::from_args();
    let gpu = Device::open_for(Backend::Cuda, gpu_kernels::mlp::teams::teams::<f32, 64, 1>());
    match &gpu {
        // Tests share the GPU, and some abort whatever runs on it.
        Ok(device) => {
            println!("Testing on the simulator and on {device}");
            arguments.test_threads = Some(1);
        }
        Err(error) => println!("Testing on the simulator. The cuda:: tests are skipped: {error}"),
    }
    let is_offline = LazyCell::new(|| {
        std::env::var_os(CHILD).is_none() && "huggingface.co:443".to_socket_addrs().is_err()
    });
    let is_cut_off = |test: Test| match test.process {
        "heavy" if cfg!(debug_assertions) => true,
        process => ["online", "heavy"].contains(&process) && *is_offline,
    };
    let on_path = |prefix: &str, is_geforce, test: Test| {
        Trial::test(format!("{prefix}::{}", test.name), move || report(on_simulator(test, is_geforce)))
            .with_ignored_flag(is_cut_off(test))
    };
    let geforce = tests.iter().filter(|test| ON_GEFORCE.contains(&test.name));
    assert_eq!(geforce.clone().count(), ON_GEFORCE.len(), "`ON_GEFORCE` names a test that does not exist");
    let simulated = (tests.iter().filter(|test| test.seeds > 0).map(|&test| on_path("sim", false, test)))
        .chain(geforce.map(|&test| on_path("sim::geforce", true, Test { seeds: 1, ..test })));
    let real = tests.iter().map(|&test| {
        let (gpu, skipped) = (gpu.clone(), gpu.is_err());
        let run = move || {
            let device = gpu?;
            // Some of the tests' own kernels have no compact twin.
            let may_lack_room =
                device.shared_bytes() < HOPPER_SHARED_BYTES && !ON_GEFORCE.contains(&test.name);
            match on_gpu(test, device) {
                Err(error)
                    if may_lack_room && format!("{error:#}").contains("and a block of this GPU has") =>
                {
                    Ok(Completion::ignored_with(error.root_cause()))
                }
                result => report(result).map(|()| Completion::Completed),
            }
        };
        Trial::ignorable_test(format!("cuda::{}", test.name), run)
            .with_ignored_flag(skipped || is_cut_off(test))
    });
    libtest_mimic::run(&arguments, simulated.chain(real).collect()).exit_code()
}

fn report(result: Result<()>) -> Result<(), libtest_mimic::Failed> {
    result.map_err(|error| format!("{error:#}").into())
}

fn on_simulator(test: Test, is_geforce: bool) -> Result<()> {
    let mut settings = Simulator::from_env()?;
    if is_geforce {
        (settings.portable, settings.shared_bytes) = (true, 99 << 10);
    }
    let first = settings.seed;
    if test.process == "alone" && std::env::var_os(CHILD).is_none() {
        return in_child(test, &Device::simulate(Simulator::seeded(first))?);
    }
    (first..first + test.seeds).try_for_each(|seed| {
        settings.seed = seed;
        let device = Device::simulate(settings)?;
        with_deadline(test, device, seed).with_context(|| format!("GPU_EXECUTOR_SEED={seed} replays this"))
    })
}

fn on_gpu(test: Test, device: Device) -> Result<()> {
    if test.process.is_empty() || std::env::var_os(CHILD).is_some() {
        with_deadline(test, device, 0)
    } else {
        in_child(test, &device)
    }
}

/// A process that runs one test, on the back end of `device`.
pub fn child(device: &Device, name: &str) -> Result<Command> {
    let name = format!("{}::{name}", if device.is_simulated() { "sim" } else { "cuda" });
    let mut child = Command::new(std::env::current_exe()?);
    child.env(CHILD, "1").args(["--exact", &name]);
    Ok(child)
}

fn in_child(test: Test, device: &Device) -> Result<()> {
    let output = child(device, test.name)?.output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    ensure!(
        output.status.success() && text.contains(" 1 passed"),
        "{text}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    text.lines().filter_map(|line| line.split_once(MEASURED)).for_each(|(_, figure)| measured(figure));
    Ok(())
}

fn with_deadline(test: Test, device: Device, seed: u64) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(3).enable_time().build()?;
    let run = (test.run)(device.clone(), fastrand::Rng::with_seed(seed));
    runtime.block_on(async { tokio::time::timeout(DEADLINE, run).await }).unwrap_or_else(|_| {
        device.abort();
        bail!("no result after {DEADLINE:?}")
    })
}

/// The result of a kernel that computes one, on one block.
pub async fn ask<P: Message, A: Plain>(
    device: &Device,
    kernel: Kernel<P, Report<A>>,
    arguments: impl Argument<P::Wire> + Send + Sync + 'static,
) -> Result<A> {
    let resident = device.resident(kernel, arguments, Serving::new().blocks(1)).await?;
    let answer = resident.call(()).await?;
    resident.shutdown().await?;
    Ok(answer)
}

/// Runs a kernel on one block, and gives the `len` numbers that it noted in its first argument.
macro_rules! notes {
    ($device:ident, $kernel:expr, $len:expr $(, $argument:expr)*) => {{
        let mut notes = $device.zeros::<u32>($len).await?;
        $device.launch($kernel, 1, (&mut notes, $($argument),*)).await?;
        notes.to_host_vec().await?
    }};
}
pub(crate) use notes;

/// Checks that something failed, with these words in its message.
pub fn fails_with<T>(result: Result<T, impl std::fmt::Display>, words: &str) -> Result<()> {
    let Err(error) = result else { bail!("it succeeded, and should have failed with \"{words}\"") };
    ensure!(error.to_string().contains(words), "\"{error}\" should have said \"{words}\"");
    Ok(())
}

/// The digest of `0..count`.
pub fn digest(count: u32) -> u32 {
    (0..count).fold(0, gpu_test_kernels::mix)
}

/// Shows a figure that a test has found, from a child process too.
pub fn measured(figure: impl std::fmt::Display) {
    println!("{MEASURED}{figure}");
}

/// For a resident kernel that leaves only when it must.
pub fn forever() -> Serving {
    Serving::new().idle(Duration::MAX).longest_stay(Duration::MAX)
}

/// Waits until `holds` does. That can take a simulator long, among other tests on few cores.
pub async fn eventually(holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < DEADLINE * 2 / 3 {
        if holds().await? {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    bail!("it never came about")
}

/// Aborts an operation that hangs, once it has been launched, and gives its outcome.
pub async fn abort_soon(device: &Device, hang: DeviceOp<'_, ()>) -> gpu_host::Result<()> {
    let device = device.clone();
    hang.map(move |()| {
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(50)).await;
            device.abort();
        });
    })
    .await
}
