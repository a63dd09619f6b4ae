//! Attention.

use gpu_executor::Kernel;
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
    /// A sliding window: a query sees only the keys that are fewer than so many places from its own. If it is causal, those are
    /// the last so many.
    pub window: Option<usize>,
}

impl Attention {
    /// Every query sees every key.
    pub const fn new() -> Self {
        Self { is_causal: false, scale: None, window: None }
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

    /// With this [`window`](Self::window).
    #[must_use]
    pub const fn window(self, window: usize) -> Self {
        Self { window: Some(window), ..self }
    }

    /// For heads of this `size`.
    pub(super) fn weighting(self, size: usize) -> Result<Weighting> {
        let scale = self.scale.unwrap_or(1.0 / (size.max(1) as f32).sqrt());
        if !(1e-30..=1e30).contains(&scale) {
            return Err(Error::Shape(format!(
                "the scale of attention must be from 1e-30 to 1e30, not {scale}"
            )));
        }
        let Some(reach) = self.window.unwrap_or(usize::MAX).checked_sub(1) else {
            return Err(Error::Shape("a window must have a key at least: for no window, give none".into()));
        };
        let reach = reach.min(Weighting::ALL as usize) as u32;
        Ok(Weighting { scale, before: reach, after: if self.is_causal { 0 } else { reach } })
    }
}

/// Where each sequence starts among the tokens, and where the last ends: `[0, 3, 10]` for lengths of 3 and 7. That is
/// FlashAttention's `cu_seqlens`. They are the same for queries and keys unless earlier keys come from a cache.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Starts<'a> {
    pub queries: &'a Buffer<u32>,
    pub keys: &'a Buffer<u32>,
}

/// The queries, the keys and the values.
pub(super) type Inputs<'a, T> = [TensorView<&'a Buffer<T>>; 3];

/// `output = softmax(scale * Q * K^T) * V`, with sums in `f32`. All are batch x heads x length x head size.
///
/// Heads have up to 128 values. `k` and `v` may have fewer heads than `q`: each then serves an equal run of those.
pub fn attention<'a, T: Half>(
    device: &Device,
    inputs: Inputs<'a, T>,
    output: TensorView<&'a mut Buffer<T>>,
    options: Attention,
) -> Result<DeviceOp<'a, ()>> {
    let ([q, k, _], shapes) = (&inputs, Shapes::of(&inputs, output.shape()));
    let (&[batch, heads, queries, size], &[key_batch, key_heads, keys, key_size]) = (q.shape(), k.shape())
    else {
        return shapes.refuse("attention takes batch x heads x length x head size");
    };
    if (batch, size) != (key_batch, key_size) || !shapes.are_alike() {
        return shapes
            .refuse("V must be shaped like K, the output like Q, and all must have one batch and head size");
    }
    let weighting = options.weighting(size)?;
    // The last query is at the last key, so the first is that far before the first key.
    if batch * heads * queries > 0 && (keys == 0 || queries.saturating_sub(keys) > weighting.after as usize) {
        return shapes.refuse("each query must see a key");
    }
    let tiles = batch * heads * queries.div_ceil(attention::QUERIES as usize);
    let kernel = shapes.pick(device, attention::attention_instances::<T>(), [heads, key_heads, size])?;
    if tiles * size == 0 {
        return Ok(value(()));
    }
    let [q, k, v] = inputs;
    let inputs = (q, k, v, output, weighting, (None, None));
    Ok(device.launch(kernel, tiles.min(device.processors() as usize) as u32, inputs).map(drop))
}

/// [`attention`] for sequences of different lengths, which follow one another with no padding. All are tokens x heads x head size.
///
/// A query that sees no key gets zeros, and the output of a token in no sequence stays as it is. The device checks the `starts`, so the
/// operation fails if they fall or pass the last token.
pub fn packed_attention<'a, T: Half>(
    device: &Device,
    inputs: Inputs<'a, T>,
    starts: Starts<'a>,
    output: TensorView<&'a mut Buffer<T>>,
    options: Attention,
) -> Result<DeviceOp<'a, ()>> {
    let ([q, k, _], shapes) = (&inputs, Shapes::of(&inputs, output.shape()));
    let (&[queries, heads, size], &[_, key_heads, key_size]) = (q.shape(), k.shape()) else {
        return shapes.refuse("packed attention takes tokens x heads x head size");
    };
    if size != key_size || !shapes.are_alike() {
        return shapes.refuse("V must be shaped like K, the output like Q, and all must have one head size");
    }
    let counts @ (count, key_count) = (starts.queries.len(), starts.keys.len());
    if count == 0 || count != key_count {
        return Err(Error::Shape(format!(
            "queries and keys each take a start for every sequence and one end, so they cannot have {counts:?}"
        )));
    }
    let tiles = heads * (queries / attention::QUERIES as usize + queries.min(count - 1));
    let kernel = shapes.pick(device, attention::attention_instances::<T>(), [heads, key_heads, size])?;
    let ([q, k, v], weighting) = (inputs.map(|view| view.transpose(0, 1)), options.weighting(size)?);
    if tiles * size == 0 {
        return Ok(value(()));
    }
    let inputs = (q?, k?, v?, output.transpose(0, 1)?, weighting, (starts.queries, starts.keys));
    Ok(device.launch(kernel, tiles.min(device.processors() as usize) as u32, inputs).map(drop))
}

/// Those of Q, K, V and the output.
pub(super) struct Shapes<'a>([&'a [usize]; 4]);

impl<'a> Shapes<'a> {
    pub fn of<T: Half>([q, k, v]: &'a Inputs<T>, output: &'a [usize]) -> Self {
        Self([q.shape(), k.shape(), v.shape(), output])
    }

    fn are_alike(&self) -> bool {
        self.0[1] == self.0[2] && self.0[0] == self.0[3]
    }

    pub fn refuse<T>(&self, reason: &str) -> Result<T> {
        let [q, k, v, output] = self.0;
        Err(Error::Shape(format!("{reason}, but Q is {q:?}, K {k:?}, V {v:?} and the output {output:?}")))
    }

    /// The instance for the heads of Q and of K, and their size.
    pub fn pick<P>(
        &self,
        device: &Device,
        mut instances: Vec<Kernel<P>>,
        [heads, key_heads, size]: [usize; 3],
    ) -> Result<Kernel<P>> {
        if !heads.is_multiple_of(key_heads) {
            return self.refuse("the heads of Q must be a multiple of those of K");
        }
        let least =
            instances.iter().map(|kernel| kernel.constant::<usize>("D")).filter(|&most| most >= size).min();
        instances.retain(|kernel| Some(kernel.constant("D")) == least);
        best(device.shared_bytes(), instances)
            .map_or_else(|| self.refuse("a head can have up to 128 values"), Ok)
    }
}
