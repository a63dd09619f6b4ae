//! Decode attention: one query for each sequence and head, against a cache in pages.
//!
//! All its time goes into reading the cache. So the steps of all sequences, one after another, are cut into equal **shares**, and a
//! block takes one share for one head of the keys. The heads of Q which that serves are the rows of its products. For each sequence in
//! its share, a **stint**, it leaves a **record**, and [`merge`] combines those.

mod merge;
mod records;
mod roles;
mod stints;

use gpu_executor::{
    Columns, Float, Group, Pipe, Roles, Tensor, Totals, Warp, Warpgroup, Width, bf16, f16, kernel,
};
pub use merge::{merge, merge_instances};
pub use records::{NOTES, Records};
use roles::{Cached, Post, Query};
pub use stints::Sequences;

use super::Weighting;

/// For heads of up to `D`, and pages of a multiple of `PART` rows. Two blocks fit an SM of a Hopper, with room for the next launch's.
///
/// `q` is sequences x heads x head size, and `k` and `v` are pages x heads x page size x head size. The grid has a block for each
/// share, each head of those, and each 64 heads of `q` which that serves.
#[kernel(T = [bf16, f16], D = 128, STAGES = 2, PART = 16, PARTS = 4)]
#[kernel(T = [bf16, f16], D = 128, STAGES = 2, PART = 8, PARTS = 8)]
#[kernel(T = [bf16, f16], D = 64, STAGES = 5, PART = 16, PARTS = 4)]
#[kernel(T = [bf16, f16], D = 64, STAGES = 5, PART = 8, PARTS = 8)]
pub fn paged<T: Float, const D: u32, const STAGES: u32, const PART: u32, const PARTS: usize>(
    q: Tensor<T>,
    k: Tensor<T, PART>,
    v: Tensor<T, PART>,
    sequences: Sequences,
    weighting: Weighting,
    records: Records,
    written: Totals<f32>,
    #[shared] queries: Pipe<Query<T, D>, 2, Warp, Warpgroup>,
    #[shared] [keys, values]: [Pipe<Cached<T, D>, STAGES, Warp, Warpgroup>; 2],
) -> impl Roles
where
    Columns<D>: Width,
{
    let ([from_queries], [from_keys], [from_values]) = (queries.receivers, keys.receivers, values.receivers);
    let load = move |warp: Warp, cached, pipe, queries| {
        warp.admit_next_kernel();
        let post = Post::of(warp, records, k.planes()[1]);
        let stints = sequences.stints(warp, (post.share, records.shares), (weighting, k.rows()));
        roles::load::<T, D, PART, PARTS>(warp, (cached, post, sequences.table), stints, pipe, queries)
    };
    (
        Warp::role(move |warp| load(warp, k, warp.take(keys.sender), None)),
        Warp::role(move |warp| load(warp, v, warp.take(values.sender), Some((q, warp.take(queries.sender))))),
        Warpgroup::role(move |group| {
            let (post, pipes) =
                (Post::of(group, records, k.planes()[1]), group.take((from_queries, from_keys, from_values)));
            roles::attend(group, (post, weighting.scale), (records, written), pipes)
        }),
    )
}
