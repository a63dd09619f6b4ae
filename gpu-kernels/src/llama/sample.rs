//! From the logits in the books to each sequence's token.
//!
//! All warpgroups vote, and that settles it unless there are filters. Those keep the likeliest tokens, so one warpgroup then tests the winner. If that is
//! not kept, the winner among the likelier tokens is next. The first that passes is the winner among all that are kept, and nothing is sorted.

use core::f32::consts::{LN_2, LOG2_E};
use core::ops::Range;

use gpu_executor::{Group, Lanes, Plain, Warpgroup, float, task, unroll};

use super::books::Books;
use super::model::Model;
use super::sampler::{FAILED, Sampler, winner};
use super::step::{BATCH, Entry, Header, Meeting, Step, crew, lanes, rank};

/// Leaves each entry's ballot in the workspace.
#[task]
pub async fn sample(group: Warpgroup, model: &Model, step: &Step, meeting: &mut Meeting) {
    let (Header { count, has_filters, .. }, ballots) = (step.0.get(), model.workspace.ballots);
    let (quads, crew) = (model.sizes.vocabulary.div_ceil(4), crew(group).max(1));
    let slices = (crew / count.max(1)).min(quads.div_ceil(Warpgroup::LANES)).max(1);
    for job in (rank(group)..count * slices).step_by(crew as usize) {
        let (row, slice, each) = (job / slices, job % slices, quads.div_ceil(slices));
        let logits = Logits::new(group, model, step.1.at(row % BATCH));
        let best = logits.fold(
            slice * each..quads.min((slice + 1) * each),
            0,
            |best: u64, sampler, position, token, logit| best.max(sampler.ballot(position, token, logit)),
        );
        let best = group.reduce(best, u64::max);
        ballots.scatter_max(lanes(group).map(|lane| (lane == 0).then_some((row, best))));
    }
    if has_filters {
        meeting.arrive(group);
        meeting.wait(group).await;
        for row in (rank(group)..count).step_by(crew as usize) {
            let ballot = Logits::new(group, model, step.1.at(row % BATCH)).filter(ballots.load(group, row));
            ballots.store(group, row, ballot);
        }
    }
}

/// Those of one sequence, with its penalty.
#[derive(Clone, Copy)]
struct Logits {
    group: Warpgroup,
    books: Books,
    vocabulary: u32,
    seat: u32,
    /// That of the token to come.
    position: u32,
    /// The same in every lane.
    sampler: Lanes<Sampler>,
}

/// What is known of the tokens whose logits are above some floor.
#[derive(Clone, Copy, Plain)]
struct Above {
    count: u32,
    /// The sum of their weights.
    mass: f32,
    peak: f32,
    ballot: u64,
}

impl Logits {
    fn new(
        group: Warpgroup,
        &Model { books, sizes, .. }: &Model,
        Entry { seat, position, .. }: Entry,
    ) -> Self {
        let sampler = books.samplers(group.splat(Some(seat)));
        Self { group, books, vocabulary: sizes.vocabulary, seat, position: position + 1, sampler }
    }

    /// Takes each token of these `quads` of four into some lane's value.
    fn fold<T: gpu_executor::LaneValue>(
        self,
        quads: Range<u32>,
        first: T,
        f: impl Fn(T, Sampler, u32, u32, f32) -> T + gpu_executor::LaneSafe + Sync,
    ) -> Lanes<T> {
        const AT_ONCE: usize = 4;
        let (Self { group, books, vocabulary, seat, position, sampler }, end) = (self, quads.end);
        let mut values = group.splat(first);
        for start in quads.step_by(AT_ONCE * Warpgroup::LANES as usize) {
            let mut loaded: [_; AT_ONCE] = unroll(|turn| {
                let quads = lanes(group).map(|lane| {
                    Some(start + turn as u32 * Warpgroup::LANES + lane).filter(|&quad| quad < end)
                });
                let marks = quads.zip(sampler).map(|(quad, sampler)| quad.filter(|_| sampler.penalty != 1.0));
                let logits = books.fours(quads.map(|quad| Some(books.extents.logits(seat) + 4 * quad?)));
                logits.zip(books.fours(marks.map(|quad| Some(books.extents.seen(seat) + 4 * quad?))))
            });
            // One copy of `f` serves all turns.
            for start in (start..end).step_by(Warpgroup::LANES as usize).take(AT_ONCE) {
                values = values.zip(lanes(group).zip(sampler)).zip(loaded[0]).map(
                    |((mut value, (lane, sampler)), (logits, marks))| {
                        unroll::<_, 4>(|at| {
                            let (token, logit) = (4 * (start + lane) + at as u32, f32::from_bits(logits[at]));
                            if (start + lane < end) & (token < vocabulary) {
                                value = f(
                                    value,
                                    sampler,
                                    position,
                                    token,
                                    if marks[at] == 0 { logit } else { sampler.penalize(logit) },
                                );
                            }
                        });
                        value
                    },
                );
                loaded = unroll(|turn| loaded[(turn + 1) % AT_ONCE]);
            }
        }
        values
    }

    fn of(self, token: u32) -> f32 {
        let own =
            self.fold(
                token / 4..token / 4 + 1,
                f32::NEG_INFINITY,
                |own, _, _, other, logit| if other == token { logit } else { own },
            );
        self.group.reduce(own, float::maximum)
    }

    /// Gives the winner among the tokens that are kept, from that among all.
    fn filter(self, mut ballot: u64) -> u64 {
        let sampler @ Sampler { temperature, top_k, top_p, min_p, .. } =
            self.group.reduce(self.sampler, |first, _| first);
        if !sampler.has_filters() || winner(ballot) == FAILED {
            return ballot;
        }
        // The noise is bounded, so no logit lies far enough above the first winner's for its weight to overflow.
        let (mut own, factor) = (self.of(winner(ballot)), LOG2_E * float::fast_recip(temperature));
        let base = own;
        let weight = move |logit: f32| float::fast_exp2((logit - base) * factor);
        let above = |floor: f32, draws: bool| {
            let none = Above { count: 0, mass: 0.0, peak: f32::MIN, ballot: 0 };
            let join = |a: Above, b: Above| Above {
                count: a.count + b.count,
                mass: a.mass + b.mass,
                peak: a.peak.max(b.peak),
                ballot: a.ballot.max(b.ballot),
            };
            let each =
                self.fold(0..self.vocabulary.div_ceil(4), none, |all, sampler, position, token, logit| {
                    match logit > floor {
                        true => join(
                            all,
                            Above {
                                count: 1,
                                mass: weight(logit),
                                peak: logit,
                                ballot: if draws { sampler.ballot(position, token, logit) } else { 0 },
                            },
                        ),
                        false => all,
                    }
                });
            self.group.reduce(each, join)
        };
        let mut kept = None;
        loop {
            let likelier = above(own, true);
            let is_kept = likelier.count == 0
                || likelier.count < top_k
                    && (min_p == 0.0 || own >= likelier.peak + temperature * LN_2 * float::fast_log2(min_p))
                    && (top_p >= 1.0 || {
                        let kept = kept.get_or_insert(TopMass::new(likelier.peak, temperature));
                        kept.exceeds(likelier.mass * float::fast_recip(top_p), top_k, |floor| {
                            (above(floor, false), weight(floor))
                        })
                    });
            if is_kept {
                return ballot;
            }
            (ballot, own) = (likelier.ballot, self.of(winner(likelier.ballot)));
        }
    }
}

/// The sum of the weights that top-k leaves. It is narrowed down by halves, and only as far as a question needs.
struct TopMass {
    /// The last logit that is left lies between these.
    logits: [f32; 2],
    /// The sum lies between these.
    masses: [f32; 2],
    /// That of the lower logit, once it is known that enough tokens lie above it.
    least_weight: Option<f32>,
}

impl TopMass {
    fn new(peak: f32, temperature: f32) -> Self {
        // Lower logits weigh too little to change a sum.
        Self {
            logits: [(peak - 40.0 * temperature).max(f32::MIN), peak],
            masses: [0.0, f32::INFINITY],
            least_weight: None,
        }
    }

    /// `above` tells of the tokens above a logit, and its weight.
    fn exceeds(&mut self, mass: f32, top_k: u32, above: impl Fn(f32) -> (Above, f32)) -> bool {
        let Self { logits: [low, high], masses: [least, most], least_weight } = self;
        while (*least..*most).contains(&mass) {
            let middle = if least_weight.is_some() { 0.5 * *low + 0.5 * *high } else { *low };
            let (Above { count, mass, .. }, weight) = above(middle);
            match *least_weight {
                // What is left between them are ties, which all stay.
                Some(_) if middle == *low || middle == *high => *least = *most,
                Some(lowest) if count < top_k => {
                    (*high, *least) = (middle, mass + (top_k - count) as f32 * lowest)
                }
                _ => {
                    (*low, *most, *least, *least_weight) =
                        (middle, mass, if count <= top_k { mass } else { *least }, Some(weight))
                }
            }
        }
        mass < *least
    }
}
