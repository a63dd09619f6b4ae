//! A model's weights on a device, and the launch that takes a batch through them.

use std::sync::Arc;

use gpu_executor::strip::{PATCH_SIDE, StripMatrix};
use gpu_executor::{Matrix, Pairing};
use gpu_host::{Buffer, Device, DeviceOp, ExchangeBuffer, Layout, ListBuffer, RelayBuffer, Window, value};
use gpu_kernels::mlp::{Layer, chain, stream, tiled};

use crate::instances::{best, fitting};
use crate::planner::{Gpu, Instance, Problem, even_share, plan_in_turn};
use crate::spares::{Spares, capacity};
use crate::{Activation, Error, Linear, Model, Number, Result};

type Read<'a, T> = Window<&'a Buffer<T>>;
type Write<'a> = Window<&'a mut Buffer<f32>>;
type Uploaded<T> = (Arc<Buffer<T>>, Arc<Buffer<f32>>, Activation);

/// A [`Model`] on a device, for batches that are there too. [`Mlp`](crate::Mlp) is for those on the host.
pub struct Network<T: Number> {
    device: Device,
    processors: u32,
    layers: Vec<Uploaded<T>>,
    for_tiles: ListBuffer<Layer<Matrix<T>>>,
    for_strips: ListBuffer<Layer<StripMatrix<T>>>,
    relays: Spares<RelayBuffer<T>>,
    exchanges: Spares<ExchangeBuffer<T>>,
}

/// How a [`Network`] takes a batch through its layers. Each way is one kernel, with bias and activation fused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Plan {
    /// With no layer wider than 128, activations stay in registers. Not for `f32`.
    Chain,
    /// With up to 16 rows, weights stream ahead across layers. Not for `f32`.
    Stream,
    /// Otherwise each tile of a layer starts as soon as its inputs are ready.
    Tiled,
}

impl<T: Number> Network<T> {
    /// Uploads the weights, rounded to `T`.
    pub async fn upload(device: &Device, model: &Model) -> Result<Self> {
        if model.has_softmax() {
            return Err(Error::Shape(
                "a `Network` gives logits: load the model with no softmax, or use an `Mlp`".into(),
            ));
        }
        Self::upload_layers(device, model.layers(), device.processors()).await
    }

    pub(crate) async fn upload_layers(device: &Device, linears: &[Linear], processors: u32) -> Result<Self> {
        let mut layers = Vec::new();
        for Linear { weight, bias, activation, .. } in linears {
            let layout = Layout::new(weight.rows(), weight.columns()).padded();
            let weights = device.upload(layout, T::round_all(weight.values())).arc().await?;
            let bias = bias.as_deref().unwrap_or_default();
            layers.push((weights, device.upload(bias.len(), bias).arc().await?, *activation));
        }
        Ok(Self {
            device: device.clone(),
            processors,
            for_tiles: device.list(layers.clone()).await?,
            for_strips: device.list(layers.clone()).await?,
            layers,
            relays: Spares::new(),
            exchanges: Spares::new(),
        })
    }

    /// The layers, for a resident kernel to keep.
    pub(crate) fn list(&self) -> DeviceOp<'static, ListBuffer<Layer<Matrix<T>>>> {
        self.device.list(self.layers.clone())
    }

    /// What it does with a batch of so many rows.
    pub fn plan(&self, rows: usize) -> Plan {
        let widest = self.shapes().map(|(outputs, inputs)| outputs.max(inputs)).max().unwrap_or(0);
        if widest <= chain::WIDTH as usize && !chain::chain_instances::<T>().is_empty() {
            Plan::Chain
        } else if rows <= PATCH_SIDE as usize && !stream::stream_instances::<T>().is_empty() {
            Plan::Stream
        } else {
            Plan::Tiled
        }
    }

    /// Writes the outputs for each row of `x` to that row of `y`. The last layer's sums are not rounded to `T`.
    pub fn forward<'a>(
        &'a self,
        x: impl Into<Read<'a, T>>,
        y: impl Into<Write<'a>>,
    ) -> Result<DeviceOp<'a, ()>> {
        let (x, y) = (x.into(), y.into());
        let ((rows, inputs), outputs) = (x.shape(), self.layers[self.layers.len() - 1].0.rows());
        let taken = self.layers[0].0.columns();
        if inputs != taken || y.shape() != (rows, outputs) {
            return Err(Error::Shape(format!(
                "the model takes {taken} columns and gives {outputs}, so {:?} cannot give {:?}",
                x.shape(),
                y.shape()
            )));
        }
        let room = self.device.shared_bytes();
        Ok(
            match (
                self.plan(rows),
                best(room, chain::chain_instances()),
                best(room, stream::stream_instances()),
            ) {
                _ if rows == 0 => value(()),
                (Plan::Chain, Some(kernel), _) => {
                    let blocks = even_share(rows.div_ceil(kernel.constant("ROWS")), self.processors as usize);
                    self.device.launch(kernel, blocks, (&self.for_tiles, x, y)).map(drop)
                }
                (Plan::Stream, _, Some(kernel)) => {
                    let patches = self.shapes().map(|(outputs, _)| outputs.div_ceil(PATCH_SIDE as usize));
                    let blocks = patches.map(|patches| even_share(patches, self.processors as usize)).max();
                    let shape = (rows, self.hidden_columns(PATCH_SIDE as usize));
                    self.relays.lend(
                        move |relay| relay.shape() == shape,
                        self.device.relay(shape),
                        move |relay| {
                            let launch = self.device.launch(
                                kernel,
                                blocks.unwrap_or(1),
                                (&self.for_strips, x, relay, y),
                            );
                            launch.map(move |(_, _, relay, ..)| (relay, shape.0 * shape.1 * size_of::<T>()))
                        },
                    )
                }
                _ => self.tiled(x, y),
            },
        )
    }

    fn tiled<'a>(&'a self, x: Read<'a, T>, y: Write<'a>) -> DeviceOp<'a, ()> {
        let rows = x.shape().0;
        let problems = Vec::from_iter(self.shapes().map(|(outputs, inputs)| Problem {
            shape: [rows, outputs, inputs],
            transposed: [false; 2],
            element_bytes: [size_of::<T>(); 2],
            alignments: [128; 2],
        }));
        let kernels = fitting(self.device.shared_bytes(), tiled::tiled_instances::<T>());
        let instances = Vec::from_iter(kernels.iter().enumerate().map(|(index, kernel)| Instance {
            index,
            tile: [tiled::TILE_ROWS as usize, kernel.constant("N"), tiled::DEPTH as usize],
            transposed: [false; 2],
            is_paired: true,
            shared_bytes: kernel.shared_bytes() as usize,
        }));
        let gpu = Gpu { processors: self.processors as usize, ..Gpu::of(&self.device) };
        let pass =
            plan_in_turn(gpu, &problems, &instances).expect("a model has a layer, and every type a kernel");
        let (kernel, abreast) =
            (kernels[pass.instance.index], 1 + usize::from(pass.pairing == Pairing::Abreast));
        let shape = (capacity(rows), self.hidden_columns(abreast * pass.instance.tile[1]));
        let fits = move |exchange: &ExchangeBuffer<T>| exchange.shape() == shape && !exchange.is_spent();
        self.exchanges.lend(fits, self.device.exchange(shape), move |hidden| {
            let inputs = (&self.for_tiles, x, hidden, y, pass.pairing);
            let launch = self.device.launch(kernel, pass.blocks as u32, inputs);
            launch.map(move |(_, _, hidden, ..)| (hidden, shape.0 * shape.1 * size_of::<T>()))
        })
    }

    /// The outputs and inputs of each layer.
    fn shapes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        self.layers.iter().map(|(weights, ..)| weights.shape())
    }

    /// The outputs of all layers but the last, each padded to a multiple of `unit`.
    fn hidden_columns(&self, unit: usize) -> usize {
        self.shapes().rev().skip(1).map(|(outputs, _)| outputs.next_multiple_of(unit)).sum()
    }
}
