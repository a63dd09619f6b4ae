//! How long a pass takes, in an SM's cycles at its highest clock.
//!
//! The unit of work is a **step**: 128 bytes of K for one tile. The constants are a least-squares fit to the times of every pass
//! over a sweep of shapes on an H200.

use gpu_executor::Pairing;

use super::{Gpu, Pass, Problem};

const LAUNCH: f64 = 5270.0;
/// What a cluster adds to that, for its barriers.
const CLUSTER: f64 = 1590.0;
/// The least that a step takes, since each MMA waits for the last.
const LATENCY: f64 = 144.0;
/// For each cycle that the tensor cores need, on one SM. On all at once the clock falls, which `POWER` stands for.
const MMA: f64 = 0.913;
const POWER: f64 = 0.502;
/// How much longer a step takes on the lanes, in `f32`.
const EXACT: f64 = 7.5;
/// For TMA to fill a row that lies outside the matrix.
const ROW_OUTSIDE: f64 = 1.65;
/// L2's part of TMA's time, which all SMs share.
const L2: f64 = 0.0355;
/// The trip to memory, which a full pipeline hides.
const TRIP: f64 = 2390.0;
/// Between two tiles, and for each of their columns if the stores hide under the next.
const TILE: f64 = 510.0;
const HIDDEN_COLUMN: f64 = 3.44;
/// For a column otherwise, and more if C's rows are not aligned to sectors, or it is of `f32`.
const COLUMN: f64 = 11.3;
const SLOW_COLUMN: f64 = 12.9;
/// For the launch that adds up a split, for each part, and for each of their bytes.
const SPLIT: f64 = 3990.0;
const PART: f64 = 189.0;
const PART_BYTE: f64 = 0.000_526;

/// For TMA to copy 128 bytes from rows of this alignment.
fn row(alignment: usize) -> f64 {
    match alignment {
        128.. => 0.242,
        32.. => 0.377,
        _ => 0.693,
    }
}

/// Of units that work side by side. They hold each other up most when they take equally long.
fn together<const N: usize>(times: [f64; N]) -> f64 {
    times.iter().map(|time| time * time).sum::<f64>().sqrt()
}

pub fn cycles(gpu: Gpu, problem: Problem, pass: &Pass) -> f64 {
    let ([operand_bytes, result_bytes], k) =
        (problem.element_bytes.map(|bytes| bytes as f64), problem.shape[2]);
    let (tile @ [rows, columns, depth], tiles) = (pass.instance.tile.map(|side| side as f64), pass.tiles());
    let (jobs, waves, parts) =
        (pass.jobs() as f64, pass.jobs().div_ceil(pass.blocks) as f64, pass.parts as f64);
    let (sides @ [m, n], steps) = (
        [pass.rows.len() as f64, pass.columns.len() as f64],
        pass.slices(k) as f64 * depth * operand_bytes / 128.0,
    );

    // A pair shares the copies of what both need, if that has several boxes.
    let is_shared = [pass.pairing == Pairing::Abreast && rows > 64.0, pass.pairing == Pairing::Stacked];
    let copy = |side: usize| {
        let inside = pass.turned(sides)[side] / tiles[side] as f64;
        let alignment = pass.turned([problem.alignments[0], problem.alignments[1]])[side];
        (inside * row(alignment) + (tile[side] - inside) * ROW_OUTSIDE)
            / if is_shared[side] { 2.0 } else { 1.0 }
    };
    let (copies, mma) =
        (copy(0) + copy(1), rows * columns / 32.0 * if operand_bytes == 4.0 { EXACT } else { 1.0 });
    let trip = TRIP * (rows + columns) * 128.0 / pass.instance.shared_bytes as f64;
    let work = together([
        waves * steps * together([(mma * MMA).max(LATENCY), copies, trip]),
        jobs * steps * copies * L2 * 132.0 / gpu.processors as f64,
        ((m + n) * k as f64 * operand_bytes + m * n * result_bytes * 1.1) / (gpu.bytes_a_cycle as f64 * 1.07),
        jobs * steps * mma * POWER / gpu.processors as f64,
    ]);

    let is_wide = pass.parts > 1 || result_bytes == 4.0;
    let store = columns * if is_wide || problem.alignments[2] < 32 { SLOW_COLUMN } else { COLUMN };
    let between = TILE + if rows == 128.0 && !is_wide { columns * HIDDEN_COLUMN } else { store };
    let cluster = if pass.instance.is_paired { CLUSTER } else { 0.0 };
    let split = if pass.parts > 1 { SPLIT + parts * (PART + PART_BYTE * m * n * 4.0) } else { 0.0 };
    LAUNCH + cluster + work + (waves - 1.0) * between + store + split
}
