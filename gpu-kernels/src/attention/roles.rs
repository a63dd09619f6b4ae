//! The loader, and the warpgroups.

use gpu_executor::{
    ClaimedTile, Columns, Float, Product, Receiver, RegisterTile, RowValues, Sender, Side, Stage, Staging,
    Tensor, Tile, Warp, Warpgroup, Width, task,
};

use super::problem::{Claimed, QUERIES};
use super::softmax::{Sight, Softmax};

type To<S> = Sender<S, Warp>;
type From<S> = Receiver<S, Warpgroup>;
type Senders<T, const D: u32, const N: u32> =
    ((To<Claimed<T, D>>, To<Claimed<T, D>>), (To<Tile<T, QUERIES, D>>, To<Tile<T, N, D>>, To<Tile<T, N, D>>));
type Receivers<T, const D: u32, const N: u32> =
    (From<Claimed<T, D>>, From<Tile<T, QUERIES, D>>, From<Tile<T, N, D>>, From<Tile<T, N, D>>);

#[task]
pub async fn load<T: Float, const D: u32, const N: u32>(
    [q, k, v]: [Tensor<T>; 3],
    sight: Sight<N>,
    tiles: impl Iterator<Item = [ClaimedTile<T, D>; 2]>,
    ((mut to_upper, mut to_lower), (mut queries, mut keys, mut values)): Senders<T, D, N>,
) -> Option<()> {
    let heads_per_key = (q.planes()[1] / k.planes()[1].max(1)).max(1);
    for [upper, lower] in tiles {
        let ([batch, head], top) = (upper.plane(), upper.index().row * 64);
        let (plane, steps) = ([batch, head / heads_per_key], sight.steps(top));
        queries.reserve().await?.fill(q.tile([batch, head], top / QUERIES, 0));
        to_upper.send(upper).await?;
        to_lower.send(lower).await?;
        // Keys are one step ahead of values, here as in their use.
        for step in 0..steps + 1 {
            if step < steps {
                keys.reserve().await?.fill(k.tile(plane, step, 0));
            }
            if step > 0 {
                values.reserve().await?.fill(v.tile(plane, step - 1, 0));
            }
        }
    }
    Some(())
}

/// At its turn it starts the scores of one step, and the weighted values of the step before. Its softmax then hides under
/// the second of those, and under both of the other warpgroup's.
#[task]
pub async fn attend<T: Float, const D: u32, const N: u32>(
    group: Warpgroup,
    (sight, scale): (Sight<N>, f32),
    (mut tiles, mut queries, mut keys, mut values): Receivers<T, D, N>,
    mut side: Side,
    mut staging: Staging,
) -> Option<()>
where
    Columns<D>: Width,
    Columns<N>: Width,
{
    let part = group.index();
    while let Some(tile) = tiles.recv_value().await {
        let (top, query) = (tile.index().row * 64, queries.recv().await?);
        let score = |key: Stage<Tile<T, N, D>>| {
            Product::<N, _, _>::of(group, (&query, key), |(query, key)| (query.rows(part), key.view()))
        };
        let weigh = |weights, value: Stage<Tile<T, N, D>>| {
            Product::of_registers::<T, N, _>(weights, value, |value| value.view().t())
        };
        let fade = |sums: RegisterTile<D>, decay: RowValues| sums.zip(decay, |sum, decay| sum * decay);
        let (mut softmax, mut sums) = (Softmax::new(group, scale), RegisterTile::zeros(group));

        let (key, turn) = (keys.recv().await?, side.turn().await);
        let scores = score(key).start().await;
        drop(turn);
        let (mut weights, mut decay) = softmax.extend(sight.mask(group, (top, 0), scores.finish()));

        for step in 1..sight.steps(top) {
            let (key, turn) = (keys.recv().await?, side.turn().await);
            let scores = score(key).start().await;
            let both = scores.then(weigh(weights, values.recv().await?).onto(fade(sums, decay))).await;
            drop(turn);
            let (scores, weighted) = both.finish_first();
            (weights, decay) = softmax.extend(sight.mask(group, (top, step), scores));
            sums = weighted.finish();
        }
        drop(query);
        let weighted = weigh(weights, values.recv().await?).onto(fade(sums, decay)).start().await;
        tile.store(&mut staging, softmax.normalize(weighted.finish())).await;
    }
    Some(())
}
