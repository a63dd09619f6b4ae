//! The instances of a kernel that take the same types, with those types forgotten.

use std::any::Any as Downcast;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use gpu_executor::abi::{Form, Image, Launched, Leaf};
use gpu_executor::{Answer, Kernel, Message, PerThread, Requests, Share};
use gpu_host::{AutoGrid, Device, DeviceOp, Error, LaunchConfig, Resident, Result, Serving, Signature};

use crate::kinds::Any;

pub trait Family: Downcast + Send + Sync {
    fn leaves(&self) -> &[Leaf];

    fn images(&self) -> Vec<Image>;

    fn runner(&self) -> Runner<'_>;
}

pub enum Runner<'a> {
    Roles(&'a dyn Launcher<Option<u32>>),
    Plain(&'a dyn Launcher<LaunchConfig>),
    Resident(&'a dyn Starter),
}

pub trait Launcher<Grid>: Sync {
    fn launch(&self, device: &Device, grid: Grid, arguments: Vec<Any>) -> Result<DeviceOp<'_, ()>>;
}

pub trait Starter: Sync {
    /// The parts of a request, and of an answer. With those comes whether that is a payload of such numbers.
    fn forms(&self) -> (Vec<Leaf>, Vec<Leaf>, bool);

    fn start<'a>(
        &'a self,
        device: &'a Device,
        arguments: Vec<Any>,
        serving: Serving,
    ) -> BoxFuture<'a, Result<Arc<dyn Server>>>;
}

pub trait Server: Send + Sync {
    /// The bytes of the answer, and with `streams` first those of each item.
    fn send(self: Arc<Self>, request: Vec<Any>, streams: bool) -> BoxStream<'static, Result<Vec<u8>>>;

    fn shutdown(&self) -> BoxFuture<'_, Result<()>>;
}

/// All the instances of a kernel.
#[derive(Default)]
pub struct Instances(pub(crate) Vec<Box<dyn Family>>);

pub struct Typed<P, Mode> {
    signature: Signature<P>,
    kernels: Vec<Kernel<P, Mode>>,
}

fn signature<P: Message>() -> Signature<P> {
    // SAFETY: a caller in Python answers for what a kernel asks of its arguments, as for one that is an `unsafe fn`.
    unsafe { Signature::new() }
}

impl Instances {
    pub fn add<P: Message, Mode: Runs>(&mut self, kernel: Kernel<P, Mode>) {
        let mut known = self
            .0
            .iter_mut()
            .filter_map(|family| (&mut **family as &mut dyn Downcast).downcast_mut::<Typed<P, Mode>>());
        match known.next() {
            Some(family) => family.kernels.push(kernel),
            None => self.0.push(Box::new(Typed { signature: signature(), kernels: vec![kernel] })),
        }
    }
}

impl<P: Message, Mode: Runs> Family for Typed<P, Mode> {
    fn leaves(&self) -> &[Leaf] {
        self.signature.leaves()
    }

    fn images(&self) -> Vec<Image> {
        self.kernels.iter().map(Kernel::image).collect()
    }

    fn runner(&self) -> Runner<'_> {
        Mode::runner(self)
    }
}

pub trait Runs: Sized + 'static {
    fn runner<P: Message>(family: &Typed<P, Self>) -> Runner<'_>;
}

impl Runs for Launched {
    fn runner<P: Message>(family: &Typed<P, Self>) -> Runner<'_> {
        Runner::Roles(family)
    }
}

impl Runs for PerThread {
    fn runner<P: Message>(family: &Typed<P, Self>) -> Runner<'_> {
        Runner::Plain(family)
    }
}

impl<Q: Message, A: Answer> Runs for Share<Requests<Q, A>> {
    fn runner<P: Message>(family: &Typed<P, Self>) -> Runner<'_> {
        Runner::Resident(family)
    }
}

impl<P: Message> Launcher<Option<u32>> for Typed<P, Launched> {
    fn launch(&self, device: &Device, blocks: Option<u32>, arguments: Vec<Any>) -> Result<DeviceOp<'_, ()>> {
        let arguments = gpu_host::value(self.signature.check(arguments)?);
        Ok(match blocks {
            Some(blocks) => device.launch(&self.kernels, blocks, arguments).map(drop),
            None => device.launch(&self.kernels, AutoGrid, arguments).map(drop),
        })
    }
}

impl<P: Message> Launcher<LaunchConfig> for Typed<P, PerThread> {
    fn launch(&self, device: &Device, grid: LaunchConfig, arguments: Vec<Any>) -> Result<DeviceOp<'_, ()>> {
        Ok(device.launch(&self.kernels, grid, gpu_host::value(self.signature.check(arguments)?)).map(drop))
    }
}

impl<P: Message, Q: Message, A: Answer> Starter for Typed<P, Share<Requests<Q, A>>> {
    fn forms(&self) -> (Vec<Leaf>, Vec<Leaf>, bool) {
        (Form::of(Q::outline), Form::of(<A as Answer>::outline), A::PAYLOAD)
    }

    fn start<'a>(
        &'a self,
        device: &'a Device,
        arguments: Vec<Any>,
        serving: Serving,
    ) -> BoxFuture<'a, Result<Arc<dyn Server>>> {
        Box::pin(async move {
            let resident = device.resident(&self.kernels, self.signature.check(arguments)?, serving).await?;
            Ok::<Arc<dyn Server>, Error>(Arc::new((resident, signature::<Q>())))
        })
    }
}

impl<Q: Message, A: Answer> Server for (Resident<Q, A>, Signature<Q>) {
    fn send(self: Arc<Self>, request: Vec<Any>, streams: bool) -> BoxStream<'static, Result<Vec<u8>>> {
        let answers = async_stream::try_stream! {
            let (resident, request) = (&self.0, self.1.check(request)?);
            if streams {
                for await item in resident.stream(request) {
                    yield A::to_bytes(item?);
                }
            } else {
                yield A::to_bytes(resident.call(request).await?);
            }
        };
        answers.boxed()
    }

    fn shutdown(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.0.shutdown())
    }
}
