//! Where the vectors of a decode lie. Each warpgroup's 16 tokens have half of the relay, in which each phase's inputs follow the last's.

use gpu_executor::bf16;
use gpu_executor::strip::{PATCH_SIDE, Relay};

use crate::llama::model::{Model, Phase, Sizes};

impl Sizes {
    /// The columns of all that a decode sends.
    pub fn relay_columns(self) -> u64 {
        let inputs = [Phase::Qkv, Phase::Output, Phase::GateUp, Phase::Down]
            .map(|phase| u64::from(self.relayed(phase)));
        let layer = inputs.iter().sum::<u64>() + u64::from(self.rows(Phase::Qkv));
        u64::from(self.layers) * layer + u64::from(self.relayed(Phase::Head))
    }

    /// Those of a phase's inputs. The residual is followed by a unit for the squares of each of its patches.
    pub(super) fn relayed(self, phase: Phase) -> u32 {
        (self.columns(phase) + if phase.adds() { 0 } else { self.hidden / 4 }).next_multiple_of(PATCH_SIDE)
    }
}

#[derive(Clone, Copy)]
pub struct Relays {
    all: Relay<bf16>,
    tokens: u32,
}

impl Relays {
    pub fn new(model: &Model, tokens: u32) -> Self {
        Self { all: model.workspace.relay, tokens }
    }

    /// The half that has this row of the batch.
    pub fn of_row(self, row: u32) -> Relay<bf16> {
        let (half, columns) = (row / PATCH_SIDE, self.all.columns() / 2);
        part(self.all, half * columns, columns).with_rows(self.tokens.saturating_sub(half * PATCH_SIDE))
    }
}

fn part(relay: Relay<bf16>, first: u32, columns: u32) -> Relay<bf16> {
    relay.split(first).1.split(columns).0
}
