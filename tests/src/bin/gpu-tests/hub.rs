//! Models by name: from a server of our own, and one from Hugging Face.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use gpu_host::Device;
use gpu_models::{Activation, Array, Linear, Model};
use gpu_tests::{data, random, reference, relative_error, sibling};
use tempfile::TempDir;

use crate::files::values;
use crate::harness::{measured, tests};
use crate::programs::{mlp_on, program, refuses, succeeds};

tests! {
    only_the_shards_in_use_are_downloaded_and_only_once: 1,
    a_cache_serves_with_no_network_and_no_notes_of_what_a_model_lacks: 1,
    a_cache_of_plain_files_is_read: 1,
    a_failing_hub_gives_a_whole_file_or_an_error: 1,
    a_block_of_a_public_checkpoint_matches_float64: 1 online,
}

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

#[derive(Clone, Copy, Debug)]
enum Trouble {
    /// Half of the body, with its length told or not.
    Cut(bool),
    Status(u32),
    /// Before the head of the answer, or within its body.
    Stall(bool),
    /// To an absolute URL, with the hub's headers or not.
    Redirect(bool),
}

#[derive(Default)]
struct State {
    /// For so many requests of this method for `model.safetensors`.
    trouble: Option<(&'static str, Trouble, u32)>,
    is_down: bool,
    downloads: Vec<String>,
}

/// Has the models `own/mlp`, `own/llama`, `own/sharded` and `own/pickled`.
struct Hub {
    address: String,
    state: Arc<Mutex<State>>,
    cache: TempDir,
}

impl Hub {
    fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (address, state) = (format!("http://{}", listener.local_addr()?), Arc::<Mutex<State>>::default());
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = shared.clone();
                std::thread::spawn(move || answer(stream, &state));
            }
        });
        Ok(Self { address, state, cache: tempfile::tempdir()? })
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().expect("the server does not panic")
    }

    fn serves(&self, mut command: Command) -> Command {
        command
            .env("HF_ENDPOINT", &self.address)
            .env("HF_HUB_CACHE", self.cache.path())
            .env("HF_HUB_OFFLINE", "false");
        command.env("HF_TOKEN", "none").env("NO_PROXY", "127.0.0.1");
        command.env_remove("HF_HUB_ETAG_TIMEOUT").env_remove("HF_HUB_DOWNLOAD_TIMEOUT");
        command
    }
}

fn content(model: &str, file: &str) -> Option<Vec<u8>> {
    let weights = std::fs::read(data("forms/clean.safetensors")).ok()?;
    match (model, file) {
        ("mlp", "model.safetensors") | ("sharded", "one") | ("pickled", "pytorch_model.bin") => Some(weights),
        ("sharded", "model.safetensors.index.json") => {
            let tensors = safetensors::SafeTensors::deserialize(&weights).ok()?;
            let homes =
                tensors.names().into_iter().map(|name| (name, "one")).chain([("other.weight", "two")]);
            Some(serde_json::json!({ "weight_map": homes.collect::<serde_json::Value>() }).to_string().into())
        }
        ("llama", _) => std::fs::read(data("llama/tiny").join(file)).ok(),
        _ => None,
    }
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) -> Option<()> {
    let request: Vec<_> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let [method, _, owner, model, _, _, file, ..] =
        request.first()?.split([' ', '/']).collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (found, mut state) = (content(model, file), state.lock().ok()?);
    let trouble = state.trouble.as_mut().filter(|(on, _, left)| {
        on.contains(method) && *left > 0 && file == "model.safetensors" && owner == "own"
    });
    let trouble = trouble.map(|(_, trouble, left)| {
        *left -= 1;
        *trouble
    });
    let trouble = trouble.or(state.is_down.then_some(Trouble::Status(503)));
    state.downloads.extend((method == "GET").then(|| file.into()));
    drop(state);

    let (status, whole) = (if found.is_some() { 200 } else { 404 }, found.unwrap_or_default());
    let known =
        format!("x-repo-commit: {COMMIT}\r\netag: \"{model}-{file}\"\r\nx-linked-size: {}\r\n", whole.len());
    let sized = format!("{known}content-length: {}\r\n", whole.len());
    let moved = format!(
        "location: http://{}/other/{model}/resolve/main/{file}\r\ncontent-length: 0\r\n",
        stream.local_addr().ok()?
    );
    let (status, headers, body) = match trouble {
        None => (status, sized, &whole[..]),
        Some(Trouble::Cut(false)) => (status, known, &whole[..whole.len() / 2]),
        Some(Trouble::Cut(true) | Trouble::Stall(_)) => (status, sized, &whole[..whole.len() / 2]),
        Some(Trouble::Status(status)) => (status, "content-length: 5\r\n".into(), &b"Sorry"[..]),
        Some(Trouble::Redirect(tells)) => (302, if tells { known + &moved } else { moved }, &[][..]),
    };
    if !matches!(trouble, Some(Trouble::Stall(true))) {
        write!(stream, "HTTP/1.1 {status} -\r\n{headers}connection: close\r\n\r\n").ok()?;
        stream.write_all(if method == "GET" { body } else { &[] }).ok()?;
    }
    // Until the client gives up.
    matches!(trouble, Some(Trouble::Stall(_))).then(|| _ = stream.read(&mut [0]))
}

fn expected(device: &Device) -> Result<String> {
    succeeds(&mut mlp_on(device, data("forms/clean.safetensors"), &data("forms/input.npy")))
}

async fn only_the_shards_in_use_are_downloaded_and_only_once(device: Device, _: Rng) -> Result<()> {
    let (hub, model) = (Hub::start()?, Model::load(data("forms/clean.safetensors"))?);
    let layers = model.layers().iter().map(|layer| &*layer.name).collect::<Vec<_>>().join(",");
    let run = |model: &str, layers: &str, offline: &str| {
        let mut command = hub.serves(mlp_on(&device, model, &data("forms/input.npy")));
        command.args(["--layers", layers]).env("HF_HUB_OFFLINE", offline);
        command
    };
    for offline in ["0", "no", "1"] {
        ensure!(succeeds(&mut run("own/sharded", &layers, offline))? == expected(&device)?);
    }
    ensure!(hub.state().downloads == ["model.safetensors.index.json", "one"]);
    refuses(&mut run("own/sharded", "other", "0"), "no model of that name with a `two`")?;
    refuses(&mut run("own/mlp", "other", "True"), "HF_HUB_OFFLINE is set")?;
    refuses(&mut run("own/pickled", "a", "0"), "safetensors.torch.save_file")?;
    refuses(
        &mut run("own/missing", "a", "0"),
        "no such file or folder, and Hugging Face has no model of that name",
    )
}

async fn a_cache_serves_with_no_network_and_no_notes_of_what_a_model_lacks(
    device: Device,
    _: Rng,
) -> Result<()> {
    let hub = Hub::start()?;
    let mut llama = hub.serves(program(&device, "gpu-llama"));
    let first =
        succeeds(llama.args(["--model", "own/llama", "--chat", "--prompt", "Hi", "--max-tokens", "2"]))?;
    std::fs::remove_dir_all(hub.cache.path().join("models--own--llama/.no_exist"))?;
    hub.state().is_down = true;
    ensure!(succeeds(&mut llama)? == first && succeeds(llama.env("HF_HUB_OFFLINE", "1"))? == first);
    Ok(())
}

/// As the first release wrote it, and as Python does where it can make no links.
async fn a_cache_of_plain_files_is_read(device: Device, _: Rng) -> Result<()> {
    let hub = Hub::start()?;
    let model = hub.cache.path().join("models--own--mlp");
    let snapshot = model.join("snapshots").join(COMMIT);
    [&snapshot, &model.join("refs")].into_iter().try_for_each(std::fs::create_dir_all)?;
    std::fs::write(model.join("refs/main"), COMMIT)?;
    std::fs::copy(data("forms/clean.safetensors"), snapshot.join("model.safetensors"))?;
    let mut command = hub.serves(mlp_on(&device, "own/mlp", &data("forms/input.npy")));
    for offline in ["1", "0"] {
        ensure!(succeeds(command.env("HF_HUB_OFFLINE", offline))? == expected(&device)?);
    }
    ensure!(hub.state().downloads.is_empty());
    Ok(())
}

async fn a_failing_hub_gives_a_whole_file_or_an_error(device: Device, _: Rng) -> Result<()> {
    const ALWAYS: u32 = u32::MAX;
    // None of this is the device's work.
    let (device, cases) = (
        Device::simulate(gpu_host::Simulator::seeded(0))?,
        match device.is_simulated() {
            true => &[
                ("GET", Trouble::Cut(true), 1, None),
                ("GET", Trouble::Cut(false), 2, None),
                ("GET", Trouble::Cut(true), ALWAYS, Some("`model.safetensors` cannot be downloaded")),
                ("GET", Trouble::Cut(false), ALWAYS, Some("the server sent")),
                ("HEAD GET", Trouble::Status(429), 3, None),
                ("HEAD", Trouble::Status(429), ALWAYS, Some("Rate limited")),
                ("HEAD", Trouble::Status(503), ALWAYS, Some("503")),
                ("GET", Trouble::Status(503), 7, None),
                ("GET", Trouble::Status(503), ALWAYS, Some("the server sent 5 bytes")),
                ("GET", Trouble::Status(403), ALWAYS, Some("the server sent 5 bytes")),
                ("GET", Trouble::Stall(false), 1, None),
                ("GET", Trouble::Stall(false), ALWAYS, Some("nothing has come for 10s")),
                ("HEAD", Trouble::Stall(true), ALWAYS, Some("nothing has come for 10s")),
                ("HEAD GET", Trouble::Redirect(true), ALWAYS, None),
                ("HEAD GET", Trouble::Redirect(false), ALWAYS, Some("If HF_ENDPOINT redirects")),
            ][..],
            false => &[("GET", Trouble::Cut(true), 1, None)],
        },
    );
    let expected = expected(&device)?;
    let check = |&(methods, trouble, times, error): &(&'static str, Trouble, u32, Option<&str>)| {
        let (hub, start) = (Hub::start()?, Instant::now());
        hub.state().trouble = Some((methods, trouble, times));
        let mut command = hub.serves(mlp_on(&device, "own/mlp", &data("forms/input.npy")));
        if let Some(words) = error {
            refuses(&mut command, words)?;
            refuses(command.env("HF_HUB_OFFLINE", "1"), "is not in Hugging Face's cache")?;
            hub.state().trouble = None;
        }
        ensure!(
            succeeds(command.env("HF_HUB_OFFLINE", "0"))? == expected
                && start.elapsed() < Duration::from_secs(60)
        );
        Ok(())
    };
    std::thread::scope(|scope| {
        let runs: Vec<_> = cases
            .iter()
            .map(|case| scope.spawn(move || check(case).with_context(|| format!("{case:?}"))))
            .collect();
        runs.into_iter().try_for_each(|run| run.join().expect("a check returns its error"))
    })
}

async fn a_block_of_a_public_checkpoint_matches_float64(device: Device, mut rng: Rng) -> Result<()> {
    const NAMES: [&str; 2] = ["encoder.layer.3.intermediate.dense", "encoder.layer.3.output.dense"];
    let (folder, cache) = (tempfile::tempdir()?, sibling("downloads"));
    let (input, path) = (Array::new(9, 384, random(&mut rng, 9 * 384))?, folder.path().join("x.npy"));
    input.save(&path)?;
    let mut command = mlp_on(&device, "sentence-transformers/all-MiniLM-L6-v2", &path);
    let output = succeeds(
        command.args(["--layers", &NAMES.join(","), "--activation", "gelu"]).env("HF_HUB_CACHE", &cache),
    )?;

    // The reference reads the file by itself.
    let mut snapshots = cache.join("models--sentence-transformers--all-MiniLM-L6-v2/snapshots").read_dir()?;
    let bytes =
        std::fs::read(snapshots.next().context("nothing was cached")??.path().join("model.safetensors"))?;
    let file = safetensors::SafeTensors::deserialize(&bytes)?;
    let tensor = |name: String| {
        anyhow::Ok(file.tensor(&name)?.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    };
    let layer = |name: &str, rows, columns, activation| {
        let weight = Array::new(rows, columns, tensor(format!("{name}.weight"))?)?;
        anyhow::Ok(Linear {
            name: name.into(),
            weight,
            bias: Some(tensor(format!("{name}.bias"))?),
            activation,
        })
    };
    let model = Model::new(vec![
        layer(NAMES[0], 1536, 384, Activation::Gelu)?,
        layer(NAMES[1], 384, 1536, Activation::None)?,
    ])?;
    let error = relative_error(&values(&output)?, &reference(&model, &input));
    ensure!(error < 1e-5, "the error is {error:e}");
    measured(format!("the error is {error:.1e}"));
    Ok(())
}
