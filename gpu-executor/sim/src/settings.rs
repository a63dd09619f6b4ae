//! A launch, and how to simulate it.

use std::sync::Arc;

use gpu_executor_abi::Shape;
use gpu_executor_abi::probe::Probes;

use crate::{Lent, Tables};

/// A launch to simulate.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// Its blocks, and the threads of each.
    pub shape: Shape,
    /// Coroutines in a block: one for each warp, or one for all the threads of a plain kernel.
    pub warps: u32,
    pub has_roles: bool,
    /// Whether its blocks run in clusters of two.
    pub paired: bool,
    /// Shared memory of a block.
    pub shared_bytes: u32,
    /// The address of the control record, or 0.
    pub control: u64,
    pub probes: Probes,
}

/// How to simulate it.
#[derive(Clone)]
pub struct Options {
    /// Fixes the interleaving.
    pub seed: u64,
    /// How many blocks run at once.
    pub resident: u32,
    /// Whether to look for races and endless spins.
    pub checks: bool,
    /// Whether warps lose the CPU often, and copies land late.
    pub shuffles: bool,
    /// Whether to do without TMA and pairs of blocks, as sm_80 must.
    pub portable: bool,
    /// Where the state of its warps is kept. After a failure it is as it was then.
    pub tables: Arc<Tables>,
    /// The global memory that it may use.
    pub lent: Arc<Lent>,
}

impl Grid {
    pub(crate) fn block_count(self) -> u32 {
        self.shape.blocks.iter().product()
    }
}
