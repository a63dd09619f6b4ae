//! The warpgroups. Each computes 64 rows of the block's tiles.

use gpu_executor::{
    Accumulator, Columns, Float, Receiver, RegisterTile, Stage, Staging, Value, Warpgroup, Width, task,
};

use super::{Activations, Job, Layers, Weights};
use crate::row_dots::RowDots;

type Pipes<T, const N: u32> = (Receiver<Activations<T>, Warpgroup>, Receiver<Weights<T, N>, Warpgroup>);

#[task]
pub async fn compute<T: Float, const N: u32>(
    group: Warpgroup,
    layers: Layers<T>,
    mut jobs: Receiver<Value<Job<T>>, Warpgroup>,
    mut pipes: Pipes<T, N>,
    mut staging: Staging,
) -> Option<()>
where
    Columns<N>: Width,
{
    while let Some(job) = jobs.recv().await {
        for step in job.get().steps::<N>(group, layers) {
            let (layer, column) = (layers.get(group, step.layer)?, step.column);
            let (row, outputs) = (step.row * 2 + group.index(), layer.weights.rows());
            let sums = if row * 64 >= job.get().batch.rows {
                skip(group, step.slices, &mut pipes).await
            } else if outputs == 1 {
                matvec(group, step.slices, &mut pipes).await
            } else {
                gemm(group, step.slices, &mut pipes).await
            };
            let values = layer.activate(sums, column);
            match step.outputs {
                None => job.get().batch.output.claim(group, row, column).publish(&mut staging, values).await,
                Some(first) => {
                    let values = layer.clear_padding(values, column);
                    job.get()
                        .batch
                        .hidden
                        .claim(group, row, first / N + column)
                        .publish(&mut staging, values)
                        .await;
                }
            }
        }
    }
    Some(())
}

#[task]
async fn next<T: Float, const N: u32>(
    pipes: &mut Pipes<T, N>,
) -> Option<(Stage<Activations<T>>, Stage<Weights<T, N>>)> {
    Some((pipes.0.recv().await?, pipes.1.recv().await?))
}

#[task]
async fn gemm<T: Float, const N: u32>(
    group: Warpgroup,
    slices: u32,
    pipes: &mut Pipes<T, N>,
) -> RegisterTile<N>
where
    Columns<N>: Width,
{
    let (mut sum, part) = (Accumulator::new(group), group.index());
    for _ in 0..slices {
        let Some(stages) = next(pipes).await else { break };
        sum.mma(stages, |(x, weights)| (x.rows(part), weights.view())).await;
    }
    sum.finish()
}

/// For a layer with one output.
#[task]
async fn matvec<T: Float, const N: u32>(
    group: Warpgroup,
    slices: u32,
    pipes: &mut Pipes<T, N>,
) -> RegisterTile<N>
where
    Columns<N>: Width,
{
    let (mut dots, part) = (RowDots::new(group), group.index());
    for _ in 0..slices {
        let Some((x, weights)) = next(pipes).await else { break };
        dots.add(group, x.rows(part), weights.rows(0));
    }
    RegisterTile::load(group, dots.finish())
}

/// For rows past the end of the batch.
#[task]
async fn skip<T: Float, const N: u32>(
    group: Warpgroup,
    slices: u32,
    pipes: &mut Pipes<T, N>,
) -> RegisterTile<N>
where
    Columns<N>: Width,
{
    for _ in 0..slices {
        next(pipes).await;
    }
    RegisterTile::zeros(group)
}
