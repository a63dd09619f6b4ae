//! A model that serves batches from the host.

mod batcher;
mod narrow;
mod server;
mod sizes;
mod teams;
mod workspace;

use std::sync::{Arc, PoisonError, RwLock};

use batcher::Batcher;
use futures_util::future::BoxFuture;
use gpu_host::{Device, Serving, Statistics};
use gpu_kernels::mlp::narrow::ROWS;
use gpu_kernels::mlp::teams::TILE_ROWS;
use half::{bf16, f16};
use server::Server;

use crate::{Array, Dtype, Error, Model, Result};

/// A [`Model`] on a device. Any number of tasks can call [`infer`](Self::infer) at once, and share its
/// weights.
///
/// Light work goes to a resident kernel, whose blocks serve several batches side by side. Heavy work gets a launch of
/// its own, as a [`Network`](crate::Network) plans it. Small calls that come faster than they are answered are batched
/// together. A batch may get another plan than a call alone, and so differ in its last bits.
pub struct Mlp {
    device: Device,
    dtype: Dtype,
    serving: Serving,
    current: RwLock<Arc<Loaded>>,
}

/// One set of weights, with its kernel.
struct Loaded {
    inputs: usize,
    has_softmax: bool,
    batcher: Batcher,
    server: AnyServer,
}

enum AnyServer {
    F32(Server<f32>),
    Bf16(Server<bf16>),
    F16(Server<f16>),
}

macro_rules! with_server {
    ($any:expr, |$server:ident| $body:expr) => {
        match &$any {
            AnyServer::F32($server) => $body,
            AnyServer::Bf16($server) => $body,
            AnyServer::F16($server) => $body,
        }
    };
}

impl AnyServer {
    async fn start(device: &Device, model: &Model, dtype: Dtype, serving: Serving) -> Result<Self> {
        Ok(match dtype {
            Dtype::F32 => Self::F32(Server::start(device, model, serving).await?),
            Dtype::Bf16 => Self::Bf16(Server::start(device, model, serving).await?),
            Dtype::F16 => Self::F16(Server::start(device, model, serving).await?),
        })
    }
}

impl Mlp {
    /// Uploads the weights, rounded to `dtype`, and readies the kernel.
    ///
    /// A model with no layer wider than 64 takes 16 SMs, and any other takes all.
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
        if !loaded.batcher.takes(input.rows()) {
            return loaded.infer(input).await;
        }
        let owner = loaded.clone();
        loaded.batcher.call(input, move |batch| async move { owner.infer(&batch).await }).await
    }

    /// Serves `model` from now on, which may have any shape. Calls go on meanwhile, and each is answered
    /// wholly by the old model or wholly by the new. If it fails, the old one stays.
    pub async fn replace(&self, model: &Model) -> Result<()> {
        let mut loaded = Loaded::start(&self.device, model, self.dtype, self.serving).await?;
        std::mem::swap(&mut *self.current.write().unwrap_or_else(PoisonError::into_inner), &mut loaded);
        Ok(())
    }

    /// The counters of the current model's resident kernel.
    pub fn statistics(&self) -> Statistics {
        with_server!(self.loaded().server, |server| server.statistics())
    }

    /// Waits until the kernel has left the GPU. Dropping an `Mlp` has it leave too, without waiting.
    pub async fn shutdown(self) -> Result<()> {
        Ok(with_server!(self.loaded().server, |server| server.shutdown().await)?)
    }

    fn loaded(&self) -> Arc<Loaded> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

// The futures are boxed so that the three formats are compiled here, and not in each program that awaits one.
impl Loaded {
    #[inline(never)]
    fn start<'a>(
        device: &'a Device,
        model: &'a Model,
        dtype: Dtype,
        serving: Serving,
    ) -> BoxFuture<'a, Result<Arc<Self>>> {
        Box::pin(async move {
            Ok(Arc::new(Self {
                inputs: model.inputs(),
                has_softmax: model.has_softmax(),
                batcher: Batcher::new(if narrow::fits(model) { ROWS } else { TILE_ROWS } as usize),
                server: AnyServer::start(device, model, dtype, serving).await?,
            }))
        })
    }

    #[inline(never)]
    fn infer<'a>(&'a self, input: &'a Array) -> BoxFuture<'a, Result<Array>> {
        Box::pin(async move {
            let mut output = with_server!(self.server, |server| server.infer(input).await)?;
            if self.has_softmax {
                output.softmax();
            }
            Ok(output)
        })
    }
}
