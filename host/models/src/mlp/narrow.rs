//! The host's side of the kernel for narrow layers, whose requests carry their rows in the ring.

use std::borrow::Cow;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use gpu_executor::{Matrix, Payload};
use gpu_host::{Device, Resident, Rows, Serving};
use gpu_kernels::mlp::narrow::{ROWS, WIDTH, narrow_instances};

use crate::instances::only;
use crate::{Array, Model, Network, Number, Result};

/// So many keep the bus full, and leave the rest of the GPU to other kernels.
const BLOCKS: u32 = 16;
/// How many requests one batch has under way.
const AHEAD: usize = 32;

pub struct Narrow<T: Number> {
    pub kernel: Resident<Matrix<T>, Payload<f32>>,
    outputs: usize,
}

pub fn fits(model: &Model) -> bool {
    model.layers().iter().all(|layer| layer.weight.rows().max(layer.weight.columns()) <= WIDTH as usize)
}

impl<T: Number> Narrow<T> {
    pub async fn start(
        device: &Device,
        network: &Network<T>,
        outputs: usize,
        serving: Serving,
    ) -> Result<Self> {
        let blocks = serving.block_limit().unwrap_or(device.processors().min(BLOCKS));
        let serving = serving.blocks(blocks).payload_bytes((ROWS * WIDTH) as usize * size_of::<f32>());
        Ok(Self {
            kernel: device
                .resident(
                    only(device.shared_bytes(), narrow_instances::<T>()),
                    (network.list().await?,),
                    serving,
                )
                .await?,
            outputs,
        })
    }

    pub async fn infer(&self, input: &Array) -> Result<Array> {
        if (1..=ROWS as usize).contains(&input.rows()) {
            return Array::new(input.rows(), self.outputs, self.request(input, 0).await?);
        }
        let mut output = Array::zeros(input.rows(), self.outputs)?;
        let (mut firsts, mut under_way) = ((0..input.rows()).step_by(ROWS as usize), FuturesOrdered::new());
        for chunk in output.values_mut().chunks_mut((ROWS as usize * self.outputs).max(1)) {
            for first in firsts.by_ref().take(AHEAD - under_way.len()) {
                under_way.push_back(self.request(input, first));
            }
            if let Some(answer) = under_way.next().await {
                chunk.copy_from_slice(&answer?);
            }
        }
        Ok(output)
    }

    /// The outputs of as many rows from `first` on as one request takes.
    async fn request(&self, input: &Array, first: usize) -> Result<Vec<f32>> {
        let (rows, columns) = ((input.rows() - first).min(ROWS as usize), input.columns());
        let values: Cow<[T]> = T::round_all(&input.values()[first * columns..][..rows * columns]);
        Ok(self.kernel.call(Rows::new((rows, columns), &values)).await?)
    }
}
