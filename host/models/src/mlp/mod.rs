//! A model served by one resident kernel.

mod narrow;
mod plan;
mod wide;
mod workspace;

use std::sync::{Arc, PoisonError, RwLock};

use gpu_host::{Device, Layout, ListBuffer, Serving, Statistics};
use gpu_kernels::mlp::Layer;
use half::{bf16, f16};
use narrow::Narrow;
use wide::Wide;

use crate::{Array, Dtype, Error, Linear, Model, Number, Result};

/// A [`Model`] on a device. Any number of tasks can call [`infer`](Self::infer) at once, and share its
/// weights: small batches run side by side on different blocks, and a large one is spread over all.
pub struct Mlp {
    device: Device,
    dtype: Dtype,
    serving: Serving,
    current: RwLock<Arc<Loaded>>,
}

/// One set of weights, with its kernel.
struct Loaded {
    inputs: usize,
    server: Server,
}

macro_rules! servers {
    ($($variant:ident($kind:ident<$type:ty>): $dtype:ident, $narrow:literal;)*) => {
        enum Server {
            $($variant($kind<$type>),)*
        }

        impl Server {
            async fn start(device: &Device, model: &Model, dtype: Dtype, serving: Serving) -> Result<Self> {
                Ok(match (dtype, narrow::fits(model)) {
                    $((Dtype::$dtype, $narrow) => Self::$variant($kind::start(device, model, serving).await?),)*
                })
            }

            async fn infer(&self, input: &Array) -> Result<Array> {
                match self {
                    $(Self::$variant(server) => server.infer(input).await,)*
                }
            }

            fn statistics(&self) -> Statistics {
                match self {
                    $(Self::$variant(server) => server.kernel.statistics(),)*
                }
            }

            async fn shutdown(&self) -> gpu_host::Result<()> {
                match self {
                    $(Self::$variant(server) => server.kernel.shutdown().await,)*
                }
            }
        }
    };
}

servers! {
    NarrowF32(Narrow<f32>): F32, true;
    NarrowBf16(Narrow<bf16>): Bf16, true;
    NarrowF16(Narrow<f16>): F16, true;
    WideF32(Wide<f32>): F32, false;
    WideBf16(Wide<bf16>): Bf16, false;
    WideF16(Wide<f16>): F16, false;
}

impl Mlp {
    /// Uploads the weights, rounded to `dtype`, and readies the kernel.
    ///
    /// A model with no layer wider than 64 takes 16 multiprocessors, and any other takes all.
    pub async fn start(device: &Device, model: &Model, dtype: Dtype) -> Result<Self> {
        Self::start_with(device, model, dtype, Serving::new()).await
    }

    /// The same, with its own number of blocks or length of stay. Models whose blocks add up to no more than
    /// the device has serve at once, and others take turns.
    pub async fn start_with(device: &Device, model: &Model, dtype: Dtype, serving: Serving) -> Result<Self> {
        let current = RwLock::new(Loaded::start(device, model, dtype, serving).await?);
        Ok(Self { device: device.clone(), dtype, serving, current })
    }

    /// The model's outputs for each row of `input`.
    pub async fn infer(&self, input: &Array) -> Result<Array> {
        let loaded = self.loaded();
        if input.columns() != loaded.inputs {
            let (given, taken) = (input.columns(), loaded.inputs);
            return Err(Error::Shape(format!(
                "the input has {given} columns, but the model's first layer takes {taken}"
            )));
        }
        loaded.server.infer(input).await
    }

    /// Serves `model` from now on, which may have any shape. Calls go on meanwhile, and each is answered
    /// wholly by the old model or wholly by the new. If it fails, the old one stays.
    pub async fn replace(&self, model: &Model) -> Result<()> {
        let mut loaded = Loaded::start(&self.device, model, self.dtype, self.serving).await?;
        std::mem::swap(&mut *self.current.write().unwrap_or_else(PoisonError::into_inner), &mut loaded);
        Ok(())
    }

    /// The counters of the current model's kernel.
    pub fn statistics(&self) -> Statistics {
        self.loaded().server.statistics()
    }

    /// Waits until the kernel has left the GPU. Dropping an `Mlp` has it leave too, without waiting.
    pub async fn shutdown(self) -> Result<()> {
        Ok(self.loaded().server.shutdown().await?)
    }

    fn loaded(&self) -> Arc<Loaded> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Loaded {
    async fn start(device: &Device, model: &Model, dtype: Dtype, serving: Serving) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            inputs: model.inputs(),
            server: Server::start(device, model, dtype, serving).await?,
        }))
    }
}

async fn upload<T: Number>(device: &Device, layers: &[Linear]) -> Result<ListBuffer<Layer<T>>> {
    let mut uploaded = Vec::new();
    for Linear { weight, bias, activation, .. } in layers {
        let layout = Layout::new(weight.rows(), weight.columns()).padded();
        let weights = device.upload(layout, T::round_all(weight.values())).await?;
        let bias = bias.as_deref().unwrap_or_default();
        uploaded.push((weights, device.upload(bias.len(), bias).await?, *activation));
    }
    Ok(device.list(uploaded).await?)
}
