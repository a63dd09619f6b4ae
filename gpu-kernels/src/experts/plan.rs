//! The role that finds this block's jobs, and tells the others.

use gpu_executor::{Float, Group, Plain, Sender, Value, Warp, task};

use super::problem::{HEIGHT, Problem, TICKETS, length_of};

#[derive(Clone, Copy, PartialEq, Plain)]
pub enum Phase {
    Route,
    /// No product. The warpgroups tell the grid that they have cleared their share of the output, and have routed.
    Meet,
    Up,
    Down,
}

#[derive(Clone, Copy, Plain)]
pub struct Job {
    pub phase: Phase,
    pub expert: u32,
    /// Its first row: a token for the router, and otherwise an entry of the lists.
    pub first: u32,
    pub rows: u32,
    /// Its first tile of 64 hidden rows.
    pub hidden: u32,
    /// Which `N` rows of the weights it takes, or half as many of both `gate` and `up`.
    pub column: u32,
}

impl Job {
    /// The half of it that one warpgroup does, unless that has no rows.
    pub fn part(self, part: u32) -> Option<Self> {
        let rows = self.rows.saturating_sub(64 * part).min(64);
        (rows > 0).then_some(Self { first: self.first + 64 * part, rows, hidden: self.hidden + part, ..self })
    }

    /// Where one of its rows is, if it has so many.
    pub fn row(self, row: u32) -> Option<u32> {
        (row < self.rows).then_some(self.first + row)
    }
}

type Jobs = Sender<Value<Job>, Warp>;

#[task]
pub async fn plan<T: Float, const N: u32>(
    warp: Warp,
    problem: Problem<T>,
    (mut to_load, mut to_compute): (Jobs, Jobs),
) -> Option<()> {
    let Problem { x, layer, workspace, .. } = problem;
    let (tokens, experts) = (x.rows(), layer.router.rows());
    let blank = Job { phase: Phase::Meet, expert: 0, first: 0, rows: 0, hidden: 0, column: 0 };
    for first in (warp.block() * HEIGHT..tokens).step_by((warp.blocks() * HEIGHT).max(1) as usize) {
        let job = Job { phase: Phase::Route, first, rows: tokens - first, ..blank };
        to_load.send(job).await?;
        to_compute.send(job).await?;
    }
    to_compute.send(blank).await?;
    workspace.counters.at(0).reached(warp, 2 * warp.blocks()).await;

    // Tickets count through the jobs of all experts. One that lies past an expert's is held for a later one.
    let (draw, mut held, mut passed) = (|| workspace.counters.atomics().fetch_add(warp, TICKETS, 1), None, 0);
    for phase in [Phase::Up, Phase::Down] {
        let width = if phase == Phase::Up && layer.is_gated() { N / 2 } else { N };
        let columns = if phase == Phase::Up { layer.up.rows() } else { layer.down.rows() }.div_ceil(width);
        let (mut lengths, mut hidden) = (warp.splat(0), 0);
        for expert in 0..experts {
            if expert % Warp::LANES == 0 {
                let next =
                    warp.lanes().map(|lane| (expert + lane < experts).then_some(length_of(expert + lane)));
                lengths = workspace.counters.atomics().gather(next);
            }
            let length = warp.broadcast(lengths, expert);
            let tiles = length.div_ceil(HEIGHT);
            loop {
                // A job that is claimed early would wait here, while another block might be idle.
                let slot = to_compute.reserve().await?;
                let index = *held.get_or_insert_with(draw) - passed;
                if held.take_if(|_| index < tiles * columns).is_none() {
                    break;
                }
                let (top, column) = (index % tiles.max(1) * HEIGHT, index / tiles.max(1));
                let (first, rows, hidden) = (expert * tokens + top, length - top, hidden + top / 64);
                let job = Job { phase, expert, first, rows, hidden, column };
                slot.fill(job);
                to_load.send(job).await?;
            }
            (hidden, passed) = (hidden + length.div_ceil(64), passed + tiles * columns);
        }
    }
    Some(())
}
