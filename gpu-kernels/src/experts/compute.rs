//! The warpgroups. Each does 64 rows of the block's jobs.

use gpu_executor::{
    Accumulator, Columns, Float, Group, Receiver, RegisterTile, RowValues, Staging, Value, Warpgroup, Width,
    float, task,
};

use super::plan::{Job, Phase};
use super::problem::{Problem, Rows, Weights};
use super::route::route;

type Pipes<T, const N: u32> = (Receiver<Rows<T>, Warpgroup>, Receiver<Weights<T, N>, Warpgroup>);

#[task]
pub async fn compute<T: Float, const N: u32, const HALF: u32>(
    group: Warpgroup,
    problem: Problem<T>,
    mut jobs: Receiver<Value<Job>, Warpgroup>,
    mut pipes: Pipes<T, N>,
    mut staging: Staging,
) -> Option<()>
where
    Columns<N>: Width,
    Columns<HALF>: Width,
{
    let Problem { y, layer, workspace, .. } = problem;
    let share = y.rows().div_ceil((2 * group.blocks()).max(1));
    let first = (2 * group.block() + group.index()) * share;
    if layer.routing.rows() == 1 {
        y.clear(group, first..first + share);
    }
    while let Some(job) = jobs.recv_value().await {
        let slices = layer.slices(job.phase);
        match job.part(group.index()) {
            _ if job.phase == Phase::Meet => workspace.counters.at(0).add(group, 1),
            None => {
                for _ in 0..slices {
                    pipes.1.recv().await?;
                }
            }
            // All blocks wait for this, and a narrow product takes a quarter of the time.
            Some(job) if job.phase == Phase::Route && layer.router.rows() <= 64 => {
                route::<T, 64>(group, problem, job, multiply::<T, N, 64>(group, slices, &mut pipes).await);
            }
            Some(job) => {
                let entries =
                    RowValues::indices(group).map(|row| job.row(row)).to_lanes().map(Option::flatten);
                let entries = entries.map(|entry| entry.filter(|_| job.phase == Phase::Down));
                let (rows, weights) = (workspace.lists.gather(entries), workspace.weights.gather(entries));
                let rows = entries.zip(rows).map(|(entry, row)| entry.and(Some(row)));
                let totals = workspace.totals.gather(rows.map(|row| Some(row? / layer.routing.rows())));
                let sums = multiply::<T, N, N>(group, slices, &mut pipes).await;
                match job.phase {
                    Phase::Up if layer.is_gated() => {
                        let ([gate, up], claim) =
                            (sums.split::<HALF>(), workspace.hidden.claim(group, job.hidden, job.column));
                        claim.publish(&mut staging, layer.activation.apply(gate) * up).await;
                    }
                    Phase::Up => {
                        let claim = workspace.hidden.claim(group, job.hidden, job.column);
                        claim.publish(&mut staging, layer.activation.apply(sums)).await;
                    }
                    Phase::Down => {
                        let shares =
                            weights.zip(totals).map(|(weight, total)| weight * float::fast_recip(total));
                        let values = sums.zip(RowValues::from_lanes(group, shares), |x, share| x * share);
                        let rows = RowValues::from_lanes(group, rows.map(|row| row.unwrap_or(u32::MAX)));
                        match layer.routing.rows() {
                            1 => y.add(rows, job.column, values),
                            _ => y.set(rows, job.column, values),
                        }
                    }
                    _ => route(group, problem, job, sums),
                }
            }
        }
    }
    Some(())
}

/// With the first `USED` rows of the weights.
#[task]
async fn multiply<T: Float, const N: u32, const USED: u32>(
    group: Warpgroup,
    slices: u32,
    pipes: &mut Pipes<T, N>,
) -> RegisterTile<USED>
where
    Columns<USED>: Width,
{
    let mut sum = Accumulator::new(group);
    for _ in 0..slices {
        let Some(rows) = pipes.0.recv().await else { break };
        let Some(weights) = pipes.1.recv().await else { break };
        sum.mma((rows, weights), |(rows, weights)| (rows.view(), weights.rows(0))).await;
    }
    sum.finish()
}
