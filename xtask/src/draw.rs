//! `cargo xtask draw`: one block of a trace as an SVG picture.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const WIDTH: f64 = 960.0;
const LABELS: f64 = 150.0;
const ROW: f64 = 17.0;
const TOP: f64 = 48.0;
const COLORS: [(&str, &str); 3] = [("running", "#2f7fc1"), ("waiting", "#e3e6ea"), ("copy", "#f0a13a")];

#[derive(clap::Args)]
pub struct Options {
    /// The JSON file that `--trace` wrote
    trace: PathBuf,
    /// The SVG file to write
    picture: PathBuf,
    /// How many microseconds to show, from the start of the first kernel's block 0 [default: all]
    #[arg(long)]
    micros: Option<f64>,
}

pub fn picture(Options { trace, picture, micros }: &Options) -> Result<()> {
    let read = || -> Result<Value> { Ok(serde_json::from_slice(&fs::read(trace)?)?) };
    let svg = read().and_then(|json| draw(&json, *micros)).with_context(|| trace.display().to_string())?;
    fs::write(picture, svg).with_context(|| picture.display().to_string())
}

fn draw(json: &Value, micros: Option<f64>) -> Result<String> {
    let events = json["traceEvents"].as_array().context("it is no trace")?;
    let name = |event: &Value| {
        event["args"]["name"].as_str().unwrap_or_default().replace('&', "&amp;").replace('<', "&lt;")
    };
    let is_block = |event: &&Value| event["name"] == "process_name" && name(event).ends_with(": block 0");
    let block = events.iter().find(is_block).context("it has no kernel")?;
    let own: Vec<_> = events.iter().filter(|event| event["pid"] == block["pid"]).collect();
    let tracks: Vec<_> = own.iter().filter(|event| event["name"] == "thread_name").collect();
    let rows: BTreeMap<_, _> = tracks
        .iter()
        .zip(0u32..)
        .map(|(track, row)| (track["tid"].as_u64(), TOP + f64::from(row) * ROW))
        .collect();
    let spans: Vec<_> =
        own.iter().filter_map(|event| Some((event, event["ts"].as_f64()?, event["dur"].as_f64()?))).collect();
    let start = spans.iter().map(|(_, start, _)| *start).fold(f64::MAX, f64::min);
    let length =
        micros.unwrap_or(spans.iter().map(|(_, from, length)| from + length - start).fold(0.0, f64::max));
    ensure!(length > 0.0 && length.is_finite(), "there is no time to show");
    let (x, bottom) = (
        |time: f64| LABELS + time.min(length) / length * (WIDTH - LABELS - 30.0),
        TOP + rows.len() as f64 * ROW,
    );

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {}" font-family="sans-serif" font-size="12" fill="#222">"##,
        bottom + 26.0
    );
    let device = json["otherData"]["device"].as_str().unwrap_or_default();
    writeln!(
        svg,
        r#"<rect width="100%" height="100%" fill="white"/><text x="8" y="18" font-weight="bold">{}, on {device}</text>"#,
        name(block)
    )?;
    for ((category, color), left) in COLORS.iter().zip([0.0, 90.0, 180.0].map(|offset| LABELS + offset)) {
        writeln!(
            svg,
            r#"<rect x="{left}" y="27" width="12" height="12" fill="{color}"/><text x="{}" y="37">{category}</text>"#,
            left + 16.0
        )?;
    }
    for track in tracks {
        writeln!(svg, r#"<text x="8" y="{}">{}</text>"#, rows[&track["tid"].as_u64()] + 11.0, name(track))?;
    }
    for (category, color) in COLORS {
        write!(svg, r#"<path fill="{color}" d=""#)?;
        for (event, from, time) in
            spans.iter().filter(|(event, from, _)| event["cat"] == category && from - start < length)
        {
            let (left, top) =
                (x(from - start), rows.get(&event["tid"].as_u64()).context("a span has no track")?);
            // Neighbours of one colour stay apart.
            let width = (x(from + time - start) - left - if category == "copy" { 1.0 } else { 0.0 }).max(0.5);
            write!(svg, "M{left:.1} {top}h{width:.1}v14h-{width:.1}z")?;
        }
        writeln!(svg, r#""/>"#)?;
    }
    for time in (0..=4).map(|quarter| length * f64::from(quarter) / 4.0) {
        writeln!(
            svg,
            r#"<text x="{:.0}" y="{}" text-anchor="middle">{} µs</text>"#,
            x(time),
            bottom + 16.0,
            (time * 10.0).round() / 10.0
        )?;
    }
    Ok(svg + "</svg>\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_span_is_drawn_where_it_lies() {
        let trace = json!({"traceEvents": [
            {"name": "process_name", "pid": 2, "args": {"name": "gemm: block 0"}},
            {"name": "thread_name", "pid": 2, "tid": 5, "args": {"name": "warp 0: load"}},
            {"cat": "waiting", "pid": 2, "tid": 5, "ts": 10.0, "dur": 1.0},
            {"cat": "running", "pid": 2, "tid": 5, "ts": 11.0, "dur": 1.0},
        ]});
        let svg = super::draw(&trace, None).unwrap();
        assert!(
            svg.contains(">warp 0: load<") && svg.contains(r##"#2f7fc1" d="M540.0 48h390.0v14"##),
            "{svg}"
        );
        assert!(super::draw(&json!({"traceEvents": []}), None).is_err());
    }
}
