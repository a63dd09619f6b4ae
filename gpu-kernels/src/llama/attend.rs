//! Attention for one head of one token, by one warpgroup.
//!
//! A **run** of neighbouring lanes takes a position, and each lane eight of its values. Runs keep their own softmax over
//! the positions that they have seen, and are merged at the end: those of a warp by shuffles, and then the four warps.

use core::f32::consts::LOG2_E;

use gpu_executor::{GpuFloat, Group, Lanes, Packed, SharedArray, Warpgroup, f16, float, unroll};

use super::Sizes;
use super::cache::Cache;

/// Positions that a run loads at once. Their keys and values take 96 registers.
const AT_ONCE: usize = 12;
/// It takes them in so many at a time, as long as any is left.
const BUNCH: usize = 4;
/// What a lane shows the other warps.
const SHARED: usize = 10;
const ALL_SHARED: u32 = Warpgroup::LANES * SHARED as u32;

pub type Partials = SharedArray<f32, ALL_SHARED, Warpgroup>;

/// What a lane holds of a query, a key or a value.
type Eight = [Packed<f16>; 4];

/// A softmax so far: eight weighted sums, the sum of the weights, and the score that a weight of 1 stands for.
type Partial = [f32; SHARED];
const WEIGHT: usize = 8;
const PEAK: usize = 9;

/// This block's tokens and heads. The last blocks come first, since they have the fewest patches.
pub fn share(group: Warpgroup, sizes: Sizes, tokens: u32) -> impl Iterator<Item = (u32, u32)> {
    let jobs =
        (group.blocks() - 1 - group.block()..tokens * sizes.heads).step_by(group.blocks().max(1) as usize);
    jobs.map(move |job| (job / sizes.heads.max(1), job % sizes.heads.max(1)))
}

/// Gives each lane the output that has its index.
pub fn head(group: Warpgroup, partials: &mut Partials, cache: Cache, token: u32, head: u32) -> Lanes<f32> {
    let Sizes { heads, kv_heads, head_size, .. } = cache.sizes;
    let (units, seen, kv_head) =
        (head_size / 8, cache.pass.position + token + 1, head * kv_heads / heads.max(1));
    let run_bits = units.next_power_of_two().trailing_zeros().min(4);
    let (run, runs) = (1 << run_bits, Warpgroup::LANES >> run_bits);
    // Each lane's run, and its eight values if the head has so many.
    let places = group.lanes().map(|lane| (lane >> run_bits, Some(lane % run).filter(|&unit| unit < units)));

    let (queries, start) = cache.queries(head);
    let query = queries.gather_fours(places.map(|(_, unit)| Some(start / 4 + token * units + unit?)));
    let scale = LOG2_E * float::fast_rsqrt(head_size as f32);

    let mut partial = group.splat(unroll(|at| if at == PEAK { f32::MIN } else { 0.0 }));
    for first in (0..seen).step_by(AT_ONCE << (7 - run_bits)) {
        // Runs take positions in turn. This is how many each has left.
        let counts = places.map(|(run, _)| (seen - first + runs - 1 - run) >> (7 - run_bits));
        let load = |head| {
            let (memory, start) = cache.keys_or_values(head);
            let loads = places.zip(counts).map(|((run, unit), count)| {
                (start / 4 + (first + run) * units + unit.unwrap_or(0), unit.map_or(0, |_| count))
            });
            let one = move |at: u32| {
                memory.gather_fours(
                    loads.map(|(index, count)| (at < count).then_some(index + at * runs * units)),
                )
            };
            unroll::<_, { AT_ONCE / BUNCH }>(|bunch| {
                Lanes::<[_; BUNCH]>::from_fn(|at| one((bunch * BUNCH + at) as u32))
            })
        };
        let (keys, values) = (load(kv_head), load(kv_heads + kv_head));
        // Its first use waits for it, so that comes after the other loads have started.
        let query = query.map(widen);
        unroll::<_, { AT_ONCE / BUNCH }>(|bunch| {
            let taken = (bunch * BUNCH) as u32;
            if first + taken * runs >= seen {
                return;
            }
            let mut scores: Lanes<[f32; BUNCH]> =
                query.zip(keys[bunch]).map(|(query, keys)| unroll(|at| dot(query, keys[at]) * scale));
            for bit in 0..run_bits {
                scores = scores.zip(scores.butterfly(1 << bit)).map(|(a, b)| unroll(|at| a[at] + b[at]));
            }
            partial = partial.zip(counts).zip(scores.zip(values[bunch])).map(
                |((partial, count), (scores, values))| {
                    let seen = |at| if taken + (at as u32) < count { scores[at] } else { f32::NEG_INFINITY };
                    extend(partial, unroll(seen), values)
                },
            );
        });
    }

    for bit in run_bits..5 {
        partial = partial.zip(partial.butterfly(1 << bit)).map(|(a, b)| merge(a, b));
    }
    partials.fill(partial);
    group.lanes().map(|lane| {
        let warps = [0, 32, 64, 96].map(|first| {
            [lane % 8, WEIGHT as u32, PEAK as u32]
                .map(|index| partials.at((first + lane / 8) * SHARED as u32 + index))
        });
        let [sum, weight, _] = merge(merge(warps[0], warps[1]), merge(warps[2], warps[3]));
        sum * float::fast_recip(weight)
    })
}

fn widen(eight: Eight) -> [f32; 8] {
    unroll(|at| eight[at / 2].widen()[at % 2])
}

fn dot(a: [f32; 8], b: Eight) -> f32 {
    a.into_iter().zip(widen(b)).fold(0.0, |sum, (a, b)| GpuFloat::mul_add(a, b, sum))
}

/// Takes in more positions, whose scores are logarithms to base 2.
fn extend(partial: Partial, scores: [f32; BUNCH], values: [Eight; BUNCH]) -> Partial {
    let peak = scores.into_iter().fold(partial[PEAK], float::maximum);
    let mut partial = rebase(partial, peak);
    unroll::<_, BUNCH>(|at| {
        let (weight, value) = (float::fast_exp2(scores[at] - peak), widen(values[at]));
        (0..8).for_each(|at| partial[at] = GpuFloat::mul_add(weight, value[at], partial[at]));
        partial[WEIGHT] += weight;
    });
    partial
}

/// For any sums that end with their peak.
fn merge<const N: usize>(a: [f32; N], b: [f32; N]) -> [f32; N] {
    let peak = float::maximum(a[N - 1], b[N - 1]);
    let (a, b) = (rebase(a, peak), rebase(b, peak));
    unroll(|at| if at == N - 1 { peak } else { a[at] + b[at] })
}

fn rebase<const N: usize>(sums: [f32; N], peak: f32) -> [f32; N] {
    let factor = float::fast_exp2(sums[N - 1] - peak);
    unroll(|at| if at == N - 1 { peak } else { sums[at] * factor })
}
