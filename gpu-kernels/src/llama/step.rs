//! A step, and how its blocks keep together.

use gpu_executor::raw::warp::opaque;
use gpu_executor::{
    AnyStage, Counter, Group, LaneSafe, LaneValue, Lanes, Message, Plain, Receiver, SharedArray, Task, Tile,
    Value, Warp, Warpgroup, bf16, task,
};

use super::model::Model;

/// A step has at most so many entries.
pub const BATCH: u32 = 32;

/// In a decode, one sequence's token. In a prefill, one page of its prompt.
#[derive(Clone, Copy, Default, Plain)]
pub struct Entry {
    pub seat: u32,
    /// That of the token, or the page's first.
    pub position: u32,
    /// The page that has that position.
    pub page: u32,
    /// The token, or how many the page has. In a tail, the token's row in the prefill.
    pub tokens: u32,
}

/// What a step does.
#[derive(Clone, Copy, PartialEq, Plain)]
pub enum Kind {
    Decode,
    Prefill,
    /// A decode from the last layer on, for the last token of each prompt that the prefill before it has ended.
    Tail,
}

impl Kind {
    pub fn from_word(word: u32) -> Self {
        match word {
            0 => Self::Decode,
            1 => Self::Prefill,
            _ => Self::Tail,
        }
    }
}

#[derive(Clone, Copy, Plain)]
pub struct Header {
    /// How many entries it has.
    pub count: u32,
    pub kind: Kind,
    /// Whether any sequence samples with top-k, top-p or min-p.
    pub has_filters: bool,
    /// Those of decode attention, in each layer.
    pub jobs: u32,
}

/// As the loader hands it to the warpgroups.
pub type Step = (Value<Header>, SharedArray<Entry, BATCH, Warp>);

/// A stage holds a strip of weights or four boxes of TMA.
pub type Room = AnyStage<{ 32 << 10 }>;
pub type Boxes = Tile<bf16, 256, 64>;
pub type Stages = Receiver<Room, Warpgroup>;

/// Lets so many stages pass, which only the other warpgroup reads.
#[task]
pub async fn skip(stages: &mut Stages, count: u32) -> Option<()> {
    for _ in 0..count {
        stages.recv().await?;
    }
    Some(())
}

/// What each counter counts.
#[derive(Clone, Copy)]
pub enum Signal {
    /// The steps that the batcher has written.
    Published,
    /// The warpgroups that have ended a step.
    Done,
    /// Those that have ended a phase of a prefill.
    Phases,
    /// The jobs of decode attention that have left their records.
    Records,
    /// The warpgroups that have written their logits, or voted.
    Logits,
}

/// Each counter has a line of the cache to itself.
const APART: u32 = 32;
/// How many counters that takes.
pub const SIGNALS: u32 = 5 * APART;

impl Model {
    pub fn signal(&self, signal: Signal) -> Counter {
        self.workspace.signals.at(signal as u32 * APART)
    }
}

/// Each lane's index, for the same reason as [`Model::afresh`].
pub fn lanes(group: Warpgroup) -> Lanes<u32> {
    group.lanes().map(|lane| opaque(lane) % Warpgroup::LANES)
}

/// Combines the values of the lanes that differ in these bits, in this order. Each of them gets the result.
pub fn across<T: LaneValue + Message, const N: usize>(
    bits: [u32; N],
    values: Lanes<T>,
    f: impl Fn(T, T) -> T + Copy + LaneSafe + Sync,
) -> Lanes<T> {
    bits.into_iter().fold(values, |values, mask| values.zip(values.butterfly(mask)).map(|(a, b)| f(a, b)))
}

/// How many warpgroups the grid has.
pub fn crew(group: impl Group) -> u32 {
    2 * group.blocks()
}

/// A warpgroup's number among them. The second of each block come first, since they have no tokens in a small batch.
pub fn rank(group: Warpgroup) -> u32 {
    (2 - group.index()) * group.blocks() - 1 - group.block()
}

/// A counter, and the count at which all have come that are expected so far. Nobody may come again before that.
pub struct Meeting {
    counter: Counter,
    expected: u32,
}

impl Meeting {
    pub fn new(counter: Counter) -> Self {
        Self { counter, expected: 0 }
    }

    pub fn expect(&mut self, count: u32) {
        self.expected = self.expected.wrapping_add(count);
    }

    pub fn add(&self, group: Warpgroup, count: u32) {
        self.counter.add(group, count);
    }

    /// Where every warpgroup does.
    pub fn arrive(&mut self, group: Warpgroup) {
        self.add(group, 1);
        self.expect(crew(group));
    }

    pub fn wait<G: Group>(&self, group: G) -> impl Task<Output = ()> + use<G> {
        self.counter.reached(group, self.expected)
    }
}
