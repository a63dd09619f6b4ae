//! The loaders, and the warpgroup. One loader would be the limit, since each page is a copy of its own.

use core::ops::Range;

use gpu_executor::{
    Accumulator, Columns, Float, Gathered, Group, Matrix, Product, Receiver, RegisterTile, RowValues, Sender,
    Tensor, Tile, Totals, Value, Warp, Warpgroup, Width, fmt, task, unroll,
};

use super::records::{NOTES, Records};
use super::stints::{KEYS, Stint};
use crate::softmax::Softmax;

pub type Query<T, const D: u32> = (Value<Stint>, Tile<T, 64, D>);
pub type Cached<T, const D: u32> = Gathered<T, D, KEYS>;

/// What a block works on.
pub struct Post {
    pub share: u32,
    pub key_head: u32,
    /// Those of Q.
    pub heads: Range<u32>,
}

impl Post {
    /// Neighbouring blocks read the heads of the same pages.
    pub fn of(group: impl Group, records: Records, key_heads: u32) -> Self {
        let (key_heads, across) = (key_heads.max(1), (group.blocks() / records.shares.max(1)).max(1));
        let (served, key_head, top) =
            (records.heads / key_heads, group.block() % key_heads, group.block() % across / key_heads * 64);
        Self {
            share: group.block() / across,
            key_head,
            heads: key_head * served + top..key_head * served + served.min(top + 64),
        }
    }
}

/// For the keys, or the values. One of the two sends the `queries` too.
#[task]
pub async fn load<T: Float, const D: u32, const PART: u32, const PARTS: usize>(
    warp: Warp,
    (cached, post, table): (Tensor<T, PART>, Post, Matrix<u32>),
    stints: impl Iterator<Item = Stint>,
    mut pipe: Sender<Cached<T, D>, Warp>,
    mut queries: Option<Queries<T, D>>,
) -> Option<()> {
    let (pages, page_size, at_once) = (cached.planes()[0], cached.rows().max(1), Warp::LANES / PARTS as u32);
    for stint @ Stint { sequence, sight, steps: [first, end], .. } in stints {
        if let Some((q, queries)) = &mut queries {
            queries
                .reserve()
                .await?
                .fill((stint, q.tile_within([0, sequence], post.heads.start..u32::MAX, 0)));
        }
        let Range { start: oldest, end: length } = sight.of(0);
        for first in (first..end).step_by(at_once as usize) {
            // Each lane looks up one part. A page that is not seen may have any number, and rows past the end any values.
            let parts = warp.lanes().map(move |lane| {
                let key = first * KEYS + lane * PART;
                let count = if key + PART > oldest { length.saturating_sub(key) } else { 0 };
                let (page, row) = (table.get(sequence, key / page_size), key % page_size);
                fmt::assert!(
                    count == 0 || page < pages,
                    "the table names page {page}, and the cache has {pages}"
                );
                (page, row, row + count)
            });
            for step in 0..at_once.min(end - first) {
                let tiles: [_; PARTS] = unroll(|part| {
                    let (page, row, end) = warp.broadcast(parts, step * PARTS as u32 + part as u32);
                    cached.tile_within::<PART, D>([page, post.key_head], row..end, 0).streamed_if(true)
                });
                pipe.reserve().await?.fill(tiles);
            }
        }
    }
    Some(())
}

type Queries<T, const D: u32> = (Tensor<T>, Sender<Query<T, D>, Warp>);
type Inputs<T, const D: u32> = (From<Query<T, D>>, From<Cached<T, D>>, From<Cached<T, D>>);
type From<S> = Receiver<S, Warpgroup>;

#[task]
pub async fn attend<T: Float, const D: u32>(
    group: Warpgroup,
    (Post { share, heads, .. }, scale): (Post, f32),
    (records, written): (Records, Totals<f32>),
    (mut stints, mut keys, mut values): Inputs<T, D>,
) -> Option<()>
where
    Columns<D>: Width,
{
    while let Some(query) = stints.recv().await {
        let Stint { sequence, sight, steps, shares: [first, last] } = query.0.get();
        let (mut softmax, mut sums) = (Softmax::new(group, scale), RegisterTile::<D>::zeros(group));
        let whole = sight.whole_steps::<KEYS>(0..1);
        for step in steps[0]..steps[1] {
            let operands = (&query, keys.recv().await?);
            let scores =
                Product::<KEYS, _, _>::of(group, operands, |(query, keys)| (query.1.view(), keys.view()))
                    .start()
                    .await;
            let (values, scores) = (values.recv().await?, scores.finish());
            let (weights, decay) =
                softmax.extend::<T, KEYS>(sight.mask::<KEYS>((group, |_| 0), (step, &whole), scores));
            let mut weighted = Accumulator::<T, D, _>::onto(sums * decay);
            weighted.mma_registers::<KEYS, _>(weights, values, |values| values.view().t()).await;
            sums = weighted.finish();
        }
        drop(query);
        let rows = RowValues::indices(group).map(|row| match heads.start + row {
            head if head < heads.end => records.of_stint(head, sequence, share),
            _ => u32::MAX,
        });
        written.set(rows, 0, sums);
        write_notes::<D>(group, written, rows, softmax.peak.zip(softmax.totals.row_sums()));
        if (heads.start == 0) & (share == first) {
            let rows = RowValues::indices(group)
                .map(move |row| if row == 0 { records.of_sequence(sequence) } else { u32::MAX });
            write_notes::<D>(group, written, rows, RowValues::splat(group, (first as f32, last as f32)));
        }
    }
    Some(())
}

fn write_notes<const D: u32>(
    group: Warpgroup,
    written: Totals<f32>,
    rows: RowValues<u32>,
    notes: RowValues<(f32, f32)>,
) {
    written.set(
        rows,
        D / NOTES,
        RegisterTile::<NOTES>::zeros(group)
            .map_by_rows(notes, |notes, note, _| if note == 0 { notes.0 } else { notes.1 }),
    );
}
