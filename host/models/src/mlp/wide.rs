//! The host's side of the kernel for layers of any width, whose requests carry their rows in buffers.

use std::sync::{Mutex, PoisonError};

use gpu_host::{Device, Resident, Serving};
use gpu_kernels::mlp::Batch;

use super::plan::Plan;
use super::workspace::Workspace;
use crate::{Array, Model, Number, Result};

/// The most memory that workspaces keep between requests.
const IDLE_BYTES: usize = 1 << 30;

pub struct Wide<T: Number> {
    device: Device,
    pub kernel: Resident<Batch<T>, ()>,
    plan: Plan,
    idle: Mutex<Idle<T>>,
}

struct Idle<T> {
    workspaces: Vec<Workspace<T>>,
    bytes: usize,
}

impl<T: Number> Wide<T> {
    pub async fn start(device: &Device, model: &Model, serving: Serving) -> Result<Self> {
        // A layer with no inputs gives its bias whatever came before. The kernel counts on every layer
        // being waited for by the next, so those before it are left out.
        let first = model.layers().iter().rposition(|layer| layer.weight.columns() == 0).unwrap_or(0);
        let layers = &model.layers()[first..];
        let list = super::upload(device, layers).await?;
        Ok(Self {
            device: device.clone(),
            kernel: device.resident(T::mlp(), (list,), serving.payload_bytes(0)).await?,
            plan: Plan::new(layers, T::MLP_TILE_COLUMNS as usize, size_of::<T>()),
            idle: Mutex::new(Idle { workspaces: Vec::new(), bytes: 0 }),
        })
    }

    pub async fn infer(&self, input: &Array) -> Result<Array> {
        let Plan { inputs, outputs, most_rows, .. } = self.plan;
        let mut output = Array::zeros(input.rows(), outputs)?;
        for (index, chunk) in output.values_mut().chunks_mut((most_rows * outputs).max(1)).enumerate() {
            let rows = chunk.len() / outputs;
            self.request(rows, &input.values()[index * most_rows * inputs..][..rows * inputs], chunk).await?;
        }
        Ok(output)
    }

    async fn request(&self, rows: usize, input: &[f32], output: &mut [f32]) -> Result<()> {
        let capacity = rows.next_power_of_two();
        let mut space = match self.reuse(capacity) {
            Some(space) => space,
            None => Workspace::new(&self.device, &self.plan, capacity).await?,
        };
        space.input.write(&T::round_all(input)).await?;
        let team = self.plan.team(rows, self.kernel.blocks());
        self.kernel
            .call_team(team, (&space.input, &mut space.hidden, &mut space.output, rows as u32))
            .await?;
        space.output.read(0, output).await?;
        self.keep(space);
        Ok(())
    }

    fn reuse(&self, rows: usize) -> Option<Workspace<T>> {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let index = idle.workspaces.iter().rposition(|space| space.input.rows() == rows)?;
        let space = idle.workspaces.swap_remove(index);
        idle.bytes -= space.bytes();
        Some(space)
    }

    fn keep(&self, space: Workspace<T>) {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.bytes + space.bytes() <= IDLE_BYTES && !space.output.is_spent() {
            idle.bytes += space.bytes();
            idle.workspaces.push(space);
        }
    }
}
