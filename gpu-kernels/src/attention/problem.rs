//! What the roles agree on.

use core::ops::Range;

use gpu_executor::{Columns, LaneSafe, Plain, RegisterTile, RowValues, Warpgroup, Width};

/// The queries of a block's tile.
pub const QUERIES: u32 = 192;

/// How queries weigh keys. The last query of a sequence has the **place** of its last key, and the others those before.
#[derive(Clone, Copy, Debug, Plain)]
pub struct Weighting {
    /// The factor of the scores, which is above zero.
    pub scale: f32,
    /// How many keys before its place a query sees, up to [`ALL`](Self::ALL).
    pub before: u32,
    /// How many after it.
    pub after: u32,
}

impl Weighting {
    /// No sequence has more.
    pub const ALL: u32 = i32::MAX as u32 - 1;
}

/// Which keys the queries of one sequence see: query `i` those from `first + i` up to `end + i`, as far as there are any.
#[derive(Clone, Copy, Plain)]
pub struct Sight {
    first: i32,
    end: i32,
    keys: u32,
}

impl Sight {
    pub fn new(queries: u32, keys: u32, Weighting { before, after, .. }: Weighting) -> Self {
        let place = keys as i32 - queries as i32;
        Self { first: place.saturating_sub(before as i32), end: place.saturating_add(after as i32 + 1), keys }
    }

    pub fn of(self, query: u32) -> Range<u32> {
        let key = |from: i32| (from.saturating_add(query as i32).max(0) as u32).min(self.keys);
        key(self.first)..key(self.end)
    }

    /// The **steps** of `N` keys that these queries need: one at least.
    pub fn steps<const N: u32>(self, queries: Range<u32>) -> Range<u32> {
        let first = self.of(queries.start).start / N;
        first..self.of(queries.end - 1).end.div_ceil(N).max(first + 1)
    }

    /// The steps at which all these queries see every key.
    pub fn whole_steps<const N: u32>(self, queries: Range<u32>) -> Range<u32> {
        self.of(queries.end - 1).start.div_ceil(N)..self.of(queries.start).end / N
    }

    /// Hides what is not seen at a step, unless it is one of the `whole` ones. `query` tells a row's.
    pub fn mask<const N: u32>(
        self,
        (group, query): (Warpgroup, impl Fn(u32) -> u32 + LaneSafe + Copy + Sync),
        (step, whole): (u32, &Range<u32>),
        mut scores: RegisterTile<N>,
    ) -> RegisterTile<N>
    where
        Columns<N>: Width,
    {
        let hide = |is_seen, score| if is_seen { score } else { f32::NEG_INFINITY };
        if whole.contains(&step) {
            return scores;
        }
        if step >= whole.end {
            let ends = RowValues::indices(group).map(|row| self.of(query(row)).end.saturating_sub(step * N));
            scores = scores.map_by_rows(ends, |end, key, score| hide(key < end, score));
        }
        if step < whole.start {
            let starts =
                RowValues::indices(group).map(|row| self.of(query(row)).start.saturating_sub(step * N));
            scores = scores.map_by_rows(starts, |start, key, score| hide(key >= start, score));
        }
        scores
    }
}
