//! A mixture-of-experts (MoE) layer on a device.

use gpu_host::{Buffer, CountersBuffer, Device, DeviceOp, ExchangeBuffer, Layout, Window, Zip, sequence};
use gpu_kernels::experts;

use crate::instances::only;
use crate::parts::add_parts;
use crate::spares::{Spares, capacity};
use crate::{Activation, Error, Half, Result, Routing};

const WORKSPACE_BYTES: usize = 1 << 30;

/// As the kernel's `Workspace` has them.
type Workspace<T> = (Buffer<u32>, Buffer<f32>, Buffer<f32>, ExchangeBuffer<T>, CountersBuffer);

/// The weights of [`Experts`]. Each has a row for each of its outputs, as in PyTorch's `Linear`.
#[non_exhaustive]
pub struct ExpertWeights<T> {
    /// Experts x width.
    pub router: Buffer<T>,
    /// Each expert's first layer of inner x width, one below the other.
    pub up: Buffer<T>,
    /// Each one's gate projection, likewise.
    pub gate: Option<Buffer<T>>,
    /// Each one's second layer of width x inner, likewise.
    pub down: Buffer<T>,
}

impl<T> ExpertWeights<T> {
    /// Of experts that have two layers each.
    pub fn new(router: Buffer<T>, up: Buffer<T>, down: Buffer<T>) -> Self {
        Self { router, up, gate: None, down }
    }

    /// With a gate projection, as in Mixtral and Qwen3. An expert is then `down * (activation(gate * x) * (up * x))`.
    #[must_use]
    pub fn gated(self, gate: Buffer<T>) -> Self {
        Self { gate: Some(gate), ..self }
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
        let ExpertWeights { router, up, gate, down } = &weights;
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
        if let Some(gate) = gate.as_ref().filter(|gate| gate.shape() != up.shape()) {
            return refuse(format!("`gate` must be {:?} like `up`, not {:?}", up.shape(), gate.shape()));
        }
        if !(1..=experts).contains(&(routing.top as usize)) {
            return refuse(format!("a token can take 1 to {experts} experts, not {}", routing.top));
        }
        Ok(Self { device: device.clone(), weights, activation, routing, workspaces: Spares::new() })
    }

    /// Writes the output for each row of `x` to that row of `y`. A token's is the same in every run and every batch, bit for bit.
    ///
    /// Tokens go in as few launches as keep the workspace to about 1 GiB.
    pub fn forward<'a>(
        &'a self,
        x: impl Into<Window<&'a Buffer<T>>>,
        y: impl Into<Window<&'a mut Buffer<T>>>,
    ) -> Result<DeviceOp<'a, ()>> {
        let (x, mut y, (experts, width)) = (x.into(), y.into(), self.weights.router.shape());
        if x.shape().1 != width || y.shape() != x.shape() {
            let (x, y) = (x.shape(), y.shape());
            return Err(Error::Shape(format!(
                "the layer takes and gives {width} columns, so {x:?} cannot give {y:?}"
            )));
        }
        let (tokens, rows) = (x.shape().0, self.routing.rows() as usize);
        let each =
            8 * experts + self.routing.top as usize * (self.weights.down.columns() + width) * size_of::<T>();
        let batch = tokens.div_ceil(tokens.div_ceil((WORKSPACE_BYTES / each).max(1)).max(1)).max(1);
        Ok(sequence(move |steps| {
            Box::pin(async move {
                for some in (0..tokens).step_by(batch).map(|first| first..tokens.min(first + batch)) {
                    let (x, y) = (x.window(some.clone(), 0..width)?, y.window_mut(some.clone(), 0..width)?);
                    if rows == 1 {
                        steps.run(self.launch(x, y)?).await?;
                        continue;
                    }
                    let mut parts = steps.run(self.device.workspace((some.len() * rows, width))).await?;
                    steps.run(self.launch(x, (&mut parts).into())?).await?;
                    parts.reshape((some.len(), rows * width))?;
                    steps.run(add_parts(&self.device, (&parts, width), 0.0, y)).await?;
                }
                Ok(())
            })
        }))
    }

    fn launch<'a>(
        &'a self,
        x: Window<&'a Buffer<T>>,
        y: Window<&'a mut Buffer<T>>,
    ) -> gpu_host::Result<DeviceOp<'a, ()>> {
        let ExpertWeights { router, up, gate, down } = &self.weights;
        let ((experts, width), inner) = (router.shape(), down.columns());
        let gates = gate.as_ref().unwrap_or(up).tensor([experts, inner, width])?;
        let layer = (
            router.tensor([experts, width])?,
            gates.narrow(0, 0..if gate.is_some() { experts } else { 0 })?,
            up.tensor([experts, inner, width])?,
            down.tensor([experts, width, inner])?,
            self.activation,
            self.routing,
        );
        let (device, tokens) = (&self.device, capacity(x.shape().0));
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
