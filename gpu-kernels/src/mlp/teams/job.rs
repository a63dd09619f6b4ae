//! What the host sends, and the order in which every task of a block goes through it.

use gpu_executor::{Exchange, Float, Group, Matrix, Message, Team};

use super::{DEPTH, Layers, TILE_ROWS};

/// One request. Each matrix has at least `rows` rows.
#[derive(Clone, Copy, Message)]
pub struct Batch<T: Float> {
    /// The first layer's inputs.
    pub input: Matrix<T>,
    /// The outputs of all layers but the last, side by side, each padded to whole tiles.
    pub hidden: Exchange<T>,
    /// The last layer's outputs. It has no tile beyond those of `rows`.
    pub output: Exchange<f32>,
    /// How many rows to compute.
    pub rows: u32,
}

/// A block's part in a request.
#[derive(Clone, Copy, Message)]
pub struct Job<T: Float> {
    pub batch: Batch<T>,
    pub team: Team,
}

/// One tile of one layer's outputs.
#[derive(Clone, Copy)]
pub struct Step {
    pub layer: u32,
    pub row: u32,
    pub column: u32,
    /// How many stages its sum takes.
    pub slices: u32,
    /// The column of `hidden` at which the layer's inputs start. The first layer's are not there.
    pub inputs: Option<u32>,
    /// The same for its outputs. The last layer's are not there.
    pub outputs: Option<u32>,
}

impl<T: Float> Job<T> {
    /// This block's tiles, `N` outputs wide, layer by layer.
    pub fn steps<const N: u32>(self, group: impl Group, layers: Layers<T>) -> impl Iterator<Item = Step> {
        let (team, row_tiles) = (self.team, self.batch.rows.div_ceil(TILE_ROWS));
        let (mut index, mut number, mut inputs, mut outputs) = (0, team.rank, None, 0);
        core::iter::from_fn(move || {
            loop {
                let weights = layers.get(group, index)?.weights;
                let slices = weights.columns().div_ceil(DEPTH);
                let column_tiles = weights.rows().div_ceil(N);
                if column_tiles > 0 && number < row_tiles * column_tiles {
                    let (row, column) = (number / column_tiles, number % column_tiles);
                    number += team.size;
                    return Some(Step {
                        layer: index,
                        slices,
                        row,
                        column,
                        inputs,
                        outputs: (index + 1 < layers.len()).then_some(outputs),
                    });
                }
                // The deal goes on where it stopped, so that blocks with no tile here start on the next layer.
                number -= row_tiles * column_tiles;
                (index, inputs, outputs) = (index + 1, Some(outputs), outputs + column_tiles * N);
            }
        })
    }
}
