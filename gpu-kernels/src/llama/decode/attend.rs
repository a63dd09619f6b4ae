//! Attention for one token, over one part of one head of the keys.
//!
//! Each warp takes a quarter of every stage's keys, and keeps a softmax of its own. The heads of queries are the rows of its products, so four lanes
//! share a head, and of each 16 values a lane has a **quad**: its pairs of two fragments. The token's own key and value come through the relay,
//! and are written to the cache afterwards. So all that the loader reads is older than the step.

use core::hint::select_unpredictable;

use gpu_executor::strip::{Dots, PATCH_SIDE, Patch, Relay};
use gpu_executor::{GpuFloat, Group, Lanes, Packed, SharedArray, Warpgroup, bf16, float, task, unroll};

use super::plan::{HEADS_AT_ONCE, Job, PATCHES};
use super::relays::Relays;
use crate::llama::cache::{Cached, rotation};
use crate::llama::model::{Model, PAGE, PANEL, Phase, Sizes};
use crate::llama::step::{BATCH, Entry, Header, Stages, Step, across, lanes};

/// Each lane's peak, and the sum of its head's weights.
pub type Peaks = SharedArray<[f32; 2], { Warpgroup::LANES }, Warpgroup>;

pub struct Scratch {
    pub dots: Dots<PATCHES>,
    pub peaks: Peaks,
}

type Quads<const QUADS: usize> = Lanes<[[f32; 4]; QUADS]>;

/// The bits in which the four lanes of a head differ.
const HEAD: [u32; 2] = [1, 2];

/// That of one layer in one step.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub group: Warpgroup,
    pub model: &'a Model,
    pub step: &'a Step,
    pub layer: u32,
    /// The column of the relay at which its queries start. Keys, values and its outputs follow.
    pub first: u32,
}

impl Attention<'_> {
    /// Whether the jobs leave records. One token with a short context needs none.
    pub fn merges(self) -> bool {
        let Header { jobs, .. } = self.step.0.get();
        jobs > self.model.sizes.kv_heads
    }

    fn inputs(self, row: u32) -> Relay<bf16> {
        Relays::new(self.model, self.step.0.get().count).of_row(row).split(self.first).1
    }

    pub fn outputs(self, row: u32) -> Relay<bf16> {
        self.inputs(row).split(self.model.sizes.rows(Phase::Qkv)).1
    }
}

impl Sizes {
    /// A **record** has a head's weighted sums, which are not yet divided, and then four words with their peak and the sum of the weights.
    pub fn record_words(self) -> u64 {
        u64::from(self.record(1, 0, 0)) * 4
    }

    /// Where one starts, counting by four words.
    pub(super) fn record(self, row: u32, head: u32, split: u32) -> u32 {
        ((row * self.heads + head) * self.max_splits() + split) * (self.head_width() / 4 + 1)
    }
}

/// Sends a patch of queries, keys or values with its bias, so that each unit is a quad.
pub fn send(group: Warpgroup, model: &Model, (layer, patch): (u32, u32), values: Patch, relay: Relay<bf16>) {
    let (biases, left, mut pairs) = (model.weights.biases, patch * PATCH_SIDE, values.lanes());
    if !biases.is_empty() {
        let first = layer * model.sizes.rows(Phase::Qkv) + left;
        pairs = Patch::places(group).zip(pairs).map(|((_, column), pair)| {
            [0, 1].map(|at| pair[at] + biases.as_row().get(0, first + column + at as u32))
        });
    }
    let quads = pairs.zip(pairs.butterfly(4)).map(|([a, b], [c, d])| [a, b, c, d]);
    relay.scatter(Patch::places(group).zip(quads.zip(quads.butterfly(8))).map(
        |((row, column), (own, below))| {
            ((row % 2 == 0) & (column < 8)).then_some((row, left + 2 * column, [own, below]))
        },
    ));
}

/// For heads of `D`, which are so many `QUADS`, and twice that many `UNITS`. A stage has so many `KEYS`, of which a warp takes so many `RUNS` of 16.
#[task]
pub async fn attend<
    const D: u32,
    const KEYS: u32,
    const QUADS: usize,
    const UNITS: usize,
    const RUNS: usize,
>(
    attention: Attention<'_>,
    (job, first_head): (Job, u32),
    stages: &mut Stages,
    scratch: &mut Scratch,
) -> Option<()> {
    let Attention { group, model, .. } = attention;
    let (sizes, Entry { position, page, .. }) = (model.sizes, attention.step.1.at(job.row % BATCH));
    let (head, count) =
        (job.kv_head * sizes.served() + first_head, HEADS_AT_ONCE.min(sizes.served() - first_head));
    // The last warp has the fewest keys of a stage that is not full. In that, lanes with an even head fetch the key, and the others the value.
    let has_own = move |lane: u32| job.is_last & (lane >= 96);
    let is_value = |lane: u32| lane / 4 % 2 == 1;

    let places = lanes(group).map(|lane| {
        unroll::<_, UNITS>(|unit| {
            let (head, is_wanted) = match unit < QUADS {
                true => (head + lane % 32 / 4, lane % 32 / 4 < count),
                false => (
                    sizes.heads + job.kv_head + if is_value(lane) { sizes.kv_heads } else { 0 },
                    has_own(lane),
                ),
            };
            is_wanted.then_some((job.row % PATCH_SIDE, head * D + (unit % QUADS) as u32 * 16 + lane % 4 * 4))
        })
    });
    let rotations = rotations::<QUADS>(group, model, position);
    let units = attention.inputs(job.row).gather(group, places).await;
    let quads =
        |first: usize, row: usize| units.map(|units| unroll::<_, QUADS>(|quad| units[first + quad][row]));
    let quads =
        |first| quads(first, 0).zip(quads(first, 1)).map(|(even, odd)| pick(job.row % 2 == 0, even, odd));
    let (query, own) = (quads(0), quads(QUADS));
    let query = turn(normalize(attention, 0, query), rotations);
    let own = lanes(group).zip(own.zip(turn(normalize(attention, 1, own), rotations)));
    let own = own.map(|(lane, (value, key))| pick(is_value(lane), value, key));

    let both = lanes(group).zip(own.zip(Lanes::from_fn(|quad| own.map(|own| own[quad]).butterfly(4))));
    let both =
        both.map(|(lane, (own, other))| (pick(is_value(lane), other, own), pick(is_value(lane), own, other)));
    let score = across(HEAD, query.zip(both).map(|(query, (key, _))| dot(query, key)), |a, b| a + b);
    let factor = sizes.score_factor();
    let mut softmax = Softmax {
        peak: lanes(group)
            .zip(score)
            .map(|(lane, score)| if has_own(lane) { score * factor } else { f32::MIN }),
        total: lanes(group).map(|lane| if has_own(lane) & (lane % 4 == 0) { 1.0 } else { 0.0 }),
        sums: unroll::<_, QUADS>(|quad| both.map(|(_, value)| value[quad])),
    };
    let query = unroll::<_, QUADS>(|quad| query.map(|query| upper(query[quad])));
    for stage in job.stages() {
        let cached = stages.recv().await?.cast::<Cached<D, KEYS>>();
        softmax.extend::<D, KEYS, RUNS>(group, (query, factor), &cached, position - stage * KEYS);
    }
    softmax.finish(attention, (job, head, count), scratch)?;
    if job.is_last && first_head + count == sizes.served() {
        store::<QUADS>(attention, (page, position, job.kv_head), own);
    }
    Some(())
}

/// A warp's softmax so far. Scores are logarithms to base 2.
struct Softmax<const QUADS: usize> {
    /// The score that a weight of 1 stands for.
    peak: Lanes<f32>,
    /// The four lanes of a head add up to the sum of its weights.
    total: Lanes<f32>,
    /// The second pair of a quad lies in the lower fragment, for which there are no heads.
    sums: [Lanes<[f32; 4]>; QUADS],
}

impl<const QUADS: usize> Softmax<QUADS> {
    /// Takes in a stage, of which at most so many keys are `valid`.
    #[inline]
    fn extend<const D: u32, const KEYS: u32, const RUNS: usize>(
        &mut self,
        group: Warpgroup,
        (query, factor): ([Lanes<[Packed<bf16>; 4]>; QUADS], f32),
        (keys, values): &Cached<D, KEYS>,
        valid: u32,
    ) {
        let (lanes, top) =
            (lanes(group), |lane: u32, run: usize| (lane / 32 * RUNS as u32 + run as u32) * 16);
        let halves = |blocks: Lanes<[Packed<bf16>; 4]>| {
            [blocks.map(|[a, b, ..]| [a, b]), blocks.map(|[.., c, d]| [c, d])]
        };
        let scores = Lanes::<[_; RUNS]>::from_fn(|run| {
            let mut sums = [group.splat([0.0; 4]); 2];
            unroll::<_, QUADS>(|quad| {
                let at = lanes.map(|lane| {
                    (top(lane, run) + lane % 8 + lane % 32 / 16 * 8, quad as u32 * 16 + lane % 16 / 8 * 8)
                });
                let [first, second] = halves(keys.view().load_blocks(at, false));
                sums = [sums[0].mma(query[quad], first), sums[1].mma(query[quad], second)];
            });
            lanes.zip(sums[0].zip(sums[1])).map(|(lane, ([a, b, ..], [c, d, ..]))| {
                let seen = |offset, score: f32| {
                    if top(lane, run) + lane % 4 * 2 + offset < valid {
                        score * factor
                    } else {
                        f32::NEG_INFINITY
                    }
                };
                [seen(0, a), seen(1, b), seen(8, c), seen(9, d)]
            })
        });
        let peak = self
            .peak
            .zip(scores)
            .map(|(peak, scores)| scores.as_flattened().iter().copied().fold(peak, float::maximum));
        let peak = across(HEAD, peak, float::maximum);
        let decay = self.peak.zip(peak).map(|(old, new)| float::fast_exp2(old - new));
        let weights = scores.zip(peak).map(|(scores, peak)| {
            unroll::<_, RUNS>(|run| scores[run].map(|score| float::fast_exp2(score - peak)))
        });
        self.total = self
            .total
            .zip(decay)
            .zip(weights)
            .map(|((total, decay), weights)| total * decay + weights.as_flattened().iter().sum::<f32>());
        self.peak = peak;
        self.sums = unroll(|quad| {
            let mut sums = self.sums[quad].zip(decay).map(|(sums, decay)| sums.map(|sum| sum * decay));
            unroll::<_, RUNS>(|run| {
                // A value that is not valid may be NaN, which a weight of 0 would not hide.
                let row =
                    |lane: u32| Some(top(lane, run) + lane % 16).filter(|&row| row < valid).unwrap_or(0);
                let at = lanes.map(|lane| (row(lane), quad as u32 * 16 + lane % 32 / 16 * 8));
                let ([first, second], weights) =
                    (halves(values.view().load_blocks(at, true)), weights.map(|weights| upper(weights[run])));
                sums =
                    sums.mma(weights, first).mma(weights.map(|[a, zero, b, _]| [zero, a, zero, b]), second);
            });
            sums
        });
    }

    /// Adds the warps' sums for so many heads from the first on, and sends them or leaves their records.
    #[inline]
    fn finish(
        self,
        attention: Attention,
        (job, first_head, count): (Job, u32, u32),
        Scratch { dots, peaks }: &mut Scratch,
    ) -> Option<()> {
        let Attention { group, model: &Model { sizes, workspace, .. }, .. } = attention;
        peaks
            .fill(self.peak.zip(across(HEAD, self.total, |a, b| a + b)).map(|(peak, total)| [[peak, total]]));
        let peaks = &*peaks;
        let of_head = |head: u32| {
            let warps = [0, 1, 2, 3].map(|warp| peaks.at(warp * 32 + head % 8 * 4));
            let peak = warps.into_iter().fold(f32::MIN, |peak, [own, _]| float::maximum(peak, own));
            (peak, warps.into_iter().map(|[own, total]| total * float::fast_exp2(own - peak)).sum::<f32>())
        };
        let decay =
            lanes(group).zip(self.peak).map(|(lane, own)| float::fast_exp2(own - of_head(lane / 4).0));
        // From here on sixteen lanes have a head.
        let notes = lanes(group).map(|lane| of_head(lane / 16));
        let (record, width) =
            (|lane: u32| sizes.record(job.row, first_head + lane / 16, job.split), QUADS as u32 * 16);
        let mut sums = self.sums;
        for left in (0..width).step_by(PANEL as usize) {
            unroll::<_, 4>(|quad| {
                dots.add_fragments(
                    quad as u32,
                    sums[quad].zip(decay).map(|(sums, decay)| sums.map(|sum| sum * decay)),
                )
            });
            sums = unroll(|quad| sums[(quad + 4) % QUADS]);
            let mut patches = dots.finish();
            for patch in 0..2 {
                let (left, pairs) = (left + patch * 32, patches.next()?.lanes());
                let fours =
                    lanes(group).zip(pairs.zip(pairs.butterfly(1))).map(|(lane, ([a, b], [c, d]))| {
                        let column = left + lane % 8 / 4 * 16 + lane / 8 % 2 * 8 + lane % 4 * 2;
                        ((lane % 2 == 0) & (lane / 16 < count)).then_some((lane, column, [a, b, c, d]))
                    });
                if attention.merges() {
                    workspace.records.scatter_fours(
                        fours.map(|four| four.map(|(lane, column, sums)| (record(lane) + column / 4, sums))),
                    );
                } else {
                    attention.outputs(0).scatter(fours.zip(notes).map(|(four, (_, total))| {
                        let (lane, column, sums) = four?;
                        Some((0, (first_head + lane / 16) * width + column, [divide(sums, total), [0.0; 4]]))
                    }));
                }
            }
        }
        if attention.merges() {
            workspace.records.scatter_fours(lanes(group).zip(notes).map(|(lane, (peak, total))| {
                ((lane % 16 == 0) & (lane / 16 < count))
                    .then_some((record(lane) + width / 4, [peak, total, 0.0, 0.0]))
            }));
        }
        Some(())
    }
}

pub fn divide(sums: [f32; 4], total: f32) -> [f32; 4] {
    sums.map(|sum| sum * float::fast_recip(total))
}

/// Where a value of a lane's quad lies among its 16.
fn place(lane: u32, index: usize) -> u32 {
    lane % 4 * 2 + index as u32 % 2 + index as u32 / 2 * 8
}

/// For the first two quads of each panel. The last two repeat them.
fn rotations<const QUADS: usize>(
    group: Warpgroup,
    model: &Model,
    position: u32,
) -> Lanes<[[(f32, f32); 4]; QUADS]> {
    let turns = model.weights.turns.as_row();
    lanes(group).map(|lane| {
        unroll(|quad| {
            unroll(|index| {
                rotation(position, turns.get(0, (quad / 4 * 2 + quad % 2) as u32 * 16 + place(lane, index)))
            })
        })
    })
}

fn turn<const QUADS: usize>(quads: Quads<QUADS>, rotations: Lanes<[[(f32, f32); 4]; QUADS]>) -> Quads<QUADS> {
    quads.zip(rotations).map(|(quads, rotations)| {
        unroll(|quad| {
            unroll(|index| {
                let ((cos, sin), other) = (rotations[quad & !2][index], quads[quad ^ 2][index]);
                GpuFloat::mul_add(quads[quad][index], cos, if quad & 2 == 0 { -other } else { other } * sin)
            })
        })
    })
}

/// With the layer's first or second norm of a head, if the model has those.
fn normalize<const QUADS: usize>(
    Attention { group, model, layer, .. }: Attention,
    which: u32,
    quads: Quads<QUADS>,
) -> Quads<QUADS> {
    let (sizes, norms) = (model.sizes, model.weights.head_norms);
    if norms.is_empty() {
        return quads;
    }
    let squares = across(HEAD, quads.map(|quads| dot(quads, quads)), |a, b| a + b);
    lanes(group).zip(quads.zip(squares)).map(|(lane, (quads, squares))| {
        let (scale, first) =
            (sizes.norm_scale(squares, sizes.head_size), (2 * layer + which) * QUADS as u32 * 16);
        unroll(|quad| {
            unroll(|index| {
                quads[quad][index]
                    * scale
                    * norms.as_row().get(0, first + quad as u32 * 16 + place(lane, index))
            })
        })
    })
}

/// Writes the key and the value, which the first eight lanes of the last warp have. The page must have been loaded.
fn store<const QUADS: usize>(
    Attention { group, model, layer, .. }: Attention,
    (page, position, kv_head): (u32, u32, u32),
    own: Quads<QUADS>,
) {
    let first = model.first_box(layer, page, kv_head);
    unroll::<_, QUADS>(|quad| {
        for index in [0, 2] {
            model.workspace.cache.scatter(lanes(group).zip(own).map(|(lane, own)| {
                let row = (first + (lane / 4 % 2 * QUADS as u32 + quad as u32) / 4) * PAGE + position % PAGE;
                (lane / 8 == 12).then_some((
                    row,
                    quad as u32 % 4 * 16 + place(lane, index),
                    [own[quad][index], own[quad][index + 1]],
                ))
            }));
        }
    });
}

/// Value by value, since a choice between whole arrays would put both in memory.
fn pick<const QUADS: usize>(
    condition: bool,
    yes: [[f32; 4]; QUADS],
    no: [[f32; 4]; QUADS],
) -> [[f32; 4]; QUADS] {
    unroll(|quad| unroll(|index| select_unpredictable(condition, yes[quad][index], no[quad][index])))
}

/// A quad as the upper fragments of a first operand.
fn upper([a, b, c, d]: [f32; 4]) -> [Packed<bf16>; 4] {
    [[a, b], [0.0; 2], [c, d], [0.0; 2]].map(Packed::new)
}

fn dot<const QUADS: usize>(a: [[f32; 4]; QUADS], b: [[f32; 4]; QUADS]) -> f32 {
    let mut sums = [0.0; 4];
    unroll::<_, QUADS>(|quad| {
        sums = unroll(|index| GpuFloat::mul_add(a[quad][index], b[quad][index], sums[index]))
    });
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}
