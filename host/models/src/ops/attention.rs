//! Attention.

use gpu_host::{Buffer, Device, DeviceOp, TensorView, value};
use gpu_kernels::attention::{self, Weighting};

use crate::instances::best;
use crate::{Error, Half, Result};

/// The options of [`attention`].
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Attention {
    /// Whether a query sees no key after its own place. With fewer queries than keys they have the last places, as when
    /// the earlier keys come from a cache.
    pub is_causal: bool,
    /// The factor of the scores. The default is one over the square root of the head size.
    pub scale: Option<f32>,
}

impl Attention {
    /// Every query sees every key.
    pub const fn new() -> Self {
        Self { is_causal: false, scale: None }
    }

    /// Sets [`is_causal`](Self::is_causal).
    #[must_use]
    pub const fn causal(self, is_causal: bool) -> Self {
        Self { is_causal, ..self }
    }

    /// With this factor of the scores.
    #[must_use]
    pub const fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }
}

/// `output = softmax(scale * Q * K^T) * V`, with sums in `f32`. All are batch x heads x length x head size.
///
/// Heads have up to 128 values. `k` and `v` may have fewer heads than `q`: each then serves an equal run of those.
pub fn attention<'a, T: Half>(
    device: &Device,
    [q, k, v]: [TensorView<&'a Buffer<T>>; 3],
    output: TensorView<&'a mut Buffer<T>>,
    Attention { is_causal, scale }: Attention,
) -> Result<DeviceOp<'a, ()>> {
    let refuse = |reason: &str| {
        let (q, k, v, output) = (q.shape(), k.shape(), v.shape(), output.shape());
        Err(Error::Shape(format!("{reason}, but Q is {q:?}, K {k:?}, V {v:?} and the output {output:?}")))
    };
    let (&[batch, heads, queries, size], &[key_batch, key_heads, keys, key_size]) = (q.shape(), k.shape())
    else {
        return refuse("attention takes batch x heads x length x head size");
    };
    if (batch, size) != (key_batch, key_size) || v.shape() != k.shape() || output.shape() != q.shape() {
        return refuse(
            "V must be shaped like K, the output like Q, and all must have one batch and head size",
        );
    }
    let mut instances = attention::attention_instances::<T>();
    let least =
        instances.iter().map(|kernel| kernel.constant::<usize>("D")).filter(|&most| most >= size).min();
    instances.retain(|kernel| Some(kernel.constant("D")) == least);
    let Some(kernel) = best(device.shared_bytes(), instances) else {
        return refuse("a head can have up to 128 values");
    };
    if q.shape().contains(&0) {
        return Ok(value(()));
    }
    if key_heads == 0 || !heads.is_multiple_of(key_heads) {
        return refuse("the heads of Q must be a multiple of those of K");
    }
    if keys == 0 || (is_causal && keys < queries) {
        return refuse("each query must see a key");
    }
    let scale = scale.unwrap_or(1.0 / (size as f32).sqrt());
    if !(1e-30..=1e30).contains(&scale) {
        return Err(Error::Shape(format!("the scale of attention must be from 1e-30 to 1e30, not {scale}")));
    }
    let tiles = batch * heads * queries.div_ceil(attention::QUERIES as usize);
    let inputs = (q, k, v, output, Weighting { scale, is_causal });
    Ok(device.launch(kernel, tiles.min(device.processors() as usize) as u32, inputs).map(drop))
}
