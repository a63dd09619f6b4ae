//! A block's share of the work.

use core::ops::Range;

use gpu_executor::{Group, Lanes, Matrix, Message, Plain, Slice, Warp, fmt};

use crate::attention::problem::{Sight, Weighting};

/// The keys of a step.
pub const KEYS: u32 = 64;

/// Which pages each sequence has, and how many keys.
#[derive(Clone, Copy, Message)]
pub struct Sequences {
    /// A row for each.
    pub table: Matrix<u32>,
    /// One for each.
    pub lengths: Slice<u32>,
}

#[derive(Clone, Copy, Plain)]
pub struct Stint {
    pub sequence: u32,
    pub sight: Sight,
    /// Its first, and the one past its last.
    pub steps: [u32; 2],
    /// The first and the last that its sequence has.
    pub shares: [u32; 2],
}

impl Sequences {
    /// Those of one `share` of so many.
    pub(super) fn stints(
        self,
        warp: Warp,
        (share, shares): (u32, u32),
        (weighting, page_size): (Weighting, u32),
    ) -> impl Iterator<Item = Stint> {
        // The lanes take 32 sequences at a time.
        let (firsts, room) =
            ((0..self.lengths.len()).step_by(Warp::LANES as usize), self.table.columns() * page_size);
        let counted = move |first| self.lengths_and_steps(warp, first, (weighting, room));
        let sums = firsts
            .clone()
            .fold(warp.splat(0), |sums, first| sums.zip(counted(first)).map(|(sum, (_, steps))| sum + steps));
        let each = warp.sum(sums).div_ceil(shares.max(1)).max(1);
        let (from, to, mut firsts) = (share * each, (share + 1) * each, firsts);
        let (mut first, mut ends, mut lengths, mut left) = (0, warp.splat(0), warp.splat(0), 0u32);
        core::iter::from_fn(move || {
            while left == 0 {
                let passed = warp.broadcast(ends, Warp::LANES - 1);
                first = firsts.next().filter(|_| passed < to)?;
                let both = counted(first);
                let counts = both.map(|(_, steps)| steps);
                (lengths, ends) = (
                    both.map(|(length, _)| length),
                    warp.scan(counts, |a, b| a + b).map(move |end| passed + end),
                );
                left = warp
                    .ballot(ends.zip(counts).map(move |(end, count)| (end - count).max(from) < end.min(to)));
            }
            let lane = left.trailing_zeros();
            left &= left - 1;
            let (sight, end) =
                (Sight::new(1, warp.broadcast(lengths, lane), weighting), warp.broadcast(ends, lane));
            let all = sight.steps::<KEYS>(0..1);
            let start = end - (all.end - all.start);
            let steps = [start.max(from), end.min(to)].map(|at| all.start + at - start);
            Some(Stint { sequence: first + lane, sight, steps, shares: [start / each, (end - 1) / each] })
        })
    }

    /// Of the sequences from `first` on.
    fn lengths_and_steps(
        self,
        warp: Warp,
        first: u32,
        (weighting, room): (Weighting, u32),
    ) -> Lanes<(u32, u32)> {
        let sequences = warp.lanes().map(move |lane| first + lane);
        sequences.zip(self.lengths.gather(sequences)).map(move |(sequence, length)| {
            fmt::assert!(
                length <= room,
                "sequence {sequence} has {length} keys, and its row of the table has room for {room}"
            );
            let Range { start, end } = Sight::new(1, length, weighting).steps::<KEYS>(0..1);
            (length, if sequence < self.lengths.len() { end - start } else { 0 })
        })
    }
}
