//! The loaders: one for the weights, and one for the rows of each warpgroup.

use gpu_executor::{Float, Group, Receiver, Sender, Tensor, Value, Warp, task};

use super::plan::{Job, Phase};
use super::problem::{DEPTH, Layer, Problem, Rows, Weights};

type Pipes<S> = (Receiver<Value<Job>, Warp>, Sender<S, Warp>);

impl<T: Float> Layer<T> {
    fn weights(self, phase: Phase) -> Tensor<T> {
        match phase {
            Phase::Up => self.up,
            Phase::Down => self.down,
            _ => self.router,
        }
    }

    /// The stages of a job.
    pub(super) fn slices(self, phase: Phase) -> u32 {
        if phase == Phase::Down { self.down.columns() } else { self.up.columns() }.div_ceil(DEPTH)
    }
}

#[task]
pub async fn weights<T: Float, const N: u32, const HALF: u32>(
    layer: Layer<T>,
    (mut jobs, mut pipe): Pipes<Weights<T, N>>,
) -> Option<()> {
    while let Some(job) = jobs.recv_value().await {
        let (weights, plane) = (layer.weights(job.phase), [0, job.expert]);
        let (first, rows) = match job.phase == Phase::Up && layer.is_gated() {
            true => (layer.gate, [job.column; 2]),
            false => (weights, [2 * job.column, 2 * job.column + 1]),
        };
        for k in 0..layer.slices(job.phase) {
            pipe.reserve()
                .await?
                .fill([first.tile::<HALF, DEPTH>(plane, rows[0], k), weights.tile(plane, rows[1], k)]);
        }
    }
    Some(())
}

#[task]
pub async fn rows<T: Float>(
    warp: Warp,
    problem: Problem<T>,
    part: u32,
    (mut jobs, mut pipe): Pipes<Rows<T>>,
) -> Option<()> {
    let Problem { x, layer, workspace, .. } = problem;
    while let Some(job) = jobs.recv_value().await {
        let Some(job) = job.part(part) else { continue };
        let slices = 0..layer.slices(job.phase);
        if job.phase == Phase::Up {
            let tokens = |first| {
                let entries = warp.lanes().map(|lane| job.row(first + lane));
                entries
                    .zip(workspace.lists.gather(entries))
                    .map(|(entry, row)| entry.map_or(u32::MAX, |_| row / layer.routing.rows()))
            };
            let picked = x.pick(warp, [tokens(0), tokens(Warp::LANES)]);
            for k in slices {
                pipe.reserve().await?.fill(picked.tile(k));
            }
        } else {
            let (source, row) = match job.phase {
                Phase::Down => {
                    let rows = job.hidden * 64..(job.hidden + 1) * 64;
                    (workspace.hidden.published(warp, rows, 0..u32::MAX).await, job.hidden)
                }
                _ => (x.into(), job.first / 64),
            };
            for k in slices {
                pipe.reserve().await?.fill(source.tile(row, k));
            }
        }
    }
    Some(())
}
