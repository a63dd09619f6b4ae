//! How long a pass takes, in an SM's cycles at its highest clock.
//!
//! The unit of work is a **step**: 128 bytes of K for one tile. The constants are a least-squares fit to the times of every pass
//! over a sweep of shapes on an H200.

use gpu_executor::Pairing;
use gpu_host::Device;

use super::pass::Pass;

/// What the model needs to know of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gpu {
    pub processors: usize,
    pub shared_bytes: usize,
    /// What its memory moves in an SM's cycle.
    pub bytes_a_cycle: usize,
}

impl Gpu {
    pub fn of(device: &Device) -> Self {
        let speeds = device.speeds();
        Self {
            processors: device.processors() as usize,
            shared_bytes: device.shared_bytes() as usize,
            bytes_a_cycle: (speeds.bandwidth / speeds.clock) as usize,
        }
    }
}

/// A product of M x N x K, where M and N are not zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub shape: [usize; 3],
    /// Whether A, and the transpose of B, lie by columns.
    pub transposed: [bool; 2],
    /// Of an element of the operands, and of C.
    pub element_bytes: [usize; 2],
    /// Of the rows of A and B in memory.
    pub alignments: [usize; 2],
}

const LAUNCH: f64 = 6150.0;
/// What it takes more if it is for the rest of a product, since it has no SM until the pass before has left one.
pub const CUT: f64 = 3000.0;
/// What a cluster adds, for its barriers.
const CLUSTER: f64 = 2100.0;
/// The least that a stage takes, for the instructions that hand it over.
const STAGE: f64 = 260.0;
/// For each cycle that the tensor cores need, on one SM. On all at once the clock falls, which `POWER` stands for.
const MMA: f64 = 0.701;
const POWER: f64 = 0.578;
/// How much longer a step takes on the lanes, in `f32`. One warpgroup alone keeps only half of them busy.
const EXACT: f64 = 7.5;
/// For 128 bytes to pass through shared memory.
const SHARED: f64 = 0.594;
/// The weights of a byte of memory: read by one cluster, read by several, or written.
const READ: f64 = 0.989;
const REREAD: f64 = 1.1;
const WRITE: f64 = 0.868;
/// The trip to memory, which a full pipeline hides.
const TRIP: f64 = 1430.0;
/// Between two tiles, and for each of their columns if the stores hide under the next.
const TILE: f64 = 1620.0;
const HIDDEN_COLUMN: f64 = 2.67;
/// For a column otherwise.
const COLUMN: f64 = 10.7;
/// For the launch that adds up a split, and for each byte of its parts.
const SPLIT: f64 = 2050.0;
const PART_BYTE: f64 = 0.000_893;
/// For TMA to fill 128 bytes of a row that lies outside the matrix, while all SMs do.
const ROW_OUTSIDE: f64 = 9.77;

/// The same for one that it copies from rows of this alignment. L2 is the limit, and serves neighbours at once only if they ask for
/// whole lines.
fn row(alignment: usize) -> f64 {
    match alignment {
        128.. => 0.494,
        32.. => 1.67,
        _ => 3.76,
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

    // A pair shares the copies of what both need, two boxes at a time.
    let boxes = [rows * depth * operand_bytes / (64.0 * 128.0), 2.0];
    let is_shared = |side: usize| pass.pairing == [Pairing::Abreast, Pairing::Stacked][side];
    let copy = |side: usize| {
        let inside = pass.turned(sides)[side] / tiles[side] as f64;
        let own = if is_shared(side) { (boxes[side] / 2.0).ceil() / boxes[side] } else { 1.0 };
        own * (inside * row(pass.turned(problem.alignments)[side]) + (tile[side] - inside) * ROW_OUTSIDE)
    };
    let (copies, mma) = (
        copy(0) + copy(1),
        columns / 32.0 * if operand_bytes == 4.0 { rows.max(128.0) * EXACT } else { rows },
    );
    let trip = TRIP * (rows + columns) * 128.0 / pass.instance.shared_bytes as f64;
    // A slice is written once, and each warpgroup reads its rows of A and all of B.
    let shared = SHARED * (rows + columns + rows / 64.0 * (64.0 + columns));
    let read = |side: usize| {
        pass.turned(sides)[side]
            * if tiles[1 - side] > 1 + usize::from(is_shared(side)) { REREAD } else { READ }
    };
    let work = together([
        waves * steps * together([(mma * MMA).max(STAGE * 128.0 / (depth * operand_bytes)), trip, shared]),
        jobs * steps * copies / gpu.processors as f64,
        ((read(0) + read(1)) * k as f64 * operand_bytes + m * n * result_bytes * WRITE)
            / gpu.bytes_a_cycle as f64,
        jobs * steps * mma * POWER / gpu.processors as f64,
    ]);

    let (is_wide, store) = (pass.parts > 1 || result_bytes == 4.0, columns * COLUMN);
    let between = TILE + if rows == 128.0 && !is_wide { columns * HIDDEN_COLUMN } else { store };
    let cluster = if pass.instance.is_paired { CLUSTER } else { 0.0 };
    let split = if pass.parts > 1 { SPLIT + parts * PART_BYTE * m * n * 4.0 } else { 0.0 };
    LAUNCH + cluster + work + (waves - 1.0) * between + store + split
}
