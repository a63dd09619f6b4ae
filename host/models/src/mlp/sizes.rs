//! How a batch is cut into parts, and what serves each.

use gpu_kernels::mlp::teams::{DEPTH, TILE_ROWS};

use crate::{Linear, Plan};

/// The most device memory that one request's activations take, unless one row of tiles needs more.
const WORKSPACE_BYTES: usize = 256 << 20;
/// Up to this many stages, one block is done before several would have passed their tiles around.
const ONE_BLOCK_STAGES: usize = 16;
/// Past so many, a kernel that is made for the batch gains more than its launch costs.
const MAX_STAGES: usize = 256;
/// The same for the few rows that stream their weights.
const MAX_STREAMED_STAGES: usize = 32;

pub struct Sizes {
    /// The first layer's inputs, and the last one's outputs.
    pub inputs: usize,
    pub outputs: usize,
    /// The columns of all hidden layers, each padded to whole tiles.
    pub hidden: usize,
    /// The most rows in one request.
    pub most_rows: usize,
    /// For one row of tiles: the tiles of the first layer, those of the widest, and the stages of all.
    pub first_tiles: usize,
    widest_tiles: usize,
    stages: usize,
}

impl Sizes {
    pub fn new(layers: &[Linear], tile_columns: usize, element_bytes: usize) -> Self {
        let tiles = |layer: &Linear| layer.weight.rows().div_ceil(tile_columns);
        let (first, last) = (&layers[0], &layers[layers.len() - 1]);
        let (inputs, outputs) = (first.weight.columns(), last.weight.rows());
        let hidden = (layers.iter().map(tiles).sum::<usize>() - tiles(last)) * tile_columns;
        let row_bytes = ((inputs + hidden) * element_bytes + outputs * 4).max(1);
        Self {
            inputs,
            outputs,
            hidden,
            most_rows: 1 << (WORKSPACE_BYTES / row_bytes).max(TILE_ROWS as usize).ilog2(),
            first_tiles: tiles(first),
            widest_tiles: layers.iter().map(tiles).max().unwrap_or(1),
            stages: layers
                .iter()
                .map(|layer| tiles(layer) * layer.weight.columns().div_ceil(DEPTH as usize))
                .sum(),
        }
    }

    /// Whether a batch is better off with a launch of this plan than with a request.
    pub fn wants_launch(&self, rows: usize, plan: Plan) -> bool {
        let most = if plan == Plan::Stream { MAX_STREAMED_STAGES } else { MAX_STAGES };
        rows.div_ceil(TILE_ROWS as usize) * self.stages > most
    }

    /// How many of `blocks` serve a request of this many rows.
    pub fn team(&self, rows: usize, blocks: u32) -> u32 {
        let row_tiles = rows.div_ceil(TILE_ROWS as usize);
        if row_tiles * self.stages <= ONE_BLOCK_STAGES {
            1
        } else {
            (row_tiles * self.widest_tiles).clamp(1, blocks as usize) as u32
        }
    }
}
