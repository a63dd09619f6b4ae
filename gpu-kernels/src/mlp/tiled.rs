//! The MLP for large batches of wide layers: the GEMM's loop, with no break between layers.
//!
//! A tile starts as soon as the rows that it needs have been published. That takes microseconds at both ends, so
//! other warps see to it while the warpgroups multiply.
//!
//! ```text
//! scout --ready tiles--> load --slices--> compute --parcels--> deliver --published tiles--> any block's scout
//!      \-----------------bias-----------/
//! ```

use gpu_executor::{
    Accumulator, Columns, Exchange, Float, Group, Matrix, Message, Output, OutputTiles, Paired, Pairing,
    Parcel, Pipe, Published, Receiver, Roles, Row, Sender, Tile, TileIndex, TileOrder, Value, Warp,
    Warpgroup, Width, bf16, f16, kernel, task,
};

use super::{Layer, Layers};

/// Rows of the batch in a block's tile.
pub const TILE_ROWS: u32 = 128;
/// Inputs of a layer in a stage.
pub const DEPTH: u32 = 64;

#[derive(Clone, Copy)]
struct Problem<T: Float> {
    layers: Layers<T>,
    x: Matrix<T>,
    hidden: Exchange<T>,
    pairing: Pairing,
}

/// A layer, its tiles, and the columns of `hidden` at which its inputs and its outputs start, if they are there.
type Pass<T> = (Layer<Matrix<T>>, TileOrder, Option<u32>, Option<u32>);

impl<T: Float> Problem<T> {
    fn passes<const N: u32>(self, group: impl Group) -> impl Iterator<Item = Pass<T>> {
        let (mut inputs, mut outputs) = (None, 0);
        (0..self.layers.len()).map_while(move |index| {
            let layer = self.layers.get(group, index)?;
            let order = TileOrder::new(self.x.rows().div_ceil(TILE_ROWS), layer.weights.rows().div_ceil(N));
            let order = order.in_pairs(self.pairing);
            let pass = (layer, order, inputs, (index + 1 < self.layers.len()).then_some(outputs));
            (inputs, outputs) = (Some(outputs), outputs + order.columns() * N);
            Some(pass)
        })
    }
}

/// A tile whose inputs are there, from slice `first` on.
#[derive(Clone, Copy, Message)]
struct Ready<T: Float> {
    inputs: Published<T>,
    first: u32,
    weights: Matrix<T>,
    tile: TileIndex,
}

type Slices<T, const N: u32> = Paired<(Tile<T, TILE_ROWS, DEPTH>, Tile<T, N, DEPTH>)>;

#[task]
async fn scout<T: Float, const N: u32>(
    warp: Warp,
    problem: Problem<T>,
    mut ready: Sender<Value<Ready<T>>, Warp>,
    mut biases: Sender<Row<N>, Warp>,
) -> Option<()> {
    for (Layer { weights, bias, .. }, order, start, _) in problem.passes::<N>(warp) {
        for tile in order.walk(warp) {
            let rows = tile.row * TILE_ROWS..(tile.row + 1) * TILE_ROWS;
            let inputs = match start {
                Some(start) => problem.hidden.published(warp, rows, start..start + weights.columns()).await,
                None => problem.x.into(),
            };
            ready.send(Ready { inputs, first: start.unwrap_or(0) / DEPTH, weights, tile }).await?;
            biases.reserve().await?.fill(bias.run(tile.column * N));
        }
    }
    Some(())
}

#[task]
async fn load<T: Float, const N: u32>(
    warp: Warp,
    pairing: Pairing,
    mut ready: Receiver<Value<Ready<T>>, Warp>,
    mut pipe: Sender<Slices<T, N>, Warp>,
) -> Option<()> {
    while let Some(Ready { inputs, first, weights, tile }) = ready.recv_value().await {
        for k in 0..weights.columns().div_ceil(DEPTH) {
            let x = inputs.tile(tile.row, first + k).shared_if(pairing == Pairing::Abreast);
            let weights = weights.tile(tile.column, k).shared_if(pairing == Pairing::Stacked);
            pipe.reserve().await?.fill((x, weights));
        }
    }
    warp.admit_next_kernel();
    Some(())
}

#[task]
async fn compute<T: Float, const N: u32>(
    group: Warpgroup,
    problem: Problem<T>,
    (mut pipe, mut biases): (Receiver<Slices<T, N>, Warpgroup>, Receiver<Row<N>, Warpgroup>),
    (mut results, mut parcels): (OutputTiles<f32, N>, Sender<Parcel, Warpgroup>),
) -> Option<()>
where
    Columns<N>: Width,
{
    let part = results.part();
    for (layer, order, _, outputs) in problem.passes::<N>(group) {
        for TileIndex { row, column } in order.walk(group) {
            let mut sum = Accumulator::new(group);
            for _ in 0..layer.weights.columns().div_ceil(DEPTH) {
                sum.mma(pipe.recv().await?, |stage| (stage.0.rows(part), stage.1.view())).await;
            }
            let values = layer.activate_with(sum.finish(), &*biases.recv().await?);
            if let Some(start) = outputs {
                let claim = problem.hidden.claim(group, row * 2 + part, start / N + column);
                parcels.publish(claim, layer.clear_padding(values, column)).await?;
            } else {
                parcels.store(results.next()?, values).await?;
            }
        }
    }
    Some(())
}

type Memory<T, const N: u32, const STAGES: u32> = (
    Pipe<Value<Ready<T>>, 1, Warp, Warp>,
    Pipe<Slices<T, N>, STAGES, Warp, Warpgroup, 2>,
    Pipe<Row<N>, 1, Warp, Warpgroup, 2>,
    [Pipe<Parcel, 2, Warpgroup, Warp>; 2],
);

/// In tiles of `N` outputs. `hidden` has the outputs of all layers but the last side by side, each padded to its tiles in pairs.
#[kernel(T = [bf16, f16], N = 256, STAGES = 4, warp_registers = 56)]
#[kernel(T = [bf16, f16], N = 64, STAGES = 8, warp_registers = 56)]
#[kernel(T = [bf16, f16], N = 128, STAGES = 2, warp_registers = 56)]
#[kernel(T = f32, N = 128, STAGES = 3, warp_registers = 56)]
#[kernel(T = f32, N = 64, STAGES = 1, warp_registers = 56)]
pub fn tiled<T: Float, const N: u32, const STAGES: u32>(
    layers: Layers<T>,
    x: Matrix<T>,
    hidden: Exchange<T>,
    y: Output<f32>,
    pairing: Pairing,
    #[shared] (ready, slices, biases, parcels): Memory<T, N, STAGES>,
) -> impl Roles
where
    Columns<N>: Width,
{
    let (problem, [upper, lower]) = (Problem { layers, x, hidden, pairing }, parcels);
    let ([ready_tiles], [upper_parcels], [lower_parcels]) =
        (ready.receivers, upper.receivers, lower.receivers);
    let outputs = (y.deal_pairs(problem.pairing).1, [upper.sender, lower.sender]);
    (
        Warp::role(move |warp| scout(warp, problem, warp.take(ready.sender), warp.take(biases.sender))),
        Warp::role(move |warp| load(warp, problem.pairing, warp.take(ready_tiles), warp.take(slices.sender))),
        Warp::roles([upper_parcels, lower_parcels], |_, parcels| parcels.deliver()),
        Warpgroup::roles(((slices.receivers, biases.receivers), outputs), move |group, (from, to)| {
            compute(group, problem, from, to)
        }),
    )
}
