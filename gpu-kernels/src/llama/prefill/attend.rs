//! Causal attention for the queries of a page, over all of its sequence's pages so far.

use gpu_executor::{
    Accumulator, Columns, Product, RegisterTile, RowValues, Stage, Warpgroup, Width, bf16, task,
};

use super::plan::jobs;
use crate::llama::cache::Cached;
use crate::llama::model::{Model, PAGE};
use crate::llama::step::{BATCH, Stages, Step, skip};
use crate::softmax::Softmax;

#[task]
pub async fn attend(group: Warpgroup, model: &Model, step: &Step, stages: &mut Stages) -> Option<()> {
    let (sizes, attended) = (model.sizes, model.workspace.attended);
    for job in jobs(group, sizes, step.0.get().count) {
        let (position, [first, second]) = (step.1.at(job.entry % BATCH).position, job.heads);
        let (head, rows) = (
            if group.index() == 0 { first } else { second },
            RowValues::indices(group).map(|row| job.entry * PAGE + row),
        );
        match sizes.panels() {
            _ if group.index() == 1 && first == second => {
                skip(stages, 1 + sizes.stages(position + PAGE)).await?
            }
            1 => attended.set(
                rows,
                head,
                one_head::<64, 128>(group, position, sizes.score_scale(), stages).await,
            ),
            _ => attended.set(
                rows,
                head,
                one_head::<128, 64>(group, position, sizes.score_scale(), stages).await,
            ),
        }
    }
    Some(())
}

/// The first stage has the queries, where the others have keys for the first warpgroup and values for the second.
#[task]
async fn one_head<const D: u32, const KEYS: u32>(
    group: Warpgroup,
    position: u32,
    scale: f32,
    stages: &mut Stages,
) -> RegisterTile<D>
where
    Columns<D>: Width,
    Columns<KEYS>: Width,
{
    // In registers, since a stage that was kept would stop the ring.
    let Some(both) = stages.recv().await.map(Stage::cast::<Cached<D, KEYS>>) else {
        return RegisterTile::zeros(group);
    };
    let query = RegisterTile::<D>::load(
        group,
        if group.index() == 0 { both.0.rows::<64>(0) } else { both.1.rows(0) },
    )
    .round::<bf16>();
    drop(both);
    let (mut softmax, mut sums, last) =
        (Softmax::new(group, scale), RegisterTile::<D>::zeros(group), position / KEYS);
    for stage in 0..last + 1 {
        let Some(cached) = stages.recv().await.map(Stage::cast::<Cached<D, KEYS>>) else { break };
        let mut scores = Product::<KEYS, _, _>::of_registers(query, &cached, |cached| cached.0.view())
            .start()
            .await
            .finish();
        if stage == last {
            scores = scores.map_indexed(
                |row, key, score| if key <= position % KEYS + row { score } else { f32::NEG_INFINITY },
            );
        }
        let (weights, decay) = softmax.extend::<bf16, KEYS>(scores);
        let mut weighted = Accumulator::<bf16, D, _>::onto(sums * decay);
        weighted.mma_registers::<KEYS, _>(weights, cached, |cached| cached.1.view().t()).await;
        sums = weighted.finish();
    }
    softmax.normalize(sums)
}
