//! A mixture-of-experts (MoE) layer on a device.

use gpu_host::{Buffer, CountersBuffer, Device, DeviceOp, ExchangeBuffer, Layout, Window, Zip, value};
use gpu_kernels::experts;

use crate::instances::only;
use crate::spares::{Spares, capacity};
use crate::{Activation, Error, Half, Result, Routing};

/// As the kernel's `Workspace` has them.
type Workspace<T> = (Buffer<u32>, Buffer<f32>, Buffer<f32>, ExchangeBuffer<T>, CountersBuffer);

/// The weights of [`Experts`]. Each has a row for each of its outputs, as in PyTorch's `Linear`.
#[non_exhaustive]
pub struct ExpertWeights<T> {
    /// Experts x width.
    pub router: Buffer<T>,
    /// Each expert's first layer of inner x width, one below the other.
    pub up: Buffer<T>,
    /// Each one's second layer of width x inner, likewise.
    pub down: Buffer<T>,
}

impl<T> ExpertWeights<T> {
    /// Of experts that have two layers each.
    pub fn new(router: Buffer<T>, up: Buffer<T>, down: Buffer<T>) -> Self {
        Self { router, up, down }
    }
}

/// A mixture-of-experts (MoE) layer. Each token's output is the weighted sum of `down * activation(up * x)` over the experts that
/// the router picks for it. No token is dropped, however many pick one expert.
#[doc(alias = "MoE")]
pub struct Experts<T> {
    device: Device,
    weights: ExpertWeights<T>,
    activation: Activation,
    routing: Routing,
    workspaces: Spares<Workspace<T>>,
}

impl<T: Half> Experts<T> {
    /// There can be up to 256 experts, or 128 on a GPU with less shared memory than a Hopper. The width must be a multiple of 8.
    pub fn new(
        device: &Device,
        weights: ExpertWeights<T>,
        activation: Activation,
        routing: Routing,
    ) -> Result<Self> {
        let ExpertWeights { router, up, down } = &weights;
        let ((experts, width), inner) = (router.shape(), down.columns());
        let refuse = |reason: String| Err(Error::Shape(reason));
        let most = only(device.shared_bytes(), experts::experts_instances::<T>()).constant::<usize>("N");
        if !(1..=most).contains(&experts) {
            return refuse(format!(
                "on this GPU a layer has 1 to {most} experts, but the router has {experts} rows"
            ));
        }
        if width == 0 || !width.is_multiple_of(8) {
            return refuse(format!("the width must be a multiple of 8, but the router has {width} columns"));
        }
        if inner == 0 || up.shape() != (experts * inner, width) || down.rows() != experts * width {
            return refuse(format!(
                "{experts} experts of width {width} take `up` of ({experts} * inner, {width}) and `down` of ({}, inner), \
                 not {:?} and {:?}",
                experts * width,
                up.shape(),
                down.shape()
            ));
        }
        if !(1..=experts).contains(&(routing.top as usize)) {
            return refuse(format!("a token can take 1 to {experts} experts, not {}", routing.top));
        }
        Ok(Self { device: device.clone(), weights, activation, routing, workspaces: Spares::new() })
    }

    /// Writes the output for each row of `x` to that row of `y`, in one launch.
    ///
    /// With more than two experts to a token, the last bits can differ from run to run: they are added as they finish.
    pub fn forward<'a>(
        &'a self,
        x: impl Into<Window<&'a Buffer<T>>>,
        y: impl Into<Window<&'a mut Buffer<T>>>,
    ) -> Result<DeviceOp<'a, ()>> {
        let (x, y, ExpertWeights { router, up, down }) = (x.into(), y.into(), &self.weights);
        let ((experts, width), inner, tokens) = (router.shape(), down.columns(), x.shape().0);
        if x.shape().1 != width || y.shape() != x.shape() {
            let (x, y) = (x.shape(), y.shape());
            return Err(Error::Shape(format!(
                "the layer takes and gives {width} columns, so {x:?} cannot give {y:?}"
            )));
        }
        if (capacity(tokens) + 64) * experts > i32::MAX as usize / 2 {
            return Err(Error::Shape(format!(
                "{tokens} tokens are too many for {experts} experts: split the batch"
            )));
        }
        if tokens == 0 {
            return Ok(value(()));
        }
        let weights = (
            router.tensor([experts, width])?,
            up.tensor([experts, inner, width])?,
            down.tensor([experts, width, inner])?,
        );
        let layer = (weights.0, weights.1, weights.2, self.activation, self.routing);
        let (device, tokens) = (&self.device, capacity(tokens));
        let launch = move |workspace: DeviceOp<'a, Workspace<T>>| {
            let kernel = only(device.shared_bytes(), experts::experts_instances::<T>());
            device.launch(kernel, device.processors(), (x, y, layer, workspace)).map(|(.., workspace)| {
                let bytes = workspace.0.len() * 8 + workspace.3.len() * size_of::<T>();
                (workspace, bytes)
            })
        };
        let fits = move |spare: &Workspace<T>| spare.2.len() == tokens && !spare.3.is_spent();
        Ok(self.workspaces.lend(fits, self.workspace(tokens), launch))
    }

    fn workspace(&self, tokens: usize) -> DeviceOp<'_, Workspace<T>> {
        let (device, experts) = (&self.device, self.weights.router.rows());
        let entries = tokens * self.routing.top as usize;
        let hidden = Layout::new(entries + 63 * experts.min(entries), self.weights.down.columns()).padded();
        let (lists, counters) = (experts * tokens, experts::counters(experts as u32) as usize);
        let (lists, weights, totals) =
            (device.unfilled(lists), device.unfilled(lists), device.unfilled(tokens));
        (lists, weights, totals, device.exchange(hidden), device.counters(counters)).zip()
    }
}
