//! Takes a file's rows through a model, a chunk at a time.
//!
//! A thread reads chunks and starts a task for each, while this one writes their results in order. So reading, the
//! copies in both directions, the kernel and writing all overlap, and only a few chunks are ever in memory.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use anstream::eprintln;
use anyhow::{Result, anyhow};
use gpu_models::{Array, Mlp, Model, Reader, Writer};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

/// A chunk has at most so many rows, and so many values on its wider side.
const CHUNK_ROWS: usize = 8192;
const CHUNK_VALUES: usize = 1 << 22;
/// How many are started ahead of the one that is awaited.
const AHEAD: usize = 2;
const BAR_STEPS: u64 = 1000;

/// Gives the number of rows. With no `writer` they go to standard output.
pub async fn run(
    mlp: Arc<Mlp>,
    model: &Model,
    mut reader: Reader,
    mut writer: Option<&mut Writer>,
) -> Result<usize> {
    let chunk_rows = (CHUNK_VALUES / model.inputs().max(model.outputs())).clamp(1, CHUNK_ROWS);
    let bar = progress_bar(&reader)?;
    let ((sender, mut chunks), runtime) = (mpsc::channel(AHEAD), Handle::current());
    let reading = std::thread::spawn(move || {
        while let Some(chunk) = reader.read(chunk_rows)? {
            let mlp = mlp.clone();
            let task = runtime.spawn(async move { mlp.infer(&chunk).await });
            if sender.blocking_send((task, reader.progress())).is_err() {
                break;
            }
        }
        anyhow::Ok(reader.skipped())
    });

    let mut rows = 0;
    while let Some((task, progress)) = chunks.recv().await {
        let results = task.await??;
        rows += results.rows();
        match &mut writer {
            Some(writer) => writer.write(&results)?,
            None => match bar.suspend(|| print(&results)) {
                // Whoever reads has had enough, as `head` does.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(rows),
                other => other.map_err(|error| anyhow!("cannot write to standard output: {error}"))?,
            },
        }

        bar.set_message(format!("{rows} rows"));
        bar.set_position((progress.unwrap_or(0.0) * BAR_STEPS as f64) as u64);
    }
    let skipped = reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    bar.finish_and_clear();
    if !skipped.is_empty() {
        eprintln!("Skipped {}", skipped.join(", "));
    }
    Ok(rows)
}

fn print(results: &Array) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    results.write_text(&mut out, ',')?;
    out.flush()
}

/// It is drawn only on a terminal, and cleared when it is dropped.
fn progress_bar(reader: &Reader) -> Result<ProgressBar> {
    let template = if reader.progress().is_some() {
        "{wide_bar} {percent}%, {msg}, {eta} left"
    } else {
        "{spinner} {msg}"
    };
    Ok(ProgressBar::new(BAR_STEPS).with_style(ProgressStyle::with_template(template)?))
}
