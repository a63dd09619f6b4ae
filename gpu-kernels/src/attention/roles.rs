//! The loader, and the warpgroups.

use core::ops::Range;

use gpu_executor::{
    Accumulator, ClaimedTile, Columns, Float, Product, Receiver, RegisterTile, Sender, Slice, Staging,
    Tensor, Tile, Value, Warp, Warpgroup, Width, fmt, task,
};

use super::problem::{QUERIES, Sight, Weighting};
use crate::softmax::Softmax;

pub type Claimed<T, const D: u32> = Value<(ClaimedTile<T, D>, Sight)>;
type To<S> = Sender<S, Warp>;
type From<S> = Receiver<S, Warpgroup>;
type ToEach<S> = (To<S>, To<S>, To<S>);

/// For tiles, for queries, and for keys and values in turn.
type Outputs<T, const D: u32, const N: u32> =
    (ToEach<Claimed<T, D>>, ToEach<Tile<T, 64, D>>, To<Tile<T, N, D>>);
type Inputs<T, const D: u32, const N: u32> = (From<Claimed<T, D>>, From<Tile<T, 64, D>>, From<Tile<T, N, D>>);

#[task]
pub async fn load<T: Float, const D: u32, const N: u32>(
    (q, [k, v]): (Tensor<T>, [Tensor<T, N>; 2]),
    (weighting, key_starts): (Weighting, Slice<u32>),
    claims: impl Iterator<Item = [ClaimedTile<T, D>; 3]>,
    (mut tiles, mut queries, mut cache): Outputs<T, D, N>,
) -> Option<()> {
    let heads_per_key = (q.planes()[1] / k.planes()[1].max(1)).max(1);
    for [upper, middle, lower] in claims {
        let ([batch, head], top, (sequence, rows)) = (upper.plane(), upper.index().row * 64, upper.run());
        let (plane, Range { start, end }) =
            ([batch, head / heads_per_key], keys_of(key_starts, sequence, k.rows()));
        let sight = Sight::new(rows.end - rows.start, end - start, weighting);
        tiles.0.send((upper, sight)).await?;
        tiles.1.send((middle, sight)).await?;
        tiles.2.send((lower, sight)).await?;
        // The rows of other sequences do no harm among queries and keys. A NaN among values would.
        let query = |part: u32| q.tile_within([batch, head], rows.start + top + 64 * part..u32::MAX, 0);
        let steps = sight.steps::<N>(top..top + QUERIES);
        for step in steps.clone() {
            cache.reserve().await?.fill(k.tile_within(plane, start + step * N..u32::MAX, 0));
            if step == steps.start {
                queries.0.reserve().await?.fill(query(0));
                queries.1.reserve().await?.fill(query(1));
                queries.2.reserve().await?.fill(query(2));
            }
            cache.reserve().await?.fill(v.tile_within(plane, start + step * N..end, 0));
        }
    }
    Some(())
}

/// The rows of a sequence's keys, among `all`.
fn keys_of(starts: Slice<u32>, sequence: u32, all: u32) -> Range<u32> {
    let (start, end) =
        if starts.is_empty() { (0, all) } else { (starts.at(sequence), starts.at(sequence + 1)) };
    fmt::assert!(start <= end && end <= all, "a sequence cannot have the keys {start}..{end} of {all}");
    start..end
}

/// While one warpgroup works out its softmax, the tensor cores multiply for the others. Its waits for stages hide under its own products.
#[task]
pub async fn attend<T: Float, const D: u32, const N: u32, const BOXES: u32>(
    group: Warpgroup,
    scale: f32,
    (mut tiles, mut queries, mut cache): Inputs<T, D, N>,
    mut staging: Staging<BOXES>,
) -> Option<()>
where
    Columns<D>: Width,
    Columns<N>: Width,
{
    while let Some((tile, sight)) = tiles.recv_value().await {
        let (top, rows) = (tile.index().row * 64, tile.run().1);
        let all = sight.steps::<N>(top / QUERIES * QUERIES..(top / QUERIES + 1) * QUERIES);
        if top >= rows.end - rows.start {
            queries.recv().await?;
            skip(&mut cache, all.end - all.start).await?;
            continue;
        }
        let (own, whole) = (sight.steps::<N>(top..top + 64), sight.whole_steps::<N>(top..top + 64));
        let (first, last) = (own.start.min(all.end - 1), own.end.min(all.end) - 1);
        skip(&mut cache, first - all.start).await?;
        let (mut query, mut keys) = (queries.recv().await, cache.recv().await?);
        let (mut softmax, mut sums) = (Softmax::new(group, scale), RegisterTile::<D>::zeros(group));
        for step in first.. {
            let scores =
                Product::<N, _, _>::of(group, (query.as_ref()?, keys), |(q, k)| (q.view(), k.view()))
                    .start()
                    .await;
            let (values, scores) = (cache.recv().await?, scores.finish());
            // The next tile's are then loaded meanwhile.
            query.take_if(|_| step == last);
            let (weights, decay) =
                softmax.extend::<T, N>(sight.mask((group, |row| top + row), (step, &whole), scores));
            let mut weighted = Accumulator::<T, D, _>::onto(sums * decay);
            weighted.mma_registers::<N, _>(weights, values, |values| values.view().t()).await;
            if step == last {
                sums = weighted.finish();
                break;
            }
            (keys, sums) = (cache.recv().await?, weighted.finish());
        }
        tile.store(&mut staging, softmax.normalize(sums)).await;
        skip(&mut cache, all.end - 1 - last).await?;
    }
    Some(())
}

/// Lets the keys and values of so many steps pass, which only the other warpgroups see.
#[task]
async fn skip<T: Float, const D: u32, const N: u32>(
    cache: &mut From<Tile<T, N, D>>,
    steps: u32,
) -> Option<()> {
    for _ in 0..2 * steps {
        cache.recv().await?;
    }
    Some(())
}
