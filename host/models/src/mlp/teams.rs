//! The host's side of the kernel for layers of any width, whose requests carry their rows in buffers.

use gpu_host::{Device, Resident, Serving};
use gpu_kernels::mlp::teams::{Batch, TILE_ROWS, teams_instances};

use super::sizes::Sizes;
use super::workspace::Workspace;
use crate::instances::only;
use crate::spares::Spares;
use crate::{Network, Number, Result};

pub struct Teams<T: Number> {
    pub kernel: Resident<Batch<T>, ()>,
    workspaces: Spares<Workspace<T>>,
}

impl<T: Number> Teams<T> {
    pub async fn start(device: &Device, network: &Network<T>, serving: Serving) -> Result<Self> {
        let kernel = device
            .resident(
                only(device.shared_bytes(), teams_instances::<T>()),
                (network.list().await?,),
                serving.payload_bytes(0),
            )
            .await?;
        Ok(Self { kernel, workspaces: Spares::new() })
    }

    pub async fn request(
        &self,
        device: &Device,
        sizes: &Sizes,
        input: &[f32],
        output: &mut [f32],
    ) -> Result<()> {
        let rows = output.len() / sizes.outputs;
        let capacity = rows.next_power_of_two().min(rows.next_multiple_of(TILE_ROWS as usize));
        // A workspace is the kernel's until that leaves, so each use of one in the same stay would cost a relaunch.
        let mut space = match self.workspaces.take_in_turn(|space| space.input.rows() == capacity) {
            Some(space) => space,
            None => Workspace::new(device, sizes, capacity).await?,
        };
        space.input.write(&T::round_all(input)).await?;
        let team = sizes.team(rows, self.kernel.blocks());
        self.kernel
            .call_team(team, (&space.input, &mut space.hidden, &mut space.output, rows as u32))
            .await?;
        space.output.read(0, output).await?;
        if !space.output.is_spent() {
            let bytes = space.bytes();
            self.workspaces.keep(space, bytes);
        }
        Ok(())
    }
}
