//! Downloads from Hugging Face, into the cache that its Python library uses.
//!
//! `hf-hub` does the work. It has no timeout, does not retry a download that breaks off, and caches whatever body it is
//! sent, an error page too. This adds those three, and the variables of the Python library that it does not read.

use std::error::Error;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hf_hub::progress::{DownloadEvent, FileStatus, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError, HFRepository, RepoTypeModel, split_id};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::Notify;

use crate::files::Reason;

const TRIES: usize = 3;

pub struct Hub {
    repository: HFRepository<RepoTypeModel>,
    shows_progress: bool,
    /// Settled by the first request: why the cache has to do, if it has.
    offline: OnceLock<Option<Reason>>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Hub {
    pub fn new(model: &str, shows_progress: bool) -> Result<Self, Reason> {
        let mut client = HFClient::builder();
        if let Ok(cache) = hf_hub::resolve_cache_dir().strip_prefix("~") {
            client = client.cache_dir(std::env::home_dir().unwrap_or_default().join(cache));
        }
        let (client, (owner, name)) = (client.build().map_err(|error| describe(&error))?, split_id(model));
        let hub = Self { repository: client.model(owner, name), shows_progress, offline: OnceLock::new() };
        let setting = variable("HF_HUB_OFFLINE").or_else(|| variable("TRANSFORMERS_OFFLINE"));
        if setting.is_some_and(|value| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase())) {
            hub.offline.get_or_init(|| Some("HF_HUB_OFFLINE is set".into()));
        }
        Ok(hub)
    }

    /// Why a file that was not found is not there.
    pub fn lacks(&self, file: &str) -> Reason {
        match self.offline.get() {
            Some(Some(reason)) => format!("`{file}` is not in Hugging Face's cache, and {reason}"),
            _ => format!(
                "Hugging Face has no model of that name with a `{file}`. For a private or gated one, set HF_TOKEN"
            ),
        }
    }

    /// Its path in the cache, or `None` if there is no such file. As in Python, the cache stands in for a hub that fails
    /// from the start.
    pub fn fetch(&self, file: &str) -> Result<Option<PathBuf>, Reason> {
        block_on(async {
            if self.offline.get().is_none_or(Option::is_none) {
                // The first request has brought the revision up to date. `hf-hub` would fetch again a file that is no link.
                if let (Some(path), Some(None)) = (self.cached(file).await, self.offline.get())
                    && !path.is_symlink()
                {
                    return Ok(Some(path));
                }
                let mut found = self.download(file).await;
                if self.offline.get().is_none() && matches!(found, Ok(Some(_))) {
                    // `hf-hub` gives a file from the cache, and no error, if the hub is down.
                    found = self.ask(file).await.and(found);
                }
                if self.offline.get_or_init(|| found.clone().err()).is_none() {
                    return found;
                }
            }
            Ok(self.cached(file).await)
        })
    }

    async fn cached(&self, file: &str) -> Option<PathBuf> {
        self.repository.download_file().filename(file).local_files_only(true).send().await.ok()
    }

    /// Whether the hub has it. It is not downloaded.
    pub fn has(&self, file: &str) -> bool {
        self.offline.get() == Some(&None) && block_on(self.ask(file)).is_ok()
    }

    async fn ask(&self, file: &str) -> Result<(), Reason> {
        let found = self.repository.get_file_metadata().filepath(file).send();
        match tokio::time::timeout(patience(false), found).await {
            Ok(found) => found.map(drop).map_err(|error| describe(&error)),
            Err(_) => Err(format!("the hub has not answered for {:?}", patience(false))),
        }
    }

    async fn download(&self, file: &str) -> Result<Option<PathBuf>, Reason> {
        let mut problem = String::new();
        for _ in 0..TRIES {
            let watch = Arc::new(Watch::new(file, self.shows_progress)?);
            let download = self.repository.download_file().filename(file).progress(watch.clone()).send();
            let found = tokio::select! {
                found = download => found.and_then(|path| watch.check(path)),
                stall = watch.stall() => Err(HFError::Other(format!("nothing has come for {stall:?}"))),
            };
            problem = match found {
                Ok(path) => return Ok(Some(path)),
                Err(HFError::EntryNotFound { .. }) => return Ok(None),
                Err(HFError::AuthRequired { .. } | HFError::Forbidden { .. }) => {
                    return Err("Hugging Face has no model of that name that we may see. For a private or gated one, set HF_TOKEN".into());
                }
                Err(error @ HFError::MalformedResponse { .. }) => {
                    format!("{error}. If HF_ENDPOINT redirects to a hub, set it to that one")
                }
                Err(error) => describe(&error),
            };
            // `hf-hub` has already retried whatever comes before a download starts.
            if !watch.has_started() {
                break;
            }
        }
        Err(format!("`{file}` cannot be downloaded: {problem}"))
    }
}

/// On a thread of its own, since the caller's may belong to a runtime.
fn block_on<T: Send>(work: impl Future<Output = Result<T, Reason>> + Send) -> Result<T, Reason> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| error.to_string())?;
        let result = runtime.block_on(work);
        // A wait for a lock or a name server may still be under way.
        runtime.shutdown_background();
        result
    };
    std::thread::scope(|scope| {
        scope.spawn(run).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// With its root cause, on one line.
fn describe(error: &(dyn Error + 'static)) -> Reason {
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
    format!("{error}{}", cause.map_or(String::new(), |cause| format!(": {cause}"))).replace(['\r', '\n'], " ")
}

fn patience(has_started: bool) -> Duration {
    let seconds = variable(if has_started { "HF_HUB_DOWNLOAD_TIMEOUT" } else { "HF_HUB_ETAG_TIMEOUT" });
    Duration::from_secs(
        seconds.and_then(|seconds| seconds.parse().ok()).filter(|&seconds| seconds > 0).unwrap_or(10),
    )
}

/// Follows one download.
struct Watch {
    /// It has a length once the hub has told that.
    bar: ProgressBar,
    shows_progress: bool,
    news: Notify,
}

impl Watch {
    fn new(file: &str, shows_progress: bool) -> Result<Self, Reason> {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left");
        let bar = ProgressBar::hidden().with_style(style.map_err(|error| error.to_string())?);
        Ok(Self { bar: bar.with_message(format!("Downloading {file}")), shows_progress, news: Notify::new() })
    }

    fn has_started(&self) -> bool {
        self.bar.length().is_some()
    }

    /// Ends when there has been no news for too long.
    async fn stall(&self) -> Duration {
        while tokio::time::timeout(patience(self.has_started()), self.news.notified()).await.is_ok() {}
        patience(self.has_started())
    }

    /// Takes a file out of the cache again if it is not as long as the hub has said.
    fn check(&self, path: PathBuf) -> Result<PathBuf, HFError> {
        let found = path.metadata()?.len();
        let Some(expected) = self.bar.length().filter(|&expected| expected != found) else { return Ok(path) };
        std::fs::remove_file(path.canonicalize()?)?;
        // The link to it, where there are links.
        _ = std::fs::remove_file(path);
        Err(HFError::Other(format!("the server sent {found} bytes, and it has {expected}")))
    }
}

impl ProgressHandler for Watch {
    fn on_progress(&self, event: &ProgressEvent) {
        let done = match event {
            ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) => {
                self.bar.set_length(*total_bytes);
                None
            }
            ProgressEvent::Download(DownloadEvent::Progress { files }) => files
                .iter()
                .find(|file| file.status == FileStatus::InProgress)
                .map(|file| file.bytes_completed),
            ProgressEvent::Download(DownloadEvent::AggregateProgress { bytes_completed, .. }) => {
                Some(*bytes_completed)
            }
            _ => None,
        };
        if let Some(done) = done {
            if self.shows_progress && self.bar.is_hidden() {
                self.bar.set_draw_target(indicatif::ProgressDrawTarget::stderr());
            }
            self.bar.set_position(done);
        }
        self.news.notify_one();
    }
}
