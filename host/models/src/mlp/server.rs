//! One set of weights in one format, and the choice between a request and a launch.

use gpu_host::{Buffer, Device, Layout, Serving, Statistics};
use gpu_kernels::mlp::teams::teams_instances;

use super::narrow::{self, Narrow};
use super::sizes::Sizes;
use super::teams::Teams;
use super::workspace::layout;
use crate::instances::only;
use crate::spares::{Spares, capacity};
use crate::{Array, Model, Network, Number, Result};

pub struct Server<T: Number> {
    device: Device,
    network: Network<T>,
    sizes: Sizes,
    resident: Resident<T>,
    /// The inputs and outputs of launches.
    buffers: Spares<(Buffer<T>, Buffer<f32>)>,
}

enum Resident<T: Number> {
    Narrow(Narrow<T>),
    Teams(Teams<T>),
}

impl<T: Number> Server<T> {
    pub async fn start(device: &Device, model: &Model, serving: Serving) -> Result<Self> {
        // A layer with no inputs gives its bias whatever came before. A team counts on every layer being waited for
        // by the next, so those before it are left out.
        let is_narrow = narrow::fits(model);
        let first = model.layers().iter().rposition(|layer| layer.weight.columns() == 0 && !is_narrow);
        let layers = &model.layers()[first.unwrap_or(0)..];
        let network =
            Network::upload_layers(device, layers, serving.block_limit().unwrap_or(device.processors()))
                .await?;
        let resident = match is_narrow {
            true => Resident::Narrow(Narrow::start(device, &network, model.outputs(), serving).await?),
            false => Resident::Teams(Teams::start(device, &network, serving).await?),
        };
        let sizes = Sizes::new(
            layers,
            only(device.shared_bytes(), teams_instances::<T>()).constant("N"),
            size_of::<T>(),
        );
        Ok(Self { device: device.clone(), network, sizes, resident, buffers: Spares::new() })
    }

    pub async fn infer(&self, input: &Array) -> Result<Array> {
        let wants_launch = |rows| self.sizes.wants_launch(rows, self.network.plan(rows));
        if let Resident::Narrow(narrow) = &self.resident
            && !wants_launch(input.rows())
        {
            return narrow.infer(input).await;
        }
        let Sizes { inputs, outputs, most_rows, .. } = self.sizes;
        let mut output = Array::zeros(input.rows(), outputs)?;
        for (index, output) in output.values_mut().chunks_mut((most_rows * outputs).max(1)).enumerate() {
            let rows = output.len() / outputs;
            let input = &input.values()[index * most_rows * inputs..][..rows * inputs];
            match &self.resident {
                Resident::Teams(teams) if !wants_launch(rows) => {
                    teams.request(&self.device, &self.sizes, input, output).await?
                }
                _ => self.launch(input, output).await?,
            }
        }
        Ok(output)
    }

    async fn launch(&self, input: &[f32], output: &mut [f32]) -> Result<()> {
        let Sizes { inputs, outputs, .. } = self.sizes;
        let rows = output.len() / outputs;
        let (mut x, mut y) = match self.buffers.take(|(x, _)| x.rows() == capacity(rows)) {
            Some(buffers) => buffers,
            None => (
                self.device.zeros(Layout::new(capacity(rows), inputs).padded()).await?,
                self.device.zeros(layout(capacity(rows), outputs, 4)).await?,
            ),
        };
        x.write(&T::round_all(input)).await?;
        self.network.forward(x.window(0..rows, 0..inputs)?, y.window_mut(0..rows, 0..outputs)?)?.await?;
        y.read(0, output).await?;
        let bytes = x.len() * size_of::<T>() + y.len() * 4;
        self.buffers.keep((x, y), bytes);
        Ok(())
    }

    pub fn statistics(&self) -> Statistics {
        match &self.resident {
            Resident::Narrow(narrow) => narrow.kernel.statistics(),
            Resident::Teams(teams) => teams.kernel.statistics(),
        }
    }

    pub async fn shutdown(&self) -> gpu_host::Result<()> {
        match &self.resident {
            Resident::Narrow(narrow) => narrow.kernel.shutdown().await,
            Resident::Teams(teams) => teams.kernel.shutdown().await,
        }
    }
}
