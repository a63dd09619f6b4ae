//! The MLP for layers of up to 128 inputs and outputs. A warpgroup takes 64 rows through all of them, and each product
//! goes from its registers straight into the next.
//!
//! Three warpgroups share the weights, which go round and round from L2. While one adds its bias, the others multiply.

use gpu_executor::{
    Accumulator, Float, Group, Matrix, Output, OutputTiles, Pipe, Receiver, RegisterTile, Roles, Row, Sender,
    Share, Staging, Tile, TileOrder, Value, Warp, Warpgroup, bf16, f16, kernel, task,
};

use super::{Layer, Layers};

/// The most inputs, and the most outputs, of a layer.
pub const WIDTH: u32 = 128;

/// The rows of the batch that a block takes at a time.
type Inputs<T, const ROWS: u32> = Tile<T, ROWS, WIDTH>;
/// A layer with its weights and bias.
type Step<T> = (Value<Layer<Matrix<T>>>, Tile<T, WIDTH, WIDTH>, Row<WIDTH>);

#[task]
async fn load_inputs<T: Float, const ROWS: u32>(
    warp: Warp,
    (x, order): (Matrix<T>, TileOrder),
    mut inputs: Sender<Inputs<T, ROWS>, Warp>,
) -> Option<()> {
    for tile in order.walk(warp) {
        inputs.reserve().await?.fill(x.tile(tile.row, 0));
    }
    Some(())
}

#[task]
async fn load_layers<T: Float>(
    warp: Warp,
    (layers, order): (Layers<T>, TileOrder),
    mut steps: Sender<Step<T>, Warp>,
) -> Option<()> {
    for _ in order.walk(warp) {
        for index in 0..layers.len() {
            let layer = layers.get(warp, index)?;
            steps.reserve().await?.fill((layer, layer.weights.tile(0, 0), layer.bias.run(0)));
        }
    }
    warp.admit_next_kernel();
    Some(())
}

#[task]
async fn compute<T: Float, const ROWS: u32>(
    group: Warpgroup,
    layers: u32,
    (tiles, mut staging): (OutputTiles<f32, WIDTH>, Staging),
    (mut inputs, mut steps): (Receiver<Inputs<T, ROWS>, Warpgroup>, Receiver<Step<T>, Warpgroup>),
) -> Option<()> {
    let part = tiles.part();
    for tile in tiles {
        let mut values = RegisterTile::<WIDTH>::load(group, inputs.recv().await?.rows::<64>(part));
        for _ in 0..layers {
            let (x, step) = (values.round(), steps.recv().await?);
            let mut sum = Accumulator::new(group);
            sum.mma_registers(x, &step, |step| step.1.view()).await;
            let layer = step.0.get();
            values = layer.clear_padding(layer.activate_with(sum.finish(), &step.2), 0);
        }
        tile.store(&mut staging, values).await;
    }
    Some(())
}

/// On any number of blocks. A block's `ROWS` have `PARTS` of 64.
#[kernel(T = [bf16, f16], ROWS = 192, PARTS = 3, STAGES = 3, warp_registers = 56)]
#[kernel(T = [bf16, f16], ROWS = 128, PARTS = 2, STAGES = 1, warp_registers = 56)]
pub fn chain<T: Float, const ROWS: u32, const PARTS: usize, const STAGES: u32>(
    layers: Layers<T>,
    x: Matrix<T>,
    y: Output<f32>,
    #[shared] inputs: Pipe<Inputs<T, ROWS>, 1, Warp, Warpgroup, PARTS>,
    #[shared] steps: Pipe<Step<T>, STAGES, Warp, Warpgroup, PARTS>,
    #[shared] staging: [Share<Staging>; PARTS],
) -> impl Roles {
    let (order, tiles) = y.deal();
    (
        Warp::role(move |warp| load_inputs(warp, (x, order), warp.take(inputs.sender))),
        Warp::role(move |warp| load_layers(warp, (layers, order), warp.take(steps.sender))),
        Warpgroup::roles(
            ((tiles, staging), (inputs.receivers, steps.receivers)),
            move |group, (to, from)| compute(group, layers.len(), to, from),
        ),
    )
}
