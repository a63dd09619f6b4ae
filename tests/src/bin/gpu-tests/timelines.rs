//! Traces, as the JSON that they become.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use gpu_executor::{ColumnMajor, EitherOrder, Pairing, RowMajor, bf16};
use gpu_host::{Device, Timeline, Tracing};
use gpu_kernels::gemm::{Scale, Schedule};
use gpu_test_kernels::errands::{Errand, errands};
use gpu_test_kernels::stress::relay_race;
use gpu_test_kernels::stuck::{Spin, spinning};
use serde_json::Value;

use crate::hangs::Deadline;
use crate::harness::{fails_with, forever, measured, tests};

tests! {
    a_gemm_shows_its_roles_and_its_copies: 2,
    a_sleep_is_shown_as_long_as_it_is: 0,
    requests_and_tasks_are_on_one_clock: 2,
    a_resident_kernel_leaves_once_for_a_trace: 64,
    a_full_log_says_what_was_dropped: 2,
    graphs_are_traced_at_each_replay: 1,
    one_trace_at_a_time: 1,
}

struct Span {
    process: String,
    track: String,
    name: String,
    /// In nanoseconds.
    time: Range<u64>,
}

/// Also checks that no two spans of a track overlap, which a viewer would drop.
fn spans(timeline: &Timeline) -> Result<Vec<Span>> {
    let mut bytes = Vec::new();
    timeline.write_json(&mut bytes)?;
    let json: Value = serde_json::from_slice(&bytes)?;
    let events = json["traceEvents"].as_array().context("there are no events")?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_string();
    let names = events.iter().filter(|event| event["ph"] == "M");
    let names: BTreeMap<_, _> = names
        .map(|event| ((event["pid"].as_u64(), event["tid"].as_u64()), text(&event["args"]["name"])))
        .collect();
    let span = |event: &Value| {
        let [start, length] =
            ["ts", "dur"].map(|key| (event[key].as_f64().unwrap_or(f64::NAN) * 1e3).round() as u64);
        let name = |tid| names[&(event["pid"].as_u64(), tid)].clone();
        Span {
            process: name(None),
            track: name(event["tid"].as_u64()),
            name: text(&event["name"]),
            time: start..start + length,
        }
    };
    let mut spans: Vec<_> = events.iter().filter(|event| event["ph"] == "X").map(span).collect();
    spans.sort_by_key(|span| (span.process.clone(), span.track.clone(), span.time.start, span.time.end));
    for [a, b] in spans.array_windows() {
        let are_apart = (&a.process, &a.track) != (&b.process, &b.track) || a.time.end <= b.time.start;
        ensure!(are_apart, "{} and {} overlap on {} of {}", a.name, b.name, a.track, a.process);
    }
    Ok(spans)
}

async fn a_gemm_shows_its_roles_and_its_copies(device: Device, _: Rng) -> Result<()> {
    const STEPS: usize = 12;
    let (a, b) =
        (device.ones::<bf16>((256, 64 * STEPS)).await?, device.ones::<bf16>((64 * STEPS, 64)).await?);
    let mut c = device.zeros((256, 64)).await?;
    // Both kinds of probe at once.
    let (_deadline, trace) =
        (Deadline::new(&device, Duration::from_secs(60))?, device.trace(Tracing::new().blocks(1)).await?);
    let kernel =
        gpu_kernels::gemm::gemm::<bf16, bf16, ColumnMajor, RowMajor, 128, 128, 64, 2, 2, 128, false, 2>();
    let (order, pairing) = (EitherOrder::ColumnMajor, Pairing::Apart);
    let schedule = Schedule { order, pairing, tiles: [1, 2], slices: STEPS as u32, streams: [false; 2] };
    device.launch(kernel, 2, (&b, &a, &mut c, Scale { alpha: 1.0, beta: 0.0 }, schedule)).await?;
    let timeline = trace.finish().await?;
    ensure!(c.to_host_vec().await?.iter().all(|sum| sum.to_f32() == 64.0 * STEPS as f32));

    let spans = spans(&timeline)?;
    let mut tracks: Vec<_> =
        spans.iter().filter(|span| span.track.starts_with("warp")).map(|span| &*span.track).collect();
    tracks.dedup();
    let warps = 8;
    let expected: Vec<_> = (0..warps)
        .map(|warp| format!("warp {warp}: multiply"))
        .chain([format!("warp {warps}: load")])
        .collect();
    ensure!(tracks == expected, "{tracks:?}");
    ensure!(spans.iter().all(|span| span.process == "host" || span.process.ends_with(": block 0")));
    let count = |name| spans.iter().filter(|span| span.name == name).count();
    ensure!(
        count("load into `pipe`") == STEPS
            && count("store") == warps / 2
            && count("waits for a stage of `pipe`") >= 4
    );
    let summary = timeline.to_string();
    ensure!(
        summary.contains(&format!("multiply ({warps} warps) waited "))
            && summary.contains("% for a stage of `pipe`"),
        "{summary}"
    );
    ensure!(timeline.dropped_events() == 0 && !summary.contains("dropped"));
    Ok(())
}

async fn a_sleep_is_shown_as_long_as_it_is(device: Device, _: Rng) -> Result<()> {
    let trace = device.trace(Tracing::new()).await?;
    device.launch(spinning(), 1, (Spin::UntilWoken, device.zeros::<u32>(1))).await?;
    let timeline = trace.finish().await?;
    let sleep = spans(&timeline)?
        .into_iter()
        .find(|span| span.name == "waits for a time")
        .context("no sleep is shown")?;
    ensure!((sleep.time.end - sleep.time.start).abs_diff(100_000_000) < 100_000, "it took {:?}", sleep.time);
    ensure!(timeline.to_string().contains("setter (1 warp) waited 100%: 100% for a time"), "{timeline}");
    Ok(())
}

async fn requests_and_tasks_are_on_one_clock(device: Device, _: Rng) -> Result<()> {
    const CALLS: usize = 50;
    let state = (device.ones::<u32>(1).await?, device.zeros::<u32>(2).await?);
    let resident = device.resident(errands(), state, forever().blocks(1)).await?;
    // It is there before the trace is, and after it.
    resident.call(Errand::Echo(0)).await?;
    let trace = device.trace(Tracing::new()).await?;
    for _ in 0..CALLS {
        resident.call(Errand::Echo(0)).await?;
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let spans = spans(&trace.finish().await?)?;
    ensure!(resident.call(Errand::Echo(7)).await? == 7);

    let requests: Vec<_> = spans.iter().filter(|span| span.name == "request `errands`").collect();
    let waits: Vec<_> = spans.iter().filter(|span| span.name == "waits for a request").collect();
    ensure!(
        requests.len() == CALLS && waits.len() == CALLS + 1,
        "{} requests, {} waits",
        requests.len(),
        waits.len()
    );
    let mut margins = [u64::MAX; 2];
    for (request, wait) in requests.iter().zip(waits) {
        let (Range { start, end }, found) = (request.time.clone(), wait.time.end);
        ensure!((start..end).contains(&found), "a request of {start}..{end} was found at {found}");
        margins = [margins[0].min(found - start), margins[1].min(end - found)];
    }
    if !device.is_simulated() {
        measured(format_args!(
            "a request is found at least {} ns after its start, and {} ns before its end",
            margins[0], margins[1]
        ));
    }
    Ok(resident.shutdown().await?)
}

/// Its return is the first launch of its traced copy, for which all others leave. The stay that has just ended is not among those.
async fn a_resident_kernel_leaves_once_for_a_trace(device: Device, _: Rng) -> Result<()> {
    let state = (device.ones::<u32>(1).await?, device.zeros::<u32>(2).await?);
    let resident = device.resident(errands(), state, forever().blocks(1)).await?;
    resident.call(Errand::Echo(0)).await?;
    let before = resident.statistics().relaunches;
    let _trace = device.trace(Tracing::new().events(64)).await?;
    for _ in 0..2 {
        resident.call(Errand::Echo(0)).await?;
    }
    let relaunches = resident.statistics().relaunches - before;
    ensure!(relaunches == 1, "it left {relaunches} times");
    Ok(resident.shutdown().await?)
}

async fn a_full_log_says_what_was_dropped(device: Device, _: Rng) -> Result<()> {
    let mut timelines = Vec::new();
    for events in [1 << 18, 1000] {
        let trace = device.trace(Tracing::new().events(events)).await?;
        let race = device.launch(relay_race(), 1, (device.zeros::<u32>(1), (200, 200, 1)));
        let digest = race.map(|(digests, _)| digests).to_host_vec().await?;
        timelines.push((digest, trace.finish().await?));
    }
    let [(digest, whole), (same, cut)] = &timelines[..] else { unreachable!() };
    ensure!(digest == same && whole.dropped_events() == 0 && cut.dropped_events() > 1000);
    ensure!(
        cut.to_string().contains("events were dropped")
            && (1..spans(whole)?.len() / 2).contains(&spans(cut)?.len())
    );
    // Tasks that share a warp share its track.
    let on_shared_warp = |name| {
        spans(whole).map(|spans| {
            spans.iter().any(|span| span.track == "warp 5: start + carry + pour" && span.name == name)
        })
    };
    ensure!(on_shared_warp("start")? && on_shared_warp("carry")? && on_shared_warp("pour")?, "{whole}");
    Ok(())
}

async fn graphs_are_traced_at_each_replay(device: Device, _: Rng) -> Result<()> {
    let trace = device.trace(Tracing::new()).await?;
    let mut graph = device.launch(relay_race(), 1, (device.zeros::<u32>(1), (0, 0, 1))).capture().await?;
    graph.replay().await?;
    let spans = spans(&trace.finish().await?)?;
    ensure!(spans.iter().filter(|span| span.name == "finish").count() == 2);
    ensure!(spans.iter().filter(|span| span.name == "launch a graph").count() == 2);
    // It keeps the log that it writes.
    Ok(graph.replay().await?)
}

async fn one_trace_at_a_time(device: Device, _: Rng) -> Result<()> {
    let trace = device.trace(Tracing::new()).await?;
    fails_with(device.trace(Tracing::new()).await, "traced already")?;
    drop(trace);
    fails_with(device.trace(Tracing::new().events(0)).await, "room for 64 to")?;
    ensure!(spans(&device.trace(Tracing::new()).await?.finish().await?)?.is_empty());
    Ok(())
}
