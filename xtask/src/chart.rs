//! `cargo xtask chart`: the benchmarks' results as an SVG picture.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const WIDTH: f64 = 820.0;
const LABELS: f64 = 150.0;
const ROW: f64 = 19.0;
const TOP: f64 = 34.0;
/// The width of a ratio of 1.
const UNIT: f64 = 190.0;
/// A bar ends at this ratio, and only its label says more.
const LONGEST: f64 = 2.5;

#[derive(clap::Args)]
pub struct Options {
    /// The JSON file that `bench --json` wrote
    results: PathBuf,
    /// The SVG file to write
    picture: PathBuf,
    /// Draw the sequences of llama_mixed over time, and not the ratios to the peers
    #[arg(long)]
    sequences: bool,
}

pub fn picture(Options { results, picture, sequences }: &Options) -> Result<()> {
    let draw = if *sequences { draw_sequences } else { draw };
    let read = || -> Result<Value> { Ok(serde_json::from_slice(&fs::read(results)?)?) };
    let svg = read().and_then(|json| draw(&json)).with_context(|| results.display().to_string())?;
    fs::write(picture, svg).with_context(|| picture.display().to_string())
}

/// Each name, ratio and peer. The shapes of a mean stand in its place.
fn ratios(json: &Value) -> Vec<(&str, f64, &str)> {
    let cases = json["cases"].as_array().into_iter().flatten().filter(|case| {
        case["name"].as_str().is_some_and(|name| !name.ends_with("_worst") && !name.starts_with("planner"))
    });
    let cases =
        cases.flat_map(|case| case["shapes"].as_array().map_or(std::slice::from_ref(case), Vec::as_slice));
    cases
        .filter_map(|case| Some((case["name"].as_str()?, case["value"].as_f64()?, case["unit"].as_str()?)))
        .filter(|(.., unit)| unit.starts_with("of "))
        .collect()
}

/// With a title that begins so far to the `left`.
fn start(height: f64, left: f64, title: &str) -> String {
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='{left}' y='18' font-weight='bold'>{title}</text>\n"
    )
}

fn draw(json: &Value) -> Result<String> {
    let (ratios, device) = (ratios(json), json["device"].as_str().unwrap_or_default());
    ensure!(!ratios.is_empty(), "it has no ratio to a peer");
    let (bottom, par) = (TOP + ROW * ratios.len() as f64, LABELS + UNIT);
    let mut svg =
        start(bottom + 8.0, LABELS, &format!("Speed beside each peer, on an {device}. The line is par."));
    for (index, (name, ratio, peer)) in ratios.into_iter().enumerate() {
        let (top, width) = (TOP + ROW * index as f64, ratio.min(LONGEST) * UNIT);
        let (line, color) = (top + 12.0, if ratio >= 1.0 { "#2f7fc1" } else { "#f0a13a" });
        writeln!(svg, "<text x='{}' y='{line}' text-anchor='end'>{name}</text>", LABELS - 8.0)?;
        writeln!(svg, "<rect x='{LABELS}' y='{top}' width='{width:.1}' height='15' fill='{color}'/>")?;
        writeln!(
            svg,
            "<text x='{:.1}' y='{line}'>{ratio:.2} {peer}</text>",
            (LABELS + width).max(par) + 6.0
        )?;
    }
    writeln!(svg, "<path d='M{par} {}V{bottom}' stroke='black'/>\n</svg>", TOP - 4.0)?;
    Ok(svg)
}

fn draw_sequences(json: &Value) -> Result<String> {
    const MARGIN: f64 = 20.0;
    let case = json["cases"].as_array().into_iter().flatten().find(|case| case["name"] == "llama_mixed");
    let all: Vec<(f64, Vec<f64>)> =
        serde_json::from_value(case.context("it has no llama_mixed")?["sequences"].clone())?;
    let end = all.iter().flat_map(|(_, tokens)| tokens).copied().fold(f64::MIN_POSITIVE, f64::max);
    let (x, bottom) =
        (|seconds: f64| MARGIN + seconds / end * (WIDTH - 2.0 * MARGIN), TOP + 14.0 * all.len() as f64);
    let device = json["device"].as_str().unwrap_or_default();
    let mut svg = start(
        bottom + 22.0,
        MARGIN,
        &format!(
            "A row for each sequence, on an {device}. Orange is its wait for the first token, and a tick a token."
        ),
    );
    for (index, (arrival, tokens)) in all.iter().enumerate() {
        let (top, first) = (TOP + 14.0 * index as f64, x(*tokens.first().unwrap_or(arrival)));
        writeln!(svg, "<path d='M{:.1} {top}H{first:.1}v11H{0:.1}z' fill='#f0a13a'/>", x(*arrival))?;
        let ticks: String = tokens.iter().map(|&time| format!("M{:.1} {top}v11", x(time))).collect();
        writeln!(svg, "<path d='{ticks}' stroke='#2f7fc1'/>")?;
    }
    for (anchor, time) in [("start", 0.0), ("middle", end / 2.0), ("end", end)] {
        writeln!(
            svg,
            "<text x='{:.1}' y='{}' text-anchor='{anchor}'>{:.0} ms</text>",
            x(time),
            bottom + 14.0,
            time * 1e3
        )?;
    }
    Ok(svg + "</svg>\n")
}

#[test]
fn a_sequence_has_its_wait_and_a_tick_for_each_token() {
    let json = serde_json::json!({ "cases": [{ "name": "llama_mixed", "sequences": [[0.25, [0.5, 1.0]]] }] });
    let svg = draw_sequences(&json).expect("it has sequences");
    assert!(
        svg.contains("M215.0 34H410.0")
            && svg.contains("'M410.0 34v11M800.0 34v11'")
            && svg.contains("1000 ms")
    );
}

#[test]
fn every_ratio_gets_a_bar_and_nothing_else_does() {
    let case = |name, value, unit| serde_json::json!({ "name": name, "value": value, "unit": unit });
    let mean = serde_json::json!({ "name": "gemm_shapes", "shapes": [case("8x8x8", 0.5, "of cuBLAS")] });
    let json = serde_json::json!({ "cases": [case("switch", 148.0, "cycles"), mean, case("mlp", 2.0, "of a graph")] });
    assert_eq!(ratios(&json), [("8x8x8", 0.5, "of cuBLAS"), ("mlp", 2.0, "of a graph")]);
    let svg = draw(&json).expect("it has ratios");
    assert!(svg.contains("width='95.0'") && svg.contains("width='380.0'"));
}
